/* rmtree.c - deletion that follows no symlink, and never enters a mount or subvolume. */
#include "tx/workspace/rmtree.h"

#include "tx/workspace/parallel.h"
#include "tx/workspace/walk.h"

enum { PILE_NAMES = 256 };

/* Entries of one directory that are known to be no directories, and so can go together. */
struct pile {
	struct tx_root *site;
	struct dir *dir;
	size_t count, resume;
	const char *names[PILE_NAMES];
};

static void locate_name(void *context, struct chore *chore)
{
	const struct pile *pile = context;

	chore->spots[0] = (struct dir_spot){ pile->dir, pile->names[chore->index] };
}

/* After a failure, a name may have its turn twice (PARALLEL-3). */
static int remove_name(void *context, struct chore *chore, struct keel_error *err)
{
	const struct pile *pile = context;
	int rc = STORE(pile->site, remove, chore->dentries[0], KEEL_FILE, err);

	return rc == KEEL_ENOENT ? KEEL_OK : rc;
}

static void name_error_path(void *context, size_t index, struct keel_error *err)
{
	struct pile *pile = context;

	pile->resume = index + 1;
	dir_name_in_error(pile->dir, pile->names[index], err);
}

static int pile_remove(struct pile *pile, struct keel_error *err)
{
	static const struct gang_ops ops = { false, locate_name, remove_name,
					     .set_error_path = name_error_path };
	int first = gang_work(pile->site, &ops, pile, 0, pile->count, err);

	for (int rc = first; rc < 0;)
		rc = gang_work(pile->site, &ops, pile, pile->resume, pile->count, NULL);
	pile->count = 0;
	return first;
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

	TRY(dir_open_up(walk->site, walk->dir, walk->name, &stat, err));
	return descent_enter(walk, identity_of(&stat), NULL, err);
}

/* The pile's names last only as long as the walk is in their directory. */
static int sweep_or_pile(struct descent *walk, struct pile *pile, struct keel_error *err)
{
	int piled, rc;

	if (walk->kind && walk->kind != KEEL_DIRECTORY) {
		pile->dir = walk->dir;
		pile->names[pile->count++] = walk->name;
		return pile->count < PILE_NAMES && descent_has_more(walk) ? KEEL_OK
									  : pile_remove(pile, err);
	}
	piled = pile_remove(pile, err);
	rc = sweep_entry(walk, piled < 0 ? NULL : err);
	/* A program that still has a removed directory open may delete things in it too. */
	if (rc == KEEL_ENOENT)
		rc = KEEL_OK;
	return piled < 0 ? piled : dir_error_path(walk->dir, walk->name, rc, err);
}

int sweep(struct tx_root *site, struct dir *parent, const char *name, struct keel_error *err)
{
	CLEANUP(descent_end) struct descent walk = descent_at(site, parent, name);
	struct pile pile = { .site = site };
	int first = KEEL_OK;

	do {
		int rc = sweep_or_pile(&walk, &pile, first < 0 ? NULL : err);

		if (first == KEEL_OK)
			first = rc;
	} while (descent_next(&walk));
	return first;
}
