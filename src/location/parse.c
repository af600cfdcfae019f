/*
 * parse.c - splits a location's text into a file, a partition or offset, and a path inside the
 * image. It refuses forms that are probably mistakes, such as "disk.img:etc" or a destination in
 * scp's syntax.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <keel/read.h>

#include "base/error.h"
#include "base/text.h"
#include "location/location.h"

static bool exists(const char *path)
{
	struct stat st;

	return lstat(path, &st) == 0;
}

bool path_could_be_image(const char *path)
{
	struct stat st;

	return stat(path, &st) == 0 && (S_ISREG(st.st_mode) || S_ISBLK(st.st_mode));
}

/* Move a trailing "@pN" or "@OFFSET" from the file's name into the selection. */
static int take_selection(struct location *location, struct keel_error *err)
{
	char *at = strrchr(location->file, '@');
	const char *digits;
	bool partition;

	if (!at || at == location->file)
		return KEEL_OK;
	partition = at[1] == 'p';
	digits = at + 1 + partition;
	if (!*digits || digits[strspn(digits, "0123456789")] || exists(location->file))
		return KEEL_OK;

	errno = 0;
	location->selected = strtoull(digits, NULL, 10);
	if (errno || location->selected > (partition ? UINT32_MAX : INT64_MAX))
		return FAIL(err, KEEL_EINVAL, "the number after '@' is too large");
	if (partition && location->selected == 0)
		return FAIL(err, KEEL_EINVAL, "partitions are numbered from 1");
	location->select = partition ? SELECT_PARTITION : SELECT_OFFSET;
	*at = 0;
	return KEEL_OK;
}

/* Whether a file that does not exist is likely a mistyped image, by its name. */
static bool is_named_like_image(const struct location *image)
{
	static const char *const suffixes[] = {
		".img",	     ".raw",  ".wic",  ".ext2", ".ext3",     ".ext4",
		".squashfs", ".sqfs", ".sqsh", ".sif",	".AppImage",
	};
	const char *suffix = strrchr(image->file, '.');

	for (size_t i = 0; suffix && i < ARRAY_LEN(suffixes); i++)
		if (strcasecmp(suffix, suffixes[i]) == 0)
			return true;
	return image->select == SELECT_PARTITION;
}

/* Whether `text` exists on the host, up to the end of the component that holds `colon`. */
static bool name_exists(const char *text, const char *colon)
{
	char typed[PATH_MAX];

	text_format(typed, sizeof(typed), "%.*s", (int)(strchrnul(colon, '/') - text), text);
	return exists(typed);
}

/* Refuse "disk.img:etc", in scp's syntax, so that it does not become a new file of that name. */
static int check_no_slash_is_missing(const char *text, struct keel_error *err)
{
	for (const char *colon = text; (colon = strchr(colon, ':')); colon++) {
		struct location image = { 0 };

		mem_copy(image.file, text, (size_t)(colon - text));
		if (name_exists(text, colon) || take_selection(&image, NULL) < 0 ||
		    !(path_could_be_image(image.file) || is_named_like_image(&image)))
			continue;
		return FAIL_REASON(err, KEEL_EINVAL, KEEL_REASON_MISSING_SLASH,
				   "write %.*s:/%s for a path in that image", (int)(colon - text),
				   text, colon + 1);
	}
	return KEEL_OK;
}

static int parse(const char *text, bool literal, struct location *out, struct keel_error *err)
{
	const char *split = literal ? NULL : strstr(text, ":/");
	size_t len = split ? (size_t)(split - text) : strlen(text);

	*out = (struct location){ .text = text };
	if (len == 0)
		return FAIL(err, KEEL_EINVAL, "%s",
			    split ? "no image is named before ':/'" : "the location is empty");
	if (len >= sizeof(out->file))
		return FAIL_PLAIN(err, KEEL_ENAMETOOLONG);
	mem_copy(out->file, text, len);
	if (!split)
		return literal ? KEEL_OK : check_no_slash_is_missing(text, err);
	out->inside = split + 1 + strspn(split + 1, "/");
	return take_selection(out, err);
}

int location_parse(const char *text, bool literal, struct location *out, struct keel_error *err)
{
	return error_at(err, parse(text, literal, out, err), text);
}

int location_parse_dest(const char *text, bool literal, struct location *out,
			struct keel_error *err)
{
	const char *colon = text + strcspn(text, ":/");

	TRY(location_parse(text, literal, out, err));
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

int location_parse_tree(const char *text, bool literal, struct location *out,
			struct keel_error *err)
{
	struct location image;

	TRY(location_parse(text, literal, out, err));
	if (location_in_image(out))
		return KEEL_OK;
	image = *out;
	image.inside = "";
	if (!literal)
		TRY(error_at(err, take_selection(&image, err), text));
	if (path_could_be_image(image.file))
		*out = image;
	return KEEL_OK;
}
