/*
 * archive_or_disk.c - has keel-archive try a file, before keel-server or after it, and refuses the
 * options that do not fit what the file turns out to be.
 */
#include "linux/image/archive_or_disk.h"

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

int image_open_archive_first(struct image *image, struct keel_error *err)
{
	enum archive_event outcome = ARCHIVE_NOT_A_STREAM;

	while (outcome == ARCHIVE_NOT_A_STREAM &&
	       archive_comes_first(&image->file, &image->options)) {
		TRY(try_archive(image, &outcome, err));
		image->options.sha256 = NULL;
	}
	return outcome == ARCHIVE_UNKNOWN ? fail_no_archive(image, err) : KEEL_OK;
}

static bool selects_volume(const struct keel_image_options *options)
{
	return options->partition || options->flags & KEEL_IMAGE_AT_OFFSET;
}

/* A number after "@" is both an offset and a tag, until the file shows which it can be. */
int image_fall_back_to_archive(struct image *image, const struct keel_error *cause,
			       struct keel_error *err)
{
	const struct keel_image_options *options = &image->options;
	bool may_be_tag = selects_volume(options) && options->tag;
	enum archive_event outcome = ARCHIVE_UNKNOWN;
	int rc = cause->code;

	if (!image->plan || options->format || (selects_volume(options) && !may_be_tag) ||
	    !(rc == KEEL_EFORMAT || (rc == KEEL_EINVAL && may_be_tag)) ||
	    cause->reason == KEEL_REASON_AMBIGUOUS_FORMAT)
		return error_repeat(cause, err);
	TRY(try_archive(image, &outcome, err));
	return outcome == ARCHIVE_UNKNOWN ? error_repeat(cause, err) : KEEL_OK;
}

int image_check_no_archive_is_meant(const struct image *image, struct keel_error *err)
{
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
	    (options->tag && !selects_volume(options)))
		return FAIL(err, KEEL_EINVAL, "is no container image, so it has no %s",
			    options->platform ? "platforms" : "tags");
	return KEEL_OK;
}
