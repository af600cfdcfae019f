/* test_early_flush.c - a flush starts only after much has been written, and its failure is kept. */
#include <fcntl.h>

#include "linux/image/early_flush.h"
#include "support/unit.h"

static void test_a_failed_flush_stops_every_later_commit(void **state)
{
	struct early_flush flush = EARLY_FLUSH_INIT;
	struct keel_error err;

	flush.fd = open("/dev/null", O_RDONLY | O_CLOEXEC); /* which cannot be flushed */
	assert_true(flush.fd >= 0);
	early_flush_note(&flush, 1 << 20);
	assert_ok(early_flush_wait(&flush, &err));
	early_flush_note(&flush, 64 << 20);
	for (int commits = 0; commits < 2; commits++) {
		assert_true(early_flush_wait(&flush, &err) < 0);
		assert_string_equal(err.message, "flushing the image: invalid argument");
	}
	early_flush_close(&flush);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_failed_flush_stops_every_later_commit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
