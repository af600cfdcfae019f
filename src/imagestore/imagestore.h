/*
 * imagestore.h - a store (tx/store.h) that sends requests to a filesystem server, so that
 * transactions can run inside a disk image.
 *
 * The server orders its writes, and one FS_FSYNC makes all of them durable, so there is no flush
 * set to keep. A handle is just the server's node number, and holds nothing open. The caller owns
 * the whole volume: it may give an entry any owner, and new entries belong to root.
 */
#ifndef IMAGESTORE_IMAGESTORE_H
#define IMAGESTORE_IMAGESTORE_H

#include "base/runtime.h"
#include "proto/client.h"
#include "tx/store.h"

/* The connection to one mount's server: through the VFS, or a system call. A host embeds this. */
struct imagestore_link {
	/* As vfs_submit(). Safe from several threads. */
	int (*submit)(struct imagestore_link *link, struct fs_call *calls, size_t count,
		      enum fs_run how, size_t *done, struct keel_error *err);
	/* Optional. No request follows: leave the volume clean. */
	int (*conclude)(struct imagestore_link *link, struct keel_error *err);
	/* Optional. The store is gone. */
	void (*release)(struct imagestore_link *link);
	fs_node root;
	size_t data_bytes; /* the most in one request */
	uint64_t volume_bytes; /* as the host knows it, whatever the server says; or 0 */
};

/* A store whose root is the volume's. Takes the link, whatever the result. */
MUST_CHECK int imagestore_open(const struct runtime *rt, struct imagestore_link *link, bool writing,
			       struct store **out, struct keel_error *err);

/* KEEL_EROFS, with the reason, if the volume can only be read. */
MUST_CHECK int imagestore_check_writable(struct store *store, struct keel_error *err);

/*
 * Remove entries, whole or not at all, from a volume that has no room for a transaction.
 * It has been recovered. No path is inside another, and each is as <keel/tx.h> wants it.
 * A directory goes with all that it holds. KEEL_ENOSPC if even this needs a block.
 * Afterwards the only call left on the store is release().
 */
MUST_CHECK int imagestore_erase(struct store *store, const char *const *paths, size_t count,
				const struct keel_tx_options *options, struct keel_error *err);

#endif
