/*
 * force.c - tests forced recovery, after another process has changed the tree during a commit or
 * after a crash.
 *
 * Besides the checks of foreign_changes.h:
 *
 * FORCETEST-1  An ordinary recovery succeeds, or it stops with a reason that says to force it and
 *              changes no name.
 * FORCETEST-2  A forced recovery succeeds, however often it is crashed, and leaves no ".keel".
 * FORCETEST-3  It names all that it has set aside, and a dry run foresees the same list.
 */
#include <string.h>

#include "base/entry.h"
#include "crash/foreign_changes.h"
#include "tx/engine.h"

enum { CHANGES_IN_COMMIT = 16, CHANGES_PER_KILL = 2, CRASH_ONE_IN = 8 };

/* One set of foreign changes, and all the recoveries that follow it. */
struct foreign_case {
	struct trial *trial;
	struct foreign_writer writer;
	struct sim *found; /* as the first recovery finds it */
};

/* One forced recovery. */
struct attempt {
	struct process proc;
	struct foreign_case *test;
	struct sim *sim;
	uint64_t list_digest;
	size_t saved_count;
	bool dry;
};

static void note_differences(void *context, const struct keel_pending *pending)
{
	struct attempt *attempt = context;

	for (size_t i = 0; i < pending->difference_count; i++) {
		const struct keel_difference *difference = &pending->differences[i];
		const char *saved_as = difference->saved_as;

		attempt->list_digest += hash_bytes(difference->kind, span_str(difference->path));
		if (!saved_as)
			continue;
		attempt->saved_count++;
		check(&attempt->proc, attempt->sim,
		      attempt->dry || sim_lookup(attempt->sim, saved_as), "there is no %s",
		      saved_as);
	}
}

static int run_force(struct attempt *attempt, bool dry, struct keel_error *err)
{
	const struct keel_tx_options options = {
		1, KEEL_TX_FORCE_RECOVERY | (dry ? KEEL_TX_DRY_RUN : 0), .context = attempt
	};

	attempt->dry = dry;
	attempt->list_digest = attempt->saved_count = 0;
	return tx_recover(&attempt->sim->rt, &attempt->sim->store, &options, note_differences, err);
}

static size_t count_saved(const struct sim *sim)
{
	uint32_t dir = sim_lookup(sim, ".keel-saved-*");
	size_t count = 0;

	FOR_SLOTS(slot, &sim->disk, disk_inode(&sim->disk, dir)->entries)
	count += slot->values[NOW] != 0;
	return count;
}

static void check_recovered(const struct foreign_case *test, const struct process *proc,
			    const struct sim *sim)
{
	check(proc, sim, !sim_lookup(sim, PRIVATE_NAME), "recovery left something behind");
	foreign_writer_check(&test->writer, proc, test->found, sim);
	check_exit(proc, sim);
	test->trial->tally->recoveries++;
}

/* FORCETEST-1. Returns whether it stopped. */
static bool recover_plainly(struct foreign_case *test, const struct process *proc)
{
	const struct sim_ignore ignore = { 0 };
	struct sim *sim = test->trial->running[MAX_DEPTH];
	struct keel_error err;
	int rc;

	sim_kill(sim, proc->start);
	rc = tx_recover(&sim->rt, &sim->store, NULL, NULL, &err);
	if (rc == KEEL_OK)
		check_recovered(test, proc, sim);
	else if (check(proc, sim,
		       rc == KEEL_ERECOVER && err.reason == KEEL_REASON_NEEDS_FORCED_RECOVERY,
		       "%s: %s", err.path, err.message))
		check(proc, sim, sim_digest(sim, &ignore) == sim_digest(proc->start, &ignore),
		      "a recovery that stopped has changed the tree");
	return rc < 0;
}

/* NOLINTBEGIN(misc-no-recursion): a recovery is crashed in turn, at most MAX_DEPTH deep. */
static void force(struct foreign_case *test, struct process proc, bool crashing);

static void crash(void *context, const struct sim *sim, const struct sim_event *event)
{
	struct attempt *attempt = context;
	struct trial *trial = attempt->proc.trial;
	struct sim *state = trial->crashed[attempt->proc.depth];
	struct process next = { trial, &attempt->proc, state, "a kill",
				.depth = attempt->proc.depth + 1 };
	uint64_t *random = &attempt->test->writer.random;
	struct sim_outcome outcome;

	if (event->type == SIM_BARRIER || trial->violation[0])
		return;
	sim_kill(state, sim);
	force(attempt->test, next,
	      next.depth <= trial->effort.depth && !sim_below(random, CRASH_ONE_IN));
	next.cause = "a power cut";
	for (uint32_t i = 0; i < trial->effort.samples[next.depth - 2]; i++) {
		outcome.seed = sim_random(random) | 1;
		sim_power_cut(state, sim, &outcome);
		if (!attempt->test->writer.tampers)
			recover_plainly(attempt->test, &next);
		force(attempt->test, next, false);
	}
}

/* FORCETEST-2, FORCETEST-3 */
static void force(struct foreign_case *test, struct process proc, bool crashing)
{
	struct sim *sim = proc.trial->running[proc.depth];
	struct attempt attempt = { proc, test, .sim = sim };
	bool pending = sim_lookup(proc.start, ".keel/tx-*"), dry_run_ok;
	struct keel_error err;
	uint64_t dry_digest;
	int rc;

	sim_kill(sim, proc.start);
	dry_run_ok = proc.depth == 1 && run_force(&attempt, true, NULL) == KEEL_OK;
	dry_digest = attempt.list_digest;
	check(&proc, sim, !sim->writes, "a dry run wrote");
	check(&proc, sim, dry_run_ok || proc.depth > 1, "the dry run failed");

	sim->dropped_barriers = proc.trial->dropped_barriers;
	sim->watch = crashing ? crash : NULL;
	sim->watch_context = &attempt;
	rc = run_force(&attempt, false, &err);
	sim->watch = NULL;
	if (!check(&proc, sim, rc == KEEL_OK, "forcing failed: %s: %s", err.path, err.message))
		return;
	check(&proc, sim, !dry_run_ok || dry_digest == attempt.list_digest,
	      "the dry run gave another list");
	check(&proc, sim, !pending || attempt.saved_count == count_saved(sim),
	      "not all that was set aside was named");
	check_recovered(test, &proc, sim);
}
/* NOLINTEND(misc-no-recursion) */

static void recover_then_force(struct foreign_case *test, const char *cause)
{
	struct process proc = { test->trial, .start = test->found, .cause = cause, .depth = 1 };
	bool stopped;

	sim_sync_changes(test->found);
	foreign_writer_finish(&test->writer, test->found);
	/* An ordinary recovery trusts the workspace, which only its owner can reach. */
	stopped = test->writer.tampers || recover_plainly(test, &proc);
	test->trial->tally->forced += stopped;
	force(test, proc, stopped);
}

static struct foreign_case foreign_case_of(struct trial *trial, uint64_t *random)
{
	return (struct foreign_case){ trial, { .random = sim_random(random) }, trial->crashed[0] };
}

struct killer {
	struct trial *trial;
	uint64_t random;
};

static void kill_and_change(void *context, const struct sim *sim, const struct sim_event *event)
{
	struct killer *killer = context;

	if (event->type != SIM_CHANGE || !sim_lookup(sim, ".keel/tx-*/journal"))
		return;
	for (unsigned i = 0; i < CHANGES_PER_KILL && !killer->trial->violation[0]; i++) {
		struct foreign_case test = foreign_case_of(killer->trial, &killer->random);

		test.writer.tampers = !sim_below(&killer->random, 4);
		sim_kill(test.found, sim);
		foreign_writer_act(&test.writer, test.found);
		recover_then_force(&test, "a kill, and then a foreign change");
	}
}

void explore_foreign_changes(struct trial *trial)
{
	struct killer killer = { trial, trial->config.seed };
	struct sim *sim = trial->running[0];
	uint64_t calls;

	if (trial->status != KEEL_OK)
		return;
	sim_kill(sim, trial->base);
	sim->watch = kill_and_change;
	sim->watch_context = &killer;
	SURELY(script_commit(&trial->script, sim, NULL, NULL) == KEEL_OK);
	calls = sim->calls;

	for (unsigned i = 0; i < CHANGES_IN_COMMIT && !trial->violation[0]; i++) {
		struct foreign_case test = foreign_case_of(trial, &killer.random);

		sim_kill(test.found, trial->base);
		test.found->foreign_writer =
			(struct sim_foreign_writer){ 1 + sim_below(&killer.random, calls),
						     foreign_writer_act, &test.writer };
		if (script_commit(&trial->script, test.found, NULL, NULL) != KEEL_OK)
			recover_then_force(&test, "a foreign change during the commit");
	}
}
