/* test_reasons.c - a reason stays with its clause as a message grows, and crosses the protocol. */
#include "support/unit.h"

#include <string.h>

#include "base/error.h"
#include "proto/result.h"

static void assert_clause(const struct keel_error *err, size_t start, size_t end, const char *want)
{
	assert_int_equal(end - start, str_len(want));
	assert_memory_equal(err->message + start, want, end - start);
}

static void test_context_does_not_move_the_clause(void **state)
{
	struct keel_error err;

	IGNORE(FAIL_REASON(&err, KEEL_ELIMIT, KEEL_REASON_MAX_DEPTH, "too deep"));
	error_prefix(&err, "reading");
	error_append(&err, "; nothing changed");
	assert_int_equal(err.reason, KEEL_REASON_MAX_DEPTH);
	assert_clause(&err, err.reason_start, err.reason_end, "too deep");

	error_set(&err, KEEL_EIO, "something else");
	assert_false(error_has_reason(&err, KEEL_REASON_MAX_DEPTH));
}

static void test_a_later_failure_keeps_the_earlier_reasons(void **state)
{
	struct keel_error err, second;

	IGNORE(FAIL_REASON(&err, KEEL_ENOSPC, KEEL_REASON_HOST_DISK_FULL, "full"));
	IGNORE(FAIL_REASON(&second, KEEL_ESERVER, KEEL_REASON_SERVER_TIMEOUT, "slow"));
	error_append(&err, ", then ");
	error_append_cause(&err, &second);
	error_append_reason(&err, KEEL_REASON_ROLLBACK_FAILED, ", so stuck");
	error_prefix(&err, "commit");

	assert_string_equal(err.message, "commit: full, then slow, so stuck");
	assert_int_equal(err.reason, KEEL_REASON_ROLLBACK_FAILED);
	assert_clause(&err, err.reason_start, err.reason_end, ", so stuck");
	assert_int_equal(err.earlier[0].reason, KEEL_REASON_SERVER_TIMEOUT);
	assert_clause(&err, err.earlier[0].start, err.earlier[0].end, "slow");
	assert_true(error_has_reason(&err, KEEL_REASON_HOST_DISK_FULL));
	assert_clause(&err, err.earlier[1].start, err.earlier[1].end, "full");
}

static void test_a_clause_that_is_cut_off_stays_within_the_message(void **state)
{
	char text[KEEL_ERROR_TEXT_BYTES] = "";
	struct keel_error err;

	memset(text, 'x', sizeof(text) - 1);
	IGNORE(FAIL_REASON(&err, KEEL_ELIMIT, KEEL_REASON_MAX_DEPTH, "%s", text));
	error_prefix(&err, "reading");
	assert_int_equal(err.reason_end, str_len(err.message));
}

/* Decode a reply whose message is "full", followed by this reason and offset. */
static bool decode_with(uint16_t reason, uint16_t end, struct keel_error *err)
{
	uint8_t storage[64];
	struct buf body = buf_fixed(storage, sizeof(storage));
	struct ipc_message reply;
	int status;

	fs_status_encode(FAIL(err, KEEL_ENOSPC, "full"), err, &reply, &body);
	buf_u16(&body, reason);
	buf_u16(&body, end);
	return fs_status_decode(&reply, &(struct cursor){ .rest = buf_span(&body) }, &status, err);
}

static void test_a_server_may_give_only_its_own_reasons(void **state)
{
	static const bool is_own[REASON_LAST + 2] = {
		[KEEL_REASON_HOST_DISK_FULL] = true,
		[KEEL_REASON_SERVER_TIMEOUT] = true,
		[KEEL_REASON_SCAN] = true,
		[KEEL_REASON_AMBIGUOUS_FORMAT] = true,
		[KEEL_REASON_MAX_ENTRIES] = true,
		[KEEL_REASON_MAX_DEPTH] = true,
		[KEEL_REASON_MAX_SPOOL] = true,
		[KEEL_REASON_CHOOSE_TAG] = true,
		[KEEL_REASON_CHOOSE_PLATFORM] = true,
		[KEEL_REASON_NO_END_MARKER] = true,
	};
	struct keel_error err;

	for (size_t reason = 0; reason < ARRAY_LEN(is_own); reason++)
		assert_int_equal(decode_with((uint16_t)reason, 4, &err), is_own[reason]);
	assert_true(decode_with(KEEL_REASON_HOST_DISK_FULL, UINT16_MAX, &err));
	assert_clause(&err, err.reason_start, err.reason_end, "full");
}

static void test_a_reason_crosses_the_protocol(void **state)
{
	uint8_t storage[64];
	struct buf body = buf_fixed(storage, sizeof(storage));
	struct keel_error sent, got;
	struct ipc_message reply;
	int status = FAIL_REASON(&sent, KEEL_ESERVER, KEEL_REASON_SERVER_TIMEOUT, "slow");

	error_append(&sent, "; more");
	fs_status_encode(status, &sent, &reply, &body);
	assert_true(fs_status_decode(&reply, &(struct cursor){ .rest = buf_span(&body) }, &status,
				     &got));
	assert_int_equal(got.reason, KEEL_REASON_SERVER_TIMEOUT);
	assert_clause(&got, got.reason_start, got.reason_end, "slow");
}

static void test_an_unknown_reason_has_a_name(void **state)
{
	assert_string_equal(keel_reason_name(KEEL_REASON_MAX_DEPTH), "max_depth");
	assert_string_equal(keel_reason_name(-1), "unknown");
	assert_string_equal(keel_reason_name(REASON_LAST + 1), "unknown");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_context_does_not_move_the_clause),
		cmocka_unit_test(test_a_later_failure_keeps_the_earlier_reasons),
		cmocka_unit_test(test_a_clause_that_is_cut_off_stays_within_the_message),
		cmocka_unit_test(test_a_server_may_give_only_its_own_reasons),
		cmocka_unit_test(test_a_reason_crosses_the_protocol),
		cmocka_unit_test(test_an_unknown_reason_has_a_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
