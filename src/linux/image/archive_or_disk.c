/*
 * archive_or_disk.c - has keel-archive try a file, before keel-server or after it, and refuses the
 * options that do not fit what the file turns out to be.
 */
#include "linux/image/archive_or_disk.h"

#include <string.h>

/* xz is much faster than this, even on a small computer. */
#define SLOWEST_INPUT_BYTES_PER_MS 1000

/* What is left of the options applies to the disk inside the compressed file. */
static void adjust_options_for_disk(struct keel_image_options *options,
				    const struct image_file *file, enum disk_plan plan)
{
	const char *comma = options->format ? strchr(options->format, ',') : NULL;

	if (format_compression(options->format).len || archive_format_exists(options->format))
		options->format = comma ? comma + 1 : NULL;
	if (!file->compressed.wrapping.is_indexed)
		return;
	/* Each further server would decompress the same blocks again, unless all is read once. */
	if (plan != DISK_WHOLE)
		options->jobs = 1;
	/* A single request may need any number of blocks, but each of them only once. */
	if (!options->server_timeout_ms)
		options->server_timeout_ms =
			FS_TIMEOUT_MS + (int64_t)(file->size_bytes / SLOWEST_INPUT_BYTES_PER_MS);
}

/* `*outcome` says whether the file is an archive. If not, `image->archive` stays NULL. */
static int try_archive(struct image *image, enum archive_event *outcome, struct keel_error *err)
{
	struct replica *first = &image->replicas[0];

	replica_discard_session(first);
	TRY(archive_image_open(&image->file, &image->options, image->plan, &image->archive,
			       &first->session, err));
	*outcome = image->archive->outcome;
	if (*outcome == ARCHIVE_MOUNTED || *outcome == ARCHIVE_LISTED)
		return KEEL_OK;
	if (*outcome == ARCHIVE_DISK)
		adjust_options_for_disk(&image->options, &image->file, image->plan->disk);
	replica_discard_session(first);
	archive_image_free(image->archive);
	image->archive = NULL;
	return KEEL_OK;
}

static int fail_no_archive(const struct image *image, struct keel_error *err)
{
	if (image->options.format)
		return FAIL(err, KEEL_EFORMAT, "does not have the format %s",
			    image->options.format);
	if (image->file.kind == IMAGE_DIRECTORY)
		return FAIL(err, KEEL_EFORMAT, "is a directory, and no container image");
	return FAIL(err, KEEL_EFORMAT, "does not start as any archive or image does");
}

/* Whether keel-archive could find any further compression in the image's file. */
static bool may_be_compressed(const struct image *image)
{
	const struct image_file *file = &image->file;

	return !format_is_raw(image->options.format) && !file->compressed.is_in_output &&
	       !file->compressed.wrapping.is_indexed && !file->compressed.wrapping.member_offset;
}

int image_open_archive_first(struct image *image, struct keel_error *err)
{
	for (;;) {
		const bool is_first = archive_comes_first(&image->file, &image->options);
		enum archive_event outcome;

		if (!is_first && !(image->plan->disk == DISK_WHOLE && may_be_compressed(image)))
			return KEEL_OK;
		if (image->file.compressed.depth && !may_be_compressed(image))
			return fail_no_archive(image, err);
		TRY(try_archive(image, &outcome, err));
		image->options.sha256 = NULL;
		if (outcome == ARCHIVE_UNKNOWN && is_first)
			return fail_no_archive(image, err);
		if (outcome == ARCHIVE_UNKNOWN || image->archive)
			return KEEL_OK;
	}
}

static int repeat_cause(const struct image *image, const struct keel_error *cause,
			struct keel_error *err)
{
	int rc = error_repeat(cause, err);

	if (rc == KEEL_EFORMAT && image->file.compressed.depth)
		error_prefix(err, "in the %s data", image->file.compressed.formats);
	return rc;
}

/* A number after "@" is both an offset and a tag, until the file shows which it can be. */
int image_fall_back_to_archive(struct image *image, const struct keel_error *cause,
			       struct keel_error *err)
{
	const struct keel_image_options *options = &image->options;
	/* An offset may also be past the end of a compressed file, and inside its disk. */
	bool is_misplaced = cause->code == KEEL_EINVAL &&
			    (options->flags & KEEL_IMAGE_AT_OFFSET ||
			     (options_select_volume(options) && !options->format));
	/* What looks like a zip at the end of a disk in some format is its guest's data. */
	bool is_decoded = image_prober(image)->has_disk && image_prober(image)->disk.formats[0];
	enum archive_event outcome;

	if (!image->plan || !may_be_compressed(image) || is_decoded ||
	    !(cause->code == KEEL_EFORMAT || is_misplaced) ||
	    cause->reason == KEEL_REASON_AMBIGUOUS_FORMAT)
		return repeat_cause(image, cause, err);
	TRY(try_archive(image, &outcome, err));
	if (outcome == ARCHIVE_UNKNOWN)
		return repeat_cause(image, cause, err);
	return image->archive ? KEEL_OK
			      : session_start(&image->file, NULL, options,
					      &image->replicas[0].session, err);
}

int image_check_no_archive_is_meant(const struct image *image, struct keel_error *err)
{
	if (format_compression(image->options.format).len)
		return fail_compressed_disk(format_compression(image->options.format), err);
	if (archive_comes_first(&image->file, &image->options))
		return FAIL(err, KEEL_EINVAL, "%s",
			    image->options.sha256
				    ? "its digest cannot be checked, as it is being written"
				    : "only a disk image in a file or device can be written");
	return KEEL_OK;
}

int image_check_no_archive_options(const struct image *image, struct keel_error *err)
{
	const struct keel_image_options *options = &image->options;

	if (options->strip_components)
		return FAIL(err, KEEL_EINVAL,
			    "only an archive's names can be stripped; "
			    "name a directory in this image as IMAGE:/DIR");
	/* In a stack, the platform is for those of the layers that are container images. */
	if ((options->platform && !(options->flags & KEEL_IMAGE_AS_LAYER)) ||
	    (options->tag && !options_select_volume(options)))
		return FAIL(err, KEEL_EINVAL, "is no container image, so it has no %s",
			    options->platform ? "platforms" : "tags");
	return KEEL_OK;
}
