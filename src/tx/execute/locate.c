/*
 * locate.c - before a rollback, finds each token by its inode at one of its positions.
 *
 * It then checks that a crash could have left that state. If not, someone else has changed the
 * tree, or the store broke its contract, and the result is KEEL_ERECOVER. Nothing here writes.
 */
#include "base/sort.h"
#include "tx/execute/executor.h"
#include "tx/execute/foreign_changes.h"
#include "tx/workspace/dir_walk.h"

struct locator {
	struct executor *exec;
	VEC(uint32_t) dirs; /* found, in the order in which they are searched */
};

static void locator_free(struct locator *locator)
{
	VEC_FREE(locator->exec->root->heap, &locator->dirs);
}

static int found(struct locator *locator, uint32_t index, uint32_t pos, struct keel_error *err)
{
	struct executor *exec = locator->exec;
	struct executor_entry *state = &exec->entries[index];
	bool first = !state->seen;

	state->seen |= (uint8_t)(1U << pos);
	/* With both names, a token counts as not having made the step. */
	if (index >= ENTRY_FIRST && (first || (!state->dir && pos < state->at)))
		executor_set_position(exec, index, pos);
	if (first && state->dir && !VEC_PUSH(exec->root->heap, &locator->dirs, index))
		return FAIL_MEMORY(err);
	return KEEL_OK;
}

/* Before the prepare barrier, a staged directory may lack its mode just as it may its entries. */
static bool may_be_unfinished(const struct executor *exec, const struct dir *dir)
{
	while (dir && dir != &exec->ws->staged)
		dir = dir->parent;
	return dir && exec->journal == JOURNAL_NEW;
}

/*
 * The mtime of a FIFO or device changes with its use, so it is normally ignored. But while the
 * journal is still journal.new, the crash may have lost a staged entry, and someone else's may have
 * got its identity.
 */
static bool is_edited(const struct executor *exec, const struct entry *entry,
		      const struct keel_stat *stat)
{
	return entry->stat_digest && entry->stat_digest != plan_stat_digest(stat) &&
	       (entry->kind == KEEL_FILE || entry->kind == KEEL_SYMLINK ||
		exec->journal == JOURNAL_NEW);
}

/* Look at one name, which the plan's positions from `first` up to `end` share. */
static int search_position(struct locator *locator, size_t first, size_t end,
			   struct keel_error *err)
{
	struct executor *exec = locator->exec;
	const struct plan_dentry *pos = exec->plan->positions.at[first];
	struct dir *dir = executor_dir(exec, *pos);
	struct keel_stat stat;
	int rc = dir_identify(exec->root, dir, pos->name, &stat, err);

	if (status_is_absence(rc) || (rc == KEEL_EACCES && may_be_unfinished(exec, dir)))
		return KEEL_OK;
	if (rc == KEEL_OK && exec->forced && stat.flags & KEEL_STAT_MOUNT)
		rc = FAIL(err, KEEL_EXDEV, "a mount point or subvolume is in the way");
	TRY(dir_error_path(dir, pos->name, rc, err));

	for (size_t i = first; i < end; i++) {
		const struct position_owner owner = plan_position_owner(exec->plan, i);
		const struct entry *entry = &exec->plan->entries.at[owner.entry];
		struct executor_entry *state = &exec->entries[owner.entry];

		if (owner.pos > state->reach || stat.flags & KEEL_STAT_MOUNT ||
		    !stat_is_inode(&stat, entry->kind, entry->id))
			continue;
		if (owner.pos && is_edited(exec, entry, &stat))
			state->edited = true;
		return found(locator, owner.entry, owner.pos, err);
	}
	return VEC_PUSH(exec->root->heap, &exec->foreign_positions, first) ? KEEL_OK
									   : FAIL_MEMORY(err);
}

static int find_own_dirs(struct locator *locator, struct keel_error *err)
{
	struct executor *exec = locator->exec;

	for (uint32_t i = 0; i < ENTRY_FIRST; i++) {
		struct dir *dir = exec->entries[i].dir;
		store_handle handle;
		int rc;

		/* An interrupted forced rollback may have made staged/ and backup/ anew. */
		dir->id = exec->forced && i != ENTRY_ROOT ? (struct identity){ 0 }
							  : exec->plan->entries.at[i].id;
		rc = dircache_get(&exec->root->dirs, dir, &handle, err);
		if (status_is_absence(rc))
			continue;
		TRY(dir_error_path(dir, NULL, rc, err));
		TRY(found(locator, i, 0, err));
	}
	return KEEL_OK;
}

static int search_dir(struct locator *locator, uint32_t dir, struct keel_error *err)
{
	const struct plan *plan = locator->exec->plan;

	for (size_t i = plan_seek_position(plan, dir, ""), end;
	     i < plan->positions.count && plan->positions.at[i]->dir == dir; i = end) {
		end = plan_positions_end(plan, i);
		TRY(search_position(locator, i, end, err));
	}
	return KEEL_OK;
}

/* With DOS names, a lookup also finds a name in another case. Only a listed name is taken. */
static int search_listing(struct locator *locator, uint32_t dir, struct keel_error *err)
{
	struct executor *exec = locator->exec;
	CLEANUP(buf_free) struct buf listing = buf_on(exec->root->heap);
	const struct plan *plan = exec->plan;
	const char *name;

	TRY(listing_read(exec->root, exec->entries[dir].dir, &listing, err));
	for (struct span rest = buf_span(&listing); (name = listing_next(&rest, NULL));) {
		size_t i = plan_seek_position(plan, dir, name);

		if (i < plan->positions.count && plan->positions.at[i]->dir == dir &&
		    str_compare(plan->positions.at[i]->name, name) == 0)
			TRY(search_position(locator, i, plan_positions_end(plan, i), err));
	}
	return KEEL_OK;
}

/* From the top down, since where a position is depends on where its directory is. */
int locate_tokens(struct executor *exec, struct keel_error *err)
{
	CLEANUP(locator_free) struct locator locator = { .exec = exec };
	const bool has_dos_names = fs_has(&exec->root->store->traits, FS_TRAIT_DOS_NAMES);
	const struct plan *plan = exec->plan;

	dircache_close_all(&exec->root->dirs);
	exec->located = true;
	exec->foreign_positions.count = 0;
	for (uint32_t i = 0; i < plan->entries.count; i++) {
		exec->entries[i].seen = 0;
		/* Lost entries count as at their first positions, so no chain of parents loops. */
		if (i >= ENTRY_FIRST)
			executor_set_position(exec, i, 0);
	}
	TRY(find_own_dirs(&locator, err));
	for (size_t next = 0; next < locator.dirs.count; next++)
		TRY(has_dos_names ? search_listing(&locator, locator.dirs.at[next], err)
				  : search_dir(&locator, locator.dirs.at[next], err));
	return KEEL_OK;
}

/*
 * A journal that still has its first name may have reached the disk before the things
 * that it names, so they can be missing. That is harmless if nothing shows a step.
 */
static int detect_untouched(struct executor *exec, struct progress progress, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf backups = buf_on(exec->root->heap);

	if (exec->journal != JOURNAL_NEW || progress.any)
		return KEEL_OK;
	for (size_t i = ENTRY_FIRST; i < exec->plan->entries.count; i++)
		if (exec->entries[i].seen > 1)
			return KEEL_OK;
	if (exec->entries[ENTRY_BACKUP].seen)
		TRY(listing_read(exec->root, &exec->ws->backup, &backups, err));
	exec->untouched = !backups.len;
	return KEEL_OK;
}

static bool has_both_names(const struct executor_entry *state)
{
	return state->seen == 3U << state->at;
}

static int verify_entry(struct executor *exec, uint32_t index, struct keel_error *err)
{
	const struct entry *entry = &exec->plan->entries.at[index];
	const struct executor_entry *state = &exec->entries[index];

	if (exec->live && !state->reach)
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

static int verify_link_count(struct executor *exec, uint32_t index, size_t extra,
			     struct keel_error *err)
{
	struct keel_stat stat;

	TRY(executor_check(exec, index, exec->entries[index].at, &stat, err));
	if (stat.links < exec->plan->entries.at[index].links + extra)
		return FAIL(err, KEEL_ERECOVER,
			    "has two names but is counted under one, so removing either would "
			    "destroy it; check the filesystem");
	return KEEL_OK;
}

/* Rolling back unlinks each second name, which is safe only if the link count includes it. */
static int verify_double_names(struct executor *exec, struct keel_error *err)
{
	const struct heap *heap = exec->root->heap;
	VEC(struct double_name) names = { 0 };
	int rc = KEEL_OK;

	for (uint32_t i = ENTRY_FIRST; rc == KEEL_OK && i < exec->plan->entries.count; i++) {
		struct double_name name = { exec->plan->entries.at[i].id.inode, i };

		if (has_both_names(&exec->entries[i]) && !VEC_PUSH(heap, &names, name))
			rc = FAIL_MEMORY(err);
	}
	sort(names.at, names.count, sizeof(*names.at), by_inode);
	for (size_t i = 0, extra = 0; rc == KEEL_OK && i < names.count; i++) {
		uint32_t index = names.at[i].entry;

		extra = i && names.at[i - 1].inode == names.at[i].inode ? extra + 1 : 1;
		rc = executor_error_path(exec, index, verify_link_count(exec, index, extra, err),
					 err);
	}
	VEC_FREE(heap, &names);
	return rc;
}

/* Check EXEC-2, and that no less is applied than the progress log says. */
static int verify_waves(struct executor *exec, struct progress progress, struct keel_error *err)
{
	const struct plan *plan = exec->plan;
	uint64_t begun = 0, complete = plan->wave_count;

	for (size_t i = 0; i < plan->steps.count; i++) {
		struct step step = plan->steps.at[i];
		const struct executor_entry *state = &exec->entries[step.entry];
		uint64_t wave = plan->entries.at[step.entry].waves[step.from];

		if (state->skipped)
			continue;
		if (state->seen >> (step.from + 1))
			begun = MAX(begun, wave + 1);
		if (state->seen && state->at > step.from)
			exec->steps_applied++;
		else
			complete = MIN(complete, wave);
	}
	if (begun > complete + 1)
		return FAIL(err, KEEL_ERECOVER,
			    "wave %ju has begun although wave %ju is not complete, "
			    "which no crash can explain",
			    (uintmax_t)begun - 1, (uintmax_t)complete);
	if (begun > progress.undone_from ||
	    (exec->journal != JOURNAL_UNDO && complete < progress.applied_waves))
		return FAIL(err, KEEL_ERECOVER, "the tree contradicts the progress log");
	return KEEL_OK;
}

/* A foreign entry matters only at a position that a token has left, or may have reached. */
static int verify_foreign_position(struct executor *exec, size_t first, struct keel_error *err)
{
	const struct plan_dentry *pos = exec->plan->positions.at[first];

	for (size_t i = first, end = plan_positions_end(exec->plan, first); i < end; i++) {
		const struct position_owner owner = plan_position_owner(exec->plan, i);
		uint32_t reach = exec->entries[owner.entry].reach;

		if (reach && owner.pos <= reach)
			return dir_error_path(
				executor_dir(exec, *pos), pos->name,
				FAIL(err, KEEL_ERECOVER,
				     "someone else put this here during the transaction"),
				err);
	}
	return KEEL_OK;
}

static int refuse_foreign(void *context, struct foreign_entry foreign, struct keel_error *err)
{
	return FAIL(err, KEEL_ERECOVER, "%s, and rolling back would delete it", foreign.cause);
}

static int verify_tokens(struct executor *exec, struct progress progress, struct keel_error *err)
{
	for (size_t i = 0; i < exec->foreign_positions.count; i++)
		TRY(verify_foreign_position(exec, exec->foreign_positions.at[i], err));
	/* During the commit itself, nobody can have come to rely on its new names yet. */
	if (!exec->live)
		TRY(foreign_find_last_links(exec, err));
	for (uint32_t i = ENTRY_FIRST; i < exec->plan->entries.count; i++)
		TRY(executor_error_path(exec, i, verify_entry(exec, i, err), err));
	for (uint32_t i = ENTRY_STAGED; i <= ENTRY_BACKUP; i++)
		if (!exec->entries[i].seen)
			return dir_error_path(exec->entries[i].dir, NULL,
					      FAIL(err, KEEL_ERECOVER,
						   "is gone: someone else has deleted or moved it"),
					      err);
	TRY(verify_double_names(exec, err));
	TRY(dir_error_path(&exec->ws->dir, NULL, verify_waves(exec, progress, err), err));
	return foreign_find_entries(exec, refuse_foreign, NULL, err);
}

int locate_and_verify(struct executor *exec, struct progress progress, struct keel_error *err)
{
	TRY(locate_tokens(exec, err));
	TRY(detect_untouched(exec, progress, err));
	if (!exec->untouched)
		TRY(verify_tokens(exec, progress, err));
	return foreign_check_attrs(exec, err);
}
