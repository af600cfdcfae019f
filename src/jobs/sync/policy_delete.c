/*
 * policy_delete.c - refuses a KEEL_SYNC_DELETE that looks like a mistake: the source is empty, it
 * is an archive that wraps its contents in one directory, or the operands are written as if keel
 * copied the source directory itself, as rsync does without a trailing slash. A tree of changes
 * names each deletion, so it is not checked.
 */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/entry.h"
#include "jobs/sync/policy.h"
#include "linux/sys/host_traits.h"
#include "tree/path.h"

static struct span last_name(const char *path)
{
	struct span rest = span_str(path), name = { 0 }, next;

	while (path_next(&rest, &next))
		name = next;
	return name;
}

/* As it was typed, unless that was "." or "..". Empty for an image's root. */
static struct span own_name(const struct location *location, char whole[PATH_MAX])
{
	bool in_image = location_in_image(location);
	struct span name = last_name(in_image ? location->inside : location->file);

	if (name_is_valid(name) || in_image || !realpath(location->file, whole))
		return name;
	return last_name(whole);
}

/* The first that is deleted of `top` and the items below it, or NULL. */
static const struct item *first_deleted(const struct item *top)
{
	const struct item *end = item_after(top);

	for (const struct item *item = top; item != end; item = item_next(item))
		if (item_is_deleted(item))
			return item;
	return NULL;
}

/* Before the contents are compared, this sees only a change of kind or size. */
static bool any_is_overwritten(const struct sync *sync)
{
	FOR_EACH_ITEM(item, &sync->diff)
		if (item->kind && item->old_kind && !item->may_stay && !(item->flags & ITEM_KEEP))
			return true;
	return false;
}

/* The source may also be a copy or an export of a volume, whose traits no longer say so. */
bool policy_is_own_dir(const struct sync *sync, const char *name)
{
	return strcmp(name, sync->request.source->traits.own_dir) == 0 ||
	       host_is_own_dir_name(name);
}

/* A filesystem that was just made has a directory of its own, and is empty all the same. */
static bool source_has_entries(const struct sync *sync)
{
	for (const struct item *item = sync->diff.root->child; item; item = item->sibling)
		if (item->kind == KEEL_DIRECTORY && policy_is_own_dir(sync, item->name))
			return sync->diff.scan_heap.item_count > 1;
	return sync->diff.scan_heap.item_count > 0;
}

static int check_source_has_entries(const struct sync *sync, struct keel_error *err)
{
	if (source_has_entries(sync))
		return KEEL_OK;
	if (sync->source_is_empty)
		return FAIL_AT_REASON(sync->diff.root, err, KEEL_EREFUSED, KEEL_REASON_SOURCE_EMPTY,
				      "the source is empty, so deleting would empty this too");
	return FAIL_AT_REASON(sync->diff.root, err, KEEL_EREFUSED, KEEL_REASON_SOURCE_ALL_EXCLUDED,
			      "the source is empty once its excludes apply, so deleting would "
			      "empty this too");
}

/* What a filesystem or macOS puts beside the entries that a user has made. */
static bool is_incidental(const struct sync *sync, const struct item *item)
{
	return policy_is_own_dir(sync, item->name) || strcmp(item->name, "__MACOSX") == 0 ||
	       strcmp(item->name, ".DS_Store") == 0 || span_starts_with(span_str(item->name), "._");
}

/* The source's only entry in its root, if that is a directory that the destination lacks. */
static const struct item *lone_new_directory(const struct sync *sync)
{
	const struct item *lone = NULL;

	for (const struct item *item = sync->diff.root->child; item; item = item->sibling) {
		if (!item->kind || is_incidental(sync, item))
			continue;
		if (lone || item->kind != KEEL_DIRECTORY || item->old_kind == KEEL_DIRECTORY ||
		    item->flags & ITEM_KEEP)
			return NULL;
		lone = item;
	}
	return lone;
}

static bool deletes_own_entries(const struct sync *sync)
{
	for (const struct item *item = sync->diff.root->child; item; item = item->sibling)
		if (!item->kind && !is_incidental(sync, item) && first_deleted(item))
			return true;
	return false;
}

/* A release is mostly packed as app-2.1/..., and is meant to replace the files of app-2.0. */
static int check_not_wrapped(const struct sync *sync, struct keel_error *err)
{
	uint32_t next_strip = sync->request.source->next_strip;
	const struct item *top = next_strip ? lone_new_directory(sync) : NULL;
	int rc;

	if (!top || !deletes_own_entries(sync))
		return KEEL_OK;
	rc = FAIL_AT_REASON(sync->diff.root, err, KEEL_EREFUSED, KEEL_REASON_ONE_TOP_DIRECTORY,
			    "the archive holds only the directory %s, so deleting would remove "
			    "everything else from here",
			    top->name);
	return error_reason_value(err, rc, next_strip);
}

static int check_same_name_stays(const struct sync *sync, struct span name, struct keel_error *err)
{
	for (const struct item *item = sync->diff.root->child; item; item = item->sibling)
		if (!item->kind && item->old_kind == KEEL_DIRECTORY &&
		    fs_names_equal(&sync->tx->root.store->traits, name, span_str(item->name)) &&
		    first_deleted(item))
			return FAIL_AT_REASON(
				item, err, KEEL_EREFUSED, KEEL_REASON_DELETES_SAME_NAME,
				"deleting would remove this, since keel copies the source's "
				"contents and not the source; name it as the destination");
	return KEEL_OK;
}

/* rsync copies the contents of a source that ends in a slash or in dots, and otherwise itself. */
static bool rsync_would_nest(const struct location *source)
{
	const char *path = location_in_image(source) ? source->inside : source->file;
	const char *slash = strrchr(path, '/');

	return name_is_valid(span_str(slash ? slash + 1 : path));
}

/* To whoever knows rsync, `site www/` means "make www/site, and leave its siblings alone". */
static int check_slashes(const struct sync *sync, struct span name, struct keel_error *err)
{
	const struct location *source = sync->request.source_location;
	const struct location *dest = &sync->request.job_tx->dest;
	char whole[PATH_MAX];

	if (location_in_image(dest) || !path_ends_in_slash(dest->file) ||
	    !rsync_would_nest(source) || span_equal(own_name(dest, whole), name))
		return KEEL_OK;
	return FAIL_REASON(
		err, KEEL_EREFUSED, KEEL_REASON_TRAILING_SLASH,
		"deleting would remove what %s lacks from this whole directory, where rsync "
		"would only fill %s%.*s; for that, name %s%.*s as the destination, and to "
		"replace these contents, write the source as %s/",
		source->text, dest->text, SPAN_ARG(name), dest->text, SPAN_ARG(name), source->text);
}

int policy_check_delete(const struct sync *sync, struct keel_error *err)
{
	char whole[PATH_MAX];
	struct span name;

	if (!sync_has(sync, KEEL_SYNC_DELETE) || sync_has(sync, KEEL_SYNC_FORCE) ||
	    sync->request.source->is_changes)
		return KEEL_OK;
	name = own_name(sync->request.source_location, whole);
	if (!first_deleted(sync->diff.root))
		return any_is_overwritten(sync) ? check_slashes(sync, name, err) : KEEL_OK;
	TRY(check_source_has_entries(sync, err));
	TRY(check_not_wrapped(sync, err));
	TRY(check_same_name_stays(sync, name, err));
	return check_slashes(sync, name, err);
}
