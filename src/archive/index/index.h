/*
 * index.h - the tree that an archive's members make, in memory, and a filesystem that serves it.
 *
 * Members are added in the archive's order, by the rules of GNU tar: a later one replaces an
 * earlier one, missing parents are implied, and a leading "/" or "./" is dropped. No file is
 * touched, so no member can lead out of the tree. The index holds no file's data, only its
 * `position`: a number by which the index's owner finds that data again.
 *
 * INDEX-1  Nodes are numbered from `first_node` up, at most one for each entry that counts towards
 *          `max_entries`. The same members always give the same numbers.
 * INDEX-2  A node is given data at most once.
 */
#ifndef ARCHIVE_INDEX_INDEX_H
#define ARCHIVE_INDEX_INDEX_H

#include "archive/member.h"
#include "servers/filesystem.h"

enum index_mode {
	/* A name that starts with ".wh." is a name like any other. */
	INDEX_PLAIN,
	/*
	 * The members are one OCI layer, whose whiteouts are kept for the tree that is below it.
	 * changes() lists them as such, and the other operations show overlayfs's markers. A hard
	 * link into that tree is kept too: see KEEL_STAT_LOWER_LINK.
	 */
	INDEX_ONE_LAYER,
	/*
	 * The members are a container's layers, from the lowest. Whiteouts are carried out, and a
	 * path through a symlink resolves inside the root. No component can be stripped.
	 */
	INDEX_MERGED_LAYERS,
};

/* A limit that is 0 gets the default of base/walk_limits.h; for replaced bytes, there is none. */
struct index_options {
	enum index_mode mode;
	uint32_t strip_components; /* as in GNU tar, where a leading "." counts as one */
	uint32_t max_depth;
	uint64_t max_entries; /* members, those that are replaced too, and implied directories */
	uint64_t max_replaced_bytes; /* the stored bytes of files that are replaced or skipped */
	fs_node first_node; /* the root's; at least 1 */
	uint64_t seed; /* for hash tables */
	const struct heap *heap; /* NULL for malloc() */
	/* May be NULL. It is told of each file with data that loses its last name. */
	void (*on_replaced)(void *context, fs_node node, uint64_t stored_bytes);
	void *context;
};

/* What index_add() did with a member. */
struct index_added {
	/* The member's stored bytes are those of `node`, and the caller must say where they are. */
	bool takes_data;
	fs_node node;
	uint64_t stored_bytes;
};

/* Reads `bytes` of the stored bytes of the file at `position`, from the `offset`th on. */
struct index_data {
	int (*read)(struct index_data *data, uint64_t position, uint64_t offset, void *out,
		    size_t bytes, struct keel_error *err);
};

struct index;

MUST_CHECK int index_new(const struct index_options *options, struct index **out,
			 struct keel_error *err);
/* For CLEANUP(). `*index` may be NULL, and is afterwards. */
void index_drop(struct index **index);

/* Under INDEX_MERGED_LAYERS, call this before the first member of each layer. */
void index_begin_layer(struct index *index);

/*
 * Check a member and add it. A failure names the member, and refuses the archive: only
 * index_drop() may follow. `takes_data` is false for an empty file, and for one that is stripped.
 */
MUST_CHECK int index_add(struct index *index, const struct member *member, struct index_added *out,
			 struct keel_error *err);

/* Say where the data of a node is. Files are listed with their position as their `order`. */
void index_set_position(struct index *index, fs_node node, uint64_t position);

/* Fill the empty `out` with the path that the last index_add() gave its member in the tree. */
void index_last_path(const struct index *index, struct buf *out);

/*
 * Find the regular file at `path`, following symlinks inside the root. KEEL_ENOENT if there is
 * none, and KEEL_EFILETYPE for another kind of entry or a sparse file.
 */
MUST_CHECK int index_find_file(struct index *index, const char *path, uint64_t *position,
			       uint64_t *size_bytes, struct keel_error *err);

struct index_summary {
	fs_node next_node; /* above all that have been used */
	uint64_t entry_count; /* as counted for `max_entries` */
	uint64_t memory_bytes;
	/* The `strip_components` that would take one more level off the tree; 0 if none would. */
	uint32_t next_strip;
	bool has_acls; /* on any member */
};

struct index_summary index_summarize(const struct index *index);

/*
 * After the last member: make the index a read-only filesystem, whose unmount() frees it. `data`
 * must outlast that. `description` has the format, its features and its traits. If every member was
 * stripped, that is KEEL_EINVAL, and the index is still the caller's.
 */
MUST_CHECK int index_mount(struct index *index, struct index_data *data,
			   const struct fs_description *description, struct filesystem **out,
			   struct keel_error *err);

#endif
