/*
 * force.c - other people's changes during a commit or after a crash, and the way out.
 *
 * Besides the checks of foreign_changes.h:
 *
 * FORCETEST-1  An ordinary recovery succeeds, or stops, changes no name, and mentions --force.
 * FORCETEST-2  A forced recovery succeeds, however often it is crashed, and leaves no ".keel".
 * FORCETEST-3  It names all that it has set aside, and a dry run foresees the same list.
 */
#include <string.h>

#include "base/entry.h"
#include "crash/foreign_changes.h"
#include "tx/engine.h"

enum { INTRUSIONS_IN_COMMIT = 16, INTRUSIONS_PER_KILL = 2, CRASH_ONE_IN = 8 };

/* One intrusion, and all the recoveries that follow it. */
struct aftermath {
	struct trial *trial;
	struct intruder intruder;
	struct sim *found; /* as the first recovery finds it */
};

/* One forced recovery. */
struct attempt {
	struct life life;
	struct aftermath *aftermath;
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
		check(&attempt->life, attempt->sim,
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

static void check_recovered(const struct aftermath *aftermath, const struct life *life,
			    const struct sim *sim)
{
	check(life, sim, !sim_lookup(sim, PRIVATE_NAME), "recovery left something behind");
	intruder_check(&aftermath->intruder, life, aftermath->found, sim);
	check_exit(life, sim);
	aftermath->trial->tally->recoveries++;
}

/* FORCETEST-1. Returns whether it stopped. */
static bool recover_plainly(struct aftermath *aftermath, const struct life *life)
{
	const struct sim_blur blur = { 0 };
	struct sim *sim = aftermath->trial->running[MAX_DEPTH];
	struct keel_error err;
	int rc;

	sim_kill(sim, life->start);
	rc = tx_recover(&sim->rt, &sim->store, NULL, NULL, &err);
	if (rc == KEEL_OK)
		check_recovered(aftermath, life, sim);
	else if (check(life, sim, rc == KEEL_ERECOVER && strstr(err.message, "--force"), "%s: %s",
		       err.path, err.message))
		check(life, sim, sim_digest(sim, &blur) == sim_digest(life->start, &blur),
		      "a recovery that stopped has changed the tree");
	return rc < 0;
}

/* NOLINTBEGIN(misc-no-recursion): a recovery is crashed in turn, at most MAX_DEPTH deep. */
static void force(struct aftermath *aftermath, struct life life, bool crashing);

static void crash(void *context, const struct sim *sim, const struct sim_event *event)
{
	struct attempt *attempt = context;
	struct trial *trial = attempt->life.trial;
	struct sim *state = trial->crashed[attempt->life.depth];
	struct life next = { trial, &attempt->life, state, "a kill",
			     .depth = attempt->life.depth + 1 };
	uint64_t *random = &attempt->aftermath->intruder.random;
	struct sim_outcome outcome;

	if (event->type == SIM_BARRIER || trial->violation[0])
		return;
	sim_kill(state, sim);
	force(attempt->aftermath, next,
	      next.depth <= trial->effort.depth && !sim_below(random, CRASH_ONE_IN));
	next.cause = "a power cut";
	for (uint32_t i = 0; i < trial->effort.samples[next.depth - 2]; i++) {
		outcome.seed = sim_random(random) | 1;
		sim_power_cut(state, sim, &outcome);
		if (!attempt->aftermath->intruder.tampers)
			recover_plainly(attempt->aftermath, &next);
		force(attempt->aftermath, next, false);
	}
}

/* FORCETEST-2, FORCETEST-3 */
static void force(struct aftermath *aftermath, struct life life, bool crashing)
{
	struct sim *sim = life.trial->running[life.depth];
	struct attempt attempt = { life, aftermath, .sim = sim };
	bool pending = sim_lookup(life.start, ".keel/tx-*"), foreseen;
	struct keel_error err;
	uint64_t forecast;
	int rc;

	sim_kill(sim, life.start);
	foreseen = life.depth == 1 && run_force(&attempt, true, NULL) == KEEL_OK;
	forecast = attempt.list_digest;
	check(&life, sim, !sim->writes, "a dry run wrote");
	check(&life, sim, foreseen || life.depth > 1, "the dry run failed");

	sim->dropped_barriers = life.trial->dropped_barriers;
	sim->watch = crashing ? crash : NULL;
	sim->watch_context = &attempt;
	rc = run_force(&attempt, false, &err);
	sim->watch = NULL;
	if (!check(&life, sim, rc == KEEL_OK, "forcing failed: %s: %s", err.path, err.message))
		return;
	check(&life, sim, !foreseen || forecast == attempt.list_digest,
	      "the dry run gave another list");
	check(&life, sim, !pending || attempt.saved_count == count_saved(sim),
	      "not all that was set aside was named");
	check_recovered(aftermath, &life, sim);
}
/* NOLINTEND(misc-no-recursion) */

static void find_way_out(struct aftermath *aftermath, const char *cause)
{
	struct life life = { aftermath->trial, .start = aftermath->found, .cause = cause,
			     .depth = 1 };
	bool stopped;

	sim_sync_changes(aftermath->found);
	intruder_finish(&aftermath->intruder, aftermath->found);
	/* An ordinary recovery trusts the workspace, which only its owner can reach. */
	stopped = aftermath->intruder.tampers || recover_plainly(aftermath, &life);
	aftermath->trial->tally->salvages += stopped;
	force(aftermath, life, stopped);
}

static struct aftermath aftermath_of(struct trial *trial, uint64_t *random)
{
	return (struct aftermath){ trial, { .random = sim_random(random) }, trial->crashed[0] };
}

struct killer {
	struct trial *trial;
	uint64_t random;
};

static void kill_and_intrude(void *context, const struct sim *sim, const struct sim_event *event)
{
	struct killer *killer = context;

	if (event->type != SIM_CHANGE || !sim_lookup(sim, ".keel/tx-*/journal"))
		return;
	for (unsigned i = 0; i < INTRUSIONS_PER_KILL && !killer->trial->violation[0]; i++) {
		struct aftermath aftermath = aftermath_of(killer->trial, &killer->random);

		aftermath.intruder.tampers = !sim_below(&killer->random, 4);
		sim_kill(aftermath.found, sim);
		intruder_act(&aftermath.intruder, aftermath.found);
		find_way_out(&aftermath, "a kill, and then an intrusion");
	}
}

void explore_intrusions(struct trial *trial)
{
	struct killer killer = { trial, trial->config.seed };
	struct sim *sim = trial->running[0];
	uint64_t calls;

	if (trial->status != KEEL_OK)
		return;
	sim_kill(sim, trial->base);
	sim->watch = kill_and_intrude;
	sim->watch_context = &killer;
	SURELY(script_commit(&trial->script, sim, NULL, NULL) == KEEL_OK);
	calls = sim->calls;

	for (unsigned i = 0; i < INTRUSIONS_IN_COMMIT && !trial->violation[0]; i++) {
		struct aftermath aftermath = aftermath_of(trial, &killer.random);

		sim_kill(aftermath.found, trial->base);
		aftermath.found->intruder =
			(struct sim_intruder){ 1 + sim_below(&killer.random, calls), intruder_act,
					       &aftermath.intruder };
		if (script_commit(&trial->script, aftermath.found, NULL, NULL) != KEEL_OK)
			find_way_out(&aftermath, "an intrusion during the commit");
	}
}
