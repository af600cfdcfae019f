/*
 * trial.h - one scenario on one simulated filesystem, crashed at every possible point.
 *
 * A trial first commits with no crash, which must give the same tree as the script gives without
 * the engine. Then every state that a crash can leave is recovered, and checked for these:
 *
 * TRIAL-1  Recovery succeeds, warns of nothing, leaks nothing and leaves no ".keel".
 * TRIAL-2  The tree is exactly the old one or exactly the new one.
 * TRIAL-3  Once a commit or a recovery has said which, it stays that one.
 * TRIAL-4  From a recovery's first barrier on, no crash raises the potential: the phase and the
 *          number of steps applied, which measure how far the tree is from being recovered.
 * TRIAL-5  No name is reused before its removal is durable.
 * TRIAL-6  An inspection writes nothing, and predicts no refusal.
 */
#ifndef TESTS_CRASH_TRIAL_H
#define TESTS_CRASH_TRIAL_H

#include "crash/script.h"

#define MAX_DEPTH 4
#define PROFILES 6
#define MAX_INODES 256
#define MAX_STEPS 128
#define NO_BOUND UINT32_MAX

/* Ordinary users in profiles have these. */
#define USER_ID 1000
#define OTHER_GROUP 50

struct scenario {
	const char *name;
	const char *tree, *change;
	const char *earlier; /* committed just before, so that its clean-up is not yet durable */
	const char *unflushed; /* done just before by someone else, to what the change touches */
	enum { ANYONE, ROOT_ONLY, USER_ONLY } who;
	bool small; /* enough so to go a crash deeper */
	bool replaces_dir; /* by a non-directory, which a layered store must refuse */
	bool random; /* operations may be refused, and so may the commit */
};

/* Crash points from the publishing of the journal to its deletion get more effort than the rest. */
enum stage { STAGING_OR_CLEANING, JOURNAL_PUBLISHED, STAGES };

/* How far to go. */
struct effort {
	unsigned depth; /* crashes in a row */
	uint32_t limits[STAGES]; /* all outcomes of a power cut are tried, up to so many */
	uint32_t samples[MAX_DEPTH]; /* if there are more, so many are drawn, at each depth */
};

struct tally {
	uint64_t trials, refused, recoveries, faults, forced;
	uint64_t exhausted[STAGES], sampled[STAGES]; /* points where the power was cut */
};

/* A set of trees. */
enum verdict { OLD_TREE = 1, NEW_TREE = 2, EITHER_TREE = 3 };

struct trial {
	const struct scenario *scenario;
	struct sim_config config;
	struct effort effort;
	struct tally *tally;
	uint32_t dropped_barriers; /* as in struct sim */
	bool only_damage; /* leave out TRIAL-4 and TRIAL-5, which only warn of it */
	FILE *report; /* where a violation is described; may be NULL */

	char violation[2 * KEEL_ERROR_TEXT_BYTES]; /* the first, or empty */

	/* From trial_open(). */
	struct script script;
	struct sim *base;
	int status; /* of the undisturbed commit */
	uint64_t old_digest, new_digest;
	bool changed_dirs[MAX_INODES]; /* directories whose entries move */
	struct observed_step {
		struct sim_link from, to;
	} steps[MAX_STEPS];
	size_t step_count;

	/* For explore.c. */
	struct sim *crashed[MAX_DEPTH + 1], *running[MAX_DEPTH + 1];
	struct memo *memos;
	size_t memo_count, memo_room;
};

/* One process, from its start to any of the points where it is crashed. */
struct process {
	struct trial *trial;
	const struct process *parent;
	const struct sim *start; /* what it found */
	const char *cause; /* of its parent's end; or what is special about it */
	unsigned depth; /* crashes before it */
	enum verdict allowed;
	uint32_t bound; /* on the potential */
	bool after_barrier; /* crash it only from its prepare barrier on */
	bool after_fault; /* crash it only once a fault has been injected */
};

/* An old tree that is not durable cannot be promised until the commit has made it so. */
static inline struct process process_of_commit(struct trial *trial)
{
	return (struct process){ trial,
				 .start = trial->base,
				 .cause = "the commit",
				 .allowed = EITHER_TREE,
				 .bound = NO_BOUND,
				 .after_barrier = trial->scenario->unflushed };
}

/* trial.c. The caller fills in the fields above `violation`, and zeroes the rest. */
void trial_open(struct trial *trial);
void trial_close(struct trial *trial);
/* Record a violation unless `holds`, which is returned. `sim` shows the damage. */
PRINTF(4, 5)
bool check(const struct process *proc, const struct sim *sim, bool holds, const char *format, ...);
/* Check that a process has not misused the store, leaked, or reused a name too soon. */
bool check_exit(const struct process *proc, const struct sim *sim);
/* Which trees this is: none, one, or both if the change comes to nothing. */
enum verdict trial_judge(const struct trial *trial, const struct sim *sim);
/* The phase and the number of steps applied, from the tree alone, as one number. */
uint32_t trial_potential(const struct trial *trial, const struct sim *sim);

/* explore.c */
/* Set `sim` up as `proc`, to be crashed at every change that it makes. */
void process_start(struct process *proc, struct sim *sim);
/* It has returned, and what it said leaves only `allowed`. Crash it once more. */
void process_end(struct process *proc, const struct sim *sim, enum verdict allowed);
void explore_crashes(struct trial *trial);

/* faults.c: fail each call and each allocation, of the commit and of recoveries. */
void explore_faults(struct trial *trial);

/* force.c: let someone else change the tree, force the recovery, and crash that. */
void explore_foreign_changes(struct trial *trial);

/* scenarios.c */
struct profile {
	const char *name;
	struct sim_config config;
};

extern const struct scenario scenarios[];
extern const struct profile profiles[PROFILES];
extern const size_t scenario_count;

const struct scenario *scenario_named(const char *name);
const struct sim_config *profile_named(const char *name);
bool scenario_suits(const struct scenario *scenario, const struct sim_config *config);

/* generate.c */
struct generated {
	struct scenario scenario;
	struct sim_config config;
	char tree[2048], change[2048], earlier[256];
};

void generate(struct generated *out, uint64_t seed);

#endif
