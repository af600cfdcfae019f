/* location.c - parsing locations, and opening what they name. */
#include "location/location.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <keel/read.h>

#include "base/error.h"
#include "base/text.h"
#include "linux/dirstore/dirstore.h"
#include "linux/sys/runtime.h"
#include "location/image_root.h"
#include "location/resolve.h"
#include "tree/host.h"
#include "tree/image.h"
#include "tx/engine.h"

static bool exists(const char *path)
{
	struct stat st;

	return lstat(path, &st) == 0;
}

static bool could_be_image(const char *path)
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

/* Whether the host has the path `text` as far as the name that `colon` is in. */
static bool name_exists(const char *text, const char *colon)
{
	char typed[PATH_MAX];

	text_format(typed, sizeof(typed), "%.*s", (int)(strchrnul(colon, '/') - text), text);
	return exists(typed);
}

/* "disk.img:etc", as scp would have it, must not become a new file of that name. */
static int check_no_slash_is_missing(const char *text, struct keel_error *err)
{
	for (const char *colon = text; (colon = strchr(colon, ':')); colon++) {
		struct location image = { 0 };

		mem_copy(image.file, text, (size_t)(colon - text));
		if (name_exists(text, colon) || take_selection(&image, NULL) < 0 ||
		    !(could_be_image(image.file) || is_named_like_image(&image)))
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
	if (could_be_image(image.file))
		*out = image;
	return KEEL_OK;
}

int location_error_path(const struct location *location, int rc, struct keel_error *err)
{
	size_t len = strlen(location->text);
	char root[PATH_MAX + 2];

	if (rc >= 0 || !err)
		return rc;
	/* An image that was named without ":/" needs one before a path inside it. */
	if (err->path[0] && location_in_image(location) && !*location->inside &&
	    !path_ends_in_slash(location->text))
		error_under(err,
			    span_of(root, text_format(root, sizeof(root), "%s:/", location->text)));
	else
		error_under(err, span_of(location->text, len));
	return rc;
}

int location_root_error_path(const struct location *location, int rc, struct keel_error *err)
{
	if (rc >= 0 || !location_in_image(location) || !*location->inside)
		return location_error_path(location, rc, err);
	error_under(err, span_of(location->text, (size_t)(location->inside - location->text)));
	return rc;
}

struct keel_image_options location_image_options(const struct location *location,
						 const struct keel_image_options *given)
{
	struct keel_image_options options = KEEL_IMAGE_OPTIONS_INIT;

	if (given)
		options = *given;
	if (location->select == SELECT_PARTITION) {
		options.flags &= ~(uint32_t)KEEL_IMAGE_AT_OFFSET;
		options.partition = (uint32_t)location->selected;
	} else if (location->select == SELECT_OFFSET) {
		options.flags |= KEEL_IMAGE_AT_OFFSET;
		options.offset_bytes = location->selected;
	}
	return options;
}

int location_image_error_path(const struct location *location, int rc, struct keel_error *err)
{
	if ((rc == KEEL_ENOENT || rc == KEEL_EISDIR) && !could_be_image(location->file)) {
		error_append(err, "; ':/' makes this an image's name");
		error_set_reason(err, KEEL_REASON_TAKEN_FOR_IMAGE);
	}
	return error_at(err, rc, location->text);
}

int location_suggest_image(const struct location *location, int rc, struct keel_error *err)
{
	const char *path = location->file;
	char file[PATH_MAX];

	if (rc != KEEL_ENOTDIR || location_in_image(location))
		return rc;
	if (could_be_image(path))
		error_append(err, "; if it is an image, its root is %s:/", path);
	for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
		text_format(file, sizeof(file), "%.*s", (int)(slash - path), path);
		if (could_be_image(file))
			error_append(err, "; if %s is an image, write %s:%s", file, file, slash);
	}
	return rc;
}

int location_error_reason(const struct location *location, int rc, enum keel_reason reason,
			  struct keel_error *err)
{
	if (rc == KEEL_EFORMAT && strcmp(location->text, location->file) == 0)
		error_set_reason(err, reason);
	return rc;
}

int location_open(const struct location *location, bool follow,
		  const struct keel_image_options *image, struct tree **out, struct keel_error *err)
{
	struct keel_image_options options = location_image_options(location, image);

	follow |= path_ends_in_slash(location->text);
	if (!location_in_image(location))
		return location_suggest_image(
			location, tree_host_open(location->file, follow, out, err), err);
	return location_image_error_path(
		location,
		tree_image_open(location->file, location->inside, follow, &options, out, err), err);
}

int location_describe(const struct location *location, const struct keel_image_options *image,
		      struct keel_image_info **out, struct keel_error *err)
{
	struct keel_image_options options = location_image_options(location, image);
	int rc = keel_image_describe(location->file, &options, out, err);

	return location_in_image(location) ? location_image_error_path(location, rc, err) : rc;
}

static int begin_in_image(const struct location *location, const struct keel_image_options *image,
			  const struct keel_tx_options *options, struct location_tx *out,
			  struct keel_error *err)
{
	struct keel_image_options chosen = location_image_options(location, image);
	struct store *store;
	size_t len;
	int rc = image_root_open(location->file, &chosen, options, &store, &out->image, err);

	TRY(location_image_error_path(location, rc, err));
	rc = tx_begin(&host_runtime, store, options, &out->tx, err);
	if (rc == KEEL_OK)
		rc = resolve_in_tx(out->tx, location->inside, true, out->prefix, err);
	TRY(location_root_error_path(location, rc, err));
	len = strlen(out->prefix);
	if (len)
		mem_copy(out->prefix + len, "/", sizeof("/"));
	return KEEL_OK;
}

/* If the way to `path` ends at a symlink that leads nowhere, say so. Returns `rc`. */
static int explain_dangling(const char *path, int rc, struct keel_error *err)
{
	char link[PATH_MAX];
	struct stat st;

	if (rc != KEEL_ENOTDIR && rc != KEEL_ENOENT)
		return rc;
	for (size_t len = 0; path[len];) {
		len += strspn(path + len, "/");
		len += strcspn(path + len, "/");
		text_format(link, sizeof(link), "%.*s", (int)len, path);
		if (stat(link, &st) == 0)
			continue;
		if (errno == ENOENT && exists(link))
			error_append(err,
				     "; %s is a dangling symlink: make its target, or remove it",
				     link);
		break;
	}
	return rc;
}

static int begin_on_host(const struct location *location, const struct keel_tx_options *options,
			 struct keel_tx **out, struct keel_error *err)
{
	struct store *store;

	TRY(dirstore_open_with_mode(location->file, options, 0, location->new_root_mode, &store,
				    err));
	return tx_begin(&host_runtime, store, options, out, err);
}

int location_begin(const struct location *location, const struct keel_image_options *image,
		   const struct keel_tx_options *options, struct location_tx *out,
		   struct keel_error *err)
{
	int rc;

	out->tx = NULL;
	out->image = NULL;
	out->prefix[0] = 0;
	if (location_in_image(location))
		return begin_in_image(location, image, options, out, err);
	rc = explain_dangling(location->file, begin_on_host(location, options, &out->tx, err), err);
	return location_error_path(location, location_suggest_image(location, rc, err), err);
}
