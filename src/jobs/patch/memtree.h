/*
 * memtree.h - an in-memory copy of the paths that a patch touches, as the diffs so far have left
 * them. A slot is a path, and a blob is the file or symlink at it.
 *
 * Patches are applied here first, so that every mismatch can be listed, the reverse direction can
 * be tried, and a file that many patches touch is staged once.
 */
#ifndef JOBS_PATCH_MEMTREE_H
#define JOBS_PATCH_MEMTREE_H

#include "base/table.h"
#include "jobs/patch/series.h"

/* A file or a symlink. It keeps its identity, and so its attributes, when it is renamed. */
struct blob {
	uint32_t kind;
	uint32_t mode; /* 0 on a new file, which gets what the umask gives */
	bool executable;
	struct slot *origin; /* where the real tree has it; NULL for a new one */
	uint64_t size_bytes; /* there */
	uint32_t links; /* there */
	struct buf data;
	bool loaded, edited;
	struct blob *next;
};

/* A path that a patch names, or a directory above one. */
struct slot {
	struct span path;
	struct slot *parent; /* NULL below the root */
	uint32_t real_kind; /* 0 if the real tree has nothing there */
	struct blob *real, *now; /* NULL for a directory too */
	size_t read_in, written_in; /* the last group that consumed it, and that wrote it */
	size_t copied_in; /* the last that made a copy of it, or undid one */
	const struct diff *edit, *undone; /* the diff that wrote it; that copy, if it was undone */
	bool needed, vacated; /* of a directory: something is below it, something left it */
};

struct memtree {
	struct job_tx *job_tx;
	struct arena arena;
	struct table table;
	uint64_t seed;
	VEC(struct slot *) slots; /* each after its parent */
	VEC(struct keel_get) gets; /* old contents, read as one batch */
	VEC(struct keel_put) puts; /* new contents, staged as one batch */
	struct blob *blobs;
};

struct memtree memtree_of(struct job_tx *job_tx);
void memtree_free(struct memtree *memtree);

/*
 * Find or add the slot for `path`, which is normalized and outlives the memtree. Below a
 * non-directory, nothing exists.
 */
MUST_CHECK int memtree_slot(struct memtree *memtree, struct span path, struct slot **out,
			    struct keel_error *err);

/* A new empty blob that is in no slot yet. NULL when out of memory. */
struct blob *memtree_blob(struct memtree *memtree, uint32_t kind);

/* A blob that is queued has its data after the next memtree_load(). */
MUST_CHECK int memtree_queue_load(struct memtree *memtree, struct blob *blob,
				  struct keel_error *err);
MUST_CHECK int memtree_load(struct memtree *memtree, struct keel_error *err);

/* KEEL_ELOOP or KEEL_ENOTDIR if a symlink or a file is on the way to the slot. */
MUST_CHECK int memtree_check_parents(const struct memtree *memtree, const struct slot *slot,
				     struct keel_error *err);

/* Stage the changes that make the transaction's tree equal to the memtree. */
MUST_CHECK int memtree_stage(struct memtree *memtree, struct keel_error *err);

#endif
