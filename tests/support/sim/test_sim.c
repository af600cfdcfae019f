/*
 * test_sim.c - tests that a simulated crash can leave every state that the contract of tx/store.h
 * allows, and no other.
 */
#include "support/sim/sim.h"
#include "support/unit.h"
#include "tx/engine.h"

#define CALL(sim, op, ...) assert_ok((sim)->store.ops->op(&(sim)->store, __VA_ARGS__, NULL))

static struct store_dentry in_root(const struct sim *sim, const char *name)
{
	return (struct store_dentry){ sim->store.root, name };
}

/* The files a and b, and the directory d, all durable. */
static struct sim *start(struct sim_config config)
{
	struct sim *sim = sim_new(&config);

	assert_ok(sim_put(sim, "a", KEEL_FILE, "A", NULL));
	assert_ok(sim_put(sim, "b", KEEL_FILE, "B", NULL));
	assert_ok(sim_put(sim, "d", KEEL_DIRECTORY, NULL, NULL));
	sim_sync(sim);
	return sim;
}

static store_handle open_d(struct sim *sim)
{
	struct keel_stat stat;
	store_handle dir;

	CALL(sim, open_dir, sim->store.root, "d", &dir, &stat);
	return dir;
}

static void flush(struct sim *sim, store_handle dir)
{
	CALL(sim, flush_dir, dir);
	CALL(sim, barrier, BARRIER_WAVE);
}

/* `want` has a word for each outcome: the first bytes of a, b, c and d/a, or '-' if missing. */
static void assert_outcomes(const struct sim *sim, const char *want)
{
	static const char *const paths[] = { "a", "b", "c", "d/a" };
	struct sim *after = sim_clone(sim);
	struct sim_outcome outcome = { 0 };
	struct buf got = buf_on(&sim_heap);

	do {
		sim_power_cut(after, sim, &outcome);
		buf_put(&got, span_str(got.len ? " " : ""));
		for (size_t i = 0; i < ARRAY_LEN(paths); i++)
			buf_u8(&got, sim_lookup(after, paths[i])
					     ? sim_contents(after, paths[i]).ptr[0]
					     : '-');
	} while (sim_next_outcome(&outcome));
	assert_string_equal(buf_str(&got), want);
	buf_free(&got);
	sim_free(after);
}

static void any_subset_of_changes_survives(void **state)
{
	struct sim *sim = start((struct sim_config){ 0 });

	CALL(sim, rename, in_root(sim, "a"), in_root(sim, "c"), STORE_NOREPLACE);
	CALL(sim, remove, in_root(sim, "b"), KEEL_FILE);
	assert_outcomes(sim, "--A- -BA- A--- AB--");
	flush(sim, sim->store.root);
	assert_outcomes(sim, "--A-");
	sim_free(sim);
}

static void weak_keeps_both_names_until_both_directories_are_flushed(void **state)
{
	struct sim *sim = start((struct sim_config){ .weak = true });
	store_handle dir = open_d(sim);

	CALL(sim, rename, in_root(sim, "a"), (struct store_dentry){ dir, "a" }, STORE_NOREPLACE);
	flush(sim, dir);
	assert_outcomes(sim, "-B-A AB-- AB-A");
	flush(sim, sim->store.root);
	assert_outcomes(sim, "-B-A");
	sim_free(sim);
}

static void an_exchange_is_atomic_even_under_weak(void **state)
{
	struct sim *sim = start((struct sim_config){ .weak = true });

	CALL(sim, rename, in_root(sim, "a"), in_root(sim, "b"), STORE_EXCHANGE);
	assert_outcomes(sim, "BA-- AB--");
	sim_free(sim);
}

static void a_flush_covers_only_what_came_before_it_joined_the_set(void **state)
{
	struct sim *sim = start((struct sim_config){ 0 });

	CALL(sim, remove, in_root(sim, "a"), KEEL_FILE);
	CALL(sim, flush_dir, sim->store.root);
	CALL(sim, remove, in_root(sim, "b"), KEEL_FILE);
	CALL(sim, barrier, BARRIER_WAVE);
	assert_outcomes(sim, "---- -B--");
	sim_free(sim);
}

static void a_kill_empties_the_set_and_makes_nothing_durable(void **state)
{
	struct sim *sim = start((struct sim_config){ 0 }), *next;

	CALL(sim, remove, in_root(sim, "a"), KEEL_FILE);
	CALL(sim, flush_dir, sim->store.root);
	next = sim_clone(sim);
	CALL(next, barrier, BARRIER_WAVE);
	assert_int_equal(sim_lookup(next, "a"), 0);
	assert_outcomes(next, "-B-- AB--");
	sim_free(next);
	sim_free(sim);
}

static void unflushed_data_is_new_old_torn_or_garbage(void **state)
{
	const struct span want[] = { span_str("Abcde"), span_str("A"), span_str("Abc"),
				     span_of("Abc\0\0", 5) };
	struct sim *sim = start((struct sim_config){ 0 }), *after = sim_clone(sim);
	struct sim_outcome outcome = { 0 };

	assert_ok(sim_overwrite(sim, "a", want[0]));
	CALL(sim, flush_entry, in_root(sim, "a"));
	flush(sim, sim->store.root);
	for (size_t i = 0; i < ARRAY_LEN(want); i++) {
		sim_power_cut(after, sim, &outcome);
		assert_true(span_equal(sim_contents(after, "a"), want[i]));
		assert_true(sim_next_outcome(&outcome));
	}
	sim_power_cut(after, sim, &outcome);
	assert_int_equal(sim_contents(after, "a").len, 5);
	assert_false(span_starts_with(sim_contents(after, "a"), "A"));
	assert_false(sim_next_outcome(&outcome));
	sim_free(after);
	sim_free(sim);
}

static void attributes_survive_one_by_one(void **state)
{
	const struct attrs attrs = { KEEL_ATTR_MODE | ATTR_OWNER, 0600, 7, .gid = 8 };
	struct sim *sim = start((struct sim_config){ 0 });

	assert_ok(sim_set_attrs(sim, "a", &attrs));
	flush(sim, sim->store.root);
	assert_int_equal(sim_outcome_bound(sim), 8);
	CALL(sim, flush_entry, in_root(sim, "a"));
	CALL(sim, barrier, BARRIER_WAVE);
	assert_int_equal(sim_outcome_bound(sim), 1);
	sim_free(sim);
}

static void a_name_reused_too_soon_is_flagged_and_can_lose_a_file(void **state)
{
	struct sim *sim = start((struct sim_config){ 0 });

	CALL(sim, rename, in_root(sim, "a"), in_root(sim, "c"), STORE_NOREPLACE);
	assert_false(sim->reused_name);
	CALL(sim, rename, in_root(sim, "b"), in_root(sim, "a"), STORE_NOREPLACE);
	assert_true(sim->reused_name);
	assert_outcomes(sim, "B-A- -BA- B--- AB--");
	sim_free(sim);
}

static void inode_numbers_are_reused_under_a_new_generation(void **state)
{
	struct sim *sim = start((struct sim_config){ 0 });
	struct keel_stat old, new;

	assert_ok(sim_stat(sim, "a", &old));
	assert_ok(sim_remove_all(sim, "a"));
	flush(sim, sim->store.root);
	assert_ok(sim_put(sim, "c", KEEL_FILE, "C", NULL));
	assert_ok(sim_stat(sim, "c", &new));
	assert_int_equal(new.inode, old.inode);
	assert_int_not_equal(new.generation, old.generation);
	sim_free(sim);
}

static void permissions_bind_an_ordinary_user(void **state)
{
	const struct attrs read_only = { KEEL_ATTR_MODE, .mode = 0555 };
	struct sim *sim = start((struct sim_config){ .uid = 5, .gid = 5 });
	const struct store_ops *ops = sim->store.ops;
	struct store_dentry inside = { open_d(sim), "a" };

	assert_ok(sim_put(sim, "e", KEEL_DIRECTORY, NULL, &read_only));
	assert_status(ops->rename(&sim->store, in_root(sim, "e"), inside, STORE_NOREPLACE, NULL),
		      KEEL_EACCES);
	CALL(sim, rename, in_root(sim, "e"), in_root(sim, "f"), STORE_NOREPLACE);
	assert_ok(sim_set_attrs(sim, "d", &read_only));
	assert_status(ops->link(&sim->store, in_root(sim, "a"), inside, NULL), KEEL_EACCES);
	sim_free(sim);
}

static void the_digest_tells_identities_and_links_apart(void **state)
{
	struct sim *linked = start((struct sim_config){ 0 }), *copied = sim_clone(linked);
	struct sim_ignore ignore = { sim_clock(linked), .dir_times = true };
	uint64_t before = sim_digest(linked, &ignore);

	assert_ok(sim_remove_all(copied, "a"));
	sim_sync(copied);
	assert_ok(sim_put(copied, "a", KEEL_FILE, "A", NULL));
	assert_int_not_equal(sim_digest(copied, &ignore), before);

	ignore.new_identities = true;
	sim_kill(linked, copied);
	assert_ok(sim_hard_link(linked, "a", "c"));
	assert_ok(sim_put(copied, "c", KEEL_FILE, "A", NULL));
	assert_int_not_equal(sim_digest(copied, &ignore), sim_digest(linked, &ignore));
	sim_free(copied);
	sim_free(linked);
}

static void the_engine_commits_durably_and_leaks_nothing(void **state)
{
	struct sim *sim = start((struct sim_config){ 0 }), *after = sim_clone(sim);
	struct sim_outcome outcome = { 0 };
	struct keel_tx *tx;

	assert_ok(tx_begin(&sim->rt, &sim->store, NULL, &tx, NULL));
	assert_ok(keel_tx_write(tx, "a", "new", 3, NULL, NULL));
	assert_ok(keel_tx_commit(tx, NULL));
	assert_true(sim->live_blocks > 0);
	keel_tx_free(tx);
	assert_int_equal(sim->live_blocks + sim->open_handles, 0);
	assert_null(sim->misuse);
	do {
		sim_power_cut(after, sim, &outcome);
		assert_true(span_equal(sim_contents(after, "a"), span_str("new")));
	} while (sim_next_outcome(&outcome));
	sim_free(after);
	sim_free(sim);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_subset_of_changes_survives),
		cmocka_unit_test(weak_keeps_both_names_until_both_directories_are_flushed),
		cmocka_unit_test(an_exchange_is_atomic_even_under_weak),
		cmocka_unit_test(a_flush_covers_only_what_came_before_it_joined_the_set),
		cmocka_unit_test(a_kill_empties_the_set_and_makes_nothing_durable),
		cmocka_unit_test(unflushed_data_is_new_old_torn_or_garbage),
		cmocka_unit_test(attributes_survive_one_by_one),
		cmocka_unit_test(a_name_reused_too_soon_is_flagged_and_can_lose_a_file),
		cmocka_unit_test(inode_numbers_are_reused_under_a_new_generation),
		cmocka_unit_test(permissions_bind_an_ordinary_user),
		cmocka_unit_test(the_digest_tells_identities_and_links_apart),
		cmocka_unit_test(the_engine_commits_durably_and_leaks_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
