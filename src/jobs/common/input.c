/*
 * input.c - rejects input that is compressed, in UTF-16 or too large, and paths that leave the root
 * or enter .keel or .git.
 *
 * A hook or a setting in .git runs code, so the check covers every spelling that some filesystem
 * takes for that name.
 */
#include "jobs/common/input.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/entry.h"
#include "base/error.h"

bool text_take_bom(struct span *text)
{
	struct span mark;

	return span_starts_with(*text, BYTE_ORDER_MARK) &&
	       span_take(text, strlen(BYTE_ORDER_MARK), &mark);
}

/* The program that unpacks the text, or NULL if it is not compressed. */
static const char *unpacker_of(struct span text)
{
	static const struct {
		const char *magic, *program;
	} formats[] = {
		{ "\x1f\x8b", "gzip -dc" },	    { "\x1f\x9d", "gzip -dc" },
		{ "\3757zXZ", "xz -dc" },	    { "\x28\xb5\x2f\xfd", "zstd -dc" },
		{ "\x50\x2a\x4d\x18", "zstd -dc" }, { "\x04\x22\x4d\x18", "lz4 -dc" },
		{ "\x02\x21\x4c\x18", "lz4 -dc" },  { "LZIP\x01", "lzip -dc" },
		{ "\x89LZO", "lzop -dc" },	    { "PK\x03\x04", "unzip -p" },
		{ "7z\xbc\xaf", "7z e -so" },
	};

	for (size_t i = 0; i < ARRAY_LEN(formats); i++)
		if (span_starts_with(text, formats[i].magic))
			return formats[i].program;
	if (text.len >= 10 && span_starts_with(text, "BZh") &&
	    !mem_compare(text.ptr + 4, "1AY&SY", 6))
		return "bzip2 -dc";
	return text.len >= 3 && !mem_compare(text.ptr, "\x5d\0\0", 3) ? "lzma -dc" : NULL;
}

int input_check_text(struct span *text, uint64_t max_bytes, struct keel_error *err)
{
	const char *unpacker = unpacker_of(*text);

	if (text->len > max_bytes)
		return FAIL_REASON(err, KEEL_ELIMIT, KEEL_REASON_MAX_INPUT,
				   "the input is past the limit of %" PRIu64 " bytes", max_bytes);
	if (unpacker)
		return FAIL(err, KEEL_EINVAL, "the input is compressed; unpack it with '%s'",
			    unpacker);
	if (span_starts_with(*text, "\xff\xfe") || span_starts_with(*text, "\xfe\xff") ||
	    (text->len >= 2 && !text->ptr[0] != !text->ptr[1]))
		return FAIL(err, KEEL_EINVAL, "the input is UTF-16; save it as UTF-8");
	text_take_bom(text);
	return KEEL_OK;
}

int path_normalize(struct span path, char out[PATH_MAX], struct keel_error *err)
{
	struct span name;
	size_t len = 0;

	if (path.len >= PATH_MAX)
		return FAIL(err, KEEL_EINVAL, "a path has at most %d bytes", PATH_MAX - 1);
	if (span_find(path, 0) < path.len)
		return FAIL(err, KEEL_EINVAL, "a path cannot hold a NUL");
	if (span_starts_with(path, "/"))
		return FAIL_REASON(err, KEEL_EINVAL, KEEL_REASON_ABSOLUTE_PATH,
				   "the path is absolute; paths start at the root");
	while (path_next(&path, &name)) {
		if (span_is(name, ".."))
			return FAIL(err, KEEL_EINVAL, "a path cannot contain '..'");
		if (name_is_private(name))
			return FAIL(err, KEEL_EINVAL, "'" PRIVATE_NAME "' is keel's own directory");
		if (len)
			out[len++] = '/';
		mem_copy(out + len, name.ptr, name.len);
		len += name.len;
	}
	out[len] = 0;
	return KEEL_OK;
}

bool path_wants_directory(struct span path)
{
	path.len -= path.len && path.ptr[path.len - 1] == '.';
	return span_ends_with(path, "/");
}

/* The length of a character at the start of `name` that HFS+ or casefolding ext4 ignores, or 0. */
static size_t ignorable_bytes(struct span name)
{
	static const uint32_t ranges[][2] = {
		{ 0xad, 0xad },	      { 0x34f, 0x34f },	    { 0x61c, 0x61c },
		{ 0x115f, 0x1160 },   { 0x17b4, 0x17b5 },   { 0x180b, 0x180f },
		{ 0x200b, 0x200f },   { 0x202a, 0x202e },   { 0x2060, 0x206f },
		{ 0x3164, 0x3164 },   { 0xfe00, 0xfe0f },   { 0xfeff, 0xfeff },
		{ 0xffa0, 0xffa0 },   { 0xfff0, 0xfff8 },   { 0x1bca0, 0x1bca3 },
		{ 0x1d173, 0x1d17a }, { 0xe0000, 0xe0fff },
	};
	size_t len = name.ptr[0] >= 0xf0 ? 4 : name.ptr[0] >= 0xe0 ? 3 : 2;
	uint32_t code = name.ptr[0] & 0x7fU >> len;

	if (name.ptr[0] < 0xc0 || name.len < len)
		return 0;
	for (size_t i = 1; i < len; i++)
		code = code << 6 | (name.ptr[i] & 0x3fU);
	for (size_t i = 0; i < ARRAY_LEN(ranges); i++)
		if (code >= ranges[i][0] && code <= ranges[i][1])
			return len;
	return 0;
}

/* FAT and NTFS drop trailing dots and spaces, and also accept the short name "git~1". */
static bool name_is_git(struct span name)
{
	char seen[sizeof("git~1")] = "";
	struct span taken;
	size_t len = 0;

	while (name.len && (name.ptr[name.len - 1] == '.' || name.ptr[name.len - 1] == ' '))
		name.len--;
	while (name.len) {
		size_t ignored = ignorable_bytes(name);

		if (!ignored && len == sizeof(seen) - 1)
			return false;
		if (!ignored)
			seen[len++] = (char)name.ptr[0];
		span_take(&name, MAX(ignored, 1), &taken);
	}
	return strcasecmp(seen, ".git") == 0 || strcasecmp(seen, "git~1") == 0;
}

int path_check_outside_git(const char *path, struct keel_error *err)
{
	for (struct span rest = span_str(path), name; path_next(&rest, &name);)
		if (name_is_git(name))
			return FAIL_REASON(
				err, KEEL_EINVAL, KEEL_REASON_GIT_DIRECTORY,
				"'.git' is git's own directory; to write there, make it the root");
	return KEEL_OK;
}
