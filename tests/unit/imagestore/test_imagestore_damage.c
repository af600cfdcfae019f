/*
 * test_imagestore_damage.c - tests that removing a tree fails cleanly, and does not loop, when a
 * damaged image gives a directory several names.
 */
#include "linux/sys/runtime.h"
#include "unit/imagestore/inprocess_store.h"

enum { RUNGS = 48 };

static void expect_removal_refused(struct image *image)
{
	struct keel_error err;
	struct inprocess inprocess;
	struct keel_tx *tx;

	inprocess_mount(&inprocess, &image->device, 1);
	tx = inprocess_begin(&inprocess);
	assert_ok(keel_tx_remove_all(tx, "top", NULL));
	assert_status(keel_tx_commit(tx, &err), KEEL_ECORRUPT);
	assert_string_equal(err.message, "this directory has more than one name");
	keel_tx_free(tx);
	assert_int_equal(rig_find(&inprocess.rig, "top/a").stat.kind, KEEL_DIRECTORY);
	inprocess_unmount(&inprocess);
	image_free(image);
}

static void test_a_cycle(void **state)
{
	static const char *const targets[] = { "/", "/top", "/top/a" };

	for (size_t i = 0; i < ARRAY_LEN(targets); i++) {
		struct image image;

		image_format(&image, 3 * MIB, "-t ext4");
		image_debug(&image, "mkdir top\nmkdir top/a\nlink %s top/a/back\n", targets[i]);
		expect_removal_refused(&image);
	}
}

/* No cycle, but two names at each level. */
static void test_a_ladder(void **state)
{
	CLEANUP(buf_free) struct buf script = buf_on(HOST_HEAP);
	struct image image;

	for (int rung = 0; rung < RUNGS; rung++)
		buf_put(&script, span_str("mkdir a\nlink a b\ncd a\n"));
	image_format(&image, 3 * MIB, "-t ext4");
	image_debug(&image, "mkdir top\ncd top\n%s", buf_str(&script));
	expect_removal_refused(&image);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_cycle),
		cmocka_unit_test(test_a_ladder),
	};

	return cmocka_run_group_tests(tests, images_setup, images_teardown);
}
