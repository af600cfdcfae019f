/*
 * error_path.c - completes an error that arose at a location. It puts the location's text in front
 * of the error's path, and adds the likely cause where a path was mistaken for an image, or the
 * reverse.
 */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/text.h"
#include "location/location.h"
#include "tree/path.h"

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

static bool could_hold_tree(const struct location *location)
{
	return location_is_stdin(location) || path_could_be_image(location->file) ||
	       path_is_pipe(location->file) || path_is_oci_layout(location->file);
}

int location_image_error_path(const struct location *location, int rc, struct keel_error *err)
{
	if ((rc == KEEL_ENOENT || rc == KEEL_EISDIR) && !could_hold_tree(location)) {
		error_append(err, "; ':/' makes this an image's name");
		error_set_reason(err, KEEL_REASON_TAKEN_FOR_IMAGE);
	}
	return error_at(err, rc, location->text);
}

int location_suggest_root(const struct location *location, int rc, struct keel_error *err)
{
	if (rc < 0 && could_hold_tree(location))
		error_append(err, "; if it is one, its root is %s:/", location->text);
	return rc;
}

int location_suggest_image(const struct location *location, int rc, struct keel_error *err)
{
	const char *path = location->file;
	char file[PATH_MAX];

	if (rc != KEEL_ENOTDIR || location_in_image(location))
		return rc;
	if (path_could_be_image(path))
		error_append(err, "; if it is an image, its root is %s:/", path);
	for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
		text_format(file, sizeof(file), "%.*s", (int)(slash - path), path);
		if (path_could_be_image(file))
			error_append(err, "; if %s is an image, write %s:%s", file, file, slash);
	}
	return rc;
}

int location_error_reason(const struct location *location, int rc, enum keel_reason reason,
			  struct keel_error *err)
{
	if (rc == KEEL_EFORMAT && location_is_bare(location) && !location_is_stdin(location) &&
	    path_could_be_image(location->file) && err &&
	    (!err->reason || err->reason == KEEL_REASON_SCAN))
		error_set_reason(err, reason);
	return rc;
}

int location_explain_dangling(const struct location *location, int rc, struct keel_error *err)
{
	const char *path = location->file;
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
		if (errno == ENOENT && lstat(link, &st) == 0)
			error_append(err,
				     "; %s is a dangling symlink: make its target, or remove it",
				     link);
		break;
	}
	return rc;
}
