/*
 * dest.h - how a comparison reads its destination.
 *
 * The source is walked whole, but of the destination only the paths that the source names may
 * matter. So it is read by path, and each fact is fetched only when it is needed. dest_tree.c
 * provides this over any `struct tree`. Sync provides it over a transaction's view, in which
 * the changes that earlier sources have staged are visible.
 *
 * DEST-1  All calls but open_reader() come from one thread, and go through the directories depth
 *         first, in byte order of names. The root's attributes are asked for first, and any
 *         other entry's while its directory is the current one.
 */
#ifndef JOBS_DIFF_DEST_H
#define JOBS_DIFF_DEST_H

#include "base/buf.h"
#include "tree/tree.h"

struct diff_dest;
struct dest_reader;

/*
 * Called for each entry of a listing. It may call readlink() and xattrs() on that entry. A negative
 * status ends the listing.
 */
typedef int dest_visit_fn(void *context, const struct tree_entry *entry);

/*
 * Paths, including those in errors, are relative to the destination's root. In a tree_entry, an
 * implementation must set `stat`, and in a listing also `name`. `device` and `node` are optional.
 */
struct diff_dest_ops {
	/* KEEL_ENOENT if there is no such entry. */
	int (*stat)(struct diff_dest *dest, const char *path, struct tree_entry *out,
		    struct keel_error *err);
	/* Visit a directory's entries in byte order of their names. */
	int (*list)(struct diff_dest *dest, const char *path, dest_visit_fn *visit, void *context,
		    struct keel_error *err);
	int (*readlink)(struct diff_dest *dest, const char *path, char target[KEEL_TARGET_MAX + 1],
			struct keel_error *err);
	/* Put the entry's xattrs in the empty `out`, as a set of base/xattrs.h. */
	int (*xattrs)(struct diff_dest *dest, const char *path, struct buf *out,
		      struct keel_error *err);
	/* Safe from any thread. Readers work in parallel. */
	int (*open_reader)(struct diff_dest *dest, struct dest_reader **out,
			   struct keel_error *err);
	/* Turn the path of the failure `rc` into a full one. Returns `rc`. */
	int (*error_path)(const struct diff_dest *dest, int rc, struct keel_error *err);
	/* Only if `ignores_case`: say how the entry at `path` spells its name. */
	int (*spelling)(struct diff_dest *dest, const char *path, char name[KEEL_NAME_MAX + 1],
			struct keel_error *err);
};

struct diff_dest {
	const struct diff_dest_ops *ops;
	const char *own_dir; /* as in struct fs_traits: it and its entries are never deleted */
	/* If set, the comparison must check that no directory is reached by two names. */
	bool may_have_cycles;
	bool ignores_case; /* as in base/dos_name.h */
};

/* A reader has at most one regular file open. */
struct dest_reader_ops {
	/* If this succeeds but leaves `*is_open` false, the file counts as different. */
	int (*open_file)(struct dest_reader *reader, struct tree_ref file, bool *is_open,
			 struct keel_error *err);
	/*
	 * Read up to READ_CHUNK_BYTES. `*out` is valid until the next call, and is shorter than
	 * `bytes` at the end of the file.
	 */
	int (*read)(struct dest_reader *reader, uint64_t offset, size_t bytes, struct span *out,
		    struct keel_error *err);
	/* Find the next range of data at or after `offset`; `*start == *end` if there is none. */
	int (*next_data)(struct dest_reader *reader, uint64_t offset, uint64_t *start,
			 uint64_t *end, struct keel_error *err);
	void (*close_file)(struct dest_reader *reader);
	void (*close)(struct dest_reader *reader);
};

struct dest_reader {
	const struct dest_reader_ops *ops;
};

#endif
