/*
 * trial.h - one scenario on one kind of filesystem, crashed in every way.
 *
 * A trial first commits undisturbed, which must give the tree that the same script gives
 * without the engine. Then whatever a crash leaves is recovered, and held to these:
 *
 * TRIAL-1  Recovery succeeds, warns of nothing, leaks nothing and leaves no ".keel".
 * TRIAL-2  The tree is exactly the old one or exactly the new one.
 * TRIAL-3  Once a commit or a recovery has said which, it stays that one.
 * TRIAL-4  From a recovery's first barrier on, no crash raises the potential.
 * TRIAL-5  No name is reused before its removal is durable.
 * TRIAL-6  An inspection writes nothing, and foresees no refusal.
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

/* A crash point is at stake from the publishing of the journal to its deletion. */
enum stage { STAGING_OR_CLEANING, AT_STAKE, STAGES };

/* How far to go. */
struct effort {
	unsigned depth; /* crashes in a row */
	uint32_t limits[STAGES]; /* all outcomes of a power cut are tried, up to so many */
	uint32_t samples[MAX_DEPTH]; /* if there are more, so many are drawn, at each depth */
};

struct tally {
	uint64_t trials, refused, recoveries, faults, salvages;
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
	FILE *report; /* for the story of a violation; may be NULL */

	char violation[2 * KEEL_ERROR_TEXT_BYTES]; /* the first, or empty */

	/* From trial_open(). */
	struct script script;
	struct sim *base;
	int status; /* of the undisturbed commit */
	uint64_t old_digest, new_digest;
	bool stirred[MAX_INODES]; /* directories whose entries move */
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
struct life {
	struct trial *trial;
	const struct life *parent;
	const struct sim *start; /* what it found */
	const char *cause; /* of its parent's end; or what is special about it */
	unsigned depth; /* crashes before it */
	enum verdict allowed;
	uint32_t bound; /* on the potential */
	bool after_barrier; /* crash it only from its prepare barrier on */
	bool after_fault; /* crash it only once a fault has been injected */
};

/* An old tree that is not durable cannot be promised until the commit has made it so. */
static inline struct life life_of_commit(struct trial *trial)
{
	return (struct life){ trial,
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
bool check(const struct life *life, const struct sim *sim, bool holds, const char *format, ...);
/* What any process owes the store when it ends. */
bool check_exit(const struct life *life, const struct sim *sim);
/* Which trees this is: none, one, or both if the change comes to nothing. */
enum verdict trial_judge(const struct trial *trial, const struct sim *sim);
/* The phase and the number of steps applied, from the tree alone, as one number. */
uint32_t trial_potential(const struct trial *trial, const struct sim *sim);

/* explore.c */
/* Set `sim` up as `life`, to be crashed at every change that it makes. */
void life_start(struct life *life, struct sim *sim);
/* It has returned, and what it said leaves only `allowed`. Crash it once more. */
void life_end(struct life *life, const struct sim *sim, enum verdict allowed);
void explore_crashes(struct trial *trial);

/* faults.c: fail each call and each allocation, of the commit and of recoveries. */
void explore_faults(struct trial *trial);

/* force.c: let someone else change the tree, force the recovery, and crash that. */
void explore_intrusions(struct trial *trial);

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
