/*
 * state.h - the overlay's data structures: the merged tree of inodes and names, in memory.
 *
 * There is one tree, not an upper and a lower. A directory is read from the layers once, when
 * it is first needed, and from then on is changed in place. An inode holds all its attributes
 * from the start, so copy-up is only ever of blocks, and moving a directory moves one name.
 */
#ifndef SERVERS_OVERLAY_STATE_H
#define SERVERS_OVERLAY_STATE_H

#include "base/entry.h"
#include "base/error.h"
#include "base/treap.h"
#include "base/vec.h"
#include "servers/overlay/overlay.h"

enum { OVERLAY_MAX_DEPTH = 4096 }; /* of the directories of a layer */

/* Memory with a limit. */
struct quota {
	uint64_t used_bytes, limit_bytes;
};

/* An inode of a layer. */
struct origin {
	uint32_t layer; /* as in struct fs_mapping */
	fs_node node;
};

/* One of the lower directories that make up a merged one. */
struct source {
	struct source *below;
	struct origin origin;
	uint64_t cursor; /* how far it has been read */
	struct treap by_origin; /* in `overlay.entered`, once it is `entered` */
	bool entered, finished;
};

struct directory {
	struct treap *by_text; /* all names */
	struct treap *present, *removed; /* by cursor: the names with an inode, and those without */
	struct inode *parent; /* with `name`, NULL in the root and in a removed directory */
	struct name *name;
	struct source *sources; /* the top one first */
	uint32_t depth; /* in its layers */
	bool loaded;
	bool detached; /* it or an ancestor was made or moved here, as of overlay_mark_changes() */
};

/* What overlayfs has recorded about an entry. */
struct marks {
	bool whiteout, opaque, redirected;
};

/* A range of the origin that reads as zeros. */
struct hole {
	struct treap by_offset;
	uint64_t start, end;
};

/*
 * A file's data. A byte comes from `blocks` if one of them holds it. Otherwise it comes from the
 * origin, if it is below `lower_bytes` and in none of the `holes`. Otherwise it is zero.
 */
struct contents {
	struct treap *blocks, *holes;
	uint64_t block_count;
	uint64_t lower_bytes;
};

struct inode {
	struct keel_stat stat;
	uint64_t order;
	struct origin origin; /* its layer is 0 if the inode was made here */
	struct treap shared; /* in `overlay.shared`, if `is_shared` */
	uint64_t lower_inode; /* with the layer, its key in `overlay.shared` */

	uint32_t names; /* in directories that have been read; a file may have more `links` */
	uint64_t opens;
	bool is_shared;
	bool changed; /* a layer saved from this overlay must include it */
	bool redirected; /* it has overlayfs's redirect or metacopy xattr, which keel lacks */
	bool is_implied; /* a directory that no layer has an entry for */
	bool is_lower_link; /* see KEEL_STAT_LOWER_LINK; only while its layer is being applied */

	uint8_t *xattrs;
	size_t xattrs_bytes;
	struct quota *xattrs_quota;

	union {
		struct directory dir;
		struct contents file;
	};
	size_t target_bytes;
	uint8_t target[];
};

struct name {
	struct treap by_text, by_cursor;
	uint64_t cursor;
	struct inode *inode; /* NULL in a whiteout */
	/* The lowest layer to list it so far, or the last to be applied to it; 0 if made here. */
	uint32_t layer;
	bool in_layers; /* the layers have an entry of this name, so removing it leaves a whiteout
			 */
	bool replaced; /* its inode is not the one that the layers show */
	bool merging; /* a directory of this name in the next layer down would be part of it */
	uint8_t bytes;
	uint8_t text[];
};

/*
 * A node is the number of a slot, counting from 1, with the slot's generation in the high 32 bits.
 */
struct slot {
	struct inode *inode;
	uint32_t generation;
	uint32_t next_free;
};

struct overlay {
	struct filesystem fs;
	const struct runtime *rt;
	const struct heap *heap;
	struct fs_client *layers;
	uint32_t layer_count;
	struct quota budget, index; /* OVERLAY-2, OVERLAY-1 */

	VEC(struct slot) slots;
	uint32_t first_free;
	struct inode *root;
	struct treap *shared; /* lower inodes with several names */
	struct treap *entered; /* the sources that have been read from */
	uint64_t entries_taken, metadata_bytes; /* from the layers: LAYER-5 */
	uint64_t names_added; /* for their cursors */
	bool ignores_case; /* as in struct overlay_options */
	bool changes_marked; /* nothing has changed since overlay_mark_changes() */

	uint64_t seed, random_count;
	struct keel_time created;
};

static inline struct overlay *overlay_of(struct filesystem *fs)
{
	return CONTAINER_OF(fs, struct overlay, fs);
}

static inline bool is_directory(const struct inode *inode)
{
	return inode->stat.kind == KEEL_DIRECTORY;
}

static inline struct span name_text(const struct name *name)
{
	return span_of(name->text, name->bytes);
}

static inline struct span inode_target(const struct inode *symlink)
{
	return span_of(symlink->target, symlink->target_bytes);
}

/* memory_limits.c */

/* Zeroed memory, counted against `quota`; or NULL, with the cause in `*rc` and `err`. */
void *overlay_alloc(struct overlay *ov, struct quota *quota, size_t bytes, int *rc,
		    struct keel_error *err);
void overlay_free(struct overlay *ov, struct quota *quota, void *ptr, size_t bytes);
uint64_t overlay_priority(struct overlay *ov);

/* inode.c */

/*
 * Allocate an inode with no name. Its attributes are those of `like`, but it gets a new inode
 * number. overlay_release() frees it.
 */
MUST_CHECK int overlay_inode_new(struct overlay *ov, const struct keel_stat *like,
				 struct origin origin, struct span target, struct inode **out,
				 struct keel_error *err);
MUST_CHECK int overlay_inode_get(struct overlay *ov, fs_node node, struct inode **out,
				 struct keel_error *err);
void overlay_inode_describe(const struct inode *inode, struct fs_entry *out);

/* Free `inode` unless it has a link or is open. */
void overlay_release(struct overlay *ov, struct inode *inode);
void overlay_release_all(struct overlay *ov);

/* Mark the inode as changed, and update its ctime. overlay_modify() updates its mtime too. */
void overlay_touch(struct overlay *ov, struct inode *inode);
void overlay_modify(struct overlay *ov, struct inode *inode);

struct inode *overlay_shared_find(struct overlay *ov, uint32_t layer, uint64_t lower_inode);
void overlay_shared_add(struct overlay *ov, struct inode *inode, uint64_t lower_inode);

MUST_CHECK int overlay_xattrs_store(struct overlay *ov, struct inode *inode, struct quota *quota,
				    struct span set, struct keel_error *err);
MUST_CHECK int overlay_attrs_apply(struct overlay *ov, struct inode *inode,
				   const struct attrs *attrs, struct keel_error *err);

/* directory.c: none of these reads a layer, or counts links. */

/* Find a name in `dir`, even if it is a whiteout. */
struct name *overlay_name_find(const struct overlay *ov, struct inode *dir, struct span text);

/* The same for an operation, which may find an entry in another case if `text` itself has none. */
struct name *overlay_name_resolve(const struct overlay *ov, struct inode *dir, struct span text);

/* The first in `present` or `removed` that comes after `cursor`, or NULL. */
struct name *overlay_name_after(struct treap *names, uint64_t cursor);

/* Add `text`, which `dir` lacks, with no inode yet. */
MUST_CHECK int overlay_name_add(struct overlay *ov, struct inode *dir, struct span text,
				uint32_t layer, struct name **out, struct keel_error *err);

/* Point `name` at `inode`, which may be NULL. */
void overlay_name_set_inode(struct inode *dir, struct name *name, struct inode *inode);

/* Free `name` if it has no inode, and is not needed as a whiteout. */
void overlay_name_free_if_unused(struct overlay *ov, struct inode *dir, struct name *name);

void overlay_directory_free(struct overlay *ov, struct inode *dir);

/* merge_layers.c */

MUST_CHECK int overlay_call_layer(struct overlay *ov, uint32_t layer, struct fs_call *call,
				  struct keel_error *err);
struct marks overlay_marks_of(const struct fs_item *item);
void overlay_sources_free(struct overlay *ov, struct inode *dir);

/* Describe a layer's root. Its xattrs are read into `xattrs`, unless that is NULL. */
MUST_CHECK int overlay_layer_root(struct overlay *ov, uint32_t layer, struct buf *xattrs,
				  struct fs_item *out, struct keel_error *err);

/* Make the root of the layers up to `top_layer`. */
MUST_CHECK int overlay_load_root(struct overlay *ov, uint32_t top_layer, struct keel_error *err);

/* The inode for a layer's entry: a new one, unless the entry is a further name for a file. */
MUST_CHECK int overlay_import(struct overlay *ov, uint32_t layer, const struct fs_item *item,
			      struct inode **out, struct keel_error *err);
MUST_CHECK int overlay_import_xattrs(struct overlay *ov, struct inode *inode, uint32_t layer,
				     const struct fs_item *item, struct keel_error *err);

/* Record in the loaded `dir` that a layer's directory is read. A second time is KEEL_ECORRUPT. */
MUST_CHECK int overlay_enter_once(struct overlay *ov, struct inode *dir, struct origin origin,
				  struct keel_error *err);

/* Read `dir` from the layers, unless that is done. After a failure it goes on where it was. */
MUST_CHECK int overlay_load(struct overlay *ov, struct inode *dir, struct keel_error *err);

/* The loaded directory that `node` names. */
MUST_CHECK int overlay_get_dir(struct overlay *ov, fs_node node, struct inode **out,
			       struct keel_error *err);

/* KEEL_ENOTSUP if the inode is `redirected`. */
MUST_CHECK int overlay_refuse_redirect(const struct inode *inode, struct keel_error *err);

/* apply_layer.c */

/*
 * Apply a layer to the tree, before it is first used. With `is_changes`, the result counts as
 * changes made in the overlay. After a failure the overlay can only be unmounted.
 */
MUST_CHECK int overlay_apply_layer(struct overlay *ov, uint32_t layer, bool is_oci, bool is_changes,
				   struct keel_error *err);

/* lower_links.c */

/* Find the inode that `link`, a name that `layer` gave to a lower link, is to have. */
MUST_CHECK int overlay_find_link_target(struct overlay *ov, uint32_t layer, const struct name *link,
					struct inode **out, struct keel_error *err);

/* changes.c */

/* Read every directory from the layers, which shows which hard links a higher layer hides. */
MUST_CHECK int overlay_load_all(struct overlay *ov, struct keel_error *err);

/* Set `changed` on all that a saved layer must hold. */
MUST_CHECK int overlay_mark_changes(struct overlay *ov, struct keel_error *err);

/* holes.c */

/* The hole that holds `offset`, or else the next one, or NULL. */
struct hole *overlay_hole_seek(const struct inode *file, uint64_t offset);

MUST_CHECK int overlay_hole_add(struct overlay *ov, struct inode *file, uint64_t start,
				uint64_t end, struct keel_error *err);

/* Free those that start at or after `offset`. */
void overlay_holes_cut(struct overlay *ov, struct inode *file, uint64_t offset);

/* file.c */

void overlay_file_free(struct overlay *ov, struct inode *file);

/* From here on, the operations of struct filesystem_ops. */
int overlay_read(struct filesystem *fs, fs_node node, uint64_t offset, void *data, size_t bytes,
		 size_t *got, struct keel_error *err);
int overlay_locate(struct filesystem *fs, fs_node node, uint64_t offset, uint64_t bytes,
		   struct fs_mapping *out, struct keel_error *err);
int overlay_next_data(struct filesystem *fs, fs_node node, uint64_t offset, uint64_t *start,
		      uint64_t *end, struct keel_error *err);
int overlay_write(struct filesystem *fs, fs_node node, uint64_t offset, struct span data,
		  struct keel_error *err);
int overlay_truncate(struct filesystem *fs, fs_node node, uint64_t size_bytes,
		     struct keel_error *err);
int overlay_fallocate(struct filesystem *fs, fs_node node, enum fs_fallocate how, uint64_t offset,
		      uint64_t bytes, struct keel_error *err);

/* namei.c */

int overlay_create(struct filesystem *fs, fs_node dir, struct span name,
		   const struct fs_new_node *node, struct fs_entry *out, struct keel_error *err);
int overlay_link(struct filesystem *fs, fs_node node, fs_node dir, struct span name,
		 struct keel_error *err);
int overlay_unlink(struct filesystem *fs, fs_node dir, struct span name, struct keel_error *err);
int overlay_rmdir(struct filesystem *fs, fs_node dir, struct span name, struct keel_error *err);
int overlay_rename(struct filesystem *fs, fs_node from_dir, struct span from_name, fs_node to_dir,
		   struct span to_name, enum fs_rename how, struct keel_error *err);

#endif
