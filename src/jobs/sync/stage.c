/*
 * stage.c - turns the items' actions into calls on the transaction, in passes over all the items:
 * removals, attributes, new directories, other new inodes (copy.c), and hard links.
 */
#include <string.h>

#include "base/entry.h"
#include "base/text.h"
#include "jobs/sync/internal.h"

#define ITEMS_PER_POLL 256
#define DIRS_PER_PUT 32
#define ASIDE_NAME_BYTES sizeof("aside-0123456789abcdef")

/* One pass over the items. `act` names paths from the transaction's root. */
struct pass {
	bool (*wants)(const struct item *item);
	int (*act)(struct sync *sync, struct item *item, const struct keel_put *put,
		   struct keel_error *err);
};

int item_put(const struct sync *sync, const struct item *item, struct arena *arena,
	     struct keel_put *out, struct keel_error *err)
{
	*out = (struct keel_put){ .kind = item->kind, .attrs = attrs_wanted(sync, item) };
	if (item->kind == KEEL_SYMLINK) {
		out->data = item->extra->target;
		out->data_bytes = strlen(item->extra->target);
	} else if (kind_is_device(item->kind)) {
		out->dev_major = item->extra->device.major;
		out->dev_minor = item->extra->device.minor;
	}
	return item_path(item, PATH_IN_DEST, arena, &out->path, err);
}

static int run_pass(struct sync *sync, struct pass pass, struct keel_error *err)
{
	size_t count = 0;

	FOR_EACH_ITEM(item, &sync->diff) {
		CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
		struct keel_put put;

		if (!pass.wants(item))
			continue;
		if (count++ % ITEMS_PER_POLL == 0)
			TRY(job_tx_tick(sync->request.job_tx, NULL, err));
		TRY(item_put(sync, item, &arena, &put, err));
		TRY(dest_error_path(&sync->diff, pass.act(sync, item, &put, err), err));
	}
	return KEEL_OK;
}

static bool loses_old_inode(const struct item *item)
{
	return item->action == KEEL_CHANGE_DELETE || item->action == KEEL_CHANGE_REPLACE;
}

/*
 * A file that is written over a file needs no removal, and so inherits what the source lacks. If
 * that would be an owner that we cannot give it, it is made as a new file is.
 */
static bool is_to_remove(const struct item *item)
{
	if (!loses_old_inode(item) || (item->parent && loses_old_inode(item->parent)))
		return false;
	if (item->flags & ITEM_NOT_OURS && !item_has_owner(item))
		return true;
	return item->kind != KEEL_FILE || item->old_kind != KEEL_FILE || item->flags & ITEM_LINK;
}

/* An entry that has vanished needs no removal. */
static int remove_path(const struct sync *sync, const char *path, struct keel_error *err)
{
	int rc = sync_replaces_freely(sync) ? keel_tx_remove_all(sync->tx, path, err)
					    : keel_tx_remove(sync->tx, path, err);

	return rc == KEEL_ENOENT ? KEEL_OK : rc;
}

/* A name beside `path` that is the item's alone, and is gone again before the commit. */
static int path_aside(const struct sync *sync, const struct item *item, const char *path,
		      struct arena *arena, const char **out, struct keel_error *err)
{
	const char *slash = strrchr(path, '/');
	size_t dir_bytes = slash ? (size_t)(slash + 1 - path) : 0;
	char *aside = arena_alloc(arena, dir_bytes + ASIDE_NAME_BYTES);

	if (!aside)
		return FAIL_MEMORY(err);
	mem_copy(aside, path, dir_bytes);
	text_format(aside + dir_bytes, ASIDE_NAME_BYTES, "aside-%016jx",
		    (uintmax_t)hash_u64(sync->diff.seed, (uintptr_t)item));
	*out = aside;
	return KEEL_OK;
}

/* Only trying shows whether a device can be made, so the old entry is only renamed for now. */
static int remove_old(struct sync *sync, struct item *item, const struct keel_put *put,
		      struct keel_error *err)
{
	CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
	const char *aside;
	int rc;

	if (item->action == KEEL_CHANGE_DELETE)
		return keel_tx_prune(sync->tx, put->path, err);
	if (!kind_is_device(item->kind))
		return remove_path(sync, put->path, err);
	TRY(path_aside(sync, item, put->path, &arena, &aside, err));
	rc = keel_tx_rename(sync->tx, put->path, aside, err);
	if (rc != KEEL_ENOENT)
		return rc;
	item->old_kind = 0;
	item->action = KEEL_CHANGE_CREATE;
	return KEEL_OK;
}

static bool has_old_aside(const struct item *item)
{
	return kind_is_device(item->kind) && is_to_remove(item);
}

/* Remove the old entry if the device was made, and otherwise give it its name back. */
static int finish_aside(struct sync *sync, struct item *item, const struct keel_put *put,
			struct keel_error *err)
{
	CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
	const struct item *end = item_after(item);
	const char *aside;

	TRY(path_aside(sync, item, put->path, &arena, &aside, err));
	if (!(item->flags & ITEM_SKIPPED))
		return remove_path(sync, aside, err);
	for (struct item *below = item; below != end; below = item_next(below))
		below->action = ITEM_UNCHANGED;
	return keel_tx_rename(sync->tx, aside, put->path, err);
}

static bool has_other_case(const struct item *item)
{
	return item_is_respelled(item) && !is_to_remove(item);
}

/* The path finds the old entry, whatever its case. */
static int respell(struct sync *sync, struct item *item, const struct keel_put *put,
		   struct keel_error *err)
{
	return sync_respells(sync, item) ? keel_tx_rename(sync->tx, put->path, put->path, err)
					 : KEEL_OK;
}

static bool is_new_directory(const struct item *item)
{
	return item_is_made(item) && item->kind == KEEL_DIRECTORY;
}

/* Several at a time, since in an image each call is a round trip to its server. */
static int create_directories(struct sync *sync, struct keel_error *err)
{
	for (struct item *item = sync->diff.root; item;) {
		CLEANUP(arena_free) struct arena paths = arena_on(HOST_HEAP);
		struct keel_put puts[DIRS_PER_PUT];
		size_t count = 0;

		for (; item && count < DIRS_PER_PUT; item = item_next(item))
			if (is_new_directory(item))
				TRY(item_put(sync, item, &paths, &puts[count++], err));
		if (!count)
			break;
		TRY(job_tx_tick(sync->request.job_tx, NULL, err));
		TRY(dest_error_path(&sync->diff, keel_tx_put(sync->tx, puts, count, err), err));
	}
	return KEEL_OK;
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
	if (!item->old_kind)
		item->action = ITEM_UNCHANGED;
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

	if (item->extra->group->existing_copy)
		return keel_tx_link(sync->tx, item->extra->group->existing_copy, put->path, err);
	if (item->extra->group->holder->flags & ITEM_SKIPPED) {
		mark_skipped(item);
		return KEEL_OK;
	}
	TRY(item_path(item->extra->group->holder, PATH_IN_DEST, &arena, &existing, err));
	return keel_tx_link(sync->tx, existing, put->path, err);
}

static bool needs_attrs(const struct item *item)
{
	return item->may_stay &&
	       item->flags & (ITEM_OTHER_ATTRS | ITEM_CHILDREN_CHANGED | ITEM_TIME_LOST);
}

/* Of the names that keep one inode, the first changes it for all. */
static int set_attrs(struct sync *sync, struct item *item, const struct keel_put *put,
		     struct keel_error *err)
{
	struct item *holder = item->extra->group ? item->extra->group->holder : item;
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

static int note_parted(struct sync *sync, struct item *item, const struct keel_put *put,
		       struct keel_error *err)
{
	parted_links_add(&sync->request.job_tx->parted, put->path);
	sync->counts.parted_links++;
	return KEEL_OK;
}

int sync_stage_items(struct sync *sync, struct keel_error *err)
{
	TRY(stream_copy_old_files(sync, err));
	TRY(run_pass(sync, (struct pass){ is_to_remove, remove_old }, err));
	TRY(run_pass(sync, (struct pass){ has_other_case, respell }, err));
	/* Early, since a new entry may inherit from its directory. */
	TRY(run_pass(sync, (struct pass){ needs_attrs, set_attrs }, err));
	TRY(create_directories(sync, err));
	TRY(stream_place_files(sync, err));
	if (sync_has(sync, KEEL_SYNC_DRY_RUN))
		TRY(run_pass(sync, (struct pass){ item_is_written_leaf, create }, err));
	else if (sync->request.job_tx->target.image)
		TRY(sync_copy_ordered(sync, err));
	else
		TRY(sync_copy(sync, err));
	TRY(run_pass(sync, (struct pass){ is_new_device, notice_skipped }, err));
	TRY(run_pass(sync, (struct pass){ is_link, link_to_holder }, err));
	TRY(run_pass(sync, (struct pass){ has_old_aside, finish_aside }, err));
	return run_pass(sync, (struct pass){ item_parts_link, note_parted }, err);
}
