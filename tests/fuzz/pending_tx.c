/*
 * pending_tx.c - loads the pending transaction that an input chooses, recovers it, and checks what
 * must be true of every recovery.
 */
#include "fuzz/pending_tx.h"

#include <glob.h>

struct fixture fixture_take(struct span *input)
{
	static glob_t found;
	struct cursor in = { .rest = *input };
	uint8_t choice = cursor_u8(&in);

	if (!found.gl_pathc)
		assert_int_equal(glob(FIXTURES "/format1/*.txt", 0, NULL, &found), 0);
	*input = in.rest;
	return fixture_load(found.gl_pathv[choice % found.gl_pathc]);
}

static void note_refusal(void *refuses, const struct keel_pending *pending)
{
	*(bool *)refuses |= pending->action == KEEL_ACTION_STOP;
}

/* It may fail on a forged plan, but only with an error. */
static void force_a_copy(const struct sim *refused)
{
	const struct keel_tx_options options = { 1, .flags = KEEL_TX_FORCE_RECOVERY };
	struct sim *sim = sim_clone(refused);

	if (tx_recover(&sim->rt, &sim->store, &options, NULL, NULL) == KEEL_OK)
		assert_int_equal(sim_lookup(sim, ".keel/tx-*"), 0);
	REQUIRE(!sim->misuse, "%s", sim->misuse);
	assert_int_equal(sim->live_blocks + sim->open_handles, 0);
	sim_free(sim);
}

int fixture_recover(struct sim *sim, struct keel_error *err)
{
	bool refuses = false;
	const struct keel_tx_options options = { 1, .context = &refuses };
	int rc;

	assert_ok(tx_inspect(&sim->rt, &sim->store, &options, note_refusal, err));
	assert_int_equal(sim->writes, 0);
	rc = tx_recover(&sim->rt, &sim->store, NULL, NULL, err);
	REQUIRE(refuses == (rc == KEEL_ERECOVER), "inspecting did not foresee %s: %s",
		keel_status_name(rc), err->message);
	REQUIRE(!refuses || !sim->writes, "a refusal wrote: %s", err->message);
	REQUIRE(!sim->misuse, "%s", sim->misuse);
	assert_int_equal(sim->live_blocks + sim->open_handles, 0);
	if (refuses)
		force_a_copy(sim);
	return rc;
}
