/*
 * main.c - the `crash` program: the table of crash suites, and how much each must check.
 *
 *	crash SUITE		all of it, which must check its share of the recoveries
 *	crash SUITE SEED [N]	one trial, as a failure names it; or N trials from there
 *
 * KEEL_LONG=1 selects the long form of each.
 */
#include <stdlib.h>
#include <string.h>

#include "crash/trial.h"
#include "support/long_run.h"

enum { SHORT, LONG, FORMS };
enum { MAX_FAILURES = 10 };

static const uint64_t total_recoveries[FORMS] = { 2000000, 50000000 };

#define ALL UINT32_MAX

/* A suite's seeds number the random scenarios, or else the named ones on each profile. */
static const struct suite {
	const char *name;
	void (*explore)(struct trial *trial);
	enum { NAMED, SMALL, RANDOM } scenarios;
	uint64_t first_seed;
	struct form {
		struct effort effort;
		uint64_t count; /* of random scenarios, or of profiles for the named ones */
		unsigned percent; /* of the total; the shares add up to 100 */
	} forms[FORMS];
} suites[] = {
	{
		"every",
		explore_crashes,
		SMALL,
		.forms[SHORT] = { { 1, { ALL, ALL }, { 0 } }, PROFILES - 1, 2 },
		.forms[LONG] = { { 1, { ALL, ALL }, { 0 } }, PROFILES, 3 },
	},
	{
		"named",
		explore_crashes,
		NAMED,
		.forms[SHORT] = { { 2, { 16, ALL }, { 16, 1 } }, PROFILES, 25 },
		.forms[LONG] = { { 2, { 64, ALL }, { 128, 2 } }, PROFILES, 2 },
	},
	{
		"deep",
		explore_crashes,
		SMALL,
		.forms[SHORT] = { { 3, { 16, ALL }, { 2, 1, 1 } }, PROFILES, 10 },
		.forms[LONG] = { { 4, { 64, ALL }, { 8, 1, 1, 1 } }, PROFILES, 1 },
	},
	{
		"faults",
		explore_faults,
		NAMED,
		.forms[SHORT] = { { 0, { 16, 256 }, { 1, 1 } }, PROFILES, 10 },
		.forms[LONG] = { { 0, { 64, ALL }, { 8, 8 } }, PROFILES, 1 },
	},
	{
		"random",
		explore_crashes,
		RANDOM,
		0,
		.forms[SHORT] = { { 1, { 32, 1024 }, { 4 } }, 2000, 28 },
		.forms[LONG] = { { 1, { 32, 4096 }, { 4 } }, 50000, 42 },
	},
	{
		"random-twice",
		explore_crashes,
		RANDOM,
		1000000,
		.forms[SHORT] = { { 2, { 4, 64 }, { 2, 1 } }, 200, 20 },
		.forms[LONG] = { { 2, { 4, 128 }, { 2, 1 } }, 5000, 45 },
	},
	{
		"random-faults",
		explore_faults,
		RANDOM,
		2000000,
		.forms[SHORT] = { { 0, { 4, 64 }, { 1, 1 } }, 100, 5 },
		.forms[LONG] = { { 0, { 4, 64 }, { 1, 1 } }, 1250, 6 },
	},
	{
		"foreign",
		explore_foreign_changes,
		RANDOM,
		3000000,
		.forms[SHORT] = { { 2, { 0 }, { 1, 1 } }, 150, 0 },
		.forms[LONG] = { { 2, { 0 }, { 2, 1 } }, 5000, 0 },
	},
};

static bool run_trial(const struct suite *suite, unsigned form, uint64_t seed, struct tally *tally)
{
	struct trial trial = { .effort = suite->forms[form].effort,
			       .tally = tally,
			       .report = stdout };
	struct generated generated;

	if (suite->scenarios == RANDOM) {
		generate(&generated, seed);
		trial.scenario = &generated.scenario;
		trial.config = generated.config;
	} else {
		trial.scenario = &scenarios[seed % scenario_count];
		trial.config = profiles[seed / scenario_count % PROFILES].config;
		trial.config.seed = seed;
	}
	if (!scenario_suits(trial.scenario, &trial.config) ||
	    (suite->scenarios == SMALL && !trial.scenario->small))
		return true;

	trial_open(&trial);
	if (!trial.violation[0])
		suite->explore(&trial);
	trial_close(&trial);
	if (trial.violation[0])
		printf("replay with: %scrash %s %ju\n", form == LONG ? "KEEL_LONG=1 " : "",
		       suite->name, (uintmax_t)seed);
	return !trial.violation[0];
}

static void print_tally(const char *suite, const struct tally *tally)
{
	printf("%s: %ju recoveries in %ju trials, of which %ju were refused; %ju faults\n", suite,
	       (uintmax_t)tally->recoveries, (uintmax_t)tally->trials, (uintmax_t)tally->refused,
	       (uintmax_t)tally->faults);
	if (tally->forced)
		printf("  %ju states in which recovery had to be forced\n",
		       (uintmax_t)tally->forced);
	for (size_t i = 0; i < STAGES && !tally->forced; i++)
		printf("  power cuts %s: %ju points with every outcome, %ju sampled\n",
		       i == JOURNAL_PUBLISHED ? "under a published journal"
					      : "in staging and clean-up",
		       (uintmax_t)tally->exhausted[i], (uintmax_t)tally->sampled[i]);
}

static const struct suite *find_suite(const char *name, unsigned form)
{
	const struct suite *found = NULL;
	unsigned percent = 0;

	for (size_t i = 0; i < ARRAY_LEN(suites); i++) {
		percent += suites[i].forms[form].percent;
		if (strcmp(suites[i].name, name) == 0)
			found = &suites[i];
	}
	ASSERT(percent == 100);
	return found;
}

static bool parse_number(const char *text, uint64_t *out)
{
	char *end;

	*out = strtoull(text, &end, 10);
	return *text >= '0' && *text <= '9' && !*end;
}

static int usage(void)
{
	fprintf(stderr, "usage: crash SUITE [SEED [COUNT]]\nsuites:");
	for (size_t i = 0; i < ARRAY_LEN(suites); i++)
		fprintf(stderr, " %s", suites[i].name);
	fprintf(stderr, "\n");
	return 2;
}

int main(int argc, char **argv)
{
	unsigned form = run_is_long() ? LONG : SHORT;
	const struct suite *suite = argc >= 2 && argc <= 4 ? find_suite(argv[1], form) : NULL;
	uint64_t first = 0, count = 1, extra = 0, share = 0, failures = 0;
	struct tally tally = { 0 };

	if (!suite || (argc > 2 && !parse_number(argv[2], &first)) ||
	    (argc > 3 && !parse_number(argv[3], &count)))
		return usage();
	if (argc == 2) {
		first = suite->first_seed;
		count = suite->forms[form].count *
			(suite->scenarios == RANDOM ? 1 : scenario_count);
		/* A random suite may take as many seeds again to reach its share. */
		extra = suite->scenarios == RANDOM ? count : 0;
		share = total_recoveries[form] / 100 * suite->forms[form].percent;
	}

	setvbuf(stdout, NULL, _IOLBF, 0);
	for (uint64_t i = 0; i < count + extra && failures < MAX_FAILURES; i++) {
		if (i >= count && tally.recoveries >= share)
			break;
		failures += !run_trial(suite, form, first + i, &tally);
	}
	print_tally(suite->name, &tally);
	if (tally.recoveries < share)
		printf("short of this suite's share, %ju\n", (uintmax_t)share);
	return failures || tally.recoveries < share;
}
