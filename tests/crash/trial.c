/*
 * trial.c - computes a scenario's old and new trees without reading a journal, and compares a
 * recovered tree with them.
 */
#include "crash/trial.h"

#include <stdarg.h>

#include "base/entry.h"
#include "tx/engine.h"

enum phase { PHASE_SETTLED, PHASE_UNDOING, PHASE_OPEN };

static void print_violation(const struct process *proc, const struct sim *sim, FILE *out)
{
	const struct scenario *scenario = proc->trial->scenario;
	const struct sim_config *config = &proc->trial->config;

	fprintf(out, "violation: %s\nscenario: %s\ntree: %s\nearlier: %s\nchange: %s\n",
		proc->trial->violation, scenario->name, scenario->tree,
		scenario->earlier ? scenario->earlier : "", scenario->change);
	fprintf(out, "store: %s%s%s%s, uid %u, umask %03o\n", config->weak ? "Weak" : "Strict",
		config->no_exchange ? ", no exchange" : "",
		config->no_generations ? ", no generations" : "",
		config->layered ? ", layered" : "", config->uid, config->umask);
	fprintf(out, "in the end:\n");
	sim_print(sim, out);
	for (; proc; proc = proc->parent) {
		fprintf(out, "from this, after %u crashes (%s):\n", proc->depth, proc->cause);
		sim_print(proc->start, out);
	}
}

bool check(const struct process *proc, const struct sim *sim, bool holds, const char *format, ...)
{
	struct trial *trial = proc->trial;
	va_list args;

	if (holds || trial->violation[0])
		return holds;
	va_start(args, format);
	vsnprintf(trial->violation, sizeof(trial->violation), format, args);
	va_end(args);
	if (trial->report)
		print_violation(proc, sim, trial->report);
	return false;
}

bool check_exit(const struct process *proc, const struct sim *sim)
{
	return check(proc, sim, !sim->misuse, "%s", sim->misuse ? sim->misuse : "") &&
	       check(proc, sim, !sim->live_blocks && !sim->open_handles,
		     "%zu blocks and %zu handles leaked", sim->live_blocks, sim->open_handles) &&
	       check(proc, sim, !sim->reused_name || proc->trial->only_damage,
		     "a name was reused before its removal was durable");
}

static uint64_t old_digest(const struct trial *trial, const struct sim *sim)
{
	struct sim_ignore ignore = { sim_clock(trial->base), .times = trial->changed_dirs,
				     .time_count = MAX_INODES };

	return sim_digest(sim, &ignore);
}

/*
 * Stricter than the guarantee: a time that the script gave a directory counts, except for the root.
 */
static uint64_t new_digest(const struct trial *trial, const struct sim *sim)
{
	struct sim_ignore ignore = { sim_clock(trial->base), .times = trial->changed_dirs,
				     .time_count = ROOT_INODE + 1 };

	return sim_digest(sim, &ignore);
}

enum verdict trial_judge(const struct trial *trial, const struct sim *sim)
{
	bool is_new = trial->status == KEEL_OK && new_digest(trial, sim) == trial->new_digest;

	return (old_digest(trial, sim) == trial->old_digest ? OLD_TREE : 0) |
	       (is_new ? NEW_TREE : 0);
}

static bool link_equal(struct sim_link a, struct sim_link b)
{
	return a.dir == b.dir && a.name == b.name && a.inode == b.inode;
}

/* A step counts if its token is at its destination, or at that of the token's next step. */
static bool step_is_applied(const struct trial *trial, const struct sim *sim, size_t index)
{
	struct sim_link to = trial->steps[index].to;

	for (size_t i = index + 1; i < trial->step_count; i++)
		if (link_equal(trial->steps[i].from, to) && sim_has_link(sim, trial->steps[i].to))
			return true;
	return sim_has_link(sim, to);
}

uint32_t trial_potential(const struct trial *trial, const struct sim *sim)
{
	uint32_t phase = sim_lookup(sim, ".keel/tx-*/journal.undo") ? PHASE_UNDOING : PHASE_OPEN;
	uint32_t applied = 0;

	if (!sim_lookup(sim, ".keel/tx-*"))
		return PHASE_SETTLED;
	for (size_t i = 0; i < trial->step_count; i++)
		applied += step_is_applied(trial, sim, i);
	return phase * (MAX_STEPS + 1) + applied;
}

struct observer {
	struct trial *trial;
	bool prepared, finished;
};

/*
 * The steps are the renames between directories, from the first barrier until the commit point or a
 * rollback.
 */
static void observe(void *context, const struct sim *sim, const struct sim_event *event)
{
	struct observer *observer = context;
	struct trial *trial = observer->trial;

	if (event->type == SIM_BARRIER) {
		observer->prepared = true;
		observer->finished |=
			event->barrier != BARRIER_PREPARE && event->barrier != BARRIER_WAVE;
	}
	if (!observer->prepared || observer->finished || event->gone.dir == event->come.dir)
		return;
	ASSERT(trial->step_count < MAX_STEPS && MAX(event->gone.dir, event->come.dir) < MAX_INODES);
	trial->steps[trial->step_count++] = (struct observed_step){ event->gone, event->come };
	trial->changed_dirs[event->gone.dir] = trial->changed_dirs[event->come.dir] = true;
}

/* Keep the operations that the engine accepts, and make the same in `reference`. */
static void drop_refused_ops(const struct process *proc, struct sim *sim, struct sim *reference)
{
	struct script *script = &proc->trial->script;
	struct keel_error err;
	struct keel_tx *tx;
	size_t kept = 0;

	sim_kill(sim, proc->start);
	SURELY(tx_begin(&sim->rt, &sim->store, NULL, &tx, NULL) == KEEL_OK);
	for (size_t i = 0; i < script->count; i++) {
		const struct op *op = &script->ops[i];

		if (op_in_tx(op, tx, &err) < 0) {
			check(proc, sim, proc->trial->scenario->random, "%s: %s", err.path,
			      err.message);
			continue;
		}
		check(proc, reference, op_in_place(op, reference) == KEEL_OK,
		      "operation %zu was accepted, but is not possible", i);
		script->ops[kept++] = *op;
	}
	script->count = kept;
	keel_tx_free(tx);
}

static bool status_is_allowed(const struct trial *trial)
{
	const struct scenario *scenario = trial->scenario;

	if (trial->status == KEEL_EXDEV)
		return trial->config.layered && (scenario->replaces_dir || scenario->random);
	if (trial->status == KEEL_EACCES || trial->status == KEEL_EPERM)
		return trial->config.uid && scenario->random;
	return trial->status == KEEL_OK;
}

static void commit_undisturbed(const struct process *proc, struct sim *sim,
			       const struct sim *reference)
{
	struct trial *trial = proc->trial;
	struct sim_ignore ignore = { sim_clock(trial->base), .new_identities = true,
				     .dir_times = true, .dir_identities = trial->config.layered };
	struct observer observer = { .trial = trial };
	struct keel_error err = { 0 };

	sim_kill(sim, trial->base);
	sim->watch = observe;
	sim->watch_context = &observer;
	trial->status = script_commit(&trial->script, sim, NULL, &err);
	sim->watch = NULL;
	check(proc, sim, status_is_allowed(trial), "the commit failed: %s: %s", err.path,
	      err.message);
	check(proc, sim, !sim_lookup(sim, PRIVATE_NAME), "the commit left something behind");
	check(proc, sim,
	      sim_digest(sim, &ignore) ==
		      sim_digest(trial->status ? trial->base : reference, &ignore),
	      "the commit gave another tree than it should");
	trial->changed_dirs[ROOT_INODE] = true;
	trial->old_digest = old_digest(trial, trial->base);
	trial->new_digest = new_digest(trial, sim);
}

void trial_open(struct trial *trial)
{
	const struct scenario *scenario = trial->scenario;
	struct process proc = { trial, .cause = "undisturbed" };
	struct sim *reference;

	proc.start = trial->base = script_build(scenario->tree, &trial->config);
	if (scenario->earlier) {
		script_parse(&trial->script, scenario->earlier);
		check(&proc, trial->base,
		      script_commit(&trial->script, trial->base, NULL, NULL) == KEEL_OK ||
			      scenario->random,
		      "the earlier commit failed");
	}
	script_in_place(scenario->unflushed, trial->base);
	for (size_t i = 0; i <= MAX_DEPTH; i++) {
		trial->crashed[i] = sim_clone(trial->base);
		trial->running[i] = sim_clone(trial->base);
	}

	reference = sim_clone(trial->base);
	script_parse(&trial->script, scenario->change);
	drop_refused_ops(&proc, trial->running[0], reference);
	commit_undisturbed(&proc, trial->running[0], reference);
	sim_free(reference);
	trial->tally->trials++;
	trial->tally->refused += trial->status != KEEL_OK;
}

void trial_close(struct trial *trial)
{
	for (size_t i = 0; i <= MAX_DEPTH; i++) {
		sim_free(trial->crashed[i]);
		sim_free(trial->running[i]);
	}
	sim_free(trial->base);
	heap_free(&sim_heap, trial->memos);
}
