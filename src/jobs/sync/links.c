/*
 * links.c - which old inodes stay, which names share one, and so each item's action.
 *
 * SYNC-2: an old inode is held by at most one of the source's inodes, and each of those holds
 * at most one. The first name that can keep its old inode does. The other names of its
 * group are left alone if they have that inode already, and are linked to it if not.
 * If an earlier source of the transaction has copied the inode, all are linked to that copy.
 */
#include "jobs/sync/internal.h"

static bool inode_matches(const void *item, const void *wanted)
{
	const struct shared_inode *a = item, *b = wanted;

	return a->inode == b->inode && a->device == b->device && a->kind == b->kind;
}

struct shared_inode *links_find(const struct sync *sync, struct side *side, uint64_t device,
				const struct keel_stat *stat)
{
	const struct shared_inode key = { device, stat->inode, stat->kind,
					  .unseen_links = stat->links };
	uint64_t hash = hash_u64(hash_u64(sync->seed, device), stat->inode);
	struct shared_inode *found = table_find(&side->groups, hash, inode_matches, &key);

	if (found)
		return found;
	found = ARENA_NEW(&side->arena, struct shared_inode);
	if (!found || !table_add(&side->groups, HOST_HEAP, hash, found))
		return NULL;
	*found = key;
	return found;
}

static struct source_inode source_inode_of(const struct sync *sync, const struct item *item)
{
	const struct shared_inode *group = item->rare->group;

	return (struct source_inode){ sync->request.source_image, group->device, group->inode };
}

/* A copy that this source may overwrite is no use to link to. */
static int find_earlier_copies(struct sync *sync, struct keel_error *err)
{
	FOR_EACH_ITEM(item, sync) {
		CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
		const char *path;

		if (!item->old_kind || item->flags & ITEM_PASSIVE)
			continue;
		TRY(item_path(item, PATH_IN_TX, &arena, &path, err));
		copies_forget(sync->request.copies, path);
	}
	FOR_EACH_ITEM(item, sync)
		if (item->rare->group)
			item->rare->group->earlier_copy =
				copies_find(sync->request.copies, source_inode_of(sync, item));
	return KEEL_OK;
}

/* Linux refuses a link to another user's inode, so one of those that has stayed is left out. */
int links_note_copies(const struct sync *sync, struct keel_error *err)
{
	FOR_EACH_ITEM(item, sync) {
		CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
		const char *path;

		if (!item->rare->group || item->rare->group->holder != item ||
		    item->flags & ITEM_SKIPPED || (item->may_stay && item->flags & ITEM_FOREIGN))
			continue;
		TRY(item_path(item, PATH_IN_TX, &arena, &path, err));
		TRY(copies_add(sync->request.copies, source_inode_of(sync, item), path, err));
	}
	return KEEL_OK;
}

/* `changes` are the flags under which keeping the inode would alter it. */
static bool can_hold(const struct item *item, unsigned changes)
{
	const struct shared_inode *old = item->rare->old_group;

	if (!item->may_stay || item->flags & ITEM_RENEWED ||
	    (item->rare->group && (item->rare->group->holder || item->rare->group->earlier_copy)))
		return false;
	/* SYNC-3: the other names may be those of a snapshot, or of the source itself. */
	return !old || (!old->holder && !(old->unseen_links && item->flags & changes));
}

static void claim_old_inodes(struct sync *sync)
{
	unsigned changes = ITEM_OTHER_ATTRS | (sync->uid ? 0 : ITEM_OTHER_OWNER);

	FOR_EACH_ITEM(item, sync) {
		item->may_stay = can_hold(item, changes);
		if (item->may_stay && item->rare->group)
			item->rare->group->holder = item;
		if (item->may_stay && item->rare->old_group)
			item->rare->old_group->holder = item;
	}
}

static bool has_holders_inode(const struct item *item)
{
	return item->rare->old_group && item->rare->old_group->holder == item->rare->group->holder;
}

/* Linux refuses a link to another user's inode, so a group that needs one is made anew. */
static void release_foreign_inodes(struct sync *sync)
{
	FOR_EACH_ITEM(item, sync) {
		struct item *holder = item->rare->group ? item->rare->group->holder : NULL;

		if (!holder || !(holder->flags & ITEM_FOREIGN) || item == holder ||
		    item->flags & ITEM_PASSIVE || has_holders_inode(item))
			continue;
		holder->may_stay = false;
		holder->rare->group->holder = NULL;
		if (holder->rare->old_group)
			holder->rare->old_group->holder = NULL;
	}
}

static void join_group(struct item *item)
{
	struct shared_inode *group = item->rare->group;

	if (!group->holder && !group->earlier_copy)
		group->holder = item;
	else if (group->holder && has_holders_inode(item))
		item->may_stay = true;
	else if (item != group->holder)
		item->flags |= ITEM_LINK;
}

static uint8_t action_of(const struct item *item)
{
	if (item->may_stay || item->flags & ITEM_PASSIVE)
		return ITEM_UNCHANGED;
	if (!item->kind)
		return KEEL_CHANGE_DELETE;
	return item->old_kind ? KEEL_CHANGE_REPLACE : KEEL_CHANGE_CREATE;
}

/* SYNC-2: two names share an inode afterwards exactly if they have one group. */
static void note_parting(const struct item *item)
{
	struct shared_inode *old = item->rare->old_group;

	if (!old->first_kept)
		old->first_kept = item;
	else if (!item->rare->group || item->rare->group != old->first_kept->rare->group)
		old->is_parted = true;
	old->is_parted |= old->unseen_links != 0;
}

/* SYNC-5 and SYNC-6, now that contents have been compared and the whole destination has been seen.
 */
static void settle_attrs(struct sync *sync)
{
	FOR_EACH_ITEM(item, sync) {
		if (!item->may_stay && item->traits->unmerged)
			item->traits = item->traits->unmerged;
		item->flags |= item->parent ? item->parent->flags & ITEM_LABELLED : 0;
	}
}

int sync_link(struct sync *sync, struct keel_error *err)
{
	if (sync->request.copies)
		TRY(find_earlier_copies(sync, err));
	settle_attrs(sync);
	claim_old_inodes(sync);
	release_foreign_inodes(sync);
	FOR_EACH_ITEM(item, sync) {
		if (item->rare->group && !(item->flags & ITEM_PASSIVE))
			join_group(item);
		if (item->rare->old_group && item->kind)
			note_parting(item);
		item->action = action_of(item);
		if (item->action != ITEM_UNCHANGED && item->parent)
			item->parent->flags |= ITEM_STIRRED;
	}
	return KEEL_OK;
}
