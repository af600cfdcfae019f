/* test_dos_name.c - FAT's case folding against the C library's, and the slots that names take. */
#include <locale.h>
#include <wctype.h>

#include "base/dos_name.h"
#include "support/unit.h"

static void test_each_pair_of_letters_is_the_c_librarys(void **state)
{
	size_t pairs = 0;

	assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
	for (uint32_t c = 0; c < 0x11000; c++) {
		uint32_t upper = dos_upper(c);

		pairs += upper != c;
		assert_int_equal(dos_upper(upper), upper);
		/* The C library may have a newer Unicode, with more letters in later blocks. */
		if (upper != c || (c < 0x250 && c != 0x19b && towlower(towupper(c)) == c))
			assert_int_equal(upper, towupper(c));
	}
	assert_true(pairs > 1100);
}

static void test_equal_names_have_one_hash_and_one_folding(void **state)
{
	static const struct {
		const char *a, *b;
		bool same;
	} cases[] = {
		{ "readme.txt", "README.TXT", true },
		{ "ɐ Ως", "Ɐ ωσ", true },
		{ "a\xff", "A\xff", true },
		{ "\xe9", "é", false },
		{ "straße", "STRASSE", false },
		{ "ı", "I", false },
		{ "a", "a.", false },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct span a = span_str(cases[i].a), b = span_str(cases[i].b);
		uint8_t storage[2][32];
		struct buf one = buf_fixed(storage[0], 32), other = buf_fixed(storage[1], 32);

		dos_name_fold(a, &one);
		dos_name_fold(b, &other);
		assert_int_equal(dos_name_equal(a, b), cases[i].same);
		assert_int_equal(dos_name_hash(1, a) == dos_name_hash(1, b), cases[i].same);
		assert_int_equal(span_equal(buf_span(&one), buf_span(&other)), cases[i].same);
	}
}

static void test_a_name_takes_a_slot_for_each_13_units(void **state)
{
	static const struct {
		const char *name;
		uint32_t slots;
	} cases[] = {
		{ "config.txt", 1 },	{ "CONFIG.txt", 1 },	 { "Config.txt", 2 },
		{ "a.b.c", 2 },		{ ".keel", 2 },		 { "é", 2 },
		{ "thirteen.char", 2 }, { "fourteen.chars", 3 }, { "twelve.chars😀", 3 },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		assert_int_equal(dos_name_slots(span_str(cases[i].name)), cases[i].slots);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_each_pair_of_letters_is_the_c_librarys),
		cmocka_unit_test(test_equal_names_have_one_hash_and_one_folding),
		cmocka_unit_test(test_a_name_takes_a_slot_for_each_13_units),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
