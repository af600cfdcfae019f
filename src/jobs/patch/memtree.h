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
	uint64_t size_bytes; /* in the real tree */
	uint32_t links; /* st_nlink in the real tree */
	struct buf data;
	bool loaded, edited;
	struct blob *next;
};

/* A path that a patch names, or a directory above one. */
struct slot {
	struct span path;
	struct slot *parent; /* NULL for an entry directly in the root */
	uint32_t real_kind; /* 0 if the real tree has nothing there */
	/*
	 * The blob in the real tree, and the one after the diffs so far. Each is NULL if there is
	 * nothing, or a directory.
	 */
	struct blob *real, *now;
	/*
	 * The number of the last group of diffs (see apply_series.c) that changed, moved or deleted
	 * this file, and of the last that wrote this path.
	 */
	size_t read_in, written_in;
	size_t copied_in; /* the last group that copied this file, or reversed such a copy */
	/* The last diff that wrote it, and the last reversed copy of it. */
	const struct file_diff *edit, *undone;
	/*
	 * For staging. `needed` says that an entry remains below this directory, and `vacated` that
	 * this entry, or one below it, has been moved away or removed.
	 */
	bool needed, vacated;
	/* Where case is ignored: a diff has given the file this `path` in place of another case. */
	bool is_respelled;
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

/* Queue a blob to be read from the real tree. The next memtree_load() fills in its `data`. */
MUST_CHECK int memtree_queue_load(struct memtree *memtree, struct blob *blob,
				  struct keel_error *err);
MUST_CHECK int memtree_load(struct memtree *memtree, struct keel_error *err);

/* KEEL_ELOOP or KEEL_ENOTDIR if a symlink or a file is on the way to the slot. */
MUST_CHECK int memtree_check_parents(const struct memtree *memtree, const struct slot *slot,
				     struct keel_error *err);

/* Stage the changes that make the transaction's tree equal to the memtree. */
MUST_CHECK int memtree_stage(struct memtree *memtree, struct keel_error *err);

#endif
