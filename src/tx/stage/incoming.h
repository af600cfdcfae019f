/*
 * incoming.h - files that are written into the workspace before it is known where they go, or
 * whether they are needed at all. That is how a stream's files can be written as they pass.
 *
 * An incoming file is created with the attributes that it is expected to get. Placing it is then
 * one rename, to where keel_tx_put() would have created it. One that is never placed is deleted
 * with the workspace.
 *
 * INCOMING-1  A placed file is staged exactly as keel_tx_put() would have staged it.
 * INCOMING-2  A file joins the flush set after its last change, and so does the directory that it
 *             was renamed out of (STORE-2, STORE-3).
 */
#ifndef TX_STAGE_INCOMING_H
#define TX_STAGE_INCOMING_H

#include "tx/store.h"

/* Each writing thread has a directory, since creating an entry locks the one that it is in. */
#define INCOMING_DIRS 4

struct incoming_dir {
	bool is_open;
	store_handle handle;
	uint32_t file_count;
};

/* The caller keeps this for each file, and there may be millions. */
struct incoming_file {
	uint64_t inode;
	uint64_t attrs_hash; /* of the attributes that it has */
	uint32_t number; /* its name */
	uint8_t dir;
};

struct incoming_put {
	struct span data;
	struct keel_attrs expected; /* the mode and mtime, and the owner if it is in the mask */
	struct incoming_file *out;
};

/* A file that is written in pieces. */
struct incoming_writer {
	struct keel_tx *tx;
	struct incoming_file *out;
	struct store_item item;
};

/* Whether this transaction can take incoming files. */
bool incoming_is_possible(const struct keel_tx *tx);

/*
 * These write to the directory `dir`, below INCOMING_DIRS, which one thread at a time may use. A
 * failure names no path, and the transaction must then not be committed.
 */
MUST_CHECK int incoming_put(struct keel_tx *tx, size_t dir, const struct incoming_put *files,
			    size_t count, struct keel_error *err);
/* `file->data` is ignored. If this succeeds, call incoming_finish(). */
MUST_CHECK int incoming_open(struct keel_tx *tx, size_t dir, const struct incoming_put *file,
			     struct incoming_writer *out, struct keel_error *err);
MUST_CHECK int incoming_write(struct incoming_writer *writer, uint64_t offset, struct span data,
			      struct keel_error *err);
/* End the file at `size_bytes` or, if `rc` is a failure, only close it and return that. */
MUST_CHECK int incoming_finish(struct incoming_writer *writer, int rc, uint64_t size_bytes,
			       struct keel_error *err);

/* Open a file that has not been placed. `path` is for errors. */
MUST_CHECK int incoming_open_reader(struct keel_tx *tx, const struct incoming_file *file,
				    const char *path, struct keel_reader **out,
				    struct keel_error *err);

/*
 * Delete a file that will not be placed. The store may hold on to its blocks until
 * incoming_release_space(), during which no other thread may use the transaction.
 */
MUST_CHECK int incoming_delete(struct keel_tx *tx, const struct incoming_file *file,
			       struct keel_error *err);
MUST_CHECK int incoming_release_space(struct keel_tx *tx, struct keel_error *err);

/*
 * As keel_tx_put() of regular files, whose contents are those of `files`. `*done` counts those
 * before a failure. KEEL_EXDEV may only mean that the file cannot be renamed into its directory's
 * project or encryption, and has to be copied. The transaction then goes on.
 */
MUST_CHECK int incoming_place(struct keel_tx *tx, const struct keel_put *puts,
			      const struct incoming_file *const *files, size_t count, size_t *done,
			      struct keel_error *err);

/* With the lock held, before the commit's first barrier (INCOMING-2). It also closes them. */
MUST_CHECK int incoming_flush_dirs(struct keel_tx *tx, struct keel_error *err);
void incoming_close_dirs(struct keel_tx *tx);

#endif
