/* sweep.c - deletion that follows no symlink, and never enters a mount or subvolume. */
#include "tx/sweep.h"

#include "base/entry.h"
#include "tx/descent.h"

/* A directory of ours that denies us is about to go, so its mode no longer matters. */
static int open_up(struct descent *walk, const struct keel_stat *stat, struct keel_error *err)
{
	const struct attrs attrs = { .mask = KEEL_ATTR_MODE, .mode = MODE_OWNER_ALL };
	struct site *site = walk->site;
	struct store_place place;

	if (site->store->privileged || stat->uid != site->store->uid ||
	    (stat->mode & MODE_OWNER_ALL) == MODE_OWNER_ALL)
		return KEEL_OK;
	TRY(dir_place(site, walk->dir, walk->name, &place, err));
	return STORE(site, set_attrs, place, identity_of(stat), &attrs, NULL, err);
}

static int sweep_entry(struct descent *walk, struct keel_error *err)
{
	struct keel_stat stat = { .kind = walk->kind };

	if (!walk->leaving && (!walk->kind || walk->kind == KEEL_DIRECTORY))
		TRY(dir_stat(walk->site, walk->dir, walk->name, &stat, err));
	if (stat.flags & KEEL_STAT_MOUNT)
		return FAIL(err, KEEL_EXDEV, "something is mounted here");
	if (walk->leaving || stat.kind != KEEL_DIRECTORY)
		return dir_remove(walk->site, walk->dir, walk->name, stat.kind, err);

	TRY(open_up(walk, &stat, err));
	return descent_enter(walk, identity_of(&stat), NULL, err);
}

int sweep(struct site *site, struct dir *parent, const char *name, struct keel_error *err)
{
	CLEANUP(descent_end) struct descent walk = descent_at(site, parent, name);
	int first = KEEL_OK;

	do {
		struct keel_error *report = first < 0 ? NULL : err;
		int rc = dir_blame(walk.dir, walk.name, sweep_entry(&walk, report), report);

		if (first == KEEL_OK)
			first = rc;
	} while (descent_next(&walk));
	return first;
}
