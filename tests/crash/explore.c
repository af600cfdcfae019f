/*
 * explore.c - crashing a process at every point, and then the recovery of each crash.
 *
 * A process runs once, and is crashed in a copy after each change that it makes: a crash at
 * a call that changes nothing leaves the same. Inside a barrier it is killed after each
 * member of the set. A power cut there needs no run, as flushing only removes outcomes.
 *
 * Many crashes leave one state. It is recovered and counted once, and its verdict remembered.
 */
#include "base/entry.h"
#include "crash/trial.h"
#include "tx/engine.h"

struct memo {
	uint64_t key;
	uint8_t verdict; /* 0 until it has been recovered */
	uint8_t depth_left; /* the most crashes that have followed it */
	uint8_t cut_with; /* the same, for power cuts in this state */
};

static struct memo *memo_probe(struct memo *memos, size_t room, uint64_t key)
{
	size_t at = key & (room - 1);

	while (memos[at].key && memos[at].key != key)
		at = (at + 1) & (room - 1);
	return &memos[at];
}

/* The pointer lasts until the next call. */
static struct memo *memo_of(struct trial *trial, uint64_t key)
{
	struct memo *memo;

	if (trial->memo_count >= trial->memo_room / 2) {
		size_t room = trial->memo_room ? 4 * trial->memo_room : 4096;
		struct memo *memos = heap_array(&sim_heap, room, sizeof(*memos));

		SURELY(memos);
		for (size_t i = 0; i < trial->memo_room; i++)
			if (trial->memos[i].key)
				*memo_probe(memos, room, trial->memos[i].key) = trial->memos[i];
		heap_free(&sim_heap, trial->memos);
		trial->memos = memos;
		trial->memo_room = room;
	}
	memo = memo_probe(trial->memos, trial->memo_room, key);
	trial->memo_count += !memo->key;
	memo->key = key;
	return memo;
}

static const char *tree_name(enum verdict verdict)
{
	static const char *const names[] = { "a mixed tree", "the old tree", "the new tree",
					     "either" };

	return names[verdict];
}

static void note_warning(void *context, const struct keel_error *warning)
{
	const struct life *life = context;

	check(life, life->start, false, "a warning: %s: %s", warning->path, warning->message);
}

static void note_forecast(void *context, const struct keel_pending *pending)
{
	const struct life *life = context;

	if (pending->action == KEEL_ACTION_STOP)
		check(life, life->start, false, "inspect foresees a refusal: %s: %s",
		      pending->reason->path, pending->reason->message);
}

/* TRIAL-6 */
static void inspect(struct life *life, struct sim *sim)
{
	const struct keel_tx_options options = { .version = 1, .context = life };
	struct keel_error err;
	int rc = tx_inspect(&sim->rt, &sim->store, &options, note_forecast, &err);

	/* Under such a umask, only a write can make the private directory readable. */
	if (rc < 0 && !(rc == KEEL_EACCES && sim->config.umask & MODE_OWNER_ALL))
		check(life, sim, false, "inspect failed: %s: %s", err.path, err.message);
	check(life, sim, !sim->writes, "inspect wrote");
}

static void run_recovery(struct life *life, struct sim *sim)
{
	const struct keel_tx_options options = { 1, .context = life, .on_warning = note_warning };
	struct keel_error err;

	sim->dropped_barriers = life->trial->dropped_barriers;
	if (tx_recover(&sim->rt, &sim->store, &options, NULL, &err) < 0)
		check(life, sim, false, "recovery failed: %s: %s", err.path, err.message);
}

/* TRIAL-1, TRIAL-2 */
static enum verdict recover(struct life *life, struct sim *sim)
{
	struct trial *trial = life->trial;
	enum verdict verdict;

	sim_kill(sim, life->start);
	if (life->depth == 1)
		inspect(life, sim);
	run_recovery(life, sim);
	verdict = trial_judge(trial, sim);
	check(life, sim, verdict, "recovery gave a mixed tree");
	check(life, sim, !sim_lookup(sim, PRIVATE_NAME), "recovery left something behind");
	check_exit(life, sim);
	trial->tally->recoveries++;
	return verdict;
}

/* What is not durable has a future that depends on what has been promised about it. */
static uint64_t key_of(const struct life *life, const struct sim *state)
{
	uint64_t promises =
		sim_outcome_bound(state) > 1 ? (uint64_t)life->bound << 8 | life->allowed : 0;

	return hash_u64(sim_fingerprint(state), promises) | (uint64_t)1 << 63;
}

/* NOLINTBEGIN(misc-no-recursion): a recovery is crashed in turn, at most MAX_DEPTH deep. */
static void examine(const struct life *parent, const struct sim *state, const char *cause)
{
	struct trial *trial = parent->trial;
	struct life life = { trial,
			     parent,
			     state,
			     cause,
			     parent->depth + 1,
			     parent->allowed,
			     .bound = parent->bound };
	struct sim *sim = trial->running[life.depth];
	unsigned depth_left = trial->effort.depth - life.depth;
	struct memo *memo = memo_of(trial, key_of(parent, state));
	enum verdict verdict;

	if (life.bound != NO_BOUND && !trial->only_damage)
		check(&life, state, trial_potential(trial, state) <= life.bound,
		      "the potential rose");
	verdict = memo->verdict ? memo->verdict : recover(&life, sim);
	memo->verdict = (uint8_t)verdict;
	check(&life, state, verdict & life.allowed, "recovery gives %s, after %s was promised",
	      tree_name(verdict), tree_name(life.allowed));
	if (depth_left <= memo->depth_left || trial->violation[0])
		return;
	memo->depth_left = (uint8_t)depth_left;

	/* With all durable, no further crash may change the verdict, or raise the potential. */
	if (sim_outcome_bound(state) == 1) {
		life.allowed = verdict;
		life.bound = trial_potential(trial, state);
	}
	life_start(&life, sim);
	run_recovery(&life, sim);
	life_end(&life, sim, verdict);
}

/* True if every outcome was tried. The bound is often far too high, so it is worth starting. */
static bool cut_every_way(const struct life *life, const struct sim *sim, uint64_t limit)
{
	struct sim *state = life->trial->crashed[life->depth];
	struct sim_outcome outcome;

	if (sim_outcome_bound(sim) > 4 * limit)
		return false;
	outcome.seed = outcome.count = 0;
	while (limit-- && !life->trial->violation[0]) {
		sim_power_cut(state, sim, &outcome);
		examine(life, state, "a power cut");
		if (!sim_next_outcome(&outcome))
			return true;
	}
	return false;
}

static enum stage stage_of(const struct sim *sim)
{
	static const char *const journals[] = { ".keel/tx-*/journal", ".keel/tx-*/journal.undo",
						".keel/done-*/journal",
						".keel/undone-*/journal.undo" };

	for (size_t i = 0; i < ARRAY_LEN(journals); i++)
		if (sim_lookup(sim, journals[i]))
			return AT_STAKE;
	return STAGING_OR_CLEANING;
}

static void cut_power(const struct life *life, const struct sim *sim)
{
	struct trial *trial = life->trial;
	struct sim *state = trial->crashed[life->depth];
	uint64_t key = key_of(life, sim), random = key + trial->config.seed;
	unsigned depth_left = trial->effort.depth - life->depth;
	struct memo *memo = memo_of(trial, key);
	struct sim_outcome outcome;
	enum stage stage;

	if (depth_left <= memo->cut_with)
		return;
	memo->cut_with = (uint8_t)depth_left;
	stage = stage_of(sim);
	if (cut_every_way(life, sim, trial->effort.limits[stage])) {
		trial->tally->exhausted[stage]++;
		return;
	}
	trial->tally->sampled[stage]++;
	for (uint32_t i = 0; i < trial->effort.samples[life->depth] && !trial->violation[0]; i++) {
		outcome.seed = sim_random(&random) | 1;
		sim_power_cut(state, sim, &outcome);
		examine(life, state, "a power cut");
	}
}

static void kill_process(const struct life *life, const struct sim *sim)
{
	struct sim *state = life->trial->crashed[life->depth];

	sim_kill(state, sim);
	examine(life, state, "a kill");
}

static void watch(void *context, const struct sim *sim, const struct sim_event *event)
{
	struct life *life = context;

	if (event->type == SIM_BARRIER) {
		life->after_barrier &= event->barrier != BARRIER_PREPARE;
		if (life->depth || life->bound != NO_BOUND || event->barrier == BARRIER_STABILIZE)
			life->bound = trial_potential(life->trial, sim);
		return;
	}
	if (life->trial->violation[0] || life->after_barrier || (life->after_fault && !sim->faults))
		return;
	kill_process(life, sim);
	if (event->type == SIM_CHANGE)
		cut_power(life, sim);
}

void life_start(struct life *life, struct sim *sim)
{
	sim_kill(sim, life->start);
	sim->dropped_barriers = life->trial->dropped_barriers;
	sim->watch = watch;
	sim->watch_context = life;
}

void life_end(struct life *life, const struct sim *sim, enum verdict allowed)
{
	life->allowed = allowed;
	if (!check_exit(life, sim) || life->trial->violation[0] || life->after_barrier)
		return;
	kill_process(life, sim);
	cut_power(life, sim);
}
/* NOLINTEND(misc-no-recursion) */

void explore_crashes(struct trial *trial)
{
	struct life life = life_of_commit(trial);
	struct sim *sim = trial->running[0];
	int rc;

	life_start(&life, sim);
	rc = script_commit(&trial->script, sim, NULL, NULL);
	life_end(&life, sim, rc == KEEL_OK ? NEW_TREE : OLD_TREE);
}
