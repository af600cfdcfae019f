/*
 * open.c - opens a parsed location as a tree to read, or begins a transaction there. This is where
 * a job's path is sent either to the host's filesystem or to an image's server.
 */
#include <string.h>

#include "base/error.h"
#include "linux/dirstore/dirstore.h"
#include "linux/image/options.h"
#include "linux/sys/runtime.h"
#include "location/expand.h"
#include "location/image_root.h"
#include "location/location.h"
#include "location/resolve.h"
#include "tree/host.h"
#include "tree/image.h"
#include "tree/verified.h"
#include "tx/engine.h"

struct keel_image_options location_image_options(const struct location *location,
						 const struct keel_image_options *given)
{
	struct keel_image_options options = image_options_of(given);

	if (location_tag(location))
		options.tag = location_tag(location);
	if (location->select == SELECT_PARTITION) {
		options.flags &= ~(uint32_t)KEEL_IMAGE_AT_OFFSET;
		options.partition = (uint32_t)location->selected;
		options.label = NULL;
	} else if (location->select == SELECT_LABEL) {
		options.flags &= ~(uint32_t)KEEL_IMAGE_AT_OFFSET;
		options.label = location_tag(location) + strlen(LOCATION_LABEL);
	} else if (location->select == SELECT_OFFSET) {
		options.flags |= KEEL_IMAGE_AT_OFFSET;
		options.offset_bytes = location->selected;
	}
	return options;
}

bool location_same_selection(const struct location *a, const struct location *b)
{
	return a->select == b->select &&
	       (!location_tag(a) || strcmp(location_tag(a), location_tag(b)) == 0);
}

bool location_same_volume(const struct location *a, const struct location *b)
{
	return strcmp(a->file, b->file) == 0 && location_same_selection(a, b);
}

int location_check_image_options(const struct location *location,
				 const struct keel_image_options *options, struct keel_error *err)
{
	const char *lacks = NULL;

	if (location_in_image(location))
		return KEEL_OK;
	if (options->format)
		lacks = "has no format to choose";
	else if (options->platform)
		lacks = "has no platform to choose";
	else if (options->strip_components)
		lacks = "has no components to strip";
	else if (options->flags & KEEL_IMAGE_AS_LAYER)
		lacks = "cannot be a layer";
	if (!lacks)
		return KEEL_OK;
	return location_suggest_root(
		location,
		FAIL(err, KEEL_EINVAL, "is not taken as an archive or image, so it %s", lacks),
		err);
}

static int open_on_host(const struct location *location, bool follow,
			const struct keel_image_options *options, struct tree **out,
			struct keel_error *err)
{
	struct stat st;

	/* A missing file is the likelier mistake. */
	if (location_is_stdin(location) || lstat(location->file, &st) == 0)
		TRY(error_at(err, location_check_image_options(location, options, err),
			     location->text));
	if (options->sha256)
		return error_at(err, tree_verified_open(location->file, follow, options, out, err),
				location->text);
	if (location_is_stdin(location))
		return error_at(err,
				FAIL(err, KEEL_EINVAL,
				     "write -:/PATH for a path in an archive on standard input, "
				     "or ./- for a file of this name"),
				location->text);
	return location_suggest_image(location, tree_host_open(location->file, follow, out, err),
				      err);
}

int location_open_image(const struct location *location, const struct keel_image_options *image,
			struct image **out, struct keel_error *err)
{
	const struct keel_image_options options = location_image_options(location, image);
	const struct archive_plan plan = { .reads_no_data = location->is_only_listed,
					   .below = location->inside,
					   .path = location->inside };

	return location_image_error_path(
		location, image_open_planned(location->file, &options, &plan, out, err), err);
}

static int open_match(struct location location, bool follow,
		      const struct keel_image_options *options, struct tree **out,
		      struct keel_error *err)
{
	CLEANUP(matches_free) struct matches storage = { 0 };
	struct image *image;
	int rc;

	TRY(location_open_image(&location, options, &image, err));
	rc = location_expand_to_one(&location, image, &storage, err);
	if (rc == KEEL_OK && !location.is_only_listed)
		rc = location_fetch_matches(&location, image, &location.text, 1, follow, err);
	if (rc < 0) {
		image_close(image);
		return rc;
	}
	return error_at(err, tree_image_adopt(image, location.inside, follow, out, err),
			location.text);
}

int location_open(const struct location *location, bool follow,
		  const struct keel_image_options *image, struct tree **out, struct keel_error *err)
{
	struct keel_image_options options = location_image_options(location, image);

	follow |= path_ends_in_slash(location->text);
	if (!location_in_image(location))
		return open_on_host(location, follow, &options, out, err);
	if (location_may_be_glob(location, &options))
		return open_match(*location, follow, &options, out, err);
	return location_image_error_path(
		location,
		(location->is_only_listed ? tree_image_open_names : tree_image_open)(
			location->file, location->inside, follow, &options, out, err),
		err);
}

int location_describe(const struct location *location, const struct keel_image_options *image,
		      struct keel_image_info **out, struct keel_error *err)
{
	struct keel_image_options options = location_image_options(location, image);
	int rc = keel_image_describe(location->file, &options, out, err);

	return location_in_image(location) ? location_image_error_path(location, rc, err) : rc;
}

static int begin_in_image(struct location *location, const struct keel_image_options *image,
			  const struct keel_tx_options *options, struct location_tx *out,
			  struct keel_error *err)
{
	struct keel_image_options chosen = location_image_options(location, image);
	struct store *store;
	size_t len;
	int rc = image_root_open(location->file, &chosen, options, &store, &out->image, err);

	TRY(location_image_error_path(location, rc, err));
	rc = tx_begin(&host_runtime, store, options, &out->tx, err);
	TRY(location_root_error_path(location, rc, err));
	if (!location_is_plain_dest(location))
		TRY(location_expand_to_one(location, out->image, &out->matches, err));
	rc = resolve_in_tx(out->tx, location->inside, true, out->prefix, err);
	TRY(location_root_error_path(location, rc, err));
	len = strlen(out->prefix);
	if (len)
		mem_copy(out->prefix + len, "/", sizeof("/"));
	return KEEL_OK;
}

static int begin_on_host(const struct location *location, const struct keel_tx_options *options,
			 struct keel_tx **out, struct keel_error *err)
{
	struct store *store;

	TRY(dirstore_open_with_mode(location->file, options, 0, location->new_root_mode, &store,
				    err));
	return tx_begin(&host_runtime, store, options, out, err);
}

int location_begin(struct location *location, const struct keel_image_options *image,
		   const struct keel_tx_options *options, struct location_tx *out,
		   struct keel_error *err)
{
	const struct keel_image_options given = image_options_of(image);
	int rc;

	out->tx = NULL;
	out->image = NULL;
	out->prefix[0] = 0;
	TRY(location_check_not_stdin(location, err));
	if (location_in_image(location))
		return begin_in_image(location, image, options, out, err);
	TRY(error_at(err, location_check_image_options(location, &given, err), location->text));
	rc = location_explain_dangling(location, begin_on_host(location, options, &out->tx, err),
				       err);
	return location_error_path(location, location_suggest_image(location, rc, err), err);
}
