/*
 * memtree.h - the tree as the patches so far have left it, in memory.
 *
 * Patches are tried here, so that every misfit can be listed, the other direction can be
 * tried, and a file that many patches touch is staged once.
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
	size_t read_in, written_in; /* the last round that used it up, and that filled it */
	size_t copied_in; /* the last that made a copy of it, or undid one */
	const struct diff *edit, *undone; /* what did the filling; that copy, if it was undone */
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

/* `path` is tidy, and outlives the shadow. Below a non-directory, nothing exists. */
MUST_CHECK int memtree_slot(struct memtree *memtree, struct span path, struct slot **out,
			    struct keel_error *err);

/* An empty one that is in no slot yet, or NULL. */
struct blob *memtree_blob(struct memtree *memtree, uint32_t kind);

/* A blob that is wanted has its data after the next load. */
MUST_CHECK int memtree_queue_load(struct memtree *memtree, struct blob *blob,
				  struct keel_error *err);
MUST_CHECK int memtree_load(struct memtree *memtree, struct keel_error *err);

/* KEEL_ELOOP or KEEL_ENOTDIR if a symlink or a file is on the way to the slot. */
MUST_CHECK int memtree_check_parents(const struct memtree *memtree, const struct slot *slot,
				     struct keel_error *err);

/* Make the transaction's tree like the shadow. */
MUST_CHECK int memtree_stage(struct memtree *memtree, struct keel_error *err);

#endif
