/* test_oci_names.c - tags, digests and platforms as users type them, and the paths of a layout. */
#include <stdio.h>

#include "archive/oci/oci.h"
#include "archive/oci/platform.h"
#include "archive/oci/tag.h"
#include "support/unit.h"

#define HEX "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void test_tags_fit_their_short_forms(void **state)
{
	static const struct {
		const char *typed, *tag;
		enum tag_fit want;
	} cases[] = {
		{ "v2", "v2", TAG_SAME },
		{ "app:v2", "docker.io/library/app:v2", TAG_SAME },
		{ "index.docker.io/library/app:v2", "app:v2", TAG_SAME },
		{ "app", "app:latest", TAG_IMPLIED },
		{ "team/app", "docker.io/team/app:latest", TAG_IMPLIED },
		{ "host:5000/app", "host:5000/app:latest", TAG_IMPLIED },
		{ "v2", "app:v2", TAG_PART },
		{ "app:v2", "localhost/app:v2", TAG_PART },
		{ "app", "app:v2", TAG_DIFFERS },
		{ "sha256:" HEX, "sha256:" HEX, TAG_DIFFERS },
		{ "app@sha256:" HEX, "app@sha256:" HEX, TAG_DIFFERS },
		{ "latest", "v2", TAG_DIFFERS },
		{ "app:v2", "v2", TAG_DIFFERS },
		{ "app:v2", "webapp:v2", TAG_DIFFERS },
		{ "5000/app", "host:5000/app", TAG_DIFFERS },
		{ "example.org/app:v2", "app:v2", TAG_DIFFERS },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		REQUIRE(tag_fit(cases[i].typed, cases[i].tag) == cases[i].want, "%s for %s",
			cases[i].typed, cases[i].tag);
}

static void test_a_digest_needs_twelve_digits(void **state)
{
	assert_true(tag_names_digest("sha256:" HEX, "sha256:" HEX));
	assert_true(tag_names_digest("app@sha256:" HEX, "sha256:" HEX));
	assert_true(tag_names_digest("sha256:0123456789ab", "sha256:" HEX));
	assert_true(tag_names_digest("0123456789ab", "sha256:" HEX));
	assert_false(tag_names_digest("0123456789a", "sha256:" HEX));
	assert_false(tag_names_digest("sha256:0123456789a", "sha256:" HEX));
	assert_false(tag_names_digest("sha512:" HEX, "sha256:" HEX));
	assert_false(tag_names_digest("sha256:" HEX "0", "sha256:" HEX));
	assert_false(tag_names_digest(HEX, ""));
}

static unsigned fit(const char *wanted, const char *offered)
{
	struct platform platform;

	assert_true(platform_parse(wanted, &platform));
	return platform_fit(&platform, offered);
}

static void test_aliases_are_the_same_platform(void **state)
{
	static const char *const pairs[][2] = {
		{ "linux/arm64", "linux/arm64/v8" },   { "Linux/AArch64", "linux/arm64/8" },
		{ "linux/arm64/v8.0", "linux/arm64" }, { "linux/x86_64", "linux/amd64/v1" },
		{ "linux/arm", "linux/arm/v7" },       { "linux/armhf", "linux/arm" },
		{ "linux/i686", "linux/386" },	       { "plan9/novel", "plan9/novel" },
	};

	for (size_t i = 0; i < ARRAY_LEN(pairs); i++) {
		assert_int_equal(fit(pairs[i][0], pairs[i][1]), PLATFORM_SAME);
		assert_int_equal(fit(pairs[i][1], pairs[i][0]), PLATFORM_SAME);
	}
}

static void test_only_a_platform_without_a_variant_takes_others(void **state)
{
	assert_true(fit("linux/arm", "linux/arm/v6") > fit("linux/arm", "linux/arm/v5"));
	assert_true(fit("linux/arm", "linux/arm/v5") > fit("linux/arm", "linux/arm/v8"));
	assert_true(fit("linux/amd64", "linux/amd64/v2") > fit("linux/amd64", "linux/amd64/v3"));
	assert_true(fit("linux/amd64", "linux/amd64/v3") > 0);
	assert_int_equal(fit("linux/arm/v7", "linux/arm/v6"), 0);
	assert_int_equal(fit("linux/arm/v6", "linux/arm"), 0);
	assert_int_equal(fit("linux/arm", "linux/arm64"), 0);
	assert_int_equal(fit("linux/amd64", "windows/amd64"), 0);
}

static void test_the_host_takes_no_newer_variant(void **state)
{
	struct platform host;
	const char *name = platform_of_host(&host);
	char newer[128];

	assert_int_equal(platform_fit(&host, name), PLATFORM_SAME);
	snprintf(newer, sizeof(newer), "%s/%s/v20", host.os, host.architecture);
	assert_int_equal(platform_fit(&host, newer), 0);
}

static void test_malformed_platforms(void **state)
{
	static const char *const cases[] = {
		"", "amd64", "linux/", "/amd64", "linux/arm/", "linux/arm/v7/x", ("linux/arm/" HEX),
	};
	struct platform platform;

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		REQUIRE(!platform_parse(cases[i], &platform), "%s", cases[i]);
}

static void test_only_the_members_of_an_image_are_kept(void **state)
{
	static const char *const needed[] = {
		"oci-layout",	    "./index.json", "/manifest.json", ".//blobs/sha256/" HEX,
		(HEX "/layer.tar"), HEX ".json",    "sha256:" HEX,    HEX ".tar.gz",
		"layers/0.tar",	    "repositories",
	};
	static const char *const others[] = {
		"", "./", "usr/bin/env", "app/package.json", ("app/blobs/sha256/" HEX), "README",
	};

	for (size_t i = 0; i < ARRAY_LEN(needed); i++)
		REQUIRE(oci_may_need(span_str(needed[i])), "%s", needed[i]);
	for (size_t i = 0; i < ARRAY_LEN(others); i++)
		REQUIRE(!oci_may_need(span_str(others[i])), "%s", others[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_tags_fit_their_short_forms),
		cmocka_unit_test(test_a_digest_needs_twelve_digits),
		cmocka_unit_test(test_aliases_are_the_same_platform),
		cmocka_unit_test(test_only_a_platform_without_a_variant_takes_others),
		cmocka_unit_test(test_the_host_takes_no_newer_variant),
		cmocka_unit_test(test_malformed_platforms),
		cmocka_unit_test(test_only_the_members_of_an_image_are_kept),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
