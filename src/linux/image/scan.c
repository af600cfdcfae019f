/*
 * scan.c - keel_image_scan(). It has a jailed helper search the image, in steps so short that none
 * looks like a stall, and then asks for what was found.
 */
#include "base/error.h"
#include "linux/image/archive_or_disk.h"
#include "linux/image/options.h"

struct scan {
	struct image *image;
	keel_found_fn *report;
	void *context;
	size_t hit_count;
};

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

static int report_hits(struct session *prober, struct scan *scan, struct keel_error *err)
{
	for (;; scan->hit_count++) {
		struct keel_found_volume hit;
		bool exists;

		TRY(session_hit(prober, scan->hit_count, &hit, &exists, err));
		if (!exists)
			return KEEL_OK;
		TRY(scan->report(scan->context, &hit, err));
	}
}

static int search_and_report(struct image *image, struct scan *scan, struct keel_error *err)
{
	struct session *prober = image_prober(image);
	struct keel_error failure;
	int rc;

	if (image->archive)
		return FAIL(err, KEEL_EFORMAT, "is a container image, and no disk");
	TRY(image_check_no_archive_options(image, err));
	rc = search(prober, &image->options, &failure);
	if (prober->has_disk && !prober->client.fault.code && rc != KEEL_ECANCELED)
		TRY(report_hits(prober, scan, err));
	return rc < 0 ? error_repeat(&failure, err) : KEEL_OK;
}

/* Whether an image that failed to open can be opened again, and taken as it is. */
static bool may_retry_raw(const struct image *image, const struct keel_image_options *options,
			  int rc)
{
	return (rc == KEEL_ECORRUPT || rc == KEEL_EFORMAT) && !options->format &&
	       !options->sha256 && image->file.kind == IMAGE_SEEKABLE && !image->file.written;
}

/*
 * Firmware may start with a compressed kernel. So a file that cannot be decompressed to its end is
 * searched as it is. If that finds nothing, the first failure stands.
 */
static int scan_path(const char *path, struct keel_image_options options, struct scan *scan,
		     struct keel_error *err)
{
	static const struct archive_plan whole = { .disk = DISK_WHOLE };
	struct keel_error first;

	if (options_select_volume(&options) || archive_format_exists(options.format))
		return FAIL(err, KEEL_EINVAL, "only a whole disk can be searched");
	if (image_begin(path, false, &options, &whole, &scan->image, &first) == KEEL_OK)
		return search_and_report(scan->image, scan, err);
	if (!may_retry_raw(scan->image, &options, first.code))
		return error_repeat(&first, err);
	image_close(scan->image);
	scan->image = NULL;
	options.format = "raw";
	TRY(image_begin(path, false, &options, &whole, &scan->image, err));
	TRY(search_and_report(scan->image, scan, err));
	return scan->hit_count ? KEEL_OK : error_repeat(&first, err);
}

int keel_image_scan(const char *path, const struct keel_image_options *options,
		    keel_found_fn *report, void *context, struct keel_error *err)
{
	struct scan scan = { .report = report, .context = context };
	int rc = scan_path(path, image_options_of(options), &scan, err);

	image_close(scan.image);
	return error_at(err, rc, path);
}
