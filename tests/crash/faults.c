/*
 * faults.c - fails the Nth store call or allocation, for every N, and crashes what follows.
 *
 * The returned status must name the fault and be true of the tree, both as it is and as any later
 * crash leaves it.
 */
#include "base/entry.h"
#include "crash/trial.h"
#include "tx/engine.h"

/* A `call` or `allocation` of 1 stands for N. */
static const struct failure {
	const char *name;
	struct sim_fault fault;
	bool rollback_may_fail; /* the rollback may fail too */
} failures[] = {
	{ "EIO once", { .call = 1, .status = KEEL_EIO }, true },
	{ "EIO for good", { .call = 1, .status = KEEL_EIO, .for_good = true }, true },
	{ "EIO after the work", { .call = 1, .status = KEEL_EIO, .late = true }, true },
	{ "ENOSPC once", { .call = 1, .status = KEEL_ENOSPC }, false },
	{ "ENOSPC for good", { .call = 1, .status = KEEL_ENOSPC, .for_good = true }, true },
	{ "a full disk",
	  { .call = 1, .status = KEEL_ENOSPC, .for_good = true, .only_growth = true },
	  false },
	{ "no memory once", { .allocation = 1, .status = KEEL_ENOMEM }, false },
	{ "no memory for good",
	  { .allocation = 1, .status = KEEL_ENOMEM, .for_good = true },
	  true },
};

typedef void attempt_fn(struct process *proc, struct sim *sim, const struct failure *failure);

/* Each failure at each N, until a run ends before it gets that far. */
static void fail_everywhere(struct process model, attempt_fn *attempt)
{
	struct trial *trial = model.trial;
	struct sim *sim = trial->running[model.depth];
	char cause[64];

	model.after_fault = true;
	model.cause = cause;
	for (const struct failure *it = failures; it < failures + ARRAY_LEN(failures); it++) {
		for (uint64_t n = 1; !trial->violation[0]; n++) {
			struct process proc = model;

			snprintf(cause, sizeof(cause), "%s at number %ju", it->name, (uintmax_t)n);
			process_start(&proc, sim);
			sim->fault = it->fault;
			sim->fault.call *= n;
			sim->fault.allocation *= n;
			attempt(&proc, sim, it);
			if (!sim->faults)
				break;
			trial->tally->faults++;
		}
	}
}

static void check_error(const struct process *proc, const struct sim *sim, int rc, bool fits,
			const struct keel_error *err)
{
	if (rc < 0)
		check(proc, sim, fits && err->code == rc && err->message[0], "it gave %s: %s: %s",
		      keel_status_name(rc), err->path, err->message);
}

static void end_commit(struct process *proc, const struct sim *sim, int rc)
{
	enum verdict said = rc == KEEL_OK ? NEW_TREE : OLD_TREE;

	/* After success, a post-commit step may have been left to recovery. */
	if (rc != KEEL_EUNKNOWN && rc != KEEL_EROLLBACK &&
	    !(rc == KEEL_OK && sim_lookup(sim, ".keel/done-*")))
		check(proc, sim, trial_judge(proc->trial, sim) & said, "%s, with the wrong tree",
		      keel_status_name(rc));
	process_end(proc, sim, rc == KEEL_EUNKNOWN ? EITHER_TREE : said);
}

static void attempt_commit(struct process *proc, struct sim *sim, const struct failure *failure)
{
	struct trial *trial = proc->trial;
	struct keel_error err = { 0 };
	int rc = script_commit(&trial->script, sim, NULL, &err);
	bool may_have_lost_writes = sim->failed_barriers & 1U << BARRIER_WAVE;

	/* On Linux a later barrier could succeed and have lost the same writes. */
	if (may_have_lost_writes)
		check(proc, sim, rc == KEEL_EROLLBACK && sim_lookup(sim, ".keel/tx-*"),
		      "a wave's barrier failed, and the backups were not kept");
	/* Where the commit fails anyway, the fault may be in its rollback. */
	check_error(proc, sim, rc,
		    rc == failure->fault.status || rc == trial->status ||
			    (rc == KEEL_EROLLBACK && (failure->rollback_may_fail || trial->status ||
						      may_have_lost_writes)) ||
			    (rc == KEEL_EUNKNOWN && !failure->fault.only_growth),
		    &err);
	if (failure->fault.only_growth)
		check(proc, sim, !sim_lookup(sim, PRIVATE_NAME),
		      "a full disk stopped the clean-up");
	end_commit(proc, sim, rc);
}

static void attempt_recovery(struct process *proc, struct sim *sim, const struct failure *failure)
{
	struct keel_error err = { 0 };
	int rc = tx_recover(&sim->rt, &sim->store, NULL, NULL, &err);
	enum verdict verdict = rc < 0 ? EITHER_TREE : trial_judge(proc->trial, sim);

	check_error(proc, sim, rc,
		    !failure->fault.only_growth &&
			    (rc == failure->fault.status || rc == KEEL_EROLLBACK),
		    &err);
	if (check(proc, sim, verdict, "recovery succeeded, with a mixed tree"))
		process_end(proc, sim, verdict);
}

struct killer {
	struct process commit;
	bool changed; /* since the last kill */
};

/* The commit is killed once inside each of its barriers, when most is not yet durable. */
static void fail_recoveries(void *context, const struct sim *sim, const struct sim_event *event)
{
	struct killer *killer = context;
	struct process proc = killer->commit;
	bool due = killer->changed && event->type == SIM_FLUSH;

	killer->changed = event->type == SIM_CHANGE;
	killer->commit.after_barrier &= event->type != SIM_BARRIER;
	if (!due || proc.after_barrier)
		return;
	sim_kill(proc.trial->crashed[0], sim);
	proc.start = proc.trial->crashed[0];
	proc.parent = &killer->commit;
	proc.depth = 1;
	fail_everywhere(proc, attempt_recovery);
}

struct canceler {
	struct sim *sim;
	unsigned polls_left;
};

static int count_down(void *context)
{
	struct canceler *canceler = context;

	if (canceler->polls_left)
		canceler->polls_left--;
	else
		canceler->sim->faults++;
	return canceler->sim->faults != 0;
}

static void cancel_everywhere(struct process model)
{
	struct trial *trial = model.trial;
	struct sim *sim = trial->running[0];

	model.after_fault = true;
	model.cause = "canceled";
	for (unsigned polls = 0; !trial->violation[0]; polls++) {
		struct canceler canceler = { sim, polls };
		struct keel_tx_options options = { 1, .context = &canceler,
						   .canceled = count_down };
		struct process proc = model;
		int rc;

		process_start(&proc, sim);
		rc = script_commit(&trial->script, sim, &options, NULL);
		if (!sim->faults)
			break;
		check(&proc, sim, rc == KEEL_ECANCELED, "canceling gave %s", keel_status_name(rc));
		end_commit(&proc, sim, rc);
		trial->tally->faults++;
	}
}

void explore_faults(struct trial *trial)
{
	struct killer killer = { .commit = process_of_commit(trial) };
	struct sim *sim = trial->running[0];

	trial->effort.depth = 1;
	fail_everywhere(killer.commit, attempt_commit);
	cancel_everywhere(killer.commit);

	trial->effort.depth = 2;
	sim_kill(sim, trial->base);
	sim->watch = fail_recoveries;
	sim->watch_context = &killer;
	script_commit(&trial->script, sim, NULL, NULL);
}
