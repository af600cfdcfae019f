/*
 * locate.c - finds every token by its identity, and decides whether a crash could
 * have left things so. If not, someone else has been at work, or the store broke
 * its contract: the answer is KEEL_ERECOVER. Nothing here writes.
 */
#include "base/sort.h"
#include "tx/execute/executor.h"
#include "tx/execute/foreign_changes.h"
#include "tx/workspace/walk.h"

struct survey {
	struct run *run;
	VEC(uint32_t) dirs; /* found, in the order in which they are searched */
};

static void survey_free(struct survey *survey)
{
	VEC_FREE(survey->run->site->heap, &survey->dirs);
}

static int found(struct survey *survey, uint32_t index, uint32_t stop, struct keel_error *err)
{
	struct run *run = survey->run;
	struct run_entry *state = &run->entries[index];
	bool first = !state->seen;

	state->seen |= (uint8_t)(1U << stop);
	/* With both names, a token counts as not having made the step. */
	if (index >= ENTRY_FIRST && (first || (!state->dir && stop < state->at)))
		run_put(run, index, stop);
	if (first && state->dir && !VEC_PUSH(run->site->heap, &survey->dirs, index))
		return FAIL_MEMORY(err);
	return KEEL_OK;
}

/* Before the prepare barrier, a staged directory may lack its mode just as it may its entries. */
static bool may_be_unfinished(const struct run *run, const struct dir *dir)
{
	while (dir && dir != &run->ws->staged)
		dir = dir->parent;
	return dir && run->journal == JOURNAL_NEW;
}

/*
 * The time of a FIFO or device changes with its use. But for as long as the journal is journal.new,
 * a staged entry may have been lost in the crash, and a stranger's may have got its identity.
 */
static bool is_edited(const struct run *run, const struct entry *entry,
		      const struct keel_stat *stat)
{
	return entry->witness && entry->witness != plan_witness(stat) &&
	       (entry->kind == KEEL_FILE || entry->kind == KEEL_SYMLINK ||
		run->journal == JOURNAL_NEW);
}

/* Look at one name, which the plan's stops from `first` up to `end` share. */
static int search_stop(struct survey *survey, size_t first, size_t end, struct keel_error *err)
{
	struct run *run = survey->run;
	const struct stop *stop = run->plan->stops.at[first];
	struct dir *dir = run_dir(run, *stop);
	struct keel_stat stat;
	int rc = dir_identify(run->site, dir, stop->name, &stat, err);

	if (status_is_absence(rc) || (rc == KEEL_EACCES && may_be_unfinished(run, dir)))
		return KEEL_OK;
	if (rc == KEEL_OK && run->salvaging && stat.flags & KEEL_STAT_MOUNT)
		rc = FAIL(err, KEEL_EXDEV, "a mount point or subvolume is in the way");
	TRY(dir_error_path(dir, stop->name, rc, err));

	for (size_t i = first; i < end; i++) {
		const struct claim claim = plan_claim(run->plan, i);
		const struct entry *entry = &run->plan->entries.at[claim.entry];
		struct run_entry *state = &run->entries[claim.entry];

		if (claim.stop > state->reach || stat.flags & KEEL_STAT_MOUNT ||
		    !stat_is_inode(&stat, entry->kind, entry->id))
			continue;
		if (claim.stop && is_edited(run, entry, &stat))
			state->edited = true;
		return found(survey, claim.entry, claim.stop, err);
	}
	return VEC_PUSH(run->site->heap, &run->intrusions, first) ? KEEL_OK : FAIL_MEMORY(err);
}

static int find_own_dirs(struct survey *survey, struct keel_error *err)
{
	struct run *run = survey->run;

	for (uint32_t i = 0; i < ENTRY_FIRST; i++) {
		struct dir *dir = run->entries[i].dir;
		store_handle handle;
		int rc;

		/* An interrupted salvage may have made staged/ and backup/ anew. */
		dir->id = run->salvaging && i != ENTRY_ROOT ? (struct identity){ 0 }
							    : run->plan->entries.at[i].id;
		rc = dir_get(run->site, dir, &handle, err);
		if (status_is_absence(rc))
			continue;
		TRY(dir_error_path(dir, NULL, rc, err));
		TRY(found(survey, i, 0, err));
	}
	return KEEL_OK;
}

/* From the top down, since where a stop is depends on where its directory is. */
int run_locate(struct run *run, struct keel_error *err)
{
	CLEANUP(survey_free) struct survey survey = { .run = run };
	const struct plan *plan = run->plan;

	tx_root_close_dirs(run->site);
	run->surveyed = true;
	run->intrusions.count = 0;
	for (uint32_t i = 0; i < plan->entries.count; i++) {
		run->entries[i].seen = 0;
		/* Lost entries count as at their first stops, so no chain of parents loops. */
		if (i >= ENTRY_FIRST)
			run_put(run, i, 0);
	}
	TRY(find_own_dirs(&survey, err));
	for (size_t next = 0; next < survey.dirs.count; next++) {
		uint32_t dir = survey.dirs.at[next];
		size_t i = plan_seek_stop(plan, dir, ""), end;

		for (; i < plan->stops.count && plan->stops.at[i]->dir == dir; i = end) {
			end = plan_stops_end(plan, i);
			TRY(search_stop(&survey, i, end, err));
		}
	}
	return KEEL_OK;
}

/*
 * A journal that still has its first name may have reached the disk before the things
 * that it names, so they can be missing. That is harmless if nothing shows a step.
 */
static int judge_untouched(struct run *run, struct progress progress, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf backups = buf_on(run->site->heap);

	if (run->journal != JOURNAL_NEW || progress.any)
		return KEEL_OK;
	for (size_t i = ENTRY_FIRST; i < run->plan->entries.count; i++)
		if (run->entries[i].seen > 1)
			return KEEL_OK;
	if (run->entries[ENTRY_BACKUP].seen)
		TRY(listing_read(run->site, &run->ws->backup, &backups, err));
	run->untouched = !backups.len;
	return KEEL_OK;
}

static bool has_both_names(const struct run_entry *state)
{
	return state->seen == 3U << state->at;
}

static int judge_entry(struct run *run, uint32_t index, struct keel_error *err)
{
	const struct entry *entry = &run->plan->entries.at[index];
	const struct run_entry *state = &run->entries[index];

	if (run->live && !state->reach)
		return KEEL_OK;
	if (!state->seen)
		return FAIL(err, KEEL_ERECOVER,
			    "the %s that the transaction knows by this name (inode %ju) is gone: "
			    "someone else has deleted or moved it",
			    keel_kind_name(entry->kind), (uintmax_t)entry->id.inode);
	if (state->seen != 1U << state->at &&
	    (!has_both_names(state) || state->dir || role_is_swap(entry->role)))
		return FAIL(err, KEEL_ERECOVER, "is in two places that no crash can explain");
	if (entry->role == ROLE_SWAP_OUT && state->at != state[-1].at)
		return FAIL(err, KEEL_ERECOVER, "only half of its exchange is to be seen");
	if (state->edited)
		return FAIL(err, KEEL_ERECOVER,
			    "has the inode of a file that the transaction wrote, but not its size "
			    "and time: rolling back would lose what someone else wrote");
	if (state->last_link)
		return FAIL(err, KEEL_ERECOVER,
			    "someone else has deleted this file's old name, and rolling back would "
			    "delete the only one left");
	return KEEL_OK;
}

struct double_name {
	uint64_t inode;
	uint32_t entry;
};

static int by_inode(const void *a, const void *b)
{
	const struct double_name *x = a, *y = b;

	return COMPARE(x->inode, y->inode);
}

static int judge_link_count(struct run *run, uint32_t index, size_t extra, struct keel_error *err)
{
	struct keel_stat stat;

	TRY(run_check(run, index, run->entries[index].at, &stat, err));
	if (stat.links < run->plan->entries.at[index].links + extra)
		return FAIL(err, KEEL_ERECOVER,
			    "has two names but is counted under one, so removing either would "
			    "destroy it; check the filesystem");
	return KEEL_OK;
}

/* Rolling back unlinks each second name, which is safe only if the link count includes it. */
static int judge_double_names(struct run *run, struct keel_error *err)
{
	const struct heap *heap = run->site->heap;
	VEC(struct double_name) names = { 0 };
	int rc = KEEL_OK;

	for (uint32_t i = ENTRY_FIRST; rc == KEEL_OK && i < run->plan->entries.count; i++) {
		struct double_name name = { run->plan->entries.at[i].id.inode, i };

		if (has_both_names(&run->entries[i]) && !VEC_PUSH(heap, &names, name))
			rc = FAIL_MEMORY(err);
	}
	sort(names.at, names.count, sizeof(*names.at), by_inode);
	for (size_t i = 0, extra = 0; rc == KEEL_OK && i < names.count; i++) {
		uint32_t index = names.at[i].entry;

		extra = i && names.at[i - 1].inode == names.at[i].inode ? extra + 1 : 1;
		rc = run_error_path(run, index, judge_link_count(run, index, extra, err), err);
	}
	VEC_FREE(heap, &names);
	return rc;
}

/* EXEC-2, and the progress log's lower bound. */
static int judge_waves(struct run *run, struct progress progress, struct keel_error *err)
{
	const struct plan *plan = run->plan;
	uint64_t begun = 0, complete = plan->wave_count;

	for (size_t i = 0; i < plan->steps.count; i++) {
		struct step step = plan->steps.at[i];
		const struct run_entry *state = &run->entries[step.entry];
		uint64_t wave = plan->entries.at[step.entry].waves[step.from];

		if (state->skipped)
			continue;
		if (state->seen >> (step.from + 1))
			begun = MAX(begun, wave + 1);
		if (state->seen && state->at > step.from)
			run->steps_applied++;
		else
			complete = MIN(complete, wave);
	}
	if (begun > complete + 1)
		return FAIL(err, KEEL_ERECOVER,
			    "wave %ju has begun although wave %ju is not complete, "
			    "which no crash can explain",
			    (uintmax_t)begun - 1, (uintmax_t)complete);
	if (begun > progress.undone_from ||
	    (run->journal != JOURNAL_UNDO && complete < progress.applied_waves))
		return FAIL(err, KEEL_ERECOVER, "the tree contradicts the progress log");
	return KEEL_OK;
}

/* A stranger matters only at a stop that a token has left, or may have reached. */
static int judge_intrusion(struct run *run, size_t first, struct keel_error *err)
{
	const struct stop *stop = run->plan->stops.at[first];

	for (size_t i = first, end = plan_stops_end(run->plan, first); i < end; i++) {
		const struct claim claim = plan_claim(run->plan, i);
		uint32_t reach = run->entries[claim.entry].reach;

		if (reach && claim.stop <= reach)
			return dir_error_path(
				run_dir(run, *stop), stop->name,
				FAIL(err, KEEL_ERECOVER,
				     "someone else put this here during the transaction"),
				err);
	}
	return KEEL_OK;
}

static int refuse_intruder(void *context, struct intrusion intrusion, struct keel_error *err)
{
	return FAIL(err, KEEL_ERECOVER, "%s, and rolling back would delete it", intrusion.cause);
}

static int judge_tokens(struct run *run, struct progress progress, struct keel_error *err)
{
	for (size_t i = 0; i < run->intrusions.count; i++)
		TRY(judge_intrusion(run, run->intrusions.at[i], err));
	/* While a commit runs, its new names are too young for anyone to rely on. */
	if (!run->live)
		TRY(intrusion_find_last_links(run, err));
	for (uint32_t i = ENTRY_FIRST; i < run->plan->entries.count; i++)
		TRY(run_error_path(run, i, judge_entry(run, i, err), err));
	for (uint32_t i = ENTRY_STAGED; i <= ENTRY_BACKUP; i++)
		if (!run->entries[i].seen)
			return dir_error_path(run->entries[i].dir, NULL,
					      FAIL(err, KEEL_ERECOVER,
						   "is gone: someone else has deleted or moved it"),
					      err);
	TRY(judge_double_names(run, err));
	TRY(dir_error_path(&run->ws->dir, NULL, judge_waves(run, progress, err), err));
	return intrusion_find_entries(run, refuse_intruder, NULL, err);
}

int run_survey(struct run *run, struct progress progress, struct keel_error *err)
{
	TRY(run_locate(run, err));
	TRY(judge_untouched(run, progress, err));
	if (!run->untouched)
		TRY(judge_tokens(run, progress, err));
	return intrusion_check_attrs(run, err);
}
