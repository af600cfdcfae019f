/* platform.c - the names of architectures and their variants, and the host's own. */
#include "archive/oci/platform.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define IS_LITTLE_ENDIAN (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)

/* The jail denies uname(). */
#if defined(__x86_64__)
#define HOST_ARCHITECTURE "amd64"
#elif defined(__i386__)
#define HOST_ARCHITECTURE "386"
#elif defined(__aarch64__)
#define HOST_ARCHITECTURE "arm64"
#elif defined(__arm__) && __ARM_ARCH >= 7
#define HOST_ARCHITECTURE "arm/v7"
#elif defined(__arm__) && __ARM_ARCH == 6
#define HOST_ARCHITECTURE "arm/v6"
#elif defined(__arm__)
#define HOST_ARCHITECTURE "arm/v5"
#elif defined(__riscv) && __riscv_xlen == 64
#define HOST_ARCHITECTURE "riscv64"
#elif defined(__powerpc64__) && IS_LITTLE_ENDIAN
#define HOST_ARCHITECTURE "ppc64le"
#elif defined(__s390x__)
#define HOST_ARCHITECTURE "s390x"
#elif defined(__loongarch64)
#define HOST_ARCHITECTURE "loong64"
#elif defined(__mips64) && IS_LITTLE_ENDIAN
#define HOST_ARCHITECTURE "mips64le"
#else
#define HOST_ARCHITECTURE "unknown"
#endif

/* What uname and Debian call an architecture, what images call it, and its usual variant. */
static const struct {
	const char *alias, *name, *variant;
} architectures[] = {
	{ "amd64", "amd64", "v1" },
	{ "x86_64", "amd64", "v1" },
	{ "x86-64", "amd64", "v1" },
	{ "arm64", "arm64", "v8" },
	{ "aarch64", "arm64", "v8" },
	{ "arm", "arm", "v7" },
	{ "armhf", "arm", "v7" },
	{ "armv7l", "arm", "v7" },
	{ "armel", "arm", "v6" },
	{ "armv6l", "arm", "v6" },
	{ "i386", "386", "" },
	{ "i686", "386", "" },
	{ "ppc64el", "ppc64le", "" },
	{ "mips64el", "mips64le", "" },
	{ "loongarch64", "loong64", "" },
};

/* Move the text up to the next slash into `out`. False if it is empty or too long. */
static bool take_part(const char **text, char *out, size_t room)
{
	const size_t len = strcspn(*text, "/");

	if (!len || len >= room)
		return false;
	for (size_t i = 0; i < len; i++)
		out[i] = (char)tolower((unsigned char)(*text)[i]);
	*text += len;
	return true;
}

static bool take_slash(const char **text)
{
	const bool is_slash = **text == '/';

	*text += is_slash;
	return is_slash;
}

static void replace_aliases(struct platform *platform)
{
	char *variant = platform->variant;

	/* "7" is "v7", and "v8.0" is "v8". */
	if (isdigit((unsigned char)variant[0])) {
		memmove(variant + 1, variant, strlen(variant) + 1);
		variant[0] = 'v';
	}
	if (strchr(variant, '.') && strcmp(strchr(variant, '.'), ".0") == 0)
		*strchr(variant, '.') = '\0';
	for (size_t i = 0; i < ARRAY_LEN(architectures); i++) {
		if (strcmp(platform->architecture, architectures[i].alias) != 0)
			continue;
		snprintf(platform->architecture, sizeof(platform->architecture), "%s",
			 architectures[i].name);
		if (!variant[0])
			snprintf(variant, sizeof(platform->variant), "%s",
				 architectures[i].variant);
		break;
	}
}

bool platform_parse(const char *text, struct platform *out)
{
	*out = (struct platform){ 0 };
	if (!take_part(&text, out->os, sizeof(out->os)) || !take_slash(&text) ||
	    !take_part(&text, out->architecture, sizeof(out->architecture)))
		return false;
	if (take_slash(&text) && !take_part(&text, out->variant, sizeof(out->variant) - 1))
		return false;
	out->takes_older = out->takes_newer = !out->variant[0];
	replace_aliases(out);
	return !*text;
}

const char *platform_of_host(struct platform *out)
{
	static const char name[] = "linux/" HOST_ARCHITECTURE;

	platform_parse(name, out);
	out->takes_older = true;
	out->takes_newer = false;
	return name;
}

/* The N of "vN", or 0. */
static unsigned level_of(const char *variant)
{
	const unsigned long level = variant[0] == 'v' ? strtoul(variant + 1, NULL, 10) : 0;

	return (unsigned)MIN(level, 99);
}

/* After the same variant comes the newest of the older ones, and then the oldest of the newer. */
unsigned platform_fit(const struct platform *wanted, const char *offered)
{
	struct platform other;
	unsigned level;

	if (!platform_parse(offered, &other) || strcmp(wanted->os, other.os) != 0 ||
	    strcmp(wanted->architecture, other.architecture) != 0)
		return 0;
	if (strcmp(wanted->variant, other.variant) == 0)
		return PLATFORM_SAME;
	level = level_of(other.variant);
	if (level < level_of(wanted->variant))
		return wanted->takes_older ? 200 + level : 0;
	return wanted->takes_newer ? 100 - level : 0;
}
