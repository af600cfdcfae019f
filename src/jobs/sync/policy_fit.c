/*
 * policy_fit.c - refuses what the destination's filesystem cannot hold, judging by its traits.
 *
 * The transaction would refuse each of these too, but only on reaching it, when earlier files have
 * been written to the free space. Here nothing has been written yet.
 */
#include <string.h>

#include "base/dos_name.h"
#include "base/entry.h"
#include "jobs/common/spellings.h"
#include "jobs/sync/policy.h"
#include "tx/stage/dos_names.h"
#include "tx/stage/tx.h"

/* Only the root item has a whole path for its name. */
static struct span own_name(const struct item *item)
{
	const char *slash = strrchr(item->name, '/');

	return span_str(slash ? slash + 1 : item->name);
}

static int check_entry(const struct fs_traits *traits, const struct item *item,
		       struct keel_error *err)
{
	if (!item->kind || item->flags & ITEM_KEEP)
		return KEEL_OK;
	TRY(item_is_lower_link(item) ? fs_check_hard_link(traits, err)
				     : fs_check_kind(traits, item->kind, err));
	if (!item->may_stay || item->extra->old_name)
		TRY(fs_check_name(traits, own_name(item), err));
	return fs_check_size(traits, item->file.size_bytes, err);
}

static bool has_name_of(const void *item, const void *other)
{
	return dos_name_equal(own_name(item), own_name(other));
}

static void table_drop(struct table *table)
{
	table_free(table, HOST_HEAP);
}

/* Refuse the item if another source of the job has its name in another case. */
static int claim_name(const struct sync *sync, const struct item *item, struct keel_error *err)
{
	CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
	const char *path;

	if (!sync->request.spellings)
		return KEEL_OK;
	TRY(item_path(item, PATH_IN_DEST, &arena, &path, err));
	return spellings_claim(sync->request.spellings, path, err);
}

static int check_names_differ(const struct sync *sync, const struct item *dir,
			      struct keel_error *err)
{
	CLEANUP(table_drop) struct table seen = { 0 };

	for (struct item *item = dir->child; item; item = item->sibling) {
		uint64_t hash = dos_name_hash(sync->diff.seed, own_name(item));
		const struct item *twin;
		int rc;

		if (item->flags & ITEM_KEEP || !item->kind)
			continue;
		twin = table_find(&seen, hash, has_name_of, item);
		rc = twin ? spellings_refuse(twin->name, err) : claim_name(sync, item, err);
		if (rc < 0) {
			item_name_in_error(item, err);
			return twin ? error_reason(err, rc, KEEL_REASON_CANNOT_HOLD) : rc;
		}
		if (!table_add(&seen, HOST_HEAP, hash, item))
			return FAIL_MEMORY(err);
	}
	return KEEL_OK;
}

/* By how many slots the item's directory grows or shrinks because of it. */
static int64_t slots_gained(const struct sync *sync, const struct item *item)
{
	const char *old_name = item->extra->old_name;
	int64_t slots = 0;

	if (item->flags & ITEM_KEEP || (item->kind && item->old_kind && !sync_respells(sync, item)))
		return 0;
	if (item->kind)
		slots += dos_name_slots(own_name(item));
	if (item->old_kind)
		slots -= dos_name_slots(old_name ? span_str(old_name) : own_name(item));
	return slots;
}

int64_t policy_slots_gained(const struct sync *sync, const struct item *dir)
{
	int64_t slots = 0;

	for (const struct item *item = dir->child; item; item = item->sibling)
		slots += slots_gained(sync, item);
	return slots;
}

/* The error names the last new entry, which is one of those that do not fit. */
static int check_room(const struct sync *sync, const struct item *dir, struct keel_error *err)
{
	CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
	const int64_t slots = policy_slots_gained(sync, dir);
	const struct item *last = dir;
	const char *path;
	int rc;

	if (slots <= 0)
		return KEEL_OK;
	TRY(item_path(dir, PATH_IN_DEST, &arena, &path, err));
	rc = tx_check_room(sync->tx, path, slots, err);
	if (rc != KEEL_ELIMIT || !err)
		return rc;
	for (const struct item *item = dir->child; item; item = item->sibling)
		last = slots_gained(sync, item) > 0 ? item : last;
	err->path[0] = 0;
	item_name_in_error(last, err);
	return rc;
}

/* The directory that holds the root item has no item. */
static int check_room_for_root(const struct sync *sync, struct keel_error *err)
{
	CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
	const struct item *root = sync->diff.root;
	const char *dir;
	int rc;

	if (!root->name[0] || root->old_kind)
		return KEEL_OK;
	dir = arena_copy(&arena, span_of(root->name, strlen(root->name) - own_name(root).len));
	if (!dir)
		return FAIL_MEMORY(err);
	rc = tx_check_room(sync->tx, dir, slots_gained(sync, root), err);
	if (rc == KEEL_ELIMIT && err) {
		err->path[0] = 0;
		item_name_in_error(root, err);
	}
	return rc;
}

int policy_check_fit(const struct sync *sync, struct keel_error *err)
{
	const struct fs_traits *traits = &sync->tx->root.store->traits;

	FOR_EACH_ITEM(item, &sync->diff) {
		int rc = check_entry(traits, item, err);

		if (rc < 0) {
			item_name_in_error(item, err);
			return item->parent ? error_reason(err, rc, KEEL_REASON_CANNOT_HOLD) : rc;
		}
	}
	if (!fs_has(traits, FS_TRAIT_DOS_NAMES))
		return KEEL_OK;
	FOR_EACH_ITEM(dir, &sync->diff) {
		TRY(check_names_differ(sync, dir, err));
		TRY(check_room(sync, dir, err));
	}
	return check_room_for_root(sync, err);
}
