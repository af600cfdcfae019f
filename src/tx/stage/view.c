/*
 * view.c - allocates the view's nodes and dentries, and resolves paths to them.
 *
 * Dentries are in a hash table by (parent node, name). On a miss the store is asked, and the answer
 * is kept even if the name does not exist. No symlink is followed.
 */
#include "tx/stage/view.h"

#include "base/dos_name.h"
#include "base/entry.h"
#include "base/text.h"
#include "tx/stage/dos_names.h"

struct dentry_key {
	const struct node *parent;
	struct span name;
};

static uint64_t dentry_hash(const struct view *view, struct dentry_key key)
{
	return hash_bytes(view->seed ^ (uintptr_t)key.parent, key.name);
}

static bool dentry_matches(const void *item, const void *wanted)
{
	const struct dentry *dentry = item;
	const struct dentry_key *key = wanted;

	return dentry->parent == key->parent && span_is(key->name, dentry->name);
}

static struct dentry *dentry_new(struct view *view, struct node *parent, struct span name)
{
	struct dentry *dentry = arena_alloc(
		&view->arena, MAX(sizeof(*dentry), offsetof(struct dentry, name) + name.len + 1));

	if (dentry) {
		dentry->parent = parent;
		dentry->slots = view_has_dos_names(view) ? (uint8_t)dos_name_slots(name) : 0;
		mem_copy(dentry->name, name.ptr, name.len);
	}
	return dentry;
}

static bool dentry_index(struct view *view, struct dentry *dentry)
{
	const struct dentry_key key = { dentry->parent, span_str(dentry->name) };

	return table_add(&view->dentries, view->root->heap, dentry_hash(view, key), dentry);
}

/* A directory gets `dir`, or a new one if that is NULL. `node` may be NULL, as for a failure. */
static struct node *node_init(struct view *view, struct node *node, uint32_t kind, struct dir *dir)
{
	if (!node)
		return NULL;
	*node = (struct node){ .kind = (uint8_t)kind };
	if (kind != KEEL_DIRECTORY)
		return node;
	node->as_dir = ARENA_NEW(&view->arena, struct dir_node);
	if (!node->as_dir)
		return NULL;
	node->as_dir->dir = dir ? dir : ARENA_NEW(&view->arena, struct dir);
	return node->as_dir->dir ? node : NULL;
}

/* The node with the next number, which is not taken until view_add_node(). */
static struct node *node_new(struct view *view, uint32_t kind)
{
	if (view->node_count == view->node_blocks.count * NODES_PER_BLOCK) {
		struct node *block =
			arena_alloc(&view->node_arena, NODES_PER_BLOCK * sizeof(*block));

		if (!block || !VEC_PUSH(view->root->heap, &view->node_blocks, block))
			return NULL;
	}
	return node_init(view, view_nth(view, view->node_count), kind, NULL);
}

void node_set_home(struct node *node, struct dentry *home)
{
	if (node->home)
		node->home->was = NULL;
	node->home = home;
	home->was = node;
	if (node->as_dir) {
		node->as_dir->dir->parent = home->parent->as_dir->dir;
		node->as_dir->dir->name = home->name;
	}
}

static void view_add_node(struct view *view, struct node *node, struct dentry *home)
{
	node_set_home(node, home);
	view->node_count++;
}

int view_init(struct view *view, struct tx_root *root, struct dir *staged, struct keel_error *err)
{
	*view = (struct view){
		.root = root,
		.arena = arena_on(root->heap),
		.node_arena = arena_on(root->heap),
		.seed = root->rt->random(root->rt),
	};
	view->root_node =
		node_init(view, ARENA_NEW(&view->arena, struct node), KEEL_DIRECTORY, &root->dir);
	view->staging =
		node_init(view, ARENA_NEW(&view->arena, struct node), KEEL_DIRECTORY, staged);
	if (!view->root_node || !view->staging)
		return FAIL_MEMORY(err);
	node_set_id(view->root_node, root->dir.id);
	return KEEL_OK;
}

int view_shrink_for_plan(struct view *view, struct keel_error *err)
{
	table_free(&view->dentries, view->root->heap);
	table_free(&view->spellings, view->root->heap);
	for (size_t i = 0; i < view->node_count; i++) {
		struct dentry *home = view_nth(view, i)->home;

		if (!(home->parent->flags & NODE_ALIVE) && home->parent != view->staging &&
		    !dentry_index(view, home))
			return FAIL_MEMORY(err);
	}
	return KEEL_OK;
}

void view_shrink_for_commit(struct view *view)
{
	table_free(&view->dentries, view->root->heap);
	table_free(&view->spellings, view->root->heap);
	VEC_FREE(view->root->heap, &view->node_blocks);
	view->node_count = 0;
	if (view->readset.count)
		return;
	table_free(&view->changes, view->root->heap);
	arena_free(&view->node_arena);
}

void view_free(struct view *view)
{
	if (!view->root)
		return;
	dircache_close_all(&view->root->dirs);
	VEC_FREE(view->root->heap, &view->readset);
	view_shrink_for_commit(view);
	arena_free(&view->arena);
}

struct dentry *view_known(const struct view *view, const struct node *parent, struct span name)
{
	const struct dentry_key key = { parent, name };

	return table_find(&view->dentries, dentry_hash(view, key), dentry_matches, &key);
}

/* Add a new dentry to the view, with a base node if `stat` is not NULL. */
static int add_dentry(struct view *view, struct dentry *dentry, const struct keel_stat *stat,
		      struct keel_error *err)
{
	struct node *node = stat ? node_new(view, stat->kind) : NULL;

	if ((stat && !node) || !dentry_index(view, dentry))
		return FAIL_MEMORY(err);
	dentry->sibling = dentry->parent->as_dir->dentries;
	dentry->parent->as_dir->dentries = dentry;
	if (!stat)
		return dos_names_add(view, dentry, err);

	node_set_id(node, identity_of(stat));
	node->flags = stat->flags & KEEL_STAT_MOUNT ? NODE_MOUNT : 0;
	if (node->as_dir)
		node->as_dir->dir->id = identity_of(stat);
	view_add_node(view, node, dentry);
	/* Not view_put(), since the directory's listing has counted its slots. */
	node->at = dentry;
	dentry->now = node;
	return KEEL_OK;
}

int view_dentry(struct view *view, struct node *parent, struct span name, struct dentry **out,
		struct keel_error *err)
{
	struct keel_stat stat;
	struct dentry *dentry;
	int rc = KEEL_ENOENT;
	bool may_exist;

	TRY(dos_names_find(view, parent, &name, &may_exist, err));
	*out = view_known(view, parent, name);
	if (*out)
		return KEEL_OK;
	dentry = dentry_new(view, parent, name);
	if (!dentry)
		return FAIL_MEMORY(err);
	if (may_exist && !(parent->flags & NODE_STAGED))
		rc = dir_identify(view->root, parent->as_dir->dir, dentry->name, &stat, err);
	if (rc != KEEL_ENOENT)
		TRY(rc);
	TRY(add_dentry(view, dentry, rc == KEEL_OK ? &stat : NULL, err));
	*out = dentry;
	return KEEL_OK;
}

int view_add_known(struct view *view, struct node *parent, struct span name,
		   const struct keel_stat *stat, struct node **out, struct keel_error *err)
{
	struct dentry *dentry = dentry_new(view, parent, name);

	if (!dentry)
		return FAIL_MEMORY(err);
	TRY(add_dentry(view, dentry, stat, err));
	*out = dentry->now;
	return KEEL_OK;
}

int node_check_usable(const struct node *node, struct keel_error *err)
{
	if (node->flags & NODE_MOUNT)
		return FAIL(err, KEEL_EXDEV,
			    "a mount point or subvolume is in the way; "
			    "a transaction stays on one filesystem");
	if (node->flags & NODE_BUSY)
		return FAIL(err, KEEL_EBUSY, "is still being written");
	return KEEL_OK;
}

int node_check_enterable(const struct node *node, struct keel_error *err)
{
	if (!node)
		return FAIL_PLAIN(err, KEEL_ENOENT);
	if (node->kind == KEEL_SYMLINK)
		return FAIL(err, KEEL_ELOOP, "leads through a symlink, and keel follows none");
	if (!node->as_dir)
		return FAIL_PLAIN(err, KEEL_ENOTDIR);
	return node_check_usable(node, err);
}

static int check_path(struct span path, struct keel_error *err)
{
	struct span name;

	if (span_starts_with(path, "/"))
		return FAIL(err, KEEL_EINVAL, "is absolute; paths are relative to the root");
	while (path_next(&path, &name)) {
		if (name.len > KEEL_NAME_MAX)
			return FAIL_PLAIN(err, KEEL_ENAMETOOLONG);
		if (!name_is_valid(name))
			return FAIL(err, KEEL_EINVAL, "a path may not contain \"..\"");
		if (name_is_private(name))
			return FAIL(err, KEEL_EINVAL,
				    "the name " PRIVATE_NAME " is reserved for keel");
	}
	return KEEL_OK;
}

int view_parent(struct view *view, const char *path, struct node **parent, struct span *name,
		struct keel_error *err)
{
	struct span rest = span_str(path), next;

	TRY(check_path(rest, err));
	*parent = view->root_node;
	*name = span_of(NULL, 0);
	for (; path_next(&rest, &next); *name = next) {
		struct dentry *dentry;

		if (!name->len)
			continue;
		TRY(view_dentry(view, *parent, *name, &dentry, err));
		TRY(node_check_enterable(dentry->now, err));
		*parent = dentry->now;
	}
	return KEEL_OK;
}

int view_resolve(struct view *view, const char *path, struct dentry **out, struct keel_error *err)
{
	struct node *parent;
	struct span name;

	TRY(view_parent(view, path, &parent, &name, err));
	if (!name.len)
		return FAIL(err, KEEL_EINVAL,
			    "the root itself cannot be created, moved or removed");
	return view_dentry(view, parent, name, out, err);
}

int view_node(struct view *view, const char *path, struct node **out, struct keel_error *err)
{
	struct dentry *dentry;
	struct span name;

	TRY(view_parent(view, path, out, &name, err));
	if (!name.len)
		return KEEL_OK;
	TRY(view_dentry(view, *out, name, &dentry, err));
	*out = dentry->now;
	return *out ? KEEL_OK : FAIL_PLAIN(err, KEEL_ENOENT);
}

static void dentry_set(struct dentry *dentry, struct node *node)
{
	uint32_t *used_slots = &dentry->parent->as_dir->used_slots;

	*used_slots -= dentry->now ? dentry->slots : 0;
	*used_slots += node ? dentry->slots : 0;
	dentry->now = node;
}

void view_put(struct node *node, struct dentry *to)
{
	if (to && to->now)
		to->now->at = NULL;
	if (node && node->at)
		dentry_set(node->at, NULL);
	if (node)
		node->at = to;
	if (to)
		dentry_set(to, node);
}

/*
 * The names are padded with zeros. ext4 searches a directory block linearly, so long names, of
 * which a block holds few, are much quicker, and more so if their lengths differ. That does not
 * matter among few names, and among very many, memory matters more. Nor is a DOS name padded,
 * since a short one needs no alias and takes a single slot.
 */
struct dentry *view_new_slot(struct view *view)
{
	enum { FEW = 32, VERY_MANY = 1 << 16, LENGTHS = 16 };
	static const char zeros[] = "000000000000000000000000000000000000";
	uintmax_t slot = view->slot_count++;
	bool is_padded = slot >= FEW && slot < VERY_MANY && !view_has_dos_names(view);
	const char *padding = is_padded ? zeros + slot % LENGTHS : "";
	char name[sizeof(zeros) + 8];
	size_t len = text_format(name, sizeof(name), "%s%ju", padding, slot);

	return dentry_new(view, view->staging, span_of(name, len));
}

int view_stage(struct view *view, struct dentry *to, uint32_t kind, struct node **out,
	       struct keel_error *err)
{
	bool in_place = to->parent->flags & NODE_STAGED && !to->was; /* VIEW-3 */
	struct dentry *home = in_place ? to : view_new_slot(view);
	struct node *node = node_new(view, kind);

	if (!home || !node)
		return FAIL_MEMORY(err);
	node->flags = NODE_STAGED;
	view_add_node(view, node, home);
	*out = node;
	return KEEL_OK;
}

static bool change_matches(const void *item, const void *inode)
{
	return ((const struct change *)item)->inode == *(const uint64_t *)inode;
}

struct change *view_change(const struct view *view, uint64_t inode)
{
	return table_find(&view->changes, hash_u64(view->seed, inode), change_matches, &inode);
}

struct change *view_open_change(struct view *view, struct node *node)
{
	uint64_t inode = node->inode;
	struct change *change = view_change(view, inode);

	if (change)
		return change;
	change = ARENA_NEW(&view->arena, struct change);
	if (!change)
		return NULL;
	*change = (struct change){ .inode = inode, .node = node };
	return table_add(&view->changes, view->root->heap, hash_u64(view->seed, inode), change)
		       ? change
		       : NULL;
}

struct dir_dentry node_dir_dentry(const struct node *node)
{
	if (!node->home)
		return (struct dir_dentry){ node->as_dir->dir, NULL };
	return (struct dir_dentry){ node->home->parent->as_dir->dir, node->home->name };
}

int node_store_dentry(struct tx_root *root, const struct node *node, struct store_dentry *out,
		      struct keel_error *err)
{
	struct dir_dentry target = node_dir_dentry(node);

	return dir_store_dentry(root, target.dir, target.name, out, err);
}

int node_identify(struct tx_root *root, const struct node *node, struct keel_stat *out,
		  struct keel_error *err)
{
	struct store_dentry dentry;

	TRY(absence_is_conflict(node_store_dentry(root, node, &dentry, err), err));
	return tx_root_expect(root, dentry, node->kind, node_id(node), out, err);
}

void node_name_in_error(const struct node *node, struct keel_error *err)
{
	const struct dentry *dentry;

	for (; (dentry = node->flags & NODE_STAGED ? node->at : node->home); node = dentry->parent)
		error_under(err, span_str(dentry->name));
}
