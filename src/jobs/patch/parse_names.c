/*
 * parse_names.c - turns a file name in a diff's header into a normalized path: removes C-style
 * quotes and any date after the name, strips leading directories, and refuses an unsafe path.
 */
#include <string.h>
#include <time.h>

#include "jobs/patch/parser.h"

/* Take a string in C's syntax off the front. */
static bool unquote(struct span *text, struct buf *out)
{
	static const char letters[] = "abfnrtv\\\"", values[] = "\a\b\f\n\r\t\v\\\"";
	struct span taken;
	uint64_t code;

	take_prefix(text, "\"");
	while (!take_prefix(text, "\"")) {
		bool escaped = take_prefix(text, "\\");
		const char *letter;

		if (!text->len)
			return false;
		letter = memchr(letters, text->ptr[0], sizeof(letters) - 1);
		if (!escaped || letter) {
			buf_u8(out, escaped ? (uint8_t)values[letter - letters] : text->ptr[0]);
			span_take(text, 1, &taken);
		} else if (span_take(text, 3, &taken) && take_number(&taken, 8, &code) &&
			   !taken.len && code <= UINT8_MAX) {
			buf_u8(out, (uint8_t)code);
		} else {
			return false;
		}
	}
	return !out->failed;
}

static bool strip(struct span *name, uint32_t count)
{
	struct span gone;

	for (; count; count--) {
		if (!span_take(name, span_find(*name, '/') + 1, &gone))
			return false;
		while (take_prefix(name, "/"))
			continue;
	}
	return true;
}

static int name_to_path(struct span name, uint32_t count, struct span root, char path[PATH_MAX],
			struct keel_error *err)
{
	struct span rest, top;

	/* The default -p1 must not quietly turn /etc/passwd into a relative path. */
	if (span_starts_with(name, "/") && count <= 1)
		return FAIL_REASON(err, KEEL_EINVAL, KEEL_REASON_STRIP_ABSOLUTE,
				   "the path is absolute");
	if (!strip(&name, count))
		return FAIL_REASON(err, KEEL_EINVAL, KEEL_REASON_STRIP_TOO_MANY,
				   "it has too few directories to strip");
	rest = name;
	if (span_take(&rest, root.len, &top) && span_equal(top, root))
		name = rest;
	TRY(path_normalize(name, path, err));
	if (!*path)
		return MALFORMED(err, "it names no file");
	if (path_wants_directory(name))
		return MALFORMED(err, "it ends in a slash, and a patch is for files");
	return path_check_outside_git(path, err);
}

/* Take a quoted name off the front of `text`, or else its first `len` bytes. */
static int take_name(const struct parser *parser, struct span *text, size_t len, uint32_t count,
		     const char **out, struct keel_error *err)
{
	char storage[PATH_MAX], path[PATH_MAX];
	struct buf unquoted = buf_fixed(storage, sizeof(storage));
	struct span name = { 0 };
	int rc;

	if (!span_starts_with(*text, "\""))
		span_take(text, len, &name);
	else if (unquote(text, &unquoted))
		name = buf_span(&unquoted);
	else
		return MALFORMED(err, "a quoted name is malformed, or too long");
	rc = name_to_path(name, count, parser->naming.root, path, err);
	if (rc < 0) {
		error_prefix(err, "'%.*s'", (int)MIN(name.len, KEEL_NAME_MAX), name.ptr);
		return rc;
	}
	*out = arena_copy(&parser->series->arena, span_str(path));
	return *out ? KEEL_OK : FAIL_MEMORY(err);
}

int name_of_rename(const struct parser *parser, struct span text, const char **out,
		   struct keel_error *err)
{
	return take_name(parser, &text, text.len, parser->naming.rename_strip, out, err);
}

/* `diff -N` gives a missing file the time 0, written in the local zone. */
static bool is_epoch(struct span date)
{
	struct tm tm = { 0 };
	const char *rest;
	char text[64];
	long zone;

	snprintf(text, sizeof(text), "%.*s", (int)MIN(date.len, sizeof(text) - 1), date.ptr);
	rest = strptime(text, " %Y-%m-%d %H:%M:%S", &tm);
	if (!rest || !strptime(rest + strspn(rest, ".0"), " %z", &tm))
		return false;
	zone = tm.tm_gmtoff;
	/* Some zones were no whole number of minutes off in 1970. */
	return timegm(&tm) - zone > -60 && timegm(&tm) - zone < 60;
}

/* A name ends at a tab or, where tabs have been turned into spaces, before a date. */
static size_t name_length(struct span text)
{
	static const char date[] = " 0000-00-00 00:00:00";
	size_t len = span_find(text, '\t');

	if (len < text.len)
		return len;
	for (size_t at = 0; at + strlen(date) <= text.len && len == text.len; at++) {
		size_t i = 0;

		while (date[i] && (date[i] == '0' ? (unsigned)(text.ptr[at + i] - '0') < 10
						  : text.ptr[at + i] == (uint8_t)date[i]))
			i++;
		if (!date[i])
			len = at;
	}
	return without_end_spaces(span_of(text.ptr, len)).len;
}

struct span name_as_written(struct span text)
{
	return span_of(text.ptr, name_length(text));
}

int name_of_side(const struct parser *parser, struct span text, const char **out, bool *at_epoch,
		 struct keel_error *err)
{
	size_t len = name_length(text);

	*out = NULL;
	*at_epoch = false;
	if (span_is(span_of(text.ptr, len), "/dev/null"))
		return KEEL_OK;
	TRY(take_name(parser, &text, len, parser->naming.strip, out, err));
	*at_epoch = is_epoch(text);
	return KEEL_OK;
}

/*
 * Names may hold spaces, so the place to split is the one that leaves the same name twice. Further
 * right the first name is longer and the second is not, so bisection finds where they are as long.
 */
bool names_split(struct span text, uint32_t count, size_t *at)
{
	size_t low = 0, high = text.len;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		struct span old = span_of(text.ptr, middle);
		struct span new = span_of(text.ptr + middle + 1, text.len - middle - 1);
		int order = !strip(&old, count)	  ? -1
			    : !strip(&new, count) ? 1
						  : COMPARE(old.len, new.len);

		*at = middle;
		if (!order)
			return text.ptr[middle] == ' ' && span_equal(old, new);
		if (order < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return false;
}

int name_of_git_line(const struct parser *parser, struct span text, const char **out,
		     struct keel_error *err)
{
	uint32_t count = parser->naming.strip;
	size_t at = 0;

	if (span_starts_with(text, "\"") || names_split(text, count, &at))
		return take_name(parser, &text, at, count, out, err);
	return error_reason_value(err,
				  FAIL_REASON(err, KEEL_EINVAL, KEEL_REASON_STRIP_MISMATCH,
					      "the names after 'diff --git' are not one file's"),
				  count);
}
