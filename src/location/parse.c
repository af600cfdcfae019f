/*
 * parse.c - splits a location's text into a file, what follows its "@", and a path inside the
 * image. It refuses forms that are probably mistakes, such as "disk.img:etc" or a destination in
 * scp's syntax.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <keel/read.h>

#include "base/error.h"
#include "base/text.h"
#include "location/location.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"

static bool exists(const char *path)
{
	struct stat st;

	return lstat(path, &st) == 0;
}

/* Whether `text` exists on the host, up to the end of the component that holds `mark`. */
static bool name_exists(const char *text, const char *mark)
{
	char typed[PATH_MAX];

	text_format(typed, sizeof(typed), "%.*s", (int)(strchrnul(mark, '/') - text), text);
	return exists(typed);
}

/* Whether a file that does not exist is likely a mistyped image or archive, by its name. */
static bool is_named_like_image(const char *name)
{
	static const char *const suffixes[] = {
		".img",	     ".raw",	".wic",	    ".ext2",	".ext3",     ".ext4",
		".squashfs", ".sqfs",	".sqsh",    ".sif",	".AppImage", ".tar",
		".tar.gz",   ".tar.xz", ".tar.zst", ".tar.bz2", ".tar.lz4",  ".tgz",
		".txz",	     ".cpio",	".cpio.gz", ".zip",	".oci",	     ".qcow2",
		".simg",     ".erofs",	".img.xz",  ".img.gz",	".img.zst",  ".img.bz2",
	};
	size_t len = strlen(name);

	for (size_t i = 0; i < ARRAY_LEN(suffixes); i++)
		if (len >= strlen(suffixes[i]) &&
		    strcasecmp(name + len - strlen(suffixes[i]), suffixes[i]) == 0)
			return true;
	return false;
}

static bool is_hexadecimal(const char *text)
{
	return strncasecmp(text, "0x", 2) == 0 && strspn(text + 2, HEX_DIGITS);
}

/* The end of the "pN" or "OFFSET" that `text` starts with, or NULL. */
static const char *skip_number(const char *text)
{
	const char *digits = text + (*text == 'p');

	if (is_hexadecimal(text))
		return text + 2 + strspn(text + 2, HEX_DIGITS);
	return strspn(digits, DIGITS) ? digits + strspn(digits, DIGITS) : NULL;
}

static bool is_label(const char *text)
{
	return span_starts_with(span_str(text), LOCATION_LABEL);
}

static bool is_number(const char *text)
{
	return skip_number(text) && !*skip_number(text);
}

/* Whether the part of `file` before `at` names something that could have tags. */
static bool could_take_tag(const char *file, const char *at)
{
	char name[PATH_MAX];

	text_format(name, sizeof(name), "%.*s", (int)(at - file), file);
	return strcmp(name, LOCATION_STDIN) == 0 || path_could_be_image(name) ||
	       path_is_pipe(name) || path_is_oci_layout(name);
}

/*
 * The "@" that ends the file's name, or NULL. A name, a tag and a label may hold one, so it
 * follows the longest name that exists. A missing "pkg@1.2.tar.gz" is no tag of the program "pkg".
 */
static char *find_at(char *file)
{
	char *last = strrchr(file, '@'), *label = NULL;

	if (!last || last == file || exists(file))
		return NULL;
	for (char *at = last; at > file; at--) {
		if (*at != '@' || !at[1] || name_exists(file, at))
			continue;
		if (is_label(at + 1))
			label = at;
		if ((label == at || !is_named_like_image(file)) && could_take_tag(file, at))
			return at;
	}
	return label ? label : is_number(last + 1) ? last : NULL;
}

static int take_number(struct location *location, const char *text, struct keel_error *err)
{
	bool partition = *text == 'p';

	errno = 0;
	location->selected = strtoull(text + partition, NULL, is_hexadecimal(text) ? 16 : 10);
	if (errno || location->selected > (partition ? UINT32_MAX : INT64_MAX))
		return FAIL(err, KEEL_EINVAL, "the number after '@' is too large");
	if (partition && location->selected == 0)
		return FAIL(err, KEEL_EINVAL, "partitions are numbered from 1");
	location->select = partition ? SELECT_PARTITION : SELECT_OFFSET;
	return KEEL_OK;
}

/* Move a trailing "@pN", "@OFFSET", "@label=NAME" or "@TAG" from the file's name to `select`. */
static int take_selection(struct location *location, struct keel_error *err)
{
	char *at = find_at(location->file);

	if (!at)
		return KEEL_OK;
	*at = 0;
	location->select = is_label(at + 1) ? SELECT_LABEL : SELECT_TAG;
	if (strcmp(at + 1, LOCATION_LABEL) == 0)
		return FAIL(err, KEEL_EINVAL, "no name follows '@" LOCATION_LABEL "'");
	return is_number(at + 1) ? take_number(location, at + 1, err) : KEEL_OK;
}

/* Whether a colon after this was probably meant as ":/". */
static bool looks_like_image(const struct location *image)
{
	if (image->select == SELECT_PARTITION || image->select == SELECT_LABEL ||
	    location_is_stdin(image) || is_named_like_image(image->file))
		return true;
	return image->select != SELECT_TAG && path_could_be_image(image->file);
}

/* Refuse "disk.img:etc", in scp's syntax, so that it does not become a new file of that name. */
static int check_no_slash_is_missing(const char *text, struct keel_error *err)
{
	for (const char *colon = text; (colon = strchr(colon, ':')); colon++) {
		struct location image = { 0 };

		mem_copy(image.file, text, (size_t)(colon - text));
		if (name_exists(text, colon) || take_selection(&image, NULL) < 0 ||
		    !looks_like_image(&image))
			continue;
		return FAIL_REASON(err, KEEL_EINVAL, KEEL_REASON_MISSING_SLASH,
				   "write %.*s:/%s for a path in that image", (int)(colon - text),
				   text, colon + 1);
	}
	return KEEL_OK;
}

/* Divide the text at ":/", without looking at an "@" unless there is one. */
static int split(const char *text, bool literal, struct location *out, struct keel_error *err)
{
	const char *colon = literal ? NULL : strstr(text, ":/");
	size_t len = colon ? (size_t)(colon - text) : strlen(text);

	*out = (struct location){ .text = text, .is_split = colon != NULL };
	if (len == 0)
		return FAIL(err, KEEL_EINVAL, "%s",
			    colon ? "no image is named before ':/'" : "the location is empty");
	if (len >= sizeof(out->file))
		return FAIL_PLAIN(err, KEEL_ENAMETOOLONG);
	mem_copy(out->file, text, len);
	if (literal && location_is_stdin(out))
		location_take_as_file(out);
	if (!colon)
		return KEEL_OK;
	out->inside = colon + 1 + strspn(colon + 1, "/");
	return take_selection(out, err);
}

static int parse(const char *text, bool literal, struct location *out, struct keel_error *err)
{
	TRY(split(text, literal, out, err));
	return literal || out->is_split ? KEEL_OK : check_no_slash_is_missing(text, err);
}

int location_parse(const char *text, bool literal, struct location *out, struct keel_error *err)
{
	return error_at(err, parse(text, literal, out, err), text);
}

int location_check_not_stdin(const struct location *location, struct keel_error *err)
{
	if (!location_is_stdin(location))
		return KEEL_OK;
	return error_at(err,
			FAIL(err, KEEL_EINVAL,
			     "standard input can only be read; write ./%s for a file of this name",
			     location->text),
			location->text);
}

int location_parse_dest(const char *text, bool literal, struct location *out,
			struct keel_error *err)
{
	const char *colon = text + strcspn(text, ":/");

	TRY(location_parse(text, literal, out, err));
	TRY(location_check_not_stdin(out, err));
	if (literal || location_in_image(out) || *colon != ':' || name_exists(text, colon))
		return KEEL_OK;
	return error_at(
		err,
		FAIL(err, KEEL_EINVAL,
		     "keel reaches no other machine, and a path in an image is IMAGE:/PATH; "
		     "write ./%s for a new name with a colon",
		     text),
		text);
}

int keel_location_is_host_path(const char *location)
{
	struct location parsed;

	return !strchr(location, ':') ||
	       (location_parse_dest(location, false, &parsed, NULL) == KEEL_OK &&
		!location_in_image(&parsed));
}

/* "app.tar@alpine:3.19" has a colon in its tag, but "disk.img@p2:etc" lacks a slash. */
static bool may_lack_slash(const struct location *image)
{
	const char *after = image->select == SELECT_TAG ? skip_number(location_tag(image)) : NULL;

	if (image->select == SELECT_LABEL)
		return false; /* the error for a label that no volume has will show the mistake */
	return image->select != SELECT_TAG || (after && *after == ':');
}

/* If the text has no ":/", and `is_archive` holds for its file, it names that file's root. */
static int parse_root(const char *text, bool literal, bool (*is_archive)(const char *path),
		      struct location *out, struct keel_error *err)
{
	struct location image;

	TRY(split(text, literal, out, err));
	if (out->is_split)
		return KEEL_OK;
	image = *out;
	image.inside = "";
	if (!literal)
		TRY(take_selection(&image, err));
	if (!literal && may_lack_slash(&image))
		TRY(check_no_slash_is_missing(text, err));
	if (location_is_stdin(&image) || path_could_be_image(image.file) ||
	    (is_archive && is_archive(image.file)))
		*out = image;
	else if (image.select && path_is_oci_layout(image.file))
		return FAIL(err, KEEL_EINVAL, "write %s:/ for an image in that OCI layout", text);
	return KEEL_OK;
}

int location_parse_tree(const char *text, bool literal, struct location *out,
			struct keel_error *err)
{
	return error_at(err, parse_root(text, literal, path_is_pipe, out, err), text);
}

int location_parse_listed(const char *text, bool literal, struct location *out,
			  struct keel_error *err)
{
	return error_at(err, parse_root(text, literal, path_is_unnamed_pipe, out, err), text);
}

int location_parse_tx_root(const char *text, bool literal, struct location *out,
			   struct keel_error *err)
{
	TRY(error_at(err, parse_root(text, literal, NULL, out, err), text));
	return location_check_not_stdin(out, err);
}
