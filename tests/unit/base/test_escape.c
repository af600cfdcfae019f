/* test_escape.c - which characters base/escape.h lets through, and how it spells the others. */
#include "support/unit.h"

#include "base/buf.h"
#include "base/escape.h"
#include "base/text.h"

static void assert_escapes_to(const char *text, const char *want)
{
	char storage[64];
	struct buf out = buf_fixed(storage, sizeof(storage));

	buf_put_escaped(&out, span_str(text));
	assert_string_equal(buf_str(&out), want);
}

static void test_printable_utf8_is_kept(void **state)
{
	static const char *const cases[] = {
		"caf\xc3\xa9 \xe2\x82\xac \xf0\x9f\x90\x9f",
		"\xc2\xa0 \xe2\x80\xa7 \xe2\x80\xaf", /* next to the escaped ranges */
		"\xd7\x90 \xf4\x8f\xbf\xbf", /* a right-to-left letter; U+10FFFF */
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		assert_escapes_to(cases[i], cases[i]);
}

static void test_controls_are_escaped_in_every_spelling(void **state)
{
	assert_escapes_to("\033[2J\n\x7f", "\\x1b[2J\\x0a\\x7f");
	assert_escapes_to("\x9b \xc2\x9b", "\\x9b \\xc2\\x9b");
	assert_escapes_to("\xc0\x9b \xe0\x80\x9b", "\\xc0\\x9b \\xe0\\x80\\x9b");
}

static void test_invalid_utf8_is_escaped(void **state)
{
	assert_escapes_to("\xe2\x82", "\\xe2\\x82");
	assert_escapes_to("\xed\xa0\x80", "\\xed\\xa0\\x80");
	assert_escapes_to("\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80");
}

static void test_bidirectional_controls_and_line_separators_are_escaped(void **state)
{
	static const uint16_t cases[] = { 0x2028, 0x2029, 0x202a, 0x202b, 0x202c, 0x202d,
					  0x202e, 0x2066, 0x2067, 0x2068, 0x2069 };

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		int second = 0x80 | (cases[i] >> 6 & 0x3f), third = 0x80 | (cases[i] & 0x3f);
		char text[8], want[16];

		text_format(text, sizeof(text), "a\xe2%c%cb", second, third);
		text_format(want, sizeof(want), "a\\xe2\\x%02x\\x%02xb", second, third);
		assert_escapes_to(text, want);
	}
}

static void test_only_the_c_style_has_letter_escapes(void **state)
{
	static const char *const cases[][2] = {
		{ "\\", "\\\\" }, { "\n", "\\n" }, { "\r", "\\r" },
		{ "\t", "\\t" },  { "", "\\x00" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct escaped got;

		assert_int_equal(escape_next((const uint8_t *)cases[i][0], 1, ESCAPE_C, &got), 1);
		assert_true(span_equal(span_of(got.text, got.len), span_str(cases[i][1])));
	}
	assert_escapes_to("\\\n\r\t", "\\\\x0a\\x0d\\x09");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_printable_utf8_is_kept),
		cmocka_unit_test(test_controls_are_escaped_in_every_spelling),
		cmocka_unit_test(test_invalid_utf8_is_escaped),
		cmocka_unit_test(test_bidirectional_controls_and_line_separators_are_escaped),
		cmocka_unit_test(test_only_the_c_style_has_letter_escapes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
