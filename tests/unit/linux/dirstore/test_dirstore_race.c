/*
 * test_dirstore_race.c - nothing outside the root is touched while another thread keeps swapping an
 * entry for a symlink that leads out of it.
 */
#include <pthread.h>
#include <stdatomic.h>

#include "base/table.h"
#include "unit/linux/dirstore/store_calls.h"

#define OUTSIDE "f=safe sub/ sub/f=safe"

static atomic_bool stop;
static atomic_uint pause_us; /* the longest; it follows how long an attempt takes on this machine */
static pthread_t swapper;
static struct stat outside_before[2];

static void *swap_forever(void *context)
{
	for (uint64_t round = 0; !stop; round++) {
		renameat2(AT_FDCWD, ROOT "/d", AT_FDCWD, ROOT "/l", RENAME_EXCHANGE);
		if (round % 5 == 0)
			usleep((useconds_t)(hash_u64(0, round) % pause_us));
	}
	return NULL;
}

static void start_race(void)
{
	make_tree(".", "outside/ root/d/ root/d/f=x root/d/sub/ root/d/sub/f=x root/l>../outside");
	make_tree("outside", OUTSIDE);
	outside_before[0] = stat_of("outside");
	outside_before[1] = stat_of("outside/sub");
	stop = false;
	pause_us = 100;
	assert_int_equal(pthread_create(&swapper, NULL, swap_forever, NULL), 0);
}

static bool outside_is_untouched(void)
{
	const struct stat now[] = { stat_of("outside"), stat_of("outside/sub") };

	for (size_t i = 0; i < ARRAY_LEN(now); i++)
		if (now[i].st_ctim.tv_sec != outside_before[i].st_ctim.tv_sec ||
		    now[i].st_ctim.tv_nsec != outside_before[i].st_ctim.tv_nsec)
			return false;
	return strcmp(tree_spec_of("outside"), OUTSIDE) == 0;
}

/* Each outcome has to be seen `enough` times, which shows that the race was really run. */
static void race(int (*attempt)(void), unsigned enough)
{
	unsigned won = 0, lost = 0;

	start_race();
	while (won < enough || lost < enough) {
		bool wins = attempt() == KEEL_OK;

		++*(wins ? &won : &lost);
		pause_us = wins ? pause_us / 2 + 1 : MIN(pause_us + pause_us / 16 + 1, 200000);
	}
	stop = true;
	pthread_join(swapper, NULL);
}

static int use_the_seam(void)
{
	const struct attrs attrs = { .mask = KEEL_ATTR_MODE | KEEL_ATTR_MTIME, .mode = 0750 };
	struct store_item item = item_of("new", KEEL_FILE, 0644);
	struct keel_stat stat;

	IGNORE(set_attrs("d", attrs, NULL)); /* either entry may get it, or neither */
	TRY(CALL(open_dir, env.store->root, "d/sub", &item.dentry.dir, &stat, NULL));
	assert_ok(create(&item));
	assert_ok(CALL(remove, item.dentry, KEEL_FILE, NULL));
	CALL(close, item.dentry.dir);
	return KEEL_OK;
}

static int update(struct keel_tx *tx)
{
	const struct keel_attrs attrs = { .mask = KEEL_ATTR_MTIME };

	TRY(keel_tx_write(tx, "d/sub/f", "new", 3, NULL, NULL));
	TRY(keel_tx_write(tx, "d/f", "new", 3, NULL, NULL));
	TRY(keel_tx_set_attrs(tx, "d/sub", &attrs, NULL, NULL));
	return keel_tx_commit(tx, NULL);
}

/* Interference may leave a transaction that cannot be settled. It is cleared by force. */
static int use_a_transaction(void)
{
	int rc = update(begin(ROOT, 0));

	end();
	if (access(ROOT "/.keel", F_OK) == 0 && keel_recover(ROOT, NULL, NULL, NULL) < 0)
		assert_true(RUN("rm", "-r", ROOT "/.keel"));
	return rc;
}

static void test_the_seam_never_writes_outside(void **state)
{
	open_store(ROOT);
	race(use_the_seam, 1000);
	assert_true(outside_is_untouched());
}

static void test_a_transaction_never_writes_outside(void **state)
{
	race(use_a_transaction, env.kind == ON_HOST ? 5 : 50);
	assert_true(outside_is_untouched());
}

static void test_the_race_does_catch_a_plain_path(void **state)
{
	start_race();
	while (outside_is_untouched())
		chmod(ROOT "/d/sub", 0750);
	stop = true;
	pthread_join(swapper, NULL);
	assert_int_equal(stat_of("outside/sub").st_mode & 0777, 0750);
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_seam_never_writes_outside),
		cmocka_unit_test(test_a_transaction_never_writes_outside),
		cmocka_unit_test(test_the_race_does_catch_a_plain_path),
	};

	return FS_MATRIX_RUN(ON_HOST | ON_TMPFS, tests);
}
