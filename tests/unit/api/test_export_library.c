/* test_export_library.c - the options of keel_export(), and the type that a file's name asks for.
 */
#include <keel/export.h>

#include "linux/sys/fd.h"
#include "unit/linux/dirstore/fs_matrix.h"

static void test_a_name_chooses_the_type(void **state)
{
	static const struct {
		const char *name, *type; /* NULL if it is refused */
	} cases[] = {
		{ "a.tar", "tar" },
		{ "a.tar.gz", "tar.gz" },
		{ "A.TGZ", "tar.gz" },
		{ "a-1.2.gz", "tar.gz" },
		{ "a.Tar.Xz", "tar.xz" },
		{ "a.txz", "tar.xz" },
		{ "a.tzst", "tar.zst" },
		{ "a.tar.zstd", "tar.zst" },
		{ "a.tbz", "tar.bz2" },
		{ "a.tbz2", "tar.bz2" },
		{ "a.tar.lz4", "tar.lz4" },
		{ "a.jar", "zip" },
		{ "a.tar.zip", "zip" },
		{ ".zip", "zip" },
		{ "a.cpio", "cpio" },
		{ "a.CPIO.gz", "cpio.gz" },
		{ "a.cpio.zstd", "cpio.zst" },
		{ "a.zip.tar.gz", "tar.gz" },
		{ "a.7z.tgz", "tar.gz" },
		{ "", "tar" },
		{ "zip", "tar" },
		{ "a.", "tar" },
		{ "a.zip/b", "tar" },
		{ "a.cpio/b.gz", "tar.gz" },
		{ "a.gz.old", "tar" },
		{ "/dev/stdout", "tar" },
		{ "a.7z", NULL },
		{ "a.tar.lz", NULL },
		{ "a.tar.Z", NULL },
		{ "a.cpio.lzo", NULL },
		{ "a.zip.gz", NULL },
		{ "a.tgz.xz", NULL },
		{ "a.tar.gz.gz", NULL },
		{ "a.iso.gz", NULL },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		const char *want = cases[i].type ? cases[i].type : "refused", *type = "refused";
		struct keel_error err = { 0 };
		int rc = keel_export_type_of(cases[i].name, &type, &err);

		REQUIRE(strcmp(type, want) == 0, "%s: %s", cases[i].name, type);
		assert_int_equal(rc, cases[i].type ? KEEL_OK : KEEL_EINVAL);
		assert_int_equal(err.reason, cases[i].type ? 0 : KEEL_REASON_UNWRITABLE_TYPE);
	}
}

static void test_version_1_is_not_read_past_its_end(void **state)
{
	CLEANUP(fd_drop) int fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
	struct keel_export_options options = { .version = 1, .type = "none", .flags = ~0U };

	assert_status(keel_export(ROOT, fd, &options, NULL, NULL), KEEL_OK);
	options = (struct keel_export_options){ .version = 2, .type = "none" };
	assert_status(keel_export(ROOT, fd, &options, NULL, NULL), KEEL_EINVAL);
	options = (struct keel_export_options){ .version = 2, .flags = 1U << 31 };
	assert_status(keel_export(ROOT, fd, &options, NULL, NULL), KEEL_EINVAL);
	options = (struct keel_export_options){ .version = 3 };
	assert_status(keel_export(ROOT, fd, &options, NULL, NULL), KEEL_EINVAL);
}

static int is_nth_poll(void *polls_left)
{
	return (*(int *)polls_left)-- == 0;
}

/* Under LeakSanitizer this also shows that an abandoned archive and its compressor are freed. */
static void test_every_type_can_be_canceled_at_any_point(void **state)
{
	static const char *const types[] = { "tar",	"tar.gz", "tar.bz2", "tar.xz",	 "tar.zst",
					     "tar.lz4", "cpio",	  "cpio.xz", "cpio.lz4", "zip" };
	CLEANUP(fd_drop) int file = creat(ROOT "/file", 0644);
	CLEANUP(fd_drop) int full = open("/dev/full", O_WRONLY | O_CLOEXEC);

	/* Data after a hole, so that there is a poll in the middle of the entry. */
	MUST((int)pwrite(file, "data", 4, 16384));
	for (size_t i = 0; i < ARRAY_LEN(types); i++) {
		CLEANUP(fd_drop) int fd = creat("archive", 0600);
		int polls_left, nth = 0, rc;
		struct keel_export_options options = { 2, .context = &polls_left,
						       .canceled = is_nth_poll, .type = types[i] };

		do {
			assert_int_equal(stat_of("archive").st_size, 0);
			polls_left = nth++;
			rc = keel_export(ROOT, fd, &options, NULL, NULL);
		} while (rc == KEEL_ECANCELED);
		assert_status(rc, KEEL_OK);
		assert_true(nth > 3 && stat_of("archive").st_size > 0);
		options.canceled = NULL;
		assert_status(keel_export(ROOT, full, &options, NULL, NULL), KEEL_ENOSPC);
	}
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_name_chooses_the_type),
		cmocka_unit_test(test_version_1_is_not_read_past_its_end),
		cmocka_unit_test(test_every_type_can_be_canceled_at_any_point),
	};

	return FS_MATRIX_RUN(ON_HOST, tests);
}
