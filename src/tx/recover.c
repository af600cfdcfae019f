/*
 * recover.c - the recovery table of docs/transactions.md.
 *
 * Everything in the private directory is assessed before anything is settled, so
 * KEEL_ERECOVER always means that nothing was changed (J4), but for the mode of an
 * entry of our own that could not be read without.
 */
#include "tx/recover.h"

#include "tx/descent.h"
#include "tx/engine.h"
#include "tx/journal.h"
#include "tx/run.h"
#include "tx/sweep.h"

/* One name in the private directory. */
struct finding {
	struct finding *next;
	struct keel_pending pending;
	struct workspace ws;
	struct plan plan;
	struct run run; /* has entries if there is a whole journal */
};

struct recovery {
	struct site *site;
	struct buf names;
	struct finding *findings;
	size_t open_count;
};

static void recovery_free(struct recovery *recovery)
{
	site_close_dirs(recovery->site);
	while (recovery->findings) {
		struct finding *finding = recovery->findings;

		recovery->findings = finding->next;
		run_free(&finding->run);
		plan_free(&finding->plan);
		heap_free(recovery->site->heap, finding);
	}
	buf_free(&recovery->names);
}

static int decode_journal(struct site *site, struct finding *finding, enum journal_name name,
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
static int load_journal(struct site *site, struct finding *finding, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf bytes = buf_on(site->heap);
	struct dir *dir = &finding->ws.dir;

	for (unsigned name = JOURNAL_NAMES; name-- > 0;) {
		int rc = private_read(site, dir, journal_names[name], &bytes, err);

		if (rc == KEEL_ENOENT)
			continue;
		if (rc == KEEL_OK)
			rc = decode_journal(site, finding, name, &bytes, err);
		return dir_blame(dir, journal_names[name], rc, err);
	}
	return KEEL_OK;
}

static int check_never_prepared(struct site *site, struct workspace *ws, struct progress progress,
				struct keel_error *err)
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
static int reclaim_workspace(struct site *site, struct workspace *ws, struct keel_error *err)
{
	const char *const names[] = { ws->staged.name, ws->backup.name, PROGRESS_NAME,
				      journal_names[JOURNAL_NEW] };

	TRY(private_reclaim(site, &site->private, ws->name, err));
	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		TRY(private_reclaim(site, &ws->dir, names[i], err));
	return KEEL_OK;
}

static int assess_open(struct site *site, struct finding *finding, struct keel_error *err)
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
	TRY(run_survey(run, progress, err));
	finding->pending.steps_applied = run->steps_applied;
	if (!run->untouched)
		finding->pending.action = KEEL_ACTION_ROLL_BACK;
	return KEEL_OK;
}

static int assess(struct recovery *recovery, struct finding *finding, struct keel_error *err)
{
	struct site *site = recovery->site;
	struct workspace *ws = &finding->ws;
	struct keel_stat stat;

	TRY(dir_identify(site, &site->private, finding->pending.name, &stat, err));
	if (!workspace_parse(ws, site, finding->pending.name) || stat.kind != KEEL_DIRECTORY ||
	    stat.flags & KEEL_STAT_MOUNT)
		return FAIL(err, KEEL_ERECOVER, "keel did not put this here; move it away");
	ws->dir.id = identity_of(&stat);

	switch (ws->state) {
	case WORKSPACE_OPEN:
		if (recovery->open_count++)
			return FAIL(
				err, KEEL_ERECOVER,
				"is one of two pending transactions, which no crash can explain");
		return assess_open(site, finding, err);
	case WORKSPACE_DONE:
		finding->pending.action = KEEL_ACTION_FINISH;
		return load_journal(site, finding, err);
	default:
		finding->pending.action = KEEL_ACTION_CLEAN_UP;
		return KEEL_OK;
	}
}

static int settle(struct site *site, struct finding *finding, struct keel_error *err)
{
	struct run *run = &finding->run;

	if (finding->ws.state == WORKSPACE_OPEN) {
		if (run->entries)
			TRY(run_roll_back(run, err));
		TRY(workspace_settle_undone(&finding->ws, site, err));
	} else {
		/* W3: makes its name durable, in case the process that renamed it did not. */
		TRY(workspace_barrier(site, BARRIER_RESUME, err));
		if (run->entries)
			TRY(run_finish(run, err));
	}
	run_free(run);
	workspace_delete(&finding->ws, site);
	return KEEL_OK;
}

/* `*blocker` receives the name that a KEEL_ERECOVER is about. */
static int assess_all(struct recovery *recovery, struct keel_pending *blocker,
		      struct keel_error *err)
{
	struct site *site = recovery->site;
	struct span rest;
	const char *name;

	TRY(private_reclaim(site, &site->root, site->private.name, err));
	TRY(dir_blame(&site->private, NULL,
		      listing_read(site, &site->private, &recovery->names, err), err));
	for (rest = buf_span(&recovery->names); (name = listing_next(&rest, NULL));) {
		struct finding *finding = HEAP_NEW(site->heap, struct finding);

		if (!finding)
			return FAIL_MEMORY(err);
		finding->next = recovery->findings;
		finding->pending.name = blocker->name = name;
		finding->plan.heap = site->heap;
		recovery->findings = finding;
		TRY(dir_blame(&site->private, name, assess(recovery, finding, err), err));
	}
	return KEEL_OK;
}

static int settle_all(struct recovery *recovery, keel_pending_fn *report, void *context,
		      struct keel_error *err)
{
	struct site *site = recovery->site;
	bool for_real = !(site->options.flags & KEEL_TX_DRY_RUN);

	if (for_real)
		TRY(site_check_guarantee(site, err));
	for (struct finding *finding = recovery->findings; finding; finding = finding->next) {
		if (for_real &&
		    dir_blame(&finding->ws.dir, NULL, settle(site, finding, err), err) < 0) {
			error_prefix(err, "recovery could not finish");
			return error_recast(err, KEEL_EROLLBACK);
		}
		if (report)
			report(context, &finding->pending);
	}
	if (for_real)
		private_remove(site);
	return KEEL_OK;
}

static int is_condemned(struct site *site, bool *out, struct keel_error *err)
{
	struct keel_stat stat;

	TRY(dir_stat(site, &site->root, site->private.name, &stat, err));
	*out = stat.mode == CONDEMNED_MODE;
	return KEEL_OK;
}

static int delete_condemned(struct site *site, keel_pending_fn *report, void *context,
			    struct keel_error *err)
{
	const struct keel_pending pending = { site->private.name, .action = KEEL_ACTION_FINISH };
	struct keel_error warning;

	if (!(site->options.flags & KEEL_TX_DRY_RUN)) {
		/* W3: makes the removal durable. */
		TRY(dir_flush(site, &site->root, err));
		TRY(workspace_barrier(site, BARRIER_RESUME, err));
		dir_drop(site, &site->private);
		/* Unlike a workspace's remains, these are in the way of the next transaction. */
		if (sweep(site, &site->root, site->private.name, &warning) < 0)
			return FAIL(err, KEEL_EROLLBACK, "%s could not be deleted: %s",
				    warning.path, warning.message);
	}
	if (report)
		report(context, &pending);
	return KEEL_OK;
}

int site_recover(struct site *site, keel_pending_fn *report, void *context, struct keel_error *err)
{
	CLEANUP(recovery_free) struct recovery recovery = { site, .names = buf_on(site->heap) };
	struct keel_pending stop = { site->private.name, KEEL_ACTION_STOP, .reason = err };
	int rc = private_open(site, err);
	bool condemned = false;

	if (rc == KEEL_ENOENT)
		return KEEL_OK;
	if (rc == KEEL_OK)
		rc = is_condemned(site, &condemned, err);
	if (condemned)
		return delete_condemned(site, report, context, err);
	if (rc == KEEL_OK)
		rc = assess_all(&recovery, &stop, err);
	if (rc == KEEL_OK)
		return settle_all(&recovery, report, context, err);
	if (rc == KEEL_ERECOVER && report && site->options.flags & KEEL_TX_DRY_RUN)
		report(context, &stop);
	return rc;
}

static int recover_store(const struct runtime *rt, struct store *store,
			 const struct keel_tx_options *options, uint32_t flags,
			 keel_pending_fn *report, struct keel_error *err)
{
	struct keel_error fault;
	struct site site;
	int rc = site_init(&site, rt, store, options, &fault);

	site.options.flags |= flags;
	if (rc == KEEL_OK)
		rc = site_recover(&site, report, site.options.context, &fault);
	if (rc == KEEL_OK)
		rc = site_conclude(&site, &fault);
	if (rc < 0 && err)
		*err = fault;
	return rc;
}

int tx_recover(const struct runtime *rt, struct store *store, const struct keel_tx_options *options,
	       keel_pending_fn *report, struct keel_error *err)
{
	return recover_store(rt, store, options, 0, report, err);
}

int tx_inspect(const struct runtime *rt, struct store *store, const struct keel_tx_options *options,
	       keel_pending_fn *report, struct keel_error *err)
{
	int rc = recover_store(rt, store, options, KEEL_TX_DRY_RUN, report, err);

	return rc == KEEL_ERECOVER ? KEEL_OK : rc;
}
