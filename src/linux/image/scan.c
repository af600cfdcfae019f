/*
 * scan.c - keel_image_scan(). It has a jailed helper search the image, in steps so short that none
 * looks like a stall, and then asks for what was found.
 */
#include "base/error.h"
#include "linux/image/archive_or_disk.h"
#include "linux/image/options.h"

static int search(struct session *prober, const struct keel_image_options *options,
		  struct keel_error *err)
{
	TRY(session_open_disk(prober, err));
	for (uint64_t position = 0; position < prober->disk.size_bytes;) {
		if (options->canceled && options->canceled(options->context))
			return FAIL_PLAIN(err, KEEL_ECANCELED);
		TRY(session_search(prober, &position, err));
	}
	return KEEL_OK;
}

static int report_hits(struct session *prober, keel_found_fn *report, void *context,
		       struct keel_error *err)
{
	for (size_t index = 0;; index++) {
		struct keel_found_volume hit;
		bool exists;

		TRY(session_hit(prober, index, &hit, &exists, err));
		if (!exists)
			return KEEL_OK;
		TRY(report(context, &hit, err));
	}
}

static int search_and_report(struct image *image, keel_found_fn *report, void *context,
			     struct keel_error *err)
{
	struct session *prober = image_prober(image);
	struct keel_error failure;
	int rc;

	TRY(image_check_no_archive_options(image, err));
	rc = search(prober, &image->options, &failure);
	if (prober->has_disk && !prober->client.fault.code && rc != KEEL_ECANCELED)
		TRY(report_hits(prober, report, context, err));
	return rc < 0 ? error_repeat(&failure, err) : KEEL_OK;
}

/*
 * Firmware may start with a compressed kernel. So a file that cannot be decompressed to its end is
 * searched as it is, unless it can be read only once.
 */
static int begin(const char *path, struct keel_image_options *options, struct image **out,
		 struct keel_error *err)
{
	static const struct archive_plan whole = { .disk = DISK_WHOLE };
	int rc = image_begin(path, false, options, &whole, out, err);

	if ((rc != KEEL_ECORRUPT && rc != KEEL_EFORMAT) || options->format || options->sha256 ||
	    (*out)->file.kind != IMAGE_SEEKABLE || (*out)->file.written)
		return rc;
	image_close(*out);
	*out = NULL;
	options->format = "raw";
	return image_begin(path, false, options, &whole, out, err);
}

int keel_image_scan(const char *path, const struct keel_image_options *given, keel_found_fn *report,
		    void *context, struct keel_error *err)
{
	struct keel_image_options options = image_options_of(given);
	struct image *image = NULL;
	int rc;

	if (options_select_volume(&options) || archive_format_exists(options.format))
		return error_at(err, FAIL(err, KEEL_EINVAL, "only a whole disk can be searched"),
				path);
	rc = begin(path, &options, &image, err);
	if (rc == KEEL_OK && image->archive)
		rc = FAIL(err, KEEL_EFORMAT, "is a container image, and no disk");
	if (rc == KEEL_OK)
		rc = search_and_report(image, report, context, err);
	image_close(image);
	return error_at(err, rc, path);
}
