/*
 * view.h - the tree as a transaction sees it: an in-memory overlay on the tree on the store.
 *
 * A node is one file, directory or link. A base node is in the real tree, and a staged node in the
 * workspace. A dentry is one name in one directory node, and points to the node that is there on
 * the store and the one that is there in the view. Both are made only for the paths that calls use.
 *
 * VIEW-1  A node's `home` is where it is on the store, and its `at` where it is in the view.
 *         Operations change only `at`. A path is unchanged when the same node is there: contents
 *         are never compared.
 * VIEW-2  Dentries belong to their directory's node, not to a path. So moving a directory takes
 *         constant time, and a name that has no dentry is whatever the store has.
 * VIEW-3  A new entry in a staged directory is created right there, so a new subtree moves with one
 *         rename. But no name there is used twice: a later entry gets a numbered name in staged/.
 * VIEW-4  Nodes are numbered, each after the directory that is its home.
 *
 * Replacing a file takes two nodes and two dentries, so keep those structs small.
 */
#ifndef TX_STAGE_VIEW_H
#define TX_STAGE_VIEW_H

#include "base/acl.h"
#include "base/arena.h"
#include "base/table.h"
#include "base/vec.h"
#include "tx/workspace/parallel.h"

struct dentry {
	struct node *parent;
	struct node *was; /* on the store */
	struct node *now; /* in the view */
	struct dentry *sibling;
	uint8_t slots; /* that the name takes in its directory, or 0; see dos_names.h */
	char name[];
};

enum node_flags {
	NODE_STAGED = 1 << 0,
	NODE_HARDLINK = 1 << 1, /* staged as a link to `origin` */
	NODE_BUSY = 1 << 2, /* a thread is creating or writing it */
	NODE_MOUNT = 1 << 3,
	NODE_IN_READSET = 1 << 4, /* the transaction has read it */
	NODE_MUST_BE_EMPTY = 1 << 5, /* removed on the condition that it was empty */

	/* From planning. */
	NODE_ALIVE = 1 << 6, /* in the final tree */
	NODE_MOVED_BY_ENTRY = 1 << 7, /* overlayfs: its entries move, and it does not */
	NODE_EMPTIED = 1 << 8, /* the same, and a post-commit rmdir() removes it */
	NODE_HOLDS_EMPTIED = 1 << 9,
	NODE_PARENT = 1 << 10, /* the commit adds or removes entries here */
	NODE_PLANNED = 1 << 11, /* gets an entry in the plan */
	NODE_FOREIGN = 1 << 12, /* another user owns it, and we have no privilege over it */
	NODE_STICKY = 1 << 13, /* a sticky directory that another user owns */

	/* Why it left the view, which decides what others may do to it meanwhile. */
	NODE_REMOVED = 1 << 14, /* by any call that removes */
	NODE_PRUNED = 1 << 15, /* by keel_tx_prune() */
};

struct dir_node {
	struct dir *dir; /* for the dircache: the directory at the node's `home` */
	struct dentry *dentries;
	const struct inherited *inherited; /* NULL until it is needed */
	const struct store_domain *domain; /* NULL until it is needed; see quota_crypt.h */
	uint32_t wave; /* scratch for the planner */
	/* For dos_names.h: the slots that its names take in the view. */
	uint32_t used_slots;
	bool is_listed;
};

struct node {
	/* VIEW-1. Both are NULL for the root, and `at` is NULL once the node is removed. */
	struct dentry *home, *at;
	struct dir_node *as_dir; /* of a directory */
	uint64_t inode;
	union {
		uint64_t generation; /* a base node */
		struct node *origin; /* NODE_HARDLINK */
		struct attrs *pending; /* other staged nodes: attributes not yet set, or NULL */
	};
	uint32_t entry; /* in the plan */
	uint16_t flags;
	uint8_t kind, role;
};

/* What the transaction does to a base inode, under whatever name. */
struct change {
	uint64_t inode;
	struct node *node;
	struct attrs attrs;
	bool ctime_is_ours; /* staging changed its ctime, by a link() or a copy-up */
};

/* Digests of a base file's stat when it was read, which must still match at the commit. */
struct readset_entry {
	const struct node *node;
	uint32_t contents, ctime;
};

#define NODES_PER_BLOCK 32

struct view {
	struct tx_root *root;
	struct arena arena, node_arena;
	uint64_t seed;
	struct table dentries, changes;
	struct table spellings; /* see dos_names.c */
	VEC(struct node *) node_blocks;
	size_t node_count;
	struct node *root_node, *staging; /* the root and staged/; neither is in `node_blocks` */
	VEC(struct readset_entry) readset;
	uint64_t slot_count;
	const struct store_domain *last_domain; /* the one most recently copied to the arena */
};

static inline struct node *node_origin(struct node *node)
{
	return node->flags & NODE_HARDLINK ? node->origin : node;
}

/* A staged inode needs no generation, as nobody else can free its number. */
static inline struct identity node_id(const struct node *node)
{
	const struct node *origin = node->flags & NODE_HARDLINK ? node->origin : node;

	return (struct identity){ node->inode,
				  origin->flags & NODE_STAGED ? 0 : origin->generation };
}

/*
 * Whether others may delete or replace it before the commit, judged only by which call removed it.
 */
static inline enum tolerance node_tolerance(const struct node *node)
{
	if (node->flags & NODE_PRUNED)
		return TOLERATE_REPLACEMENT;
	return node->flags & NODE_REMOVED ? TOLERATE_DELETION : TOLERATE_NOTHING;
}

/* Of a base node. */
static inline void node_set_id(struct node *node, struct identity id)
{
	node->inode = id.inode;
	node->generation = id.generation;
}

static inline struct node *view_nth(const struct view *view, size_t number)
{
	return &view->node_blocks.at[number / NODES_PER_BLOCK][number % NODES_PER_BLOCK];
}

MUST_CHECK int view_init(struct view *view, struct tx_root *root, struct dir *staged,
			 struct keel_error *err);
void view_free(struct view *view);

/*
 * A commit frees the view's memory in two steps, to make room for its plan. After the first,
 * view_known() finds only the homes of nodes in directories that are not alive. After the second,
 * only the read set is left, and the names and xattrs that the plan points to.
 */
MUST_CHECK int view_shrink_for_plan(struct view *view, struct keel_error *err);
void view_shrink_for_commit(struct view *view);

/* The directory that holds the last component of `path`, and that name; empty for the root. */
MUST_CHECK int view_parent(struct view *view, const char *path, struct node **parent,
			   struct span *name, struct keel_error *err);

/* The dentry for `name`, if the view has one. */
struct dentry *view_known(const struct view *view, const struct node *parent, struct span name);
/* The same, but asking the store if it has none. It may be spelled otherwise (DOS-1). */
MUST_CHECK int view_dentry(struct view *view, struct node *parent, struct span name,
			   struct dentry **out, struct keel_error *err);
/* Add the node for a name that has no dentry yet. `stat` is from the store's identify(). */
MUST_CHECK int view_add_known(struct view *view, struct node *parent, struct span name,
			      const struct keel_stat *stat, struct node **out,
			      struct keel_error *err);
/* The dentry for `path`, whether or not an entry has that name. KEEL_EINVAL for the root. */
MUST_CHECK int view_resolve(struct view *view, const char *path, struct dentry **out,
			    struct keel_error *err);
/* The node at `path`, which may be the root. */
MUST_CHECK int view_node(struct view *view, const char *path, struct node **out,
			 struct keel_error *err);

/*
 * Move `node` to the dentry `to` in the view, replacing the node that is there. With a NULL `to`
 * this removes `node`, and with a NULL `node` it removes whatever is at `to`.
 */
void view_put(struct node *node, struct dentry *to);

/*
 * Allocate a staged node that is meant for `to`. Its `home` is where the caller must create it in
 * the workspace. It is not in the view until view_put().
 */
MUST_CHECK int view_stage(struct view *view, struct dentry *to, uint32_t kind, struct node **out,
			  struct keel_error *err);
/* An unused name in staged/, or NULL when out of memory. */
struct dentry *view_new_slot(struct view *view);
/* Record that a node is now at `home` on the store. */
void node_set_home(struct node *node, struct dentry *home);

struct change *view_change(const struct view *view, uint64_t inode);
/* The struct change of a base node's inode, added if there is none. NULL when out of memory. */
struct change *view_open_change(struct view *view, struct node *node);

/* KEEL_EXDEV for a mount point, and KEEL_EBUSY for an entry that is still being written. */
MUST_CHECK int node_check_usable(const struct node *node, struct keel_error *err);
/* KEEL_OK for a directory that the view can enter. `node` may be NULL. */
MUST_CHECK int node_check_enterable(const struct node *node, struct keel_error *err);

/* Where a node is on the store. */
struct dir_dentry node_dir_dentry(const struct node *node);
MUST_CHECK int node_store_dentry(struct tx_root *root, const struct node *node,
				 struct store_dentry *out, struct keel_error *err);
/* Stat a node at its `home`. KEEL_ECONFLICT if another inode has taken its name. */
MUST_CHECK int node_identify(struct tx_root *root, const struct node *node, struct keel_stat *out,
			     struct keel_error *err);

/* Set the error's path to the one by which the caller knows the node. */
void node_name_in_error(const struct node *node, struct keel_error *err);

/* If `rc` is a failure and names no path yet, name the node. Returns `rc`. */
static inline int node_error_path(const struct node *node, int rc, struct keel_error *err)
{
	if (rc < 0 && err && !err->path[0])
		node_name_in_error(node, err);
	return rc;
}

#endif
