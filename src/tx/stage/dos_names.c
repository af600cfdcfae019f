/*
 * dos_names.c - finds the spelling of a name whatever its case, and counts a directory's slots.
 *
 * A lookup on the store does not say how the entry that it found is spelled. So a directory is
 * listed when it is first used, and its names go into a hash table that ignores case.
 */
#include "tx/stage/dos_names.h"

#include "base/dos_name.h"
#include "base/entry.h"
#include "base/text.h"
#include "tx/stage/tx.h"
#include "tx/workspace/dir_walk.h"

/* A name that the directory lists, or that a dentry has. */
struct spelling {
	const struct node *dir;
	const char *name;
};

struct search {
	const struct view *view;
	const struct node *dir;
	struct span name;
	bool is_exact;
};

static uint64_t spelling_hash(const struct view *view, const struct node *dir, struct span name)
{
	return dos_name_hash(view->seed ^ (uintptr_t)dir, name);
}

static bool spelling_matches(const void *item, const void *wanted)
{
	const struct spelling *spelling = item;
	const struct search *search = wanted;
	const struct span name = span_str(spelling->name);
	const struct dentry *dentry;

	if (spelling->dir != search->dir ||
	    !(search->is_exact ? span_equal : dos_name_equal)(name, search->name))
		return false;
	dentry = view_known(search->view, search->dir, name);
	return !dentry || dentry->now;
}

/* `name` is NULL if it could not be allocated. */
static int add_spelling(struct view *view, const struct node *dir, const char *name,
			struct keel_error *err)
{
	struct spelling *spelling = name ? ARENA_NEW(&view->arena, struct spelling) : NULL;

	if (!spelling)
		return FAIL_MEMORY(err);
	*spelling = (struct spelling){ dir, name };
	return table_add(&view->spellings, view->root->heap,
			 spelling_hash(view, dir, span_str(name)), spelling)
		       ? KEEL_OK
		       : FAIL_MEMORY(err);
}

static int list_once(struct view *view, struct node *dir, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf listing = buf_on(view->root->heap);
	uint32_t slots = 0;
	const char *name;

	if (dir->flags & NODE_STAGED || dir->as_dir->is_listed)
		return KEEL_OK;
	TRY(listing_read(view->root, dir->as_dir->dir, &listing, err));
	for (struct span rest = buf_span(&listing); (name = listing_next(&rest, NULL));) {
		if (dir == view->root_node && name_is_private(span_str(name)))
			continue;
		TRY(add_spelling(view, dir, arena_copy(&view->arena, span_str(name)), err));
		slots += dos_name_slots(span_str(name));
	}
	dir->as_dir->used_slots = slots;
	dir->as_dir->is_listed = true;
	return KEEL_OK;
}

/* The exact spelling comes first, since Linux can make two names that differ only in case. */
int dos_names_find(struct view *view, struct node *dir, struct span *name, bool *may_exist,
		   struct keel_error *err)
{
	struct search search = { view, dir, *name, .is_exact = true };
	const struct spelling *found;
	uint64_t hash;

	*may_exist = true;
	if (!view_has_dos_names(view))
		return KEEL_OK;
	TRY(list_once(view, dir, err));
	hash = spelling_hash(view, dir, *name);
	found = table_find(&view->spellings, hash, spelling_matches, &search);
	search.is_exact = false;
	if (!found)
		found = table_find(&view->spellings, hash, spelling_matches, &search);
	if (found)
		*name = span_str(found->name);
	*may_exist = found != NULL;
	return KEEL_OK;
}

int dos_names_add(struct view *view, const struct dentry *dentry, struct keel_error *err)
{
	return view_has_dos_names(view) ? add_spelling(view, dentry->parent, dentry->name, err)
					: KEEL_OK;
}

static int check_slots(int64_t slots, uint32_t most, bool is_small_root, struct keel_error *err)
{
	if (!most || slots <= most)
		return KEEL_OK;
	return FAIL(err, KEEL_ELIMIT,
		    "the %sdirectory is full: its names would take %jd slots, and it has %u; "
		    "move some into a subdirectory, or shorten them",
		    is_small_root ? "root " : "", (intmax_t)slots, most);
}

static int check_room(struct view *view, struct node *dir, int64_t more_slots,
		      struct keel_error *err)
{
	const struct fs_traits *traits = &view->root->store->traits;
	uint32_t most = dir == view->root_node ? traits->root_slots : traits->dir_slots;

	if (!view_has_dos_names(view))
		return KEEL_OK;
	TRY(list_once(view, dir, err));
	return check_slots(dir->as_dir->used_slots + more_slots, most, dir == view->root_node, err);
}

/* The name that came last, which is one of those that do not fit; or else the directory. */
static const struct node *last_arrival(const struct node *dir)
{
	for (const struct dentry *dentry = dir->as_dir->dentries; dentry; dentry = dentry->sibling)
		if (dentry->now && !dentry->was)
			return dentry->now;
	return dir;
}

int dos_names_check_dir(struct view *view, struct node *dir, struct keel_error *err)
{
	int rc = check_room(view, dir, 0, err);

	return rc < 0 ? node_error_path(rc == KEEL_ELIMIT ? last_arrival(dir) : dir, rc, err) : rc;
}

int dos_names_check_all(struct view *view, struct keel_error *err)
{
	TRY(dos_names_check_dir(view, view->root_node, err));
	for (size_t i = 0; i < view->node_count; i++) {
		struct node *node = view_nth(view, i);

		if (node->as_dir && node->at && node->as_dir->used_slots)
			TRY(dos_names_check_dir(view, node, err));
	}
	return KEEL_OK;
}

static int check_room_at(struct view *view, const char *path, int64_t more_slots,
			 struct keel_error *err)
{
	struct node *dir;
	int rc = view_node(view, path, &dir, err);

	if (rc == KEEL_OK && dir->as_dir)
		return check_room(view, dir, more_slots, err);
	if (rc != KEEL_ENOENT && rc != KEEL_ENOTDIR)
		TRY(rc);
	return check_slots(more_slots, view->root->store->traits.dir_slots, false, err);
}

int tx_check_room(struct keel_tx *tx, const char *path, int64_t more_slots, struct keel_error *err)
{
	TRY(tx_enter(tx, err));
	return tx_leave(tx, check_room_at(&tx->view, path, more_slots, err), path, err);
}

static int spell(struct view *view, const char *path, char out[KEEL_NAME_MAX + 1],
		 struct keel_error *err)
{
	struct node *dir;
	struct span name;
	bool may_exist;

	TRY(view_parent(view, path, &dir, &name, err));
	TRY(dos_names_find(view, dir, &name, &may_exist, err));
	text_format(out, KEEL_NAME_MAX + 1, "%.*s", SPAN_ARG(name));
	return KEEL_OK;
}

int tx_spelling(struct keel_tx *tx, const char *path, char out[KEEL_NAME_MAX + 1],
		struct keel_error *err)
{
	TRY(tx_enter(tx, err));
	return tx_leave(tx, spell(&tx->view, path, out, err), path, err);
}
