/*
 * test_model_simulator.c - compares random transactions in the simulator with the reference model,
 * with a power cut after each commit.
 */
#include <stdio.h>
#include <string.h>

#include "base/xattrs.h"
#include "support/sim/sim.h"
#include "support/unit.h"
#include "tx/engine.h"
#include "unit/tx/model/trial.h"

enum { SEEDS = 1500, USER = 1000 };

struct simulated {
	struct backend backend;
	struct sim_config config;
	struct sim *sim;
};

static struct simulated *simulated_of(struct backend *backend)
{
	return CONTAINER_OF(backend, struct simulated, backend);
}

static void check_and_free(struct sim *sim)
{
	if (!sim)
		return;
	REQUIRE(!sim->misuse, "the store was misused: %s", sim->misuse);
	assert_false(sim->reused_name);
	assert_int_equal(sim->live_blocks, 0);
	assert_int_equal(sim->open_handles, 0);
	sim_free(sim);
}

static void clear(struct backend *backend)
{
	struct simulated *self = simulated_of(backend);

	check_and_free(self->sim);
	self->sim = sim_new(&self->config);
	sim_sync(self->sim);
}

static int begin(struct backend *backend, const struct keel_tx_options *options,
		 struct keel_tx **out, struct keel_error *err)
{
	struct sim *sim = simulated_of(backend)->sim;

	return tx_begin(&sim->rt, &sim->store, options, out, err);
}

static void observe(struct backend *backend, const char *path, struct observed *out)
{
	static const char *const names[] = { "a", "b", "c", "d", ".keel" };
	CLEANUP(buf_free) struct buf xattrs = buf_on(&sim_heap);
	const struct sim *sim = simulated_of(backend)->sim;
	struct keel_xattr xattr;

	if (sim_stat(sim, path, &out->stat) < 0)
		return;
	sim_xattrs(sim, sim_lookup(sim, path), &xattrs);
	for (struct span rest = buf_span(&xattrs); xattrs_next(&rest, &xattr);)
		observed_add_xattr(out, &xattr);
	if (out->stat.kind != KEEL_DIRECTORY) {
		struct span data = sim_contents(sim, path);

		out->size = MIN(data.len, sizeof(out->data));
		mem_copy(out->data, data.ptr, out->size);
		return;
	}
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		char below[PATH_BYTES];

		snprintf(below, sizeof(below), "%s/%s", path, names[i]);
		if (sim_lookup(sim, below))
			observed_add_name(out, names[i]);
	}
}

static void cut_the_power(struct backend *backend, uint64_t seed)
{
	struct simulated *self = simulated_of(backend);
	struct sim_outcome outcome = { .seed = seed };
	struct sim *after = sim_clone(self->sim);

	sim_power_cut(after, self->sim, &outcome);
	check_and_free(self->sim);
	self->sim = after;
	assert_ok(tx_recover(&after->rt, &after->store, NULL, NULL, NULL));
	sim_sync(after);
}

static void test_the_simulator_agrees_with_the_model(void **state)
{
	const struct sim_config *config = *state;
	struct simulated self = {
		.backend = { .caller = { config->uid, config->gid, config->umask,
					 config->uid == 0 },
			     .layered = config->layered,
			     .clear = clear,
			     .begin = begin,
			     .observe = observe,
			     .after_commit = cut_the_power },
		.config = *config,
	};

	trial_run(&self.backend, SEEDS);
	check_and_free(self.sim);
}

#define VARIANT(title, ...)                                                             \
	{                                                                               \
		.name = (title), .test_func = test_the_simulator_agrees_with_the_model, \
		.initial_state = &(struct sim_config)                                   \
		{                                                                       \
			__VA_ARGS__                                                     \
		}                                                                       \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		VARIANT("as root", .umask = 022),
		VARIANT("as an ordinary user", .uid = USER, .gid = USER, .umask = 077),
		VARIANT("on the least filesystem", .weak = true, .no_exchange = true,
			.no_generations = true),
		VARIANT("with layers", .layered = true, .umask = 022),
		VARIANT("with layers, as an ordinary user", .layered = true, .uid = USER,
			.gid = USER),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
