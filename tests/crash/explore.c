/*
 * explore.c - crashes a commit after every change that it makes, and then crashes the recovery of
 * each such state in the same way.
 *
 * A process runs only once. After each change, the simulator is copied and the copy is crashed; a
 * crash at a call that changes nothing would leave the same state. Inside a barrier the process is
 * killed after each member of the flush set. A power cut there need not be tried, as flushing only
 * removes possible outcomes.
 *
 * Many crashes leave the same state. A hash table of fingerprints has each recovered and counted
 * once, and remembers its verdict.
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
	const struct process *proc = context;

	check(proc, proc->start, false, "a warning: %s: %s", warning->path, warning->message);
}

static void note_inspection(void *context, const struct keel_pending *pending)
{
	const struct process *proc = context;

	if (pending->action == KEEL_ACTION_STOP)
		check(proc, proc->start, false, "inspect foresees a refusal: %s: %s",
		      pending->reason->path, pending->reason->message);
}

/* TRIAL-6 */
static void inspect(struct process *proc, struct sim *sim)
{
	const struct keel_tx_options options = { .version = 1, .context = proc };
	struct keel_error err;
	int rc = tx_inspect(&sim->rt, &sim->store, &options, note_inspection, &err);

	/* Under such a umask, only a write can make the private directory readable. */
	if (rc < 0 && !(rc == KEEL_EACCES && sim->config.umask & MODE_OWNER_ALL))
		check(proc, sim, false, "inspect failed: %s: %s", err.path, err.message);
	check(proc, sim, !sim->writes, "inspect wrote");
}

static void run_recovery(struct process *proc, struct sim *sim)
{
	const struct keel_tx_options options = { 1, .context = proc, .on_warning = note_warning };
	struct keel_error err;

	sim->dropped_barriers = proc->trial->dropped_barriers;
	if (tx_recover(&sim->rt, &sim->store, &options, NULL, &err) < 0)
		check(proc, sim, false, "recovery failed: %s: %s", err.path, err.message);
}

/* TRIAL-1, TRIAL-2 */
static enum verdict recover(struct process *proc, struct sim *sim)
{
	struct trial *trial = proc->trial;
	enum verdict verdict;

	sim_kill(sim, proc->start);
	if (proc->depth == 1)
		inspect(proc, sim);
	run_recovery(proc, sim);
	verdict = trial_judge(trial, sim);
	check(proc, sim, verdict, "recovery gave a mixed tree");
	check(proc, sim, !sim_lookup(sim, PRIVATE_NAME), "recovery left something behind");
	check_exit(proc, sim);
	trial->tally->recoveries++;
	return verdict;
}

/*
 * A state with unflushed changes is a different case for each thing that has been promised about
 * it.
 */
static uint64_t key_of(const struct process *proc, const struct sim *state)
{
	uint64_t promises =
		sim_outcome_bound(state) > 1 ? (uint64_t)proc->bound << 8 | proc->allowed : 0;

	return hash_u64(sim_fingerprint(state), promises) | (uint64_t)1 << 63;
}

/* NOLINTBEGIN(misc-no-recursion): a recovery is crashed in turn, at most MAX_DEPTH deep. */
static void examine(const struct process *parent, const struct sim *state, const char *cause)
{
	struct trial *trial = parent->trial;
	struct process proc = { trial,
				parent,
				state,
				cause,
				parent->depth + 1,
				parent->allowed,
				.bound = parent->bound };
	struct sim *sim = trial->running[proc.depth];
	unsigned depth_left = trial->effort.depth - proc.depth;
	struct memo *memo = memo_of(trial, key_of(parent, state));
	enum verdict verdict;

	if (proc.bound != NO_BOUND && !trial->only_damage)
		check(&proc, state, trial_potential(trial, state) <= proc.bound,
		      "the potential rose");
	verdict = memo->verdict ? memo->verdict : recover(&proc, sim);
	memo->verdict = (uint8_t)verdict;
	check(&proc, state, verdict & proc.allowed, "recovery gives %s, after %s was promised",
	      tree_name(verdict), tree_name(proc.allowed));
	if (depth_left <= memo->depth_left || trial->violation[0])
		return;
	memo->depth_left = (uint8_t)depth_left;

	/* With all durable, no further crash may change the verdict, or raise the potential. */
	if (sim_outcome_bound(state) == 1) {
		proc.allowed = verdict;
		proc.bound = trial_potential(trial, state);
	}
	process_start(&proc, sim);
	run_recovery(&proc, sim);
	process_end(&proc, sim, verdict);
}

/* True if every outcome was tried. The bound is often far too high, so it is worth starting. */
static bool cut_every_way(const struct process *proc, const struct sim *sim, uint64_t limit)
{
	struct sim *state = proc->trial->crashed[proc->depth];
	struct sim_outcome outcome;

	if (sim_outcome_bound(sim) > 4 * limit)
		return false;
	outcome.seed = outcome.count = 0;
	while (limit-- && !proc->trial->violation[0]) {
		sim_power_cut(state, sim, &outcome);
		examine(proc, state, "a power cut");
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
			return JOURNAL_PUBLISHED;
	return STAGING_OR_CLEANING;
}

static void cut_power(const struct process *proc, const struct sim *sim)
{
	struct trial *trial = proc->trial;
	struct sim *state = trial->crashed[proc->depth];
	uint64_t key = key_of(proc, sim), random = key + trial->config.seed;
	unsigned depth_left = trial->effort.depth - proc->depth;
	struct memo *memo = memo_of(trial, key);
	struct sim_outcome outcome;
	enum stage stage;

	if (depth_left <= memo->cut_with)
		return;
	memo->cut_with = (uint8_t)depth_left;
	stage = stage_of(sim);
	if (cut_every_way(proc, sim, trial->effort.limits[stage])) {
		trial->tally->exhausted[stage]++;
		return;
	}
	trial->tally->sampled[stage]++;
	for (uint32_t i = 0; i < trial->effort.samples[proc->depth] && !trial->violation[0]; i++) {
		outcome.seed = sim_random(&random) | 1;
		sim_power_cut(state, sim, &outcome);
		examine(proc, state, "a power cut");
	}
}

static void kill_process(const struct process *proc, const struct sim *sim)
{
	struct sim *state = proc->trial->crashed[proc->depth];

	sim_kill(state, sim);
	examine(proc, state, "a kill");
}

static void watch(void *context, const struct sim *sim, const struct sim_event *event)
{
	struct process *proc = context;

	if (event->type == SIM_BARRIER) {
		proc->after_barrier &= event->barrier != BARRIER_PREPARE;
		if (proc->depth || proc->bound != NO_BOUND || event->barrier == BARRIER_STABILIZE)
			proc->bound = trial_potential(proc->trial, sim);
		return;
	}
	if (proc->trial->violation[0] || proc->after_barrier || (proc->after_fault && !sim->faults))
		return;
	kill_process(proc, sim);
	if (event->type == SIM_CHANGE)
		cut_power(proc, sim);
}

void process_start(struct process *proc, struct sim *sim)
{
	sim_kill(sim, proc->start);
	sim->dropped_barriers = proc->trial->dropped_barriers;
	sim->watch = watch;
	sim->watch_context = proc;
}

void process_end(struct process *proc, const struct sim *sim, enum verdict allowed)
{
	proc->allowed = allowed;
	if (!check_exit(proc, sim) || proc->trial->violation[0] || proc->after_barrier)
		return;
	kill_process(proc, sim);
	cut_power(proc, sim);
}
/* NOLINTEND(misc-no-recursion) */

void explore_crashes(struct trial *trial)
{
	struct process proc = process_of_commit(trial);
	struct sim *sim = trial->running[0];
	int rc;

	process_start(&proc, sim);
	rc = script_commit(&trial->script, sim, NULL, NULL);
	process_end(&proc, sim, rc == KEEL_OK ? NEW_TREE : OLD_TREE);
}
