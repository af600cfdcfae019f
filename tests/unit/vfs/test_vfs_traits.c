/* test_vfs_traits.c - the client accepts only traits that make sense, whatever a server sends. */
#include "proto/result.h"
#include "proto/wire.h"
#include "support/unit.h"

static bool is_accepted(const struct fs_description *sent)
{
	uint8_t storage[1024];
	struct buf wire = buf_fixed(storage, sizeof(storage));
	struct fs_description received;
	struct cursor in;

	fs_description_encode(sent, &wire);
	in = (struct cursor){ .rest = buf_span(&wire) };
	return fs_description_decode(&in, &received) && wire_at_end(&in);
}

static void test_traits_are_validated(void **state)
{
	enum { WRITABLE = FS_TRAIT_WRITABLE };
	static const struct {
		const char *name;
		struct fs_traits traits;
		bool valid;
	} cases[] = {
		{ "every flag", { .flags = FS_TRAITS_KNOWN }, true },
		{ "an unknown flag", { .flags = FS_TRAITS_KNOWN + 1 + WRITABLE }, false },
		{ "never writable, with no reason", { .flags = 0 }, false },
		{ "steps of two seconds", { WRITABLE, .times = { 0, 9, 2000000000 } }, true },
		{ "an odd step", { WRITABLE, .times = { 0, 9, 7 } }, false },
		{ "a range with no step", { WRITABLE, .times = { 0, 9, 0 } }, false },
		{ "a range that descends", { WRITABLE, .times = { 9, 0, 1 } }, false },
		{ "an own directory", { WRITABLE, .own_dir = "recovered" }, true },
		{ "the parent as one", { WRITABLE, .own_dir = ".." }, false },
		{ "a path as one", { WRITABLE, .own_dir = "a/b" }, false },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		if (is_accepted(&(struct fs_description){ .traits = cases[i].traits }) !=
		    cases[i].valid)
			fail_msg("%s", cases[i].name);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(test_traits_are_validated) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
