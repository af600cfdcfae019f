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
	/*
	 * Optional. Called after the last request, to have the volume marked as cleanly unmounted.
	 */
	int (*conclude)(struct imagestore_link *link, struct keel_error *err);
	/* Optional. Called when the store is released, to free the link. */
	void (*release)(struct imagestore_link *link);
	/* Optional. Called before commits are deferred, during which a volume cannot grow. */
	int (*make_room)(struct imagestore_link *link, struct store_need need,
			 struct keel_error *err);
	fs_node root;
	size_t data_bytes; /* the most in one request */
	uint64_t volume_bytes; /* the size according to the host, not the server; 0 if unknown */
	bool has_epoch; /* these two are for struct store */
	int64_t epoch;
};

/* Open a store on the volume's root directory. Takes ownership of `link`, even on failure. */
MUST_CHECK int imagestore_open(const struct runtime *rt, struct imagestore_link *link, bool writing,
			       struct store **out, struct keel_error *err);

/* KEEL_EROFS, with the reason, if the volume can only be read. */
MUST_CHECK int imagestore_check_writable(struct store *store, struct keel_error *err);

struct imagestore_link *imagestore_link(struct store *store);

/* What the server said of the volume when the store was opened. */
const struct fs_description *imagestore_description(struct store *store);

/*
 * Remove all of these entries or none, from a volume that has no room for a transaction. The caller
 * has already run recovery. No path is inside another, and each has the form that <keel/tx.h>
 * requires. A directory is removed with its contents. KEEL_ENOSPC if even this needs a free block.
 * Afterwards the only call left on the store is release().
 */
MUST_CHECK int imagestore_erase(struct store *store, const char *const *paths, size_t count,
				const struct keel_tx_options *options, struct keel_error *err);

#endif
