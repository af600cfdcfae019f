/* pending.c - the recovery table of docs/transactions.md, for one name in the private directory. */
#include "tx/recovery/pending.h"

#include "tx/journal/encoding.h"
#include "tx/recovery/saved_dir.h"
#include "tx/workspace/walk.h"

static int decode_journal(struct tx_root *site, struct finding *finding, enum journal_name name,
			  struct buf *bytes, struct keel_error *err)
{
	struct plan *plan = &finding->plan;

	if (!journal_is_whole(buf_span(bytes), finding->ws.id))
		return name == JOURNAL_NEW ? KEEL_OK : FAIL(err, KEEL_ERECOVER, "is damaged");
	TRY(journal_decode(bytes, plan, err));
	if (!identity_equal(plan->entries.at[ENTRY_ROOT].id, site->root.id) ||
	    !identity_equal(plan->workspace, finding->ws.dir.id))
		return FAIL(err, KEEL_ERECOVER,
			    "was written for another directory, and copied or moved here; "
			    "this tree may be a mix of two versions");
	TRY(run_init(&finding->run, site, &finding->ws, plan, false, err));
	finding->run.journal = name;
	return KEEL_OK;
}

/* With no journal, or a torn journal.new, the finding is left without a run. */
static int load_journal(struct tx_root *site, struct finding *finding, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf bytes = buf_on(site->heap);
	struct dir *dir = &finding->ws.dir;

	for (unsigned name = JOURNAL_NAMES; name-- > 0;) {
		int rc = private_read(site, dir, journal_names[name], &bytes, err);

		if (rc == KEEL_ENOENT)
			continue;
		if (rc == KEEL_OK)
			rc = decode_journal(site, finding, name, &bytes, err);
		return dir_error_path(dir, journal_names[name], rc, err);
	}
	return KEEL_OK;
}

static int check_never_prepared(struct tx_root *site, struct workspace *ws,
				struct progress progress, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf backups = buf_on(site->heap);
	int rc = listing_read(site, &ws->backup, &backups, err);

	if (rc != KEEL_ENOENT)
		TRY(rc);
	if (backups.len || progress.any)
		return FAIL(err, KEEL_ERECOVER,
			    "this transaction changed the tree, but its journal is lost; "
			    "the old entries are in backup/ and staged/");
	return KEEL_OK;
}

/* Until the prepare barrier, none of these is sure to have its mode. */
static int reclaim_workspace(struct tx_root *site, struct workspace *ws, struct keel_error *err)
{
	const char *const names[] = { ws->staged.name, ws->backup.name, PROGRESS_NAME,
				      journal_names[JOURNAL_NEW] };

	TRY(private_reclaim(site, &site->private, ws->name, err));
	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		TRY(private_reclaim(site, &ws->dir, names[i], err));
	return KEEL_OK;
}

/* Only the command that set things aside may finish, since its user must be told of them. */
static int check_not_salvaging(struct tx_root *site, const struct workspace *ws,
			       struct keel_error *err)
{
	char name[SAVED_NAME_BYTES];
	struct keel_stat stat;
	int rc;

	saved_format_name(name, ws->id);
	rc = dir_stat(site, &site->root, name, &stat, err);
	if (rc == KEEL_OK)
		return FAIL(err, KEEL_ERECOVER, "a forced recovery of it was interrupted");
	return rc == KEEL_ENOENT ? KEEL_OK : rc;
}

static int assess_open(struct tx_root *site, struct finding *finding, struct keel_error *err)
{
	struct run *run = &finding->run;
	struct progress progress;

	TRY(reclaim_workspace(site, &finding->ws, err));
	TRY(load_journal(site, finding, err));
	TRY(progress_read(site, &finding->ws, &progress, err));
	finding->pending.action = KEEL_ACTION_DISCARD;
	if (!run->entries)
		return check_never_prepared(site, &finding->ws, progress, err);

	finding->pending.steps = finding->plan.steps.count;
	TRY(check_not_salvaging(site, &finding->ws, err));
	TRY(run_survey(run, progress, err));
	finding->pending.steps_applied = run->steps_applied;
	if (!run->untouched)
		finding->pending.action = KEEL_ACTION_ROLL_BACK;
	return KEEL_OK;
}

static int assess(struct tx_root *site, struct finding *finding, struct keel_error *err)
{
	struct workspace *ws = &finding->ws;
	struct keel_stat stat;

	TRY(dir_identify(site, &site->private, finding->pending.name, &stat, err));
	if (!workspace_parse(ws, site, finding->pending.name) || stat.kind != KEEL_DIRECTORY ||
	    stat.flags & KEEL_STAT_MOUNT)
		return FAIL(err, KEEL_ERECOVER, "keel did not put this here");
	ws->dir.id = identity_of(&stat);

	switch (ws->state) {
	case WORKSPACE_OPEN:
		return assess_open(site, finding, err);
	case WORKSPACE_DONE:
		finding->pending.action = KEEL_ACTION_FINISH;
		return load_journal(site, finding, err);
	default:
		finding->pending.action = KEEL_ACTION_CLEAN_UP;
		return KEEL_OK;
	}
}

int finding_assess(struct tx_root *site, struct finding *finding, struct keel_error *err)
{
	finding->plan.heap = site->heap;
	return dir_error_path(&site->private, finding->pending.name, assess(site, finding, err),
			      err);
}

static int settle(struct tx_root *site, struct finding *finding, struct keel_error *err)
{
	struct run *run = &finding->run;

	if (finding->ws.state == WORKSPACE_OPEN) {
		if (run->entries && !run->salvaging)
			TRY(run_roll_back(run, err));
		TRY(workspace_settle_undone(&finding->ws, site, err));
	} else {
		/* WORKSPACE-3: makes its name durable, in case the process that renamed it did not.
		 */
		TRY(workspace_barrier(site, BARRIER_RESUME, err));
		if (run->entries)
			TRY(run_finish(run, err));
	}
	run_free(run);
	workspace_delete(&finding->ws, site);
	return KEEL_OK;
}

int finding_fail_to_settle(const struct finding *finding, int rc, struct keel_error *err)
{
	if (dir_error_path(&finding->ws.dir, NULL, rc, err) == KEEL_OK)
		return KEEL_OK;
	error_prefix(err, "recovery could not finish");
	if (rc == KEEL_EACCES)
		error_append(err, "; if a directory's owner or mode has changed since the "
				  "transaction, give this user access to it again, and repeat");
	return error_recast(err, KEEL_EROLLBACK);
}

int finding_settle(struct tx_root *site, struct finding *finding, struct keel_error *err)
{
	if (tx_root_is_dry(site))
		return KEEL_OK;
	return finding_fail_to_settle(finding, settle(site, finding, err), err);
}

void finding_free(struct tx_root *site, struct finding *finding)
{
	tx_root_close_dirs(site);
	run_free(&finding->run);
	plan_free(&finding->plan);
	heap_free(site->heap, finding);
}

int findings_list(struct tx_root *site, struct buf *names, struct keel_error *err)
{
	TRY(private_reclaim(site, &site->root, site->private.name, err));
	return dir_error_path(&site->private, NULL, listing_read(site, &site->private, names, err),
			      err);
}
