/* stage.c - the items' actions, as calls on the transaction. */
#include "base/entry.h"
#include "jobs/sync/job.h"

#define ITEMS_PER_POLL 256

/* One pass over the items. `act` names paths from the transaction's root. */
struct pass {
	bool (*wants)(const struct item *item);
	int (*act)(struct sync *sync, struct item *item, const struct keel_put *put,
		   struct keel_error *err);
};

static int run_pass(struct sync *sync, struct pass pass, struct keel_error *err)
{
	size_t count = 0;

	FOR_EACH_ITEM(item, sync) {
		CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
		struct keel_put put;

		if (!pass.wants(item))
			continue;
		if (count++ % ITEMS_PER_POLL == 0)
			TRY(sync_poll(sync, err));
		TRY(item_put(sync, item, &arena, &put, err));
		TRY(blame_dest(sync, pass.act(sync, item, &put, err), err));
	}
	return KEEL_OK;
}

static bool loses_old_inode(const struct item *item)
{
	return item->action == KEEL_CHANGE_DELETE || item->action == KEEL_CHANGE_REPLACE;
}

/* A file that is written over a file needs no removal, and so inherits what the source lacks. */
static bool is_to_remove(const struct item *item)
{
	if (!loses_old_inode(item) || (item->parent && loses_old_inode(item->parent)))
		return false;
	return item->kind != KEEL_FILE || item->old_kind != KEEL_FILE || item->flags & ITEM_LINK;
}

static int remove_old(struct sync *sync, struct item *item, const struct keel_put *put,
		      struct keel_error *err)
{
	if (sync_has(sync, KEEL_SYNC_DELETE | KEEL_SYNC_FORCE))
		return keel_tx_remove_all(sync->tx, put->path, err);
	return keel_tx_remove(sync->tx, put->path, err);
}

static bool is_new_directory(const struct item *item)
{
	return item_is_made(item) && item->kind == KEEL_DIRECTORY;
}

/* A file is left empty, which is all that a dry run needs. */
static int create(struct sync *sync, struct item *item, const struct keel_put *put,
		  struct keel_error *err)
{
	return keel_tx_put(sync->tx, put, 1, err);
}

static void mark_skipped(struct item *item)
{
	item->flags |= ITEM_SKIPPED;
	item->action = item->old_kind ? KEEL_CHANGE_DELETE : ITEM_UNCHANGED;
}

static bool is_new_device(const struct item *item)
{
	return item_is_written(item) && kind_is_device(item->kind);
}

static int notice_skipped(struct sync *sync, struct item *item, const struct keel_put *put,
			  struct keel_error *err)
{
	struct keel_stat stat;
	int rc = keel_tx_stat(sync->tx, put->path, &stat, err);

	if (rc != KEEL_ENOENT)
		return rc;
	mark_skipped(item);
	return KEEL_OK;
}

static bool is_link(const struct item *item)
{
	return item->flags & ITEM_LINK;
}

static int link_to_holder(struct sync *sync, struct item *item, const struct keel_put *put,
			  struct keel_error *err)
{
	CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
	const char *existing;

	if (item->group->holder->flags & ITEM_SKIPPED) {
		mark_skipped(item);
		return KEEL_OK;
	}
	TRY(item_path(item->group->holder, PATH_IN_TX, &arena, &existing, err));
	return keel_tx_link(sync->tx, existing, put->path, err);
}

static bool is_to_amend(const struct item *item)
{
	return item->may_stay && item->flags & (ITEM_OTHER_OWNER | ITEM_OTHER_ATTRS | ITEM_STIRRED);
}

/* Of the names that keep one inode, the first changes it for all. */
static int amend(struct sync *sync, struct item *item, const struct keel_put *put,
		 struct keel_error *err)
{
	struct item *holder = item->group ? item->group->holder : item;
	uint32_t changed = 0;

	if (put->attrs.mask && !holder->changed_attrs) {
		TRY(keel_tx_set_attrs(sync->tx, put->path, &put->attrs, &changed, err));
		holder->changed_attrs = (uint8_t)changed;
	}
	item->changed_attrs = holder->changed_attrs;
	if (item->changed_attrs)
		item->action = KEEL_CHANGE_ATTRS;
	return KEEL_OK;
}

int sync_stage_items(struct sync *sync, struct keel_error *err)
{
	TRY(run_pass(sync, (struct pass){ is_to_remove, remove_old }, err));
	/* Early, since a new entry may inherit from its directory. */
	TRY(run_pass(sync, (struct pass){ is_to_amend, amend }, err));
	TRY(run_pass(sync, (struct pass){ is_new_directory, create }, err));
	if (sync_has(sync, KEEL_SYNC_DRY_RUN))
		TRY(run_pass(sync, (struct pass){ item_is_written_leaf, create }, err));
	else
		TRY(sync_copy(sync, err));
	TRY(run_pass(sync, (struct pass){ is_new_device, notice_skipped }, err));
	return run_pass(sync, (struct pass){ is_link, link_to_holder }, err);
}
