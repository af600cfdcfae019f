/*
 * executor.c - renames, changes attributes of and flushes the entries of a plan, by their index.
 *
 * A rename is always RENAME_NOREPLACE or RENAME_EXCHANGE, so none destroys anything.
 */
#include "tx/execute/executor.h"

#include "base/entry.h"
#include "tx/workspace/parallel.h"

int executor_init(struct executor *exec, struct tx_root *root, struct workspace *ws,
		  const struct plan *plan, bool live, struct keel_error *err)
{
	*exec = (struct executor){
		.root = root,
		.ws = ws,
		.plan = plan,
		.entries =
			heap_array(root->heap, plan->entries.count, sizeof(struct executor_entry)),
		.dirs = arena_on(root->heap),
		.round = 1,
		.live = live,
	};
	if (!exec->entries)
		return FAIL_MEMORY(err);

	exec->entries[ENTRY_ROOT] = (struct executor_entry){ .dir = &root->dir, .touched = !live };
	exec->entries[ENTRY_STAGED].dir = &ws->staged;
	exec->entries[ENTRY_BACKUP].dir = &ws->backup;
	for (uint32_t i = ENTRY_FIRST; i < plan->entries.count; i++) {
		const struct entry *entry = &plan->entries.at[i];
		struct executor_entry *state = &exec->entries[i];

		state->reach = live ? 0 : (uint8_t)(role_positions(entry->role) - 1);
		state->touched = !live;
		if (entry->kind != KEEL_DIRECTORY)
			continue;
		state->dir = ARENA_NEW(&exec->dirs, struct dir);
		if (!state->dir)
			return FAIL_MEMORY(err);
		state->dir->id = entry->id;
		executor_set_position(exec, i, 0);
	}
	return KEEL_OK;
}

void executor_free(struct executor *exec)
{
	if (!exec->entries)
		return;
	dircache_close_all(&exec->root->dirs);
	arena_free(&exec->dirs);
	VEC_FREE(exec->root->heap, &exec->foreign_positions);
	heap_free(exec->root->heap, exec->as_read);
	heap_free(exec->root->heap, exec->entries);
	exec->entries = NULL;
}

void executor_set_position(struct executor *exec, uint32_t index, uint32_t pos)
{
	const struct plan_dentry *to = &exec->plan->entries.at[index].positions[pos];
	struct executor_entry *state = &exec->entries[index];

	state->at = (uint8_t)pos;
	if (state->dir) {
		state->dir->parent = executor_dir(exec, *to);
		state->dir->name = to->name;
	}
}

/* The root's position is all zeros, and to the store a NULL name means the directory itself. */
int executor_store_dentry(struct executor *exec, uint32_t index, struct store_dentry *out,
			  struct keel_error *err)
{
	struct plan_dentry pos = exec->plan->entries.at[index].positions[exec->entries[index].at];

	return dir_store_dentry(exec->root, executor_dir(exec, pos), pos.name, out, err);
}

static int check_at(struct executor *exec, const struct entry *entry, struct store_dentry dentry,
		    struct keel_stat *out, struct keel_error *err)
{
	return tx_root_expect(exec->root, dentry, entry->kind, entry->id, out, err);
}

int executor_check(struct executor *exec, uint32_t index, uint32_t pos, struct keel_stat *out,
		   struct keel_error *err)
{
	const struct entry *entry = &exec->plan->entries.at[index];
	struct plan_dentry at = entry->positions[pos];
	struct store_dentry dentry;

	TRY(absence_is_conflict(
		dir_store_dentry(exec->root, executor_dir(exec, at), at.name, &dentry, err), err));
	return check_at(exec, entry, dentry, out, err);
}

/* The entry that trades places with this one; or this one, if it moves by itself. */
static uint32_t partner_of(const struct executor *exec, uint32_t index)
{
	uint32_t role =
		exec->entries[index].alone ? ROLE_FIXED : exec->plan->entries.at[index].role;

	return index + (role == ROLE_SWAP_IN) - (role == ROLE_SWAP_OUT);
}

static int rename_entry(struct executor *exec, const struct entry *entry, struct store_dentry from,
			struct store_dentry to, struct keel_error *err)
{
	uint32_t index = (uint32_t)(entry - exec->plan->entries.at);
	int rc = STORE(exec->root, rename, from, to,
		       partner_of(exec, index) != index ? STORE_EXCHANGE : STORE_NOREPLACE, err);

	if (rc == KEEL_EXDEV) {
		error_prefix(err, "cannot be renamed, as it is in a lower layer or another quota");
		return rc;
	}
	return rc == KEEL_EEXIST ? FAIL_CONFLICT(err) : absence_is_conflict(rc, err);
}

/* EXEC-1. After KEEL_ECONFLICT everything is where it was; after other failures it may not be. */
static int move_checked(struct executor *exec, const struct entry *entry, struct store_dentry from,
			struct store_dentry to, struct as_read as_read, struct keel_error *err)
{
	struct keel_stat stat;
	int rc;

	TRY(check_at(exec, entry, from, &stat, err));
	/* Moving one of several links changes the ctime of all. */
	if (as_read.ctime && stat.links == 1 && as_read.ctime != executor_ctime_digest(&stat))
		return FAIL_STALE(err);
	TRY(rename_entry(exec, entry, from, to, err));
	rc = check_at(exec, entry, to, &stat, err);
	if (rc == KEEL_OK && as_read.contents && as_read.contents != plan_stat_digest(&stat))
		rc = FAIL_STALE(err);
	if (rc != KEEL_ECONFLICT)
		return rc;
	rc = rename_entry(exec, entry, to, from, NULL);
	/*
	 * Someone has created the name yet again. What we moved away is pruned, as the original
	 * would have been.
	 */
	if (rc == KEEL_OK || (rc == KEEL_ECONFLICT && entry->tolerance == TOLERATE_REPLACEMENT))
		return KEEL_ECONFLICT;
	return FAIL(err, KEEL_EIO, "someone else changed it, and theirs could not be put back");
}

/* Steps that are made together. */
struct moves {
	struct executor *exec;
	const struct step *steps;
	bool back;
};

static uint32_t destination(const struct moves *moves, size_t index)
{
	return moves->steps[index].from + !moves->back;
}

static void locate_move(void *context, struct parallel_task *task)
{
	const struct moves *moves = context;
	const struct executor *exec = moves->exec;
	uint32_t index = moves->steps[task->index].entry;
	const struct plan_dentry *positions = exec->plan->entries.at[index].positions;
	struct plan_dentry from = positions[exec->entries[index].at];
	struct plan_dentry to = positions[destination(moves, task->index)];

	task->targets[0] = (struct dir_dentry){ executor_dir(exec, from), from.name };
	task->targets[1] = (struct dir_dentry){ executor_dir(exec, to), to.name };
}

static int make_move(void *context, struct parallel_task *task, struct keel_error *err)
{
	const struct moves *moves = context;
	struct executor *exec = moves->exec;
	uint32_t index = moves->steps[task->index].entry, to = destination(moves, task->index);
	const struct entry *entry = &exec->plan->entries.at[index];
	uint32_t partner = partner_of(exec, index);
	struct as_read as_read =
		exec->as_read && !moves->back ? exec->as_read[index] : (struct as_read){ 0 };
	int rc = position_is_in_workspace(entry->positions[to])
			 ? move_checked(exec, entry, task->dentries[0], task->dentries[1], as_read,
					err)
			 : rename_entry(exec, entry, task->dentries[0], task->dentries[1], err);

	if (rc == KEEL_ECONFLICT && !moves->back &&
	    tx_root_tolerates_missing(exec->root, task->dentries[0], entry->kind, entry->id,
				      entry->tolerance)) {
		exec->entries[index].skipped = true;
		return KEEL_OK;
	}
	if (rc != KEEL_ECONFLICT && to > exec->entries[index].reach)
		exec->entries[index].reach = exec->entries[partner].reach = (uint8_t)to;
	TRY(rc);
	executor_set_position(exec, index, to);
	executor_set_position(exec, partner, to);
	return KEEL_OK;
}

static void move_error_path(void *context, size_t index, struct keel_error *err)
{
	const struct moves *moves = context;
	uint32_t entry = moves->steps[index].entry;

	executor_name_in_error(moves->exec, entry, moves->exec->entries[entry].at, err);
}

static bool should_skip_move(void *context, size_t index, int rc)
{
	const struct moves *moves = context;
	uint32_t entry = moves->steps[index].entry;
	bool tolerated = status_is_tolerated(rc, moves->exec->plan->entries.at[entry].tolerance);

	moves->exec->entries[entry].skipped = tolerated;
	return tolerated;
}

int executor_take_steps(struct executor *exec, const struct step *steps, size_t count,
			struct keel_error *err)
{
	static const struct parallel_ops ops = { true, locate_move, make_move,
						 .set_error_path = move_error_path,
						 .should_skip = should_skip_move };

	return parallel_run(exec->root, &ops, &(struct moves){ exec, steps, false }, 0, count, err);
}

int executor_undo_step(struct executor *exec, struct step step, struct keel_error *err)
{
	static const struct parallel_ops ops = { false, locate_move, make_move,
						 .set_error_path = move_error_path };

	return parallel_run(exec->root, &ops, &(struct moves){ exec, &step, true }, 0, 1, err);
}

/* A directory that was to be removed, and is gone already, needs no attributes and no flush. */
static int ignore_if_gone(const struct executor *exec, uint32_t index, int rc)
{
	return status_is_gone(rc) && exec->plan->entries.at[index].tolerance ? KEEL_OK : rc;
}

int executor_set_attrs(struct executor *exec, uint32_t index, const struct attrs *attrs,
		       struct keel_error *err)
{
	struct identity id = exec->plan->entries.at[index].id;
	struct store_dentry dentry;
	int rc = executor_store_dentry(exec, index, &dentry, err);

	exec->entries[index].touched = true;
	if (rc == KEEL_OK && attrs->mask)
		rc = STORE(exec->root, set_attrs, dentry, id, attrs, NULL, err);
	return executor_error_path(exec, index,
				   absence_is_conflict(ignore_if_gone(exec, index, rc), err), err);
}

int executor_grant(struct executor *exec, const struct record *record, struct keel_error *err)
{
	struct attrs attrs = { .mask = KEEL_ATTR_MODE,
			       .mode = record->before.mode | MODE_OWNER_ALL };

	return record->flags & RECORD_GRANT ? executor_set_attrs(exec, record->entry, &attrs, err)
					    : KEEL_OK;
}

int executor_flush_dir(struct executor *exec, uint32_t index, struct keel_error *err)
{
	struct executor_entry *state = &exec->entries[index];

	if (state->flushed == exec->round)
		return KEEL_OK;
	state->flushed = exec->round;
	return dir_error_path(state->dir, NULL,
			      ignore_if_gone(exec, index, dir_flush(exec->root, state->dir, err)),
			      err);
}

int executor_flush_step(struct executor *exec, struct step step, struct keel_error *err)
{
	const struct plan_dentry *positions = exec->plan->entries.at[step.entry].positions;

	TRY(executor_flush_dir(exec, positions[step.from].dir, err));
	return executor_flush_dir(exec, positions[step.from + 1].dir, err);
}

static bool holds_positions(const struct plan *plan, uint32_t dir)
{
	size_t first = plan_seek_position(plan, dir, "");

	return first < plan->positions.count && plan->positions.at[first]->dir == dir;
}

int executor_flush_layout(struct executor *exec, struct keel_error *err)
{
	for (uint32_t i = 0; i < exec->plan->entries.count; i++)
		if ((exec->entries[i].seen || !exec->located) &&
		    (i < ENTRY_FIRST || holds_positions(exec->plan, i)))
			TRY(executor_flush_dir(exec, i, err));
	TRY(dir_flush(exec->root, &exec->ws->dir, err));
	return dir_flush(exec->root, &exec->root->private_dir, err);
}

int executor_flush_attrs(struct executor *exec, uint32_t index, struct keel_error *err)
{
	struct store_dentry dentry;
	int rc;

	if (exec->entries[index].flushed == exec->round)
		return KEEL_OK;
	rc = executor_store_dentry(exec, index, &dentry, err);
	if (rc == KEEL_OK)
		rc = STORE(exec->root, flush_entry, dentry, err);
	return executor_error_path(exec, index, ignore_if_gone(exec, index, rc), err);
}

int executor_barrier(struct executor *exec, enum barrier_kind kind, struct keel_error *err)
{
	exec->round++;
	return STORE(exec->root, barrier, kind, err);
}

int executor_rename_journal(struct executor *exec, enum journal_name name, struct keel_error *err)
{
	struct dir *dir = &exec->ws->dir;
	const char *from = journal_names[exec->journal];
	int rc = dir_rename(exec->root, dir, from, dir, journal_names[name], STORE_NOREPLACE, err);

	if (rc == KEEL_OK)
		exec->journal = name;
	return dir_error_path(dir, from, rc, err);
}

void executor_name_in_error(const struct executor *exec, uint32_t index, uint32_t pos,
			    struct keel_error *err)
{
	const struct entry *entry = &exec->plan->entries.at[index];

	if (position_is_in_workspace(entry->positions[pos]))
		pos = pos + 1 < role_positions(entry->role) ? pos + 1 : pos - 1;
	dir_name_in_error(executor_dir(exec, entry->positions[pos]), entry->positions[pos].name,
			  err);
}
