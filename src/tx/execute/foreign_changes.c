/*
 * foreign_changes.c - searches the directories that a rollback deletes for other people's files.
 *
 * It walks each new subtree, and checks every entry against the plan's manifest (the digests of all
 * that the transaction created there), and its mtime and birth time against the mtime of the
 * journal.
 */
#include "tx/execute/foreign_changes.h"

#include "base/entry.h"
#include "base/sort.h"
#include "tx/workspace/dir_walk.h"

struct search {
	struct executor *exec;
	foreign_entry_fn *visit;
	void *context;
	struct keel_time journal_time; /* all that was staged was written before this */
	uint32_t token; /* as in struct foreign_entry */
	VEC(uint64_t) linked; /* the inodes of the plan's entries that have several names; sorted */
};

static void search_free(struct search *search)
{
	VEC_FREE(search->exec->root->heap, &search->linked);
}

static int by_number(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static int list_linked(struct search *search, struct keel_error *err)
{
	const struct executor *exec = search->exec;

	for (uint32_t i = ENTRY_FIRST; i < exec->plan->entries.count; i++) {
		const struct entry *entry = &exec->plan->entries.at[i];

		if (entry->kind != KEEL_DIRECTORY && entry->links > 1 && exec->entries[i].seen &&
		    !VEC_PUSH(exec->root->heap, &search->linked, entry->id.inode))
			return FAIL_MEMORY(err);
	}
	sort(search->linked.at, search->linked.count, sizeof(uint64_t), by_number);
	return KEEL_OK;
}

/* Such a file is checked under its name in the plan. The commit may have changed its ctime. */
static bool is_linked_to_plan(const struct search *search, uint64_t inode)
{
	size_t at = sort_seek(search->linked.at, search->linked.count, sizeof(inode), by_number,
			      &inode);

	return at < search->linked.count && search->linked.at[at] == inode;
}

static int report(struct search *search, struct dir *dir, const char *name, const char *cause,
		  struct keel_error *err)
{
	return search->visit(search->context,
			     (struct foreign_entry){ dir, name, cause, search->token }, err);
}

static bool has_position(const struct plan *plan, size_t at, uint32_t dir, const char *name)
{
	return at < plan->positions.count && plan->positions.at[at]->dir == dir &&
	       str_compare(plan->positions.at[at]->name, name) == 0;
}

/* The entry that locate_tokens() found at this name in the entry `dir`, or NULL. */
static const struct entry *occupant(const struct executor *exec, uint32_t dir, const char *name)
{
	const struct plan *plan = exec->plan;

	for (size_t at = plan_seek_position(plan, dir, name); has_position(plan, at, dir, name);
	     at++) {
		const struct position_owner owner = plan_position_owner(plan, at);

		if (exec->entries[owner.entry].seen & 1U << owner.pos)
			return &plan->entries.at[owner.entry];
	}
	return NULL;
}

/* An mtime later than the ctime was set explicitly, as from a source whose clock is ahead. */
static bool was_written_since(const struct keel_stat *stat, struct keel_time then)
{
	return stat->kind == KEEL_FILE && time_is_before(then, stat->mtime) &&
	       !time_is_before(stat->ctime, stat->mtime);
}

/*
 * The manifest has only the inode number, which ext4 and XFS reuse at once, and tar or `cp -p`
 * gives the replacement an old mtime. So this looks at the birth time.
 */
static bool was_made_since(const struct search *search, struct dir_walk *walk,
			   const struct keel_stat *stat)
{
	struct tx_root *root = walk->root;
	struct store_dentry dentry;
	struct keel_time birth;

	if (!time_is_before(search->journal_time, stat->ctime) ||
	    is_linked_to_plan(search, stat->inode))
		return false;
	return root->store->ops->get_birth &&
	       dir_store_dentry(root, walk->dir, walk->name, &dentry, NULL) == KEEL_OK &&
	       STORE(root, get_birth, dentry, &birth) &&
	       time_is_before(search->journal_time, birth);
}

/*
 * An interrupted forced rollback may have moved an entry out of this directory, and not flushed
 * that.
 */
static int enter_new_dir(struct search *search, struct dir_walk *walk, struct identity id,
			 const struct entry *entry, struct keel_error *err)
{
	struct tx_root *root = walk->root;

	if (search->exec->forced && !tx_root_is_dry(root)) {
		struct dir dir = { walk->dir, walk->name, .id = id };
		int rc = dir_flush(root, &dir, err);

		dircache_close(&root->dirs, &dir);
		TRY(rc);
	}
	return dir_walk_enter(walk, id, entry, err);
}

/* A level is tagged with its directory's entry, if the plan has one. */
static int search_member(struct search *search, struct dir_walk *walk, struct keel_error *err)
{
	const struct plan *plan = search->exec->plan;
	const struct entry *dir = walk->tag, *entry = NULL;
	struct keel_stat stat;

	if (dir)
		entry = occupant(search->exec, (uint32_t)(dir - plan->entries.at), walk->name);
	if (walk->leaving || (entry && entry->role != ROLE_FIXED))
		return KEEL_OK;
	TRY(dir_stat(walk->root, walk->dir, walk->name, &stat, err));
	if (!plan_manifest_has(plan,
			       plan_entry_digest(walk->dir->id.inode, walk->name, stat.inode)))
		return report(search, walk->dir, walk->name,
			      "someone else put this in a new directory", err);
	if (was_written_since(&stat, search->journal_time) &&
	    !is_linked_to_plan(search, stat.inode))
		return report(search, walk->dir, walk->name,
			      "someone else has written to this new file", err);
	if (!entry && was_made_since(search, walk, &stat))
		return report(search, walk->dir, walk->name,
			      "someone else has replaced or changed this new entry", err);
	if (stat.kind != KEEL_DIRECTORY)
		return KEEL_OK;
	return enter_new_dir(search, walk, identity_of(&stat), entry, err);
}

static int search_subtree(struct search *search, uint32_t index, struct keel_error *err)
{
	struct executor *exec = search->exec;
	const struct entry *top = &exec->plan->entries.at[index];
	struct plan_dentry at = top->positions[exec->entries[index].at];
	CLEANUP(dir_walk_end)
	struct dir_walk walk = dir_walk_at(exec->root, executor_dir(exec, at), at.name);
	struct keel_stat journal;
	int rc;

	TRY(dir_stat(exec->root, &exec->ws->dir, journal_names[exec->journal], &journal, err));
	search->journal_time = journal.mtime;
	search->token = index;
	rc = enter_new_dir(search, &walk, top->id, top, err);
	while (rc == KEEL_OK && dir_walk_next(&walk))
		rc = search_member(search, &walk, err);
	return dir_error_path(walk.dir, walk.name, rc, err);
}

/* staged/ also holds what the transaction discarded, which only has a number for a name. */
static bool is_staged_name(const struct executor *exec, const char *name)
{
	if (has_position(exec->plan, plan_seek_position(exec->plan, ENTRY_STAGED, name),
			 ENTRY_STAGED, name))
		return occupant(exec, ENTRY_STAGED, name);
	while (*name >= '0' && *name <= '9')
		name++;
	return !*name;
}

static bool is_backup_name(const struct executor *exec, const char *name)
{
	return occupant(exec, ENTRY_BACKUP, name);
}

static bool is_workspace_name(const struct executor *exec, const char *name)
{
	const char *const files[] = { journal_names[JOURNAL_NEW], journal_names[JOURNAL_PREPARED],
				      journal_names[JOURNAL_UNDO], PROGRESS_NAME, RESERVE_NAME };

	for (uint32_t i = ENTRY_STAGED; i <= ENTRY_BACKUP; i++)
		if (str_compare(name, exec->entries[i].dir->name) == 0)
			return exec->entries[i].seen;
	for (size_t i = 0; i < ARRAY_LEN(files); i++)
		if (str_compare(name, files[i]) == 0)
			return true;
	return false;
}

static int search_own_dir(struct search *search, struct dir *dir,
			  bool (*is_ours)(const struct executor *exec, const char *name),
			  struct keel_error *err)
{
	CLEANUP(buf_free) struct buf listing = buf_on(search->exec->root->heap);
	const char *name, *cause = "someone else put this in keel's own directory";

	TRY(dir_error_path(dir, NULL, listing_read(search->exec->root, dir, &listing, err), err));
	for (struct span rest = buf_span(&listing); (name = listing_next(&rest, NULL));)
		if (!is_ours(search->exec, name))
			TRY(dir_error_path(dir, name, report(search, dir, name, cause, err), err));
	return KEEL_OK;
}

int foreign_find_entries(struct executor *exec, foreign_entry_fn *visit, void *context,
			 struct keel_error *err)
{
	CLEANUP(search_free) struct search search = { exec, visit, .context = context };
	/* Whoever forces a recovery may first have tried to mend the workspace by hand. */
	bool thorough = !exec->live && exec->root->options.flags & KEEL_TX_FORCE_RECOVERY;

	TRY(list_linked(&search, err));
	for (uint32_t i = ENTRY_FIRST; i < exec->plan->entries.count; i++) {
		const struct executor_entry *state = &exec->entries[i];

		if (exec->plan->entries.at[i].role == ROLE_ATTACH && state->dir && state->seen &&
		    (state->at || thorough))
			TRY(search_subtree(&search, i, err));
	}
	if (!thorough)
		return KEEL_OK;
	search.token = ENTRY_ROOT;
	if (exec->entries[ENTRY_STAGED].seen)
		TRY(search_own_dir(&search, &exec->ws->staged, is_staged_name, err));
	if (exec->entries[ENTRY_BACKUP].seen)
		TRY(search_own_dir(&search, &exec->ws->backup, is_backup_name, err));
	return search_own_dir(&search, &exec->ws->dir, is_workspace_name, err);
}
