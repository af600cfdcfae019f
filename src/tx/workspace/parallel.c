/* parallel.c - filling a round of chores, and playing it. */
#include "tx/workspace/parallel.h"

enum {
	ROUND_CHORES = 256,
	SLOTS_PER_DIR = 2, /* its own, and that of the ancestor from which it is opened */
};

struct gang {
	struct tx_root *site;
	const struct gang_ops *ops;
	void *context;
	size_t next, end;

	/* The round. */
	struct chore *chores;
	size_t count, room;
	size_t slots; /* of the site's open directories: at least as many as it uses */
};

static int set_error_path(const struct gang *gang, const struct chore *chore, int rc,
			  struct keel_error *err)
{
	if (rc < 0 && gang->ops->set_error_path && (!err || !err->path[0]))
		gang->ops->set_error_path(gang->context, chore->index, err);
	return rc;
}

static int open_spots(struct gang *gang, struct chore *chore, struct keel_error *err)
{
	for (size_t i = 0; i < CHORE_SPOTS && chore->spots[i].dir; i++) {
		struct dir_spot spot = chore->spots[i];

		TRY(dir_place(gang->site, spot.dir, spot.name, &chore->dentries[i], err));
		if (!gang->count || spot.dir != chore[-1].spots[i].dir)
			gang->slots += SLOTS_PER_DIR;
	}
	return KEEL_OK;
}

/* PARALLEL-2. */
static bool round_is_full(const struct gang *gang)
{
	return gang->count == gang->room ||
	       gang->slots + (size_t)CHORE_SPOTS * SLOTS_PER_DIR > gang->site->open_room;
}

static int round_fill(struct gang *gang, struct keel_error *err)
{
	for (gang->count = gang->slots = 0; gang->next < gang->end && !round_is_full(gang);) {
		struct chore *chore = &gang->chores[gang->count];
		int rc;

		*chore = (struct chore){ .index = gang->next++ };
		gang->ops->locate(gang->context, chore);
		if (!chore->spots[0].dir)
			continue;
		if (gang->ops->cancelable)
			TRY(tx_root_check_canceled(gang->site, err));
		rc = open_spots(gang, chore, err);
		if (rc < 0 && gang->ops->excuse &&
		    gang->ops->excuse(gang->context, chore->index, rc)) {
			gang->slots += (size_t)CHORE_SPOTS * SLOTS_PER_DIR;
			continue;
		}
		TRY(set_error_path(gang, chore, absence_is_conflict(rc, err), err));
		gang->count++;
	}
	return KEEL_OK;
}

static int act(void *context, size_t index, struct keel_error *err)
{
	struct gang *gang = context;

	return gang->ops->act(gang->context, &gang->chores[index], err);
}

static int round_play(struct gang *gang, struct keel_error *err)
{
	const struct chore *chores = gang->chores;
	size_t done = 0;
	int rc = gang->count == 1
			 ? act(gang, 0, err)
			 : STORE(gang->site, parallel_for, gang->count, act, gang, &done, err);

	TRY(set_error_path(gang, &chores[done], rc, err));
	for (size_t i = 0; gang->ops->finish && i < gang->count; i++)
		TRY(set_error_path(gang, &chores[i],
				   gang->ops->finish(gang->context, &chores[i], err), err));
	return KEEL_OK;
}

static int play_rounds(struct gang *gang, struct keel_error *err)
{
	while (gang->next < gang->end) {
		TRY(round_fill(gang, err));
		if (gang->count)
			TRY(round_play(gang, err));
	}
	return KEEL_OK;
}

int gang_work(struct tx_root *site, const struct gang_ops *ops, void *context, size_t first,
	      size_t end, struct keel_error *err)
{
	size_t room = site->store->ops->parallel_for ? MIN(end - first, ROUND_CHORES) : 1;
	struct chore one, *many = room > 1 ? heap_array(site->heap, room, sizeof(one)) : NULL;
	struct gang gang = { site,
			     ops,
			     context,
			     first,
			     end,
			     .chores = many ? many : &one,
			     .room = many ? room : 1 };
	int rc = play_rounds(&gang, err);

	heap_free(site->heap, many);
	return rc;
}
