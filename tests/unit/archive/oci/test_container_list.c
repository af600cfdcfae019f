/* test_container_list.c - keel's decoder of the list of images, on replies that lie. */
#include "linux/image/container_list.h"
#include "support/unit.h"

/* 7 left out, and one image with one tag and one layer. */
static const char reply[] = "\7\0\0\0"
			    "\1\0"
			    "\1"
			    "\1\0i\1\0d\1\0p\0\0"
			    "\1\0\2\0v2"
			    "\1\0\1\0x\1\0y\1\0z\5\0\0\0\0\0\0\0";

enum { REPLY_BYTES = sizeof(reply) - 1 };

static bool decode(const char *bytes, size_t len, struct container_list *out)
{
	struct cursor in = { .rest = span_of(bytes, len) };

	return container_list_decode(&in, out);
}

static void test_a_list_is_decoded(void **state)
{
	struct container_list list = { 0 };

	assert_true(decode(reply, REPLY_BYTES, &list));
	assert_int_equal(list.omitted_count, 7);
	assert_int_equal(list.count, 1);
	assert_string_equal(list.images[0].platform, "p");
	assert_string_equal(list.images[0].tags[0], "v2");
	assert_string_equal(list.images[0].layers[0].diff_id, "y");
	assert_int_equal(list.images[0].layers[0].size_bytes, 5);
	container_list_free(&list);
}

static void test_a_reply_cut_anywhere_leaves_the_list_empty(void **state)
{
	struct container_list list = { 0 };

	for (size_t len = 0; len < REPLY_BYTES; len++) {
		assert_false(decode(reply, len, &list));
		assert_true(!list.count && !list.images && !list.arena.total_bytes);
	}
}

static void test_false_counts_and_a_nul_in_text_are_refused(void **state)
{
	static const struct {
		size_t at;
		char value;
	} lies[] = { { 5, 127 }, { 9, 0 }, { 19, 127 }, { 25, 127 } };
	struct container_list list = { 0 };
	char changed[REPLY_BYTES];

	for (size_t i = 0; i < ARRAY_LEN(lies); i++) {
		mem_copy(changed, reply, REPLY_BYTES);
		changed[lies[i].at] = lies[i].value;
		assert_false(decode(changed, REPLY_BYTES, &list));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_list_is_decoded),
		cmocka_unit_test(test_a_reply_cut_anywhere_leaves_the_list_empty),
		cmocka_unit_test(test_false_counts_and_a_nul_in_text_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
