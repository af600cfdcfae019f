/*
 * policy_unreadable.c - decides what happens to a directory of the destination that the caller may
 * not list or search.
 *
 * An ordinary user ends up with such a directory by syncing from an image that has one. Its mode
 * does not prevent renaming it, so it is removed or replaced whole, unless something in it may have
 * to stay.
 */
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/sync/policy.h"

/* A directory that cannot be listed may still be passed through. */
static bool holds_source(const struct sync *sync, uint64_t inode)
{
	const struct stat *dest = sync->request.dest_on_host;
	char whole[PATH_MAX];
	struct stat above;

	if (!dest || !sync->request.source_inode)
		return false;
	if (!realpath(sync->request.source_location->file, whole))
		return true;
	for (char *path = dirname(whole); strcmp(path, "/") != 0; path = dirname(path))
		if (stat(path, &above) == 0 && above.st_dev == dest->st_dev &&
		    above.st_ino == inode)
			return true;
	return false;
}

static bool can_be_removed_unread(const struct sync *sync, const struct item *dir)
{
	if (sync->options->exclude_count)
		return false;
	if (dir->kind != KEEL_DIRECTORY)
		return !dir->child;
	return dir->parent && !(dir->flags & ITEM_NOT_OURS) && !item_is_implied(dir) &&
	       !sync_has(sync, KEEL_SYNC_KEEP_DIRLINKS | KEEL_SYNC_KEEP_DIRS);
}

/* `err` says KEEL_EACCES already. If the directory is the caller's own, say what would help. */
static int refuse(const struct item *dir, struct keel_error *err)
{
	if (!dir->parent || dir->kind != KEEL_DIRECTORY || dir->flags & ITEM_NOT_OURS)
		return KEEL_EACCES;
	return FAIL_AT_REASON(
		dir, err, KEEL_EACCES, KEEL_REASON_UNREADABLE_DIRECTORY,
		"its mode shuts out even its owner, so keel cannot see what is to stay in it; "
		"chmod u+rx it");
}

int policy_on_denied(struct tree_diff *diff, struct item *dir, bool was_listing,
		     struct keel_error *err)
{
	CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
	const struct sync *sync = sync_of(diff);
	struct keel_stat old;
	const char *path;

	if (!was_listing || !can_be_removed_unread(sync, dir))
		return refuse(dir, err);
	TRY(item_path(dir, PATH_IN_DEST, &arena, &path, err));
	TRY(keel_tx_stat(sync->tx, path, &old, err));
	if (holds_source(sync, old.inode))
		return FAIL_AT(dir, err, KEEL_EREFUSED,
			       "holds the source, which this would remove; move it");
	dir->may_stay = false;
	return KEEL_OK;
}
