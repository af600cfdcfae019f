/*
 * pending.c - makes a pending transaction by copying the simulator at a chosen moment of a commit,
 * loads frozen fixtures, and asserts what recovery does with them.
 */
#include "unit/tx/recovery/pending.h"

#include <string.h>

#include "base/crc32c.h"
#include "base/entry.h"
#include "unit/tx/recovery/listing.h"

struct stopper {
	struct moment moment;
	bool counting, done;
	struct sim *stopped;
};

static void watch(void *context, const struct sim *sim, const struct sim_event *event)
{
	struct stopper *stopper = context;
	struct moment *moment = &stopper->moment;

	if (stopper->done)
		return;
	if (stopper->counting)
		moment->changes -= event->type == SIM_CHANGE;
	else if (moment->path)
		stopper->counting = sim_lookup(sim, moment->path);
	else
		stopper->counting = event->type == SIM_BARRIER && event->barrier == moment->barrier;
	stopper->done = stopper->counting && !moment->changes;
	if (!stopper->done || !moment->just_before)
		sim_kill(stopper->stopped, sim);
}

static void watch_for(struct stopper *stopper, struct sim *sim)
{
	stopper->stopped = sim_clone(sim);
	sim->watch = watch;
	sim->watch_context = stopper;
}

static struct sim *stopped(struct stopper *stopper, struct sim *sim)
{
	sim->watch = NULL;
	sim->watch_context = NULL;
	REQUIRE(stopper->done, "the moment never came");
	return stopper->stopped;
}

struct pending pending_in(struct sim *old, const char *change, struct moment moment)
{
	struct pending pending = { .old = old, .new = sim_clone(old) };
	struct stopper stopper = { .moment = moment };
	struct script script;

	script_parse(&script, change);
	watch_for(&stopper, pending.new);
	assert_ok(script_commit(&script, pending.new, NULL, NULL));
	pending.sim = stopped(&stopper, pending.new);
	return pending;
}

struct pending pending_at(const char *tree, const char *change, struct moment moment)
{
	return pending_in(script_build(tree, profile_named("strict")), change, moment);
}

void pending_recover_until(struct pending *pending, struct moment moment)
{
	struct stopper stopper = { .moment = moment };
	struct sim *sim = pending->sim;

	watch_for(&stopper, sim);
	assert_ok(tx_recover(&sim->rt, &sim->store, NULL, NULL, NULL));
	pending->sim = stopped(&stopper, sim);
	sim_free(sim);
}

void pending_free(struct pending *pending)
{
	sim_free(pending->sim);
	sim_free(pending->old);
	sim_free(pending->new);
}

struct fixture fixture_load(const char *path)
{
	FILE *in = fopen(path, "r");
	char *line = NULL, profile[32];
	struct fixture fixture;
	size_t room = 0;

	REQUIRE(in && fscanf(in, "profile %31s\n", profile) == 1, "%s has no profile", path);
	fixture.sim = sim_new(profile_named(profile));
	while (getline(&line, &room, in) > 0 && listing_load(fixture.sim, line))
		;
	REQUIRE(line && span_starts_with(span_str(line), "action "), "%s has no action", path);
	fixture.action = (enum keel_action)strtoul(line + strlen("action "), NULL, 10);
	assert_true(getdelim(&line, &room, 0, in) > 0);
	fixture.recovered = line;
	fclose(in);
	return fixture;
}

void fixture_free(struct fixture *fixture)
{
	sim_free(fixture->sim);
	free(fixture->recovered);
}

uint64_t workspace_id(const struct sim *sim)
{
	const struct disk *disk = &sim->disk;

	FOR_SLOTS(slot, disk, disk_inode(disk, sim_lookup(sim, PRIVATE_NAME))->entries) {
		const char *dash = strchr(disk_text(disk, slot->name), '-');

		if (slot->values[NOW] && dash)
			return strtoull(dash + 1, NULL, 16);
	}
	return 0;
}

void forge_journal_byte(struct sim *sim, size_t offset, uint8_t value)
{
	CLEANUP(buf_free) struct buf bytes = buf_on(&sim_heap);
	struct span journal = sim_contents(sim, WORKSPACE "journal*");

	buf_put(&bytes, span_of(journal.ptr, journal.len - sizeof(uint32_t)));
	bytes.ptr[offset] = value;
	buf_u32(&bytes, ~crc32c(crc32c_u64(UINT32_MAX, workspace_id(sim)), buf_span(&bytes)));
	assert_ok(sim_overwrite(sim, WORKSPACE "journal*", buf_span(&bytes)));
}

void rename_journal(struct sim *sim, const char *from, const char *to)
{
	char source[64], target[64];

	snprintf(source, sizeof(source), WORKSPACE "%s", from);
	snprintf(target, sizeof(target), WORKSPACE "%s", to);
	assert_ok(sim_rename(sim, source, target));
}

/* The last thing reported. */
struct report {
	uint32_t action;
	struct keel_error reason;
};

static void note(void *context, const struct keel_pending *pending)
{
	struct report *report = context;

	report->action = pending->action;
	if (pending->reason)
		report->reason = *pending->reason;
}

static void assert_tidy(const struct sim *sim)
{
	assert_null(sim->misuse);
	assert_int_equal(sim->live_blocks, 0);
	assert_int_equal(sim->open_handles, 0);
}

static struct report inspect(struct sim *sim)
{
	struct report report = { 0 };
	const struct keel_tx_options options = { 1, .context = &report };
	uint64_t writes = sim->writes, fingerprint = sim_fingerprint(sim);

	assert_ok(tx_inspect(&sim->rt, &sim->store, &options, note, NULL));
	assert_int_equal(sim->writes, writes);
	assert_int_equal(sim_fingerprint(sim), fingerprint);
	return report;
}

void assert_recovers(struct sim *sim, enum keel_action action, const struct sim *tree)
{
	const struct sim_ignore ignore = { .dir_times = true };
	struct report report = inspect(sim);
	const struct keel_tx_options options = { 1, .context = &report };

	REQUIRE(report.action == action, "inspect foresees action %u, not %u: %s", report.action,
		action, report.reason.message);
	report.action = 0;
	assert_ok(tx_recover(&sim->rt, &sim->store, &options, note, NULL));
	assert_int_equal(report.action, action);
	assert_int_equal(sim_lookup(sim, PRIVATE_NAME), 0);
	if (tree)
		assert_int_equal(sim_digest(sim, &ignore), sim_digest(tree, &ignore));
	assert_tidy(sim);
}

void assert_refused(struct sim *sim, const char *reason)
{
	uint64_t writes = sim->writes, fingerprint = sim_fingerprint(sim);
	struct report report = inspect(sim);
	struct keel_error err;
	struct keel_tx *tx;

	REQUIRE(report.action == KEEL_ACTION_STOP, "no refusal, where \"%s\" was due", reason);
	assert_status(tx_recover(&sim->rt, &sim->store, NULL, NULL, &err), KEEL_ERECOVER);
	REQUIRE(strstr(err.message, reason), "\"%s\" is not \"%s\"", err.message, reason);
	assert_string_equal(report.reason.message, err.message);
	assert_true(err.path[0]);
	assert_status(tx_begin(&sim->rt, &sim->store, NULL, &tx, NULL), KEEL_ERECOVER);
	assert_int_equal(sim->writes, writes);
	assert_int_equal(sim_fingerprint(sim), fingerprint);
	assert_tidy(sim);
}

void assert_refused_and_free(struct pending *pending, const char *reason)
{
	assert_refused(pending->sim, reason);
	pending_free(pending);
}
