/*
 * links.c - decides which old inodes stay and which names share an inode, and so each item's
 * action.
 *
 * For DIFF-2, an old inode is kept for at most one of the source's inodes, and each of those keeps
 * at most one. The first name that can keep its old inode does, and becomes the `holder` of both
 * groups. The other names of its group are left alone if they have that inode already, and are
 * linked to it if not. If the group has an `existing_copy`, all its names are linked to that.
 */
#include "jobs/diff/internal.h"

static bool inode_matches(const void *item, const void *wanted)
{
	const struct link_group *a = item, *b = wanted;

	return a->inode == b->inode && a->device == b->device && a->kind == b->kind;
}

struct link_group *link_group_of(const struct tree_diff *diff, struct item_heap *heap,
				 const struct tree_entry *entry)
{
	const struct link_group key = { entry->device, entry->stat.inode, entry->stat.kind,
					.unseen_links = entry->stat.links };
	uint64_t hash = hash_u64(hash_u64(diff->seed, key.device), key.inode);
	struct link_group *found = table_find(&heap->groups, hash, inode_matches, &key);

	if (found)
		return found;
	found = ARENA_NEW(&heap->arena, struct link_group);
	if (!found || !table_add(&heap->groups, HOST_HEAP, hash, found))
		return NULL;
	*found = key;
	return found;
}

/* Whether the item can keep its old inode. */
static bool can_hold(const struct item *item, const struct diff_request *request)
{
	const struct link_group *old = item->extra->old_group;
	bool unshares = request->unshares_always || item->flags & request->unshares_on;

	if (!item->may_stay || item->flags & ITEM_REWRITE ||
	    (item->extra->group &&
	     (item->extra->group->holder || item->extra->group->existing_copy)))
		return false;
	return !old || (!old->holder && !(old->unseen_links && unshares));
}

static void choose_holders(struct tree_diff *diff)
{
	FOR_EACH_ITEM(item, diff) {
		item->may_stay = can_hold(item, &diff->request);
		if (item->may_stay && item->extra->group)
			item->extra->group->holder = item;
		if (item->may_stay && item->extra->old_group)
			item->extra->old_group->holder = item;
	}
}

static bool has_holders_inode(const struct item *item)
{
	return item->extra->old_group &&
	       item->extra->old_group->holder == item->extra->group->holder;
}

/* Linux refuses a link to another user's inode, so a group that needs one is made anew. */
static void release_foreign_inodes(struct tree_diff *diff)
{
	FOR_EACH_ITEM(item, diff) {
		struct item *holder = item->extra->group ? item->extra->group->holder : NULL;

		if (!holder || !(holder->flags & ITEM_NOT_OURS) || item == holder ||
		    item->flags & ITEM_KEEP || has_holders_inode(item))
			continue;
		holder->may_stay = false;
		holder->extra->group->holder = NULL;
		if (holder->extra->old_group)
			holder->extra->old_group->holder = NULL;
	}
}

static void join_group(struct item *item)
{
	struct link_group *group = item->extra->group;

	if (!group->holder && !group->existing_copy)
		group->holder = item;
	else if (group->holder && has_holders_inode(item))
		item->may_stay = true;
	else if (item != group->holder)
		item->flags |= ITEM_LINK;
}

static uint8_t action_of(const struct item *item)
{
	if (item->may_stay || item->flags & ITEM_KEEP)
		return ITEM_UNCHANGED;
	if (!item->kind)
		return item->old_kind ? KEEL_CHANGE_DELETE : ITEM_UNCHANGED;
	return item->old_kind ? KEEL_CHANGE_REPLACE : KEEL_CHANGE_CREATE;
}

/* DIFF-2: two names share an inode afterwards exactly if they have one group. */
static void note_parting(const struct item *item)
{
	struct link_group *old = item->extra->old_group;

	if (!old->first_kept)
		old->first_kept = item;
	else if (!item->extra->group || item->extra->group != old->first_kept->extra->group)
		old->is_parted = true;
	old->is_parted |= old->unseen_links != 0;
}

void diff_choose_actions(struct tree_diff *diff)
{
	choose_holders(diff);
	release_foreign_inodes(diff);
	FOR_EACH_ITEM(item, diff) {
		if (item->extra->group && !(item->flags & ITEM_KEEP))
			join_group(item);
		if (item->extra->old_group && item->kind)
			note_parting(item);
		item->action = action_of(item);
		if ((item->action != ITEM_UNCHANGED || item_is_respelled(item)) && item->parent)
			item->parent->flags |= ITEM_CHILDREN_CHANGED;
	}
}
