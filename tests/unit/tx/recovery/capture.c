/*
 * capture.c - writes pending transactions, as this version leaves them, into the working
 * directory.
 *
 * Run it in a new directory when the format changes. It overwrites nothing: a fixture is frozen.
 * Each has a line "profile NAME", the listing of a crashed tree, a line "action NUMBER", and the
 * listing that recovery must give, which is taken from before or after an undisturbed commit.
 */
#include "unit/tx/recovery/listing.h"
#include "unit/tx/recovery/pending.h"

static void write_fixture(const char *name, const char *profile, struct pending pending,
			  enum keel_action action)
{
	char *crashed = listing_of(pending.sim);
	char *recovered = listing_of(action == KEEL_ACTION_FINISH ? pending.new : pending.old);
	FILE *out = fopen(name, "wx");

	if (!out ||
	    fprintf(out, "profile %s\n%saction %u\n%s", profile, crashed, action, recovered) < 0 ||
	    fclose(out) != 0) {
		perror(name);
		exit(1);
	}
	free(crashed);
	free(recovered);
	pending_free(&pending);
}

/* Every role, every kind of entry, every attribute, and a manifest. */
static struct pending everything(struct moment moment)
{
	struct sim *sim = script_build("file a; file b mode=4755 xattrs=ac; link b c; dir d; "
				       "file d/f; symlink s; fifo p",
				       profile_named("strict"));

	assert_ok(sim_put(sim, "socket", KEEL_SOCKET, NULL, NULL));
	assert_ok(sim_put(sim, "char", KEEL_CHAR_DEVICE, NULL, NULL));
	assert_ok(sim_put(sim, "block", KEEL_BLOCK_DEVICE, NULL, NULL));
	sim_sync(sim);
	return pending_in(sim,
			  "file a; set b mode=640 uid=7 gid=8 time=5 xattrs=Ab; dir n; file n/g; "
			  "move d n/d; move c n/d/c; remove s; remove p; remove socket; "
			  "remove char; remove block",
			  moment);
}

static struct pending named(const char *name, const char *profile, struct moment moment)
{
	const struct scenario *scenario = scenario_named(name);

	return pending_in(script_build(scenario->tree, profile_named(profile)), scenario->change,
			  moment);
}

static void capture_unpublished(void)
{
	struct pending pending = everything(AFTER(BARRIER_PREPARE, 0));
	struct span journal = sim_contents(pending.sim, WORKSPACE "journal.new");

	assert_ok(sim_overwrite(pending.sim, WORKSPACE "journal.new", span_of(journal.ptr, 100)));
	write_fixture("journal-torn.txt", "strict", pending, KEEL_ACTION_DISCARD);

	pending = everything(AFTER(BARRIER_PREPARE, 3));
	rename_journal(pending.sim, "journal", "journal.new");
	write_fixture("journal-new-moved.txt", "strict", pending, KEEL_ACTION_ROLL_BACK);

	write_fixture("probe.txt", "strict", everything(ONCE(".keel/probe-*/c", 0)),
		      KEEL_ACTION_CLEAN_UP);
	write_fixture("staging.txt", "strict", everything(ONCE(WORKSPACE "staged/0", 1)),
		      KEEL_ACTION_DISCARD);
	write_fixture("journal-new.txt", "strict", everything(AFTER(BARRIER_PREPARE, 0)),
		      KEEL_ACTION_DISCARD);
}

static void capture_published(void)
{
	struct pending pending = named("move", "weak", AFTER(BARRIER_WAVE, 1));

	assert_ok(sim_hard_link(pending.sim, WORKSPACE "backup/*", "d/b"));
	write_fixture("both-names.txt", "weak", pending, KEEL_ACTION_ROLL_BACK);

	write_fixture("first-wave.txt", "strict", everything(AFTER(BARRIER_PREPARE, 4)),
		      KEEL_ACTION_ROLL_BACK);
	write_fixture("applied.txt", "strict", everything(APPLIED), KEEL_ACTION_ROLL_BACK);
	write_fixture("granted.txt", "user", named("read-only-moves", "user", APPLIED),
		      KEEL_ACTION_ROLL_BACK);

	pending = everything(APPLIED);
	pending_recover_until(&pending, AFTER(BARRIER_UNDO, 2));
	write_fixture("undoing.txt", "strict", pending, KEEL_ACTION_ROLL_BACK);
}

static void capture_settled(void)
{
	const struct attrs deleting = { KEEL_ATTR_MODE, .mode = DELETING_MODE };
	struct pending pending = everything(APPLIED);

	pending_recover_until(&pending, AFTER(BARRIER_SETTLE, 0));
	write_fixture("undone.txt", "strict", pending, KEEL_ACTION_CLEAN_UP);

	pending = named("remove-tree", "strict", AFTER(BARRIER_COMMIT, 0));
	assert_ok(sim_rename(pending.sim, ".keel", "old"));
	assert_ok(sim_rename(pending.sim, "old/done-*/backup", ".keel"));
	assert_ok(sim_remove_all(pending.sim, "old"));
	assert_ok(sim_set_attrs(pending.sim, ".keel", &deleting));
	write_fixture("deleting.txt", "strict", pending, KEEL_ACTION_FINISH);

	write_fixture("done.txt", "strict", everything(AFTER(BARRIER_COMMIT, 0)),
		      KEEL_ACTION_FINISH);
	write_fixture("done-modes.txt", "user", named("shut-out", "user", AFTER(BARRIER_COMMIT, 0)),
		      KEEL_ACTION_FINISH);
	write_fixture("done-emptied.txt", "layered",
		      named("remove-tree", "layered", AFTER(BARRIER_COMMIT, 0)),
		      KEEL_ACTION_FINISH);
}

int main(void)
{
	capture_unpublished();
	capture_published();
	capture_settled();
	return 0;
}
