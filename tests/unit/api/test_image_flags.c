/* test_image_flags.c - KEEL_IMAGE_GLOB and KEEL_IMAGE_GROW, as only a program meets them. */
#include "support/unit.h"

#include <keel/keel.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/tool.h"

#define MIB ((uint64_t)1 << 20)

static char dir[] = "/tmp/keel-test-XXXXXX";
static struct keel_image_options image;
static const struct keel_sync_options common = { .version = 1, .image = &image };
static const struct keel_edit_options edit = { .version = 1, .common = &common };
static const struct keel_browse_options browse = { .version = 1, .image = &image };
static uint8_t data[MIB];

static struct {
	unsigned calls;
	uint64_t old_bytes, new_bytes;
} grown;

/* The call that brings this to zero fails. */
static atomic_long allocations_left;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
void *__real_realloc(void *ptr, size_t bytes);
void *__wrap_realloc(void *ptr, size_t bytes);

void *__wrap_realloc(void *ptr, size_t bytes)
{
	return --allocations_left ? __real_realloc(ptr, bytes) : NULL;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void note_growth(void *context, uint64_t old_bytes, uint64_t new_bytes)
{
	grown.calls++;
	grown.old_bytes = old_bytes;
	grown.new_bytes = new_bytes;
}

static int make_image(void **state)
{
	struct keel_tx *tx;

	image = (struct keel_image_options)KEEL_IMAGE_OPTIONS_INIT;
	image.helper = HELPER_PATH;
	image.on_grow = note_growth;
	grown.calls = 0;
	unlink("i.img");
	assert_int_equal(run_tool("mke2fs -q -t ext2 i.img 2M"), 0);
	assert_ok(keel_image_begin("i.img", &image, NULL, &tx, NULL));
	assert_ok(keel_tx_write(tx, "a.log", "a", 1, NULL, NULL));
	assert_ok(keel_tx_mkdir(tx, "b.log", NULL, NULL));
	assert_ok(keel_tx_write(tx, "c.log", "ccc", 3, NULL, NULL));
	assert_ok(keel_tx_commit(tx, NULL));
	keel_tx_free(tx);
	return 0;
}

static void test_a_path_is_no_glob_without_the_flag(void **state)
{
	const char *const operand = "i.img:/[ac].log";
	struct keel_sync_result result;

	assert_status(keel_remove(&operand, 1, &edit, &result, NULL), KEEL_ENOENT);
	image.flags = KEEL_IMAGE_GLOB;
	assert_ok(keel_remove(&operand, 1, &edit, &result, NULL));
	assert_int_equal(result.deleted, 2);
}

static void test_a_file_moves_on_past_a_match_that_fails(void **state)
{
	struct keel_file *file;
	size_t got;

	image.flags = KEEL_IMAGE_GLOB;
	assert_ok(keel_file_open("i.img:/*.log", &browse, &file, NULL));
	assert_int_equal(keel_file_stat(file)->size_bytes, 1);
	assert_status(keel_file_next(file, NULL), KEEL_EISDIR);
	assert_ok(keel_file_read(file, 0, data, sizeof(data), &got, NULL));
	assert_int_equal(got, 0);
	assert_int_equal(keel_file_next(file, NULL), 1);
	assert_int_equal(keel_file_stat(file)->size_bytes, 3);
	assert_int_equal(keel_file_next(file, NULL), 0);
	keel_file_close(file);
}

static int count_entry(void *count, const struct keel_entry *entry)
{
	++*(size_t *)count;
	return KEEL_OK;
}

static void test_a_failed_allocation_never_loses_a_match(void **state)
{
	bool failed = true;

	image.flags = KEEL_IMAGE_GLOB;
	for (long nth = 1; failed; nth++) {
		size_t count = 0;
		int rc;

		allocations_left = nth;
		rc = keel_location_stat("i.img:/b*/../[a-cé].log", &browse, count_entry, &count,
					NULL);
		failed = allocations_left <= 0;
		allocations_left = 0;
		REQUIRE(rc == KEEL_OK ? count == 3 : failed && rc == KEEL_ENOMEM,
			"allocation %ld: %s, %zu", nth, keel_status_name(rc), count);
	}
}

static void test_a_transaction_grows_its_image_under_an_open_writer(void **state)
{
	const char *const source = "i.img:/big";
	struct keel_writer *writer;
	struct keel_tx *tx;
	struct stat file;

	image.flags = KEEL_IMAGE_GROW;
	memset(data, 'x', sizeof(data));
	assert_ok(keel_image_begin("i.img", &image, NULL, &tx, NULL));
	assert_ok(keel_tx_open_writer(tx, "big", NULL, &writer, NULL));
	for (uint64_t at = 0; at < 4 * MIB; at += MIB)
		assert_ok(keel_writer_write(writer, at, data, MIB, NULL));
	assert_ok(keel_writer_finish(writer, 4 * MIB, NULL));
	assert_ok(keel_tx_commit(tx, NULL));
	keel_tx_free(tx);
	MUST(stat("i.img", &file));
	assert_int_equal(grown.calls, 1);
	assert_int_equal(grown.old_bytes, 2 * MIB);
	assert_int_equal(grown.new_bytes, file.st_size);
	assert_int_equal(grown.new_bytes, 5 * MIB);

	/* Its server is replaced while the source is being read from it. */
	image.flags |= KEEL_IMAGE_REPRODUCIBLE;
	assert_ok(keel_copy(&source, 1, "i.img:/copy", &edit, NULL, NULL));
	assert_int_equal(run_tool("e2fsck -fn i.img"), 0);
}

static void test_the_space_check_keeps_its_reason_and_gains_a_size(void **state)
{
	const char *const source = "big";
	struct keel_error err;

	assert_int_equal(run_tool("dd if=/dev/urandom of=big bs=1M count=3"), 0);
	assert_status(keel_copy(&source, 1, "i.img:/", &edit, NULL, &err), KEEL_ENOSPC);
	assert_int_equal(err.reason, KEEL_REASON_SPACE_CHECK);
	assert_int_equal(err.earlier[0].reason, KEEL_REASON_VOLUME_FULL);
	assert_int_equal(err.reason_value, 4 * MIB);
	assert_int_equal(grown.calls, 0);
}

static int enter_dir(void **state)
{
	return mkdtemp(dir) ? chdir(dir) : -1;
}

static int remove_dir(void **state)
{
	return run_tool("rm -r %s", dir);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(test_a_path_is_no_glob_without_the_flag, make_image),
		cmocka_unit_test_setup(test_a_file_moves_on_past_a_match_that_fails, make_image),
		cmocka_unit_test_setup(test_a_failed_allocation_never_loses_a_match, make_image),
		cmocka_unit_test_setup(test_a_transaction_grows_its_image_under_an_open_writer,
				       make_image),
		cmocka_unit_test_setup(test_the_space_check_keeps_its_reason_and_gains_a_size,
				       make_image),
	};

	return cmocka_run_group_tests(tests, enter_dir, remove_dir);
}
