/*
 * force_rollback.c - the rollback of `keel recover --force`.
 *
 * The waves cannot be undone in order once entries are missing, so this goes by phases, with a
 * barrier after each:
 *
 *	clear		set aside other people's entries that are in the way, or would be deleted
 *	withdraw	move every token that has reached its new place back into the workspace
 *	restore		move old entries to their old places, and then restore attributes
 *	rescue		set aside the old entries whose directories are gone, and the new
 *			directories that still hold other people's entries
 *
 * FORCE-1  Nothing is unlinked, and no rename overwrites.
 * FORCE-2  Any subset of a phase's renames is a well-formed tree. They lead into a directory of
 *          keel's own, or into the entry's old parent, so no directory ends up inside itself.
 * FORCE-3  Each decision rests on where the entries are found, and none on the progress log or on
 *          an earlier run. So after a crash it simply starts again.
 */
#include "tx/recovery/force_rollback.h"

#include "tx/execute/foreign_changes.h"
#include "tx/execute/reserve.h"

struct salvage {
	struct run *run;
	struct saved *saved;
	bool *is_new; /* for each entry: whether it starts in or below staged/ */
	bool dry;
};

static void salvage_free(struct salvage *salvage)
{
	heap_free(salvage->run->site->heap, salvage->is_new);
}

static int end_phase(struct salvage *salvage, struct keel_error *err)
{
	if (salvage->dry)
		return KEEL_OK;
	TRY(run_flush_layout(salvage->run, err));
	/* Makes the phase's renames durable, before the next one uses the names that they freed. */
	return run_barrier(salvage->run, BARRIER_SALVAGE, err);
}

static int take(struct salvage *salvage, struct dir *dir, const char *name, bool in_place,
		struct keel_error *err)
{
	int rc = saved_take(salvage->saved, dir, name, in_place, err);

	if (rc != KEEL_ENOSPC)
		return rc;
	TRY(spare_give_up(salvage->run, err));
	return saved_take(salvage->saved, dir, name, in_place, err);
}

static int note(struct salvage *salvage, enum keel_difference_kind kind, struct stop stop,
		struct keel_error *err)
{
	return saved_note(salvage->saved, kind, run_dir(salvage->run, stop), stop.name, err);
}

static bool is_in_old_dir(const struct salvage *salvage, struct stop stop)
{
	return !stop_is_private(stop) && !salvage->is_new[stop.dir];
}

static int set_aside(struct salvage *salvage, enum keel_difference_kind kind, struct stop stop,
		     struct keel_error *err)
{
	struct dir *dir = run_dir(salvage->run, stop);
	bool in_place =
		is_in_old_dir(salvage, stop) && saved_cannot_hold(salvage->saved, dir, stop.name);

	TRY(note(salvage, kind, stop, err));
	return take(salvage, dir, stop.name, in_place, err);
}

/*
 * An intrusion_fn. The directory that holds the entry is about to be deleted, so its mode no
 * longer matters. An entry that cannot leave it is set aside later, with its whole new subtree.
 */
static int set_intruder_aside(void *context, struct intrusion intrusion, struct keel_error *err)
{
	struct salvage *salvage = context;
	struct tx_root *site = salvage->run->site;
	struct dir *dir = intrusion.dir;
	struct keel_stat stat;

	if (intrusion.token != ENTRY_ROOT &&
	    saved_cannot_hold(salvage->saved, dir, intrusion.name)) {
		salvage->run->entries[intrusion.token].holds_foreign = true;
		/* After a crash, an ordinary recovery would not look for it in the workspace. */
		return saved_make_dir(salvage->saved, err);
	}
	if (!salvage->dry) {
		TRY(dir_stat(site, dir, NULL, &stat, err));
		TRY(dir_open_up(site, dir, NULL, &stat, err));
	}
	TRY(saved_note(salvage->saved, KEEL_DIFFERENCE_FOREIGN, dir, intrusion.name, err));
	return take(salvage, dir, intrusion.name, false, err);
}

/* Whether an old entry that was found elsewhere needs the name of the plan's stop `first`. */
static bool name_is_needed(const struct run *run, size_t first)
{
	for (size_t i = first, end = plan_stops_end(run->plan, first); i < end; i++) {
		const struct claim claim = plan_claim(run->plan, i);

		if (claim.stop == 0 && run->entries[claim.entry].seen)
			return true;
	}
	return false;
}

/* Leave a token one name; or none, if deleting it would lose data. */
static int clear_token(struct salvage *salvage, uint32_t index, struct keel_error *err)
{
	const struct entry *entry = &salvage->run->plan->entries.at[index];
	struct run_entry *state = &salvage->run->entries[index];
	enum keel_difference_kind kind = KEEL_DIFFERENCE_DUPLICATE;

	if (state->edited || state->last_link)
		kind = state->edited ? KEEL_DIFFERENCE_FOREIGN : KEEL_DIFFERENCE_LAST_LINK;
	for (uint32_t stop = 0; stop < role_stops(entry->role); stop++) {
		if (!(state->seen & 1U << stop) ||
		    (stop == state->at && kind == KEEL_DIFFERENCE_DUPLICATE))
			continue;
		TRY(set_aside(salvage, kind, entry->stops[stop], err));
		state->seen &= (uint8_t) ~(1U << stop);
	}
	return KEEL_OK;
}

static int clear(struct salvage *salvage, struct keel_error *err)
{
	struct run *run = salvage->run;

	TRY(intrusion_find_last_links(run, err));
	TRY(intrusion_find_entries(run, set_intruder_aside, salvage, err));
	for (size_t i = 0; i < run->intrusions.count; i++) {
		struct stop stop = *run->plan->stops.at[run->intrusions.at[i]];

		if (is_in_old_dir(salvage, stop) && name_is_needed(run, run->intrusions.at[i]))
			TRY(set_aside(salvage, KEEL_DIFFERENCE_FOREIGN, stop, err));
	}
	for (uint32_t i = ENTRY_FIRST; i < run->plan->entries.count; i++)
		TRY(clear_token(salvage, i, err));
	for (uint32_t i = ENTRY_STAGED; i <= ENTRY_BACKUP && !salvage->dry; i++) {
		if (!run->entries[i].seen)
			TRY(private_mkdir(run->site, run->entries[i].dir, err));
		run->entries[i].seen = 1;
	}
	return end_phase(salvage, err);
}

static int move_back(struct salvage *salvage, uint32_t index, struct keel_error *err)
{
	struct run *run = salvage->run;
	struct step step = { index, run->entries[index].at - 1U };

	if (!salvage->dry)
		return run_undo_move(run, step, err);
	run_put(run, index, step.from);
	if (run->plan->entries.at[index].role == ROLE_SWAP_IN && !run->entries[index].alone)
		run_put(run, index + 1, step.from);
	return KEEL_OK;
}

static int withdraw(struct salvage *salvage, struct keel_error *err)
{
	struct run *run = salvage->run;

	for (uint32_t i = ENTRY_FIRST; i < run->plan->entries.count; i++) {
		const struct entry *entry = &run->plan->entries.at[i];
		struct run_entry *state = &run->entries[i];

		if (entry->role == ROLE_SWAP_IN)
			state[0].alone = state[1].alone = !state[0].seen || !state[1].seen;
		if (state->seen && state->at && !stop_is_private(entry->stops[state->at]))
			TRY(move_back(salvage, i, err));
	}
	return end_phase(salvage, err);
}

static bool parent_was_found(const struct run *run, uint32_t index)
{
	return run->entries[run->plan->entries.at[index].stops[0].dir].seen;
}

/* After withdraw(), every token that is not at its first stop is an old one in the workspace. */
static bool is_displaced(const struct run *run, uint32_t index)
{
	return run->entries[index].seen && run->entries[index].at;
}

static int restore(struct salvage *salvage, struct keel_error *err)
{
	struct run *run = salvage->run;

	for (uint32_t i = ENTRY_FIRST; i < run->plan->entries.count; i++)
		if (is_displaced(run, i) && parent_was_found(run, i))
			TRY(move_back(salvage, i, err));
	return end_phase(salvage, err);
}

/* From the top down, so that each path goes through the old names of the directories above. */
static int rescue(struct salvage *salvage, struct keel_error *err)
{
	struct run *run = salvage->run;
	size_t before = salvage->saved->count;

	for (uint32_t i = ENTRY_FIRST; i < run->plan->entries.count; i++) {
		const struct stop *stops = run->plan->entries.at[i].stops;

		if (run->entries[i].holds_foreign) {
			TRY(note(salvage, KEEL_DIFFERENCE_FOREIGN, stops[1], err));
			TRY(take(salvage, run_dir(run, stops[0]), stops[0].name, false, err));
		}
		if (salvage->is_new[i])
			continue;
		if (!run->entries[i].seen && parent_was_found(run, i))
			TRY(note(salvage, KEEL_DIFFERENCE_MISSING, stops[0], err));
		if (!is_displaced(run, i))
			continue;
		TRY(note(salvage, KEEL_DIFFERENCE_ORPHAN, stops[0], err));
		TRY(take(salvage, run_dir(run, stops[1]), stops[1].name, false, err));
		run_put(run, i, 0);
	}
	if (salvage->dry || salvage->saved->count == before)
		return KEEL_OK;
	/* Makes these renames durable, before the workspace is deleted. */
	return run_barrier(run, BARRIER_SALVAGE, err);
}

static int note_what_others_keep(struct salvage *salvage, struct keel_error *err)
{
	struct run *run = salvage->run;

	for (size_t i = 0; i < run->intrusions.count && !run->untouched; i++) {
		struct stop stop = *run->plan->stops.at[run->intrusions.at[i]];

		if (is_in_old_dir(salvage, stop) && !name_is_needed(run, run->intrusions.at[i]))
			TRY(note(salvage, KEEL_DIFFERENCE_FOREIGN, stop, err));
	}
	for (uint32_t i = 0; i < run->plan->entries.count; i++)
		if (run->entries[i].foreign_attrs)
			TRY(note(salvage, KEEL_DIFFERENCE_ATTRS, run->plan->entries.at[i].stops[0],
				 err));
	return KEEL_OK;
}

static int list_earlier(struct salvage *salvage, struct keel_error *err)
{
	struct run *run = salvage->run;

	TRY(saved_resume(salvage->saved, err));
	for (uint32_t i = 0; i < run->plan->entries.count && salvage->saved->exists; i++) {
		const struct run_entry *state = &run->entries[i];
		int rc;

		if (!state->dir || !state->seen || salvage->is_new[i] || i == ENTRY_BACKUP)
			continue;
		rc = saved_resume_in(salvage->saved, state->dir, err);
		if (rc != KEEL_EACCES)
			TRY(rc);
	}
	return KEEL_OK;
}

static int move_all(struct salvage *salvage, struct keel_error *err)
{
	if (!salvage->dry)
		TRY(run_begin_undoing(salvage->run, err));
	TRY(clear(salvage, err));
	TRY(withdraw(salvage, err));
	return restore(salvage, err);
}

int run_salvage(struct run *run, struct saved *saved, struct keel_error *err)
{
	const struct plan *plan = run->plan;
	CLEANUP(salvage_free)
	struct salvage salvage = { run, saved,
				   heap_array(run->site->heap, plan->entries.count, sizeof(bool)),
				   tx_root_is_dry(run->site) };

	if (!salvage.is_new)
		return FAIL_MEMORY(err);
	salvage.is_new[ENTRY_STAGED] = true;
	for (uint32_t i = ENTRY_FIRST; i < plan->entries.count; i++)
		salvage.is_new[i] = salvage.is_new[plan->entries.at[i].stops[0].dir];

	run->salvaging = true;
	TRY(run_locate(run, err));
	TRY(intrusion_check_attrs(run, err));
	TRY(list_earlier(&salvage, err));
	if (!run->untouched)
		TRY(move_all(&salvage, err));
	if (!salvage.dry)
		TRY(run_restore_attrs(run, err));
	TRY(rescue(&salvage, err));
	TRY(saved_locate_renamed(saved, err));
	return note_what_others_keep(&salvage, err);
}
