/* test_dirstore_parallel.c - transactions large enough for the engine to use threads of its own. */
#include <limits.h>
#include <stdatomic.h>

#include "base/text.h"
#include "linux/sys/parallel_for.h"
#include "tx/workspace/root.h"
#include "unit/linux/dirstore/fs_matrix.h"

/* Several batches of parallel operations, in more directories than stay open. */
enum { DIRS = DIRCACHE_MAX_SLOTS + 22, FILES = 4 * DIRS, VICTIM = FILES / 2 };

static char paths[FILES][32], contents[FILES][32];

static const char *path_of(size_t file)
{
	text_format(paths[file], sizeof(paths[file]), ROOT "/%zu/%zu", file / 4, file % 4);
	return paths[file];
}

#define IN_TX(file) (path_of(file) + sizeof(ROOT))

static void put_file(const char *path, const char *text)
{
	FILE *file = fopen(path, "w");

	REQUIRE(file && fputs(text, file) >= 0 && fclose(file) == 0, "cannot write %s", path);
}

static void assert_file(const char *path, const char *text)
{
	FILE *file = fopen(path, "r");
	char found[32] = "";

	REQUIRE(file && fgets(found, sizeof(found), file) && fclose(file) == 0, "no %s", path);
	assert_string_equal(found, text);
}

/* Each file holds its own path. The transaction reads all, and writes "+" after each. */
static void edit_all(struct keel_tx *(*start)(void))
{
	static struct keel_get gets[FILES];
	static struct keel_put puts[FILES];
	struct keel_tx *tx;

	for (size_t i = 0; i < FILES; i++) {
		char dir[32];

		text_format(dir, sizeof(dir), ROOT "/%zu", i / 4);
		if (i % 4 == 0)
			MUST(mkdir(dir, 0755));
		put_file(path_of(i), path_of(i));
		gets[i] = (struct keel_get){ IN_TX(i), contents[i], .bytes = sizeof(contents[i]) };
	}
	tx = start();
	assert_ok(keel_tx_get(tx, gets, FILES, NULL));
	for (size_t i = 0; i < FILES; i++) {
		contents[i][gets[i].got] = '+';
		puts[i] = (struct keel_put){ IN_TX(i), KEEL_FILE, .data = contents[i],
					     .data_bytes = gets[i].got + 1 };
	}
	assert_ok(keel_tx_put(tx, puts, FILES, NULL));
}

static void assert_all_but(size_t other, const char *suffix)
{
	for (size_t i = 0; i < FILES; i++) {
		char text[32];

		text_format(text, sizeof(text), "%s%s", path_of(i), suffix);
		assert_file(path_of(i), i == other ? "theirs" : text);
	}
	assert_int_equal(access(ROOT "/.keel", F_OK), -1);
	assert_true(RUN("rm", "-r", ROOT)); /* the small filesystems are shared by all tests */
}

static struct keel_tx *start_undisturbed(void)
{
	return begin(ROOT, 0);
}

static void assert_conflict_at_victim(void)
{
	struct keel_error err;

	assert_status(keel_tx_commit(env.tx, &err), KEEL_ECONFLICT);
	assert_string_equal(err.path, IN_TX(VICTIM));
	assert_all_but(VICTIM, "");
}

static void test_every_file_gets_its_own_contents(void **state)
{
	size_t descriptors = count_descriptors();

	edit_all(start_undisturbed);
	commit(KEEL_OK);
	assert_all_but(FILES, "+");
	assert_int_equal(count_descriptors(), descriptors);
}

static void test_one_write_among_many_files_that_were_read_is_a_conflict(void **state)
{
	edit_all(start_undisturbed);
	put_file(path_of(VICTIM), "theirs");
	assert_conflict_at_victim();
}

/* Before Linux 6.13, a file's times move only with the kernel's tick, of at most 10 ms. */
static void await_next_tick(void)
{
	MUST(usleep(11000));
}

static enum { IDLE, WRITES, REPLACES, CHMODS } intruder;

/* Once the first file has moved, every check before the steps is over. */
static int intrude(void *context)
{
	if (intruder == IDLE || (size_t)stat_of(path_of(0)).st_size == strlen(path_of(0)))
		return 0;
	if (intruder == CHMODS)
		MUST(chmod(path_of(VICTIM), 0600));
	else
		put_file(intruder == WRITES ? path_of(VICTIM) : ROOT "/draft", "theirs");
	if (intruder == REPLACES)
		MUST(rename(ROOT "/draft", path_of(VICTIM)));
	intruder = IDLE;
	return 0;
}

static struct keel_tx *start_with_intruder(void)
{
	const struct keel_tx_options options = { 1, .canceled = intrude };

	assert_ok(keel_tx_begin(ROOT, &options, &env.tx, NULL));
	return env.tx;
}

static void test_a_foreign_change_half_way_through_a_wave_undoes_all_of_it(void **state)
{
	edit_all(start_with_intruder);
	intruder = REPLACES;
	assert_conflict_at_victim();
}

static void test_a_write_half_way_through_a_wave_is_not_lost(void **state)
{
	edit_all(start_with_intruder);
	intruder = WRITES;
	assert_conflict_at_victim();
}

static void test_a_chmod_half_way_through_a_wave_is_not_lost(void **state)
{
	edit_all(start_with_intruder);
	await_next_tick();
	intruder = CHMODS;
	commit(KEEL_ECONFLICT);
	assert_int_equal(stat_of(path_of(VICTIM)).st_mode & ACCESSPERMS, 0600);
	for (size_t i = 0; i < FILES; i++)
		assert_file(path_of(i), path_of(i));
}

static int polls_left;

/* A look-alike, which on ext4 gets the same inode number too. Only the old file is replaced. */
static int forge_at_last_poll(void *context)
{
	struct stat old = stat_of(ROOT "/f");

	if (old.st_size != 3 || --polls_left != 0)
		return 0;
	MUST(unlink(ROOT "/f"));
	put_file(ROOT "/f", "odd");
	MUST(utimensat(AT_FDCWD, ROOT "/f", (struct timespec[]){ old.st_atim, old.st_mtim }, 0));
	return 0;
}

static void test_a_look_alike_of_a_file_that_was_read_is_never_replaced(void **state)
{
	const struct keel_tx_options options = { 1, .canceled = forge_at_last_poll };
	struct keel_get get = { "f", contents[0], .bytes = sizeof(contents[0]) };
	int polls = 0, rc;

	do {
		put_file(ROOT "/f", "old");
		polls_left = 0;
		assert_ok(keel_tx_begin(ROOT, &options, &env.tx, NULL));
		assert_ok(keel_tx_get(env.tx, &get, 1, NULL));
		assert_ok(keel_tx_write(env.tx, "f", "ours", 4, NULL, NULL));
		await_next_tick();
		polls_left = ++polls;
		rc = keel_tx_commit(env.tx, NULL);
		end();
		assert_status(rc, polls_left > 0 ? KEEL_OK : KEEL_ECONFLICT);
		assert_tree(ROOT, polls_left > 0 ? "f=ours" : "f=odd");
	} while (rc != KEEL_OK);
	assert_in_range(polls, 4, INT_MAX);
}

static int fail_from_victim(void *context, size_t index, struct keel_error *err)
{
	atomic_int *turns = context;

	turns[index]++;
	return index < VICTIM ? KEEL_OK : FAIL(err, KEEL_EIO, "%zu", index);
}

static void test_parallel_for_reports_its_lowest_failure(void **state)
{
	for (size_t threads = 0; threads <= PARALLEL_MAX_THREADS + 1; threads++) {
		atomic_int turns[FILES] = { 0 };
		struct keel_error err;
		size_t done;

		assert_status(parallel_for(FILES, threads, fail_from_victim, turns, &done, &err),
			      KEEL_EIO);
		assert_int_equal(done, VICTIM);
		assert_int_equal(strtoul(err.message, NULL, 10), VICTIM);
		for (size_t i = 0; i < FILES; i++)
			assert_in_range(turns[i], i <= VICTIM, 1);
	}
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_file_gets_its_own_contents),
		cmocka_unit_test(test_one_write_among_many_files_that_were_read_is_a_conflict),
		cmocka_unit_test(test_a_foreign_change_half_way_through_a_wave_undoes_all_of_it),
		cmocka_unit_test(test_a_write_half_way_through_a_wave_is_not_lost),
		cmocka_unit_test(test_a_chmod_half_way_through_a_wave_is_not_lost),
		cmocka_unit_test(test_a_look_alike_of_a_file_that_was_read_is_never_replaced),
		cmocka_unit_test(test_parallel_for_reports_its_lowest_failure),
	};

	return FS_MATRIX_RUN(ON_HOST | ON_EXT4 | ON_OVERLAY | SAMPLED, tests);
}
