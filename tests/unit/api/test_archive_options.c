/* test_archive_options.c - the rules for image options that the command never leaves to the
 * library. */
#include "support/unit.h"

#include <fcntl.h>
#include <keel/keel.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/compiler.h"

/* The SHA-256 of no bytes. */
#define EMPTY_DIGEST "E3B0C44298FC1C149AFBF4C8996FB92427AE41E4649B934CA495991B7852B855"

static char dir[] = "/tmp/keel-test-XXXXXX";

static void put_cpio_member(FILE *out, const char *name)
{
	fprintf(out, "070707%06o%06o%06o%06o%06o%06o%06o%011o%06zo%011o%s%c", 0, 0, 0100644, 0, 0,
		1, 0, 0, strlen(name) + 1, 0, name, 0);
}

static int make_files(void **state)
{
	FILE *out;

	assert_non_null(mkdtemp(dir));
	assert_int_equal(chdir(dir), 0);
	assert_int_equal(close(creat("empty", 0644)), 0);
	out = fopen("a.cpio", "w");
	assert_non_null(out);
	put_cpio_member(out, "top");
	put_cpio_member(out, "a/b/c/d");
	put_cpio_member(out, "TRAILER!!!");
	return fclose(out);
}

static int remove_files(void **state)
{
	return unlink("empty") | unlink("a.cpio") | rmdir(dir);
}

static int accept_entry(void *context, const struct keel_entry *entry)
{
	return KEEL_OK;
}

static int stat_with(const char *location, const struct keel_browse_options *options)
{
	return keel_location_stat(location, options, accept_entry, NULL, NULL);
}

static void test_a_digest_is_exactly_64_hex_digits(void **state)
{
	static const char *const malformed[] = { "", "e3b0", "sha256:" EMPTY_DIGEST,
						 EMPTY_DIGEST "\n" };
	struct keel_browse_options options = KEEL_BROWSE_OPTIONS_INIT;
	struct keel_image_options image = KEEL_IMAGE_OPTIONS_INIT;

	options.image = &image;
	image.helper = HELPER_PATH;
	image.sha256 = EMPTY_DIGEST;
	assert_ok(stat_with("empty", &options));
	assert_status(stat_with("a.cpio:/top", &options), KEEL_ECORRUPT);
	for (size_t i = 0; i < ARRAY_LEN(malformed); i++) {
		image.sha256 = malformed[i];
		assert_status(stat_with("empty", &options), KEEL_EINVAL);
		assert_status(stat_with("a.cpio:/top", &options), KEEL_EINVAL);
	}
}

static void test_a_calls_limits_apply_where_the_image_options_have_none(void **state)
{
	struct keel_browse_options options = KEEL_BROWSE_OPTIONS_INIT;
	struct keel_image_options image = KEEL_IMAGE_OPTIONS_INIT;

	options.image = &image;
	image.helper = HELPER_PATH;
	options.max_depth = 2;
	assert_status(stat_with("a.cpio:/top", &options), KEEL_ELIMIT);
	image.max_depth = 10;
	assert_ok(stat_with("a.cpio:/top", &options));
	options.max_entries = 3;
	assert_status(stat_with("a.cpio:/top", &options), KEEL_ELIMIT);
}

static void test_so_do_a_syncs(void **state)
{
	struct keel_sync_options options = KEEL_SYNC_OPTIONS_INIT;
	struct keel_image_options image = KEEL_IMAGE_OPTIONS_INIT;

	options.image = &image;
	image.helper = HELPER_PATH;
	options.flags = KEEL_SYNC_DRY_RUN;
	assert_ok(keel_sync("a.cpio:/a/b/c", ".", &options, NULL, NULL));
	options.max_entries = 3;
	assert_status(keel_sync("a.cpio:/a/b/c", ".", &options, NULL, NULL), KEEL_ELIMIT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_digest_is_exactly_64_hex_digits),
		cmocka_unit_test(test_a_calls_limits_apply_where_the_image_options_have_none),
		cmocka_unit_test(test_so_do_a_syncs),
	};

	return cmocka_run_group_tests(tests, make_files, remove_files);
}
