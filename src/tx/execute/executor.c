/* executor.c - single moves, attribute changes and flushes, by entry. */
#include "tx/execute/executor.h"

#include "base/entry.h"
#include "tx/workspace/parallel.h"

int run_init(struct run *run, struct tx_root *site, struct workspace *ws, const struct plan *plan,
	     bool live, struct keel_error *err)
{
	*run = (struct run){
		.site = site,
		.ws = ws,
		.plan = plan,
		.entries = heap_array(site->heap, plan->entries.count, sizeof(struct run_entry)),
		.dirs = arena_on(site->heap),
		.round = 1,
		.live = live,
	};
	if (!run->entries)
		return FAIL_MEMORY(err);

	run->entries[ENTRY_ROOT] = (struct run_entry){ .dir = &site->root, .touched = !live };
	run->entries[ENTRY_STAGED].dir = &ws->staged;
	run->entries[ENTRY_BACKUP].dir = &ws->backup;
	for (uint32_t i = ENTRY_FIRST; i < plan->entries.count; i++) {
		const struct entry *entry = &plan->entries.at[i];
		struct run_entry *state = &run->entries[i];

		state->reach = live ? 0 : (uint8_t)(role_stops(entry->role) - 1);
		state->touched = !live;
		if (entry->kind != KEEL_DIRECTORY)
			continue;
		state->dir = ARENA_NEW(&run->dirs, struct dir);
		if (!state->dir)
			return FAIL_MEMORY(err);
		state->dir->id = entry->id;
		run_put(run, i, 0);
	}
	return KEEL_OK;
}

void run_free(struct run *run)
{
	if (!run->entries)
		return;
	tx_root_close_dirs(run->site);
	arena_free(&run->dirs);
	VEC_FREE(run->site->heap, &run->intrusions);
	heap_free(run->site->heap, run->as_read);
	heap_free(run->site->heap, run->entries);
	run->entries = NULL;
}

void run_put(struct run *run, uint32_t index, uint32_t stop)
{
	const struct stop *to = &run->plan->entries.at[index].stops[stop];
	struct run_entry *state = &run->entries[index];

	state->at = (uint8_t)stop;
	if (state->dir) {
		state->dir->parent = run_dir(run, *to);
		state->dir->name = to->name;
	}
}

/* The root's stop is all zeros, which is the store's way to say "the root itself". */
int run_place(struct run *run, uint32_t index, struct store_dentry *out, struct keel_error *err)
{
	struct stop stop = run->plan->entries.at[index].stops[run->entries[index].at];

	return dir_place(run->site, run_dir(run, stop), stop.name, out, err);
}

static int check_at(struct run *run, const struct entry *entry, struct store_dentry dentry,
		    struct keel_stat *out, struct keel_error *err)
{
	return tx_root_expect(run->site, dentry, entry->kind, entry->id, out, err);
}

int run_check(struct run *run, uint32_t index, uint32_t stop, struct keel_stat *out,
	      struct keel_error *err)
{
	const struct entry *entry = &run->plan->entries.at[index];
	struct stop at = entry->stops[stop];
	struct store_dentry dentry;

	TRY(absence_is_conflict(dir_place(run->site, run_dir(run, at), at.name, &dentry, err),
				err));
	return check_at(run, entry, dentry, out, err);
}

/* The entry that trades places with this one; or this one, if it moves by itself. */
static uint32_t partner_of(const struct run *run, uint32_t index)
{
	uint32_t role = run->entries[index].alone ? ROLE_FIXED : run->plan->entries.at[index].role;

	return index + (role == ROLE_SWAP_IN) - (role == ROLE_SWAP_OUT);
}

static int rename_entry(struct run *run, const struct entry *entry, struct store_dentry from,
			struct store_dentry to, struct keel_error *err)
{
	uint32_t index = (uint32_t)(entry - run->plan->entries.at);
	int rc = STORE(run->site, rename, from, to,
		       partner_of(run, index) != index ? STORE_EXCHANGE : STORE_NOREPLACE, err);

	if (rc == KEEL_EXDEV) {
		error_prefix(err, "cannot be renamed, as it is in a lower layer or another quota");
		return rc;
	}
	return rc == KEEL_EEXIST ? FAIL_CONFLICT(err) : absence_is_conflict(rc, err);
}

/* EXEC-1. After KEEL_ECONFLICT everything is where it was; after other failures it may not be. */
static int move_checked(struct run *run, const struct entry *entry, struct store_dentry from,
			struct store_dentry to, struct as_read as_read, struct keel_error *err)
{
	struct keel_stat stat;
	int rc;

	TRY(check_at(run, entry, from, &stat, err));
	/* Moving one of several links changes the ctime of all. */
	if (as_read.ctime && stat.links == 1 && as_read.ctime != run_ctime_digest(&stat))
		return FAIL_STALE(err);
	TRY(rename_entry(run, entry, from, to, err));
	rc = check_at(run, entry, to, &stat, err);
	if (rc == KEEL_OK && as_read.contents && as_read.contents != plan_witness(&stat))
		rc = FAIL_STALE(err);
	if (rc != KEEL_ECONFLICT)
		return rc;
	rc = rename_entry(run, entry, to, from, NULL);
	/* They have used the name yet again. What they had there is pruned like its forerunner. */
	if (rc == KEEL_OK || (rc == KEEL_ECONFLICT && entry->tolerance == TOLERATE_REPLACEMENT))
		return KEEL_ECONFLICT;
	return FAIL(err, KEEL_EIO, "someone else changed it, and theirs could not be put back");
}

/* Steps that are made together. */
struct moves {
	struct run *run;
	const struct step *steps;
	bool back;
};

static uint32_t destination(const struct moves *moves, size_t index)
{
	return moves->steps[index].from + !moves->back;
}

static void locate_move(void *context, struct chore *chore)
{
	const struct moves *moves = context;
	const struct run *run = moves->run;
	uint32_t index = moves->steps[chore->index].entry;
	const struct stop *stops = run->plan->entries.at[index].stops;
	struct stop from = stops[run->entries[index].at];
	struct stop to = stops[destination(moves, chore->index)];

	chore->spots[0] = (struct dir_spot){ run_dir(run, from), from.name };
	chore->spots[1] = (struct dir_spot){ run_dir(run, to), to.name };
}

static int make_move(void *context, struct chore *chore, struct keel_error *err)
{
	const struct moves *moves = context;
	struct run *run = moves->run;
	uint32_t index = moves->steps[chore->index].entry, to = destination(moves, chore->index);
	const struct entry *entry = &run->plan->entries.at[index];
	uint32_t partner = partner_of(run, index);
	struct as_read as_read =
		run->as_read && !moves->back ? run->as_read[index] : (struct as_read){ 0 };
	int rc = stop_is_private(entry->stops[to])
			 ? move_checked(run, entry, chore->dentries[0], chore->dentries[1], as_read,
					err)
			 : rename_entry(run, entry, chore->dentries[0], chore->dentries[1], err);

	if (rc == KEEL_ECONFLICT && !moves->back &&
	    tx_root_has_lost(run->site, chore->dentries[0], entry->kind, entry->id,
			     entry->tolerance)) {
		run->entries[index].skipped = true;
		return KEEL_OK;
	}
	if (rc != KEEL_ECONFLICT && to > run->entries[index].reach)
		run->entries[index].reach = run->entries[partner].reach = (uint8_t)to;
	TRY(rc);
	run_put(run, index, to);
	run_put(run, partner, to);
	return KEEL_OK;
}

static void move_error_path(void *context, size_t index, struct keel_error *err)
{
	const struct moves *moves = context;
	uint32_t entry = moves->steps[index].entry;

	run_name_in_error(moves->run, entry, moves->run->entries[entry].at, err);
}

static bool excuse_move(void *context, size_t index, int rc)
{
	const struct moves *moves = context;
	uint32_t entry = moves->steps[index].entry;
	bool tolerated = status_is_tolerated(rc, moves->run->plan->entries.at[entry].tolerance);

	moves->run->entries[entry].skipped = tolerated;
	return tolerated;
}

int run_take_steps(struct run *run, const struct step *steps, size_t count, struct keel_error *err)
{
	static const struct gang_ops ops = { true, locate_move, make_move,
					     .set_error_path = move_error_path,
					     .excuse = excuse_move };

	return gang_work(run->site, &ops, &(struct moves){ run, steps, false }, 0, count, err);
}

int run_take_back(struct run *run, struct step step, struct keel_error *err)
{
	static const struct gang_ops ops = { false, locate_move, make_move,
					     .set_error_path = move_error_path };

	return gang_work(run->site, &ops, &(struct moves){ run, &step, true }, 0, 1, err);
}

/* A directory that was to be removed, and is gone already, needs no attributes and no flush. */
static int overlook(const struct run *run, uint32_t index, int rc)
{
	return status_is_gone(rc) && run->plan->entries.at[index].tolerance ? KEEL_OK : rc;
}

int run_set_attrs(struct run *run, uint32_t index, const struct attrs *attrs,
		  struct keel_error *err)
{
	struct identity id = run->plan->entries.at[index].id;
	struct store_dentry dentry;
	int rc = run_place(run, index, &dentry, err);

	run->entries[index].touched = true;
	if (rc == KEEL_OK && attrs->mask)
		rc = STORE(run->site, set_attrs, dentry, id, attrs, NULL, err);
	return run_error_path(run, index, absence_is_conflict(overlook(run, index, rc), err), err);
}

int run_grant(struct run *run, const struct record *record, struct keel_error *err)
{
	struct attrs attrs = { .mask = KEEL_ATTR_MODE,
			       .mode = record->before.mode | MODE_OWNER_ALL };

	return record->flags & RECORD_GRANT ? run_set_attrs(run, record->entry, &attrs, err)
					    : KEEL_OK;
}

int run_flush_dir(struct run *run, uint32_t index, struct keel_error *err)
{
	struct run_entry *state = &run->entries[index];

	if (state->flushed == run->round)
		return KEEL_OK;
	state->flushed = run->round;
	return dir_error_path(state->dir, NULL,
			      overlook(run, index, dir_flush(run->site, state->dir, err)), err);
}

int run_flush_step(struct run *run, struct step step, struct keel_error *err)
{
	const struct stop *stops = run->plan->entries.at[step.entry].stops;

	TRY(run_flush_dir(run, stops[step.from].dir, err));
	return run_flush_dir(run, stops[step.from + 1].dir, err);
}

static bool holds_stops(const struct plan *plan, uint32_t dir)
{
	size_t first = plan_seek_stop(plan, dir, "");

	return first < plan->stops.count && plan->stops.at[first]->dir == dir;
}

int run_flush_layout(struct run *run, struct keel_error *err)
{
	for (uint32_t i = 0; i < run->plan->entries.count; i++)
		if ((run->entries[i].seen || !run->surveyed) &&
		    (i < ENTRY_FIRST || holds_stops(run->plan, i)))
			TRY(run_flush_dir(run, i, err));
	TRY(dir_flush(run->site, &run->ws->dir, err));
	return dir_flush(run->site, &run->site->private, err);
}

int run_flush_attrs(struct run *run, uint32_t index, struct keel_error *err)
{
	struct store_dentry dentry;
	int rc;

	if (run->entries[index].flushed == run->round)
		return KEEL_OK;
	rc = run_place(run, index, &dentry, err);
	if (rc == KEEL_OK)
		rc = STORE(run->site, flush_entry, dentry, err);
	return run_error_path(run, index, overlook(run, index, rc), err);
}

int run_barrier(struct run *run, enum barrier_kind kind, struct keel_error *err)
{
	run->round++;
	return STORE(run->site, barrier, kind, err);
}

int run_rename_journal(struct run *run, enum journal_name name, struct keel_error *err)
{
	struct dir *dir = &run->ws->dir;
	const char *from = journal_names[run->journal];
	int rc = dir_rename(run->site, dir, from, dir, journal_names[name], STORE_NOREPLACE, err);

	if (rc == KEEL_OK)
		run->journal = name;
	return dir_error_path(dir, from, rc, err);
}

void run_name_in_error(const struct run *run, uint32_t index, uint32_t stop, struct keel_error *err)
{
	const struct entry *entry = &run->plan->entries.at[index];

	if (stop_is_private(entry->stops[stop]))
		stop = stop + 1 < role_stops(entry->role) ? stop + 1 : stop - 1;
	dir_name_in_error(run_dir(run, entry->stops[stop]), entry->stops[stop].name, err);
}
