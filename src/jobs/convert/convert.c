/*
 * convert.c - keel_convert(): decodes a disk into an output file, which then gets its name.
 *
 * A compressed stream that holds a raw disk is decompressed straight into that file, while the
 * source is being opened. Any other disk is served as one file (servers/raw_volume.h), and copied.
 */
#include <errno.h>
#include <fcntl.h>
#include <keel/convert.h>
#include <unistd.h>

#include "jobs/common/disk_dest.h"
#include "jobs/convert/sparse_copy.h"
#include "linux/image/image.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"
#include "linux/sys/inode.h"
#include "location/request.h"
#include "output/output_file.h"
#include "tree/image.h"

/* The kernel is told to write back after each such step, so that the last flush is short. */
#define WRITEBACK_BYTES ((uint64_t)16 << 20)

struct conversion {
	struct keel_convert_options options;
	struct location_request source;
	struct output output; /* never opened in a dry run */
	struct image *image;
	uint64_t writeback_at; /* the progress at which writeback was last started */
	struct keel_convert_result result;
};

static void conversion_free(struct conversion *job)
{
	image_close(job->image);
	output_drop(&job->output);
}

static int report(const struct conversion *job, struct keel_progress progress,
		  struct keel_error *err)
{
	const struct keel_convert_options *options = &job->options;

	if (options->on_progress)
		options->on_progress(options->context, &progress);
	if (options->canceled && options->canceled(options->context))
		return FAIL_PLAIN(err, KEEL_ECANCELED);
	return KEEL_OK;
}

/* This makes nothing durable, and the flush reports any failure. */
static int advance(struct conversion *job, struct keel_progress progress, struct keel_error *err)
{
	if (job->output.fd >= 0 && progress.done - job->writeback_at >= WRITEBACK_BYTES) {
		job->writeback_at = progress.done;
		sync_file_range(job->output.fd, 0, 0, SYNC_FILE_RANGE_WRITE);
	}
	return report(job, progress, err);
}

static int on_unpacked(void *context, uint64_t bytes, struct keel_error *err)
{
	return advance(context, (struct keel_progress){ KEEL_PHASE_UNPACK, .done = bytes }, err);
}

static int on_copied(void *context, uint64_t done, uint64_t total, struct keel_error *err)
{
	return advance(context, (struct keel_progress){ KEEL_PHASE_COPY, done, total }, err);
}

static int take_options(struct conversion *job, const struct keel_convert_options *given,
			struct keel_error *err)
{
	struct keel_convert_options *options = &job->options;

	*options = given ? *given : (struct keel_convert_options)KEEL_CONVERT_OPTIONS_INIT;
	if (options->version != 1 || options->flags & ~(uint32_t)KEEL_CONVERT_DRY_RUN)
		return FAIL(err, KEEL_EINVAL, "the options have an unknown version or flag");
	if (options->type && strcmp(options->type, "raw") != 0)
		return FAIL(err, KEEL_EINVAL, "cannot write a disk of the type \"%s\", only raw",
			    options->type);
	return KEEL_OK;
}

static int parse_source(struct conversion *job, const char *text, struct keel_error *err)
{
	const struct location *location = &job->source.location;
	struct stat status;

	TRY(location_request_parse(text, location_parse_tree, job->options.source, &job->source,
				   err));
	if (location_stat(location, &status) < 0)
		return error_at(err, fail_errno(err, errno, NULL), text);
	if (S_ISDIR(status.st_mode))
		return error_at(err, FAIL(err, KEEL_EISDIR, "is a directory, not a disk"), text);
	if (location_in_image(location) && *location->inside)
		return error_at(err,
				FAIL(err, KEEL_EINVAL,
				     "is a path inside an image, and not a disk or a partition"),
				text);
	return KEEL_OK;
}

/* `*lock` is -1 if there is no file to replace. */
static int lock_dest(const struct conversion *job, int *lock, struct keel_error *err)
{
	const char *dest = job->output.name;

	TRY(disk_dest_check(dest, job->source.options.flags & KEEL_BROWSE_LITERAL, err));
	TRY(disk_dest_check_not_source(dest, &job->source.location, err));
	return error_at(err, image_file_lock_to_replace(dest, &job->source.image, lock, err), dest);
}

/* The lock only shows early that the file is in use. Others may read it until it is replaced. */
static int open_dest(struct conversion *job, struct keel_error *err)
{
	CLEANUP(fd_drop) int lock = -1;

	TRY(lock_dest(job, &lock, err));
	if (!job->options.type)
		TRY(disk_dest_check_suffix(job->output.name, KEEL_REASON_NAME_NOT_RAW, err));
	if (job->options.flags & KEEL_CONVERT_DRY_RUN)
		return output_check_writable(job->output.name, err);
	return output_open(&job->output, err);
}

static int open_source(struct conversion *job, struct keel_error *err)
{
	const struct location *location = &job->source.location;
	const struct keel_image_options options =
		location_image_options(location, &job->source.image);
	const bool is_whole = !options_select_volume(&options);
	const struct archive_plan plan = {
		.reads_no_data = true,
		.reads_raw = true,
		.disk = is_whole ? DISK_WHOLE : DISK_PREFERRED,
		.disk_output_fd = is_whole && job->output.fd >= 0 ? &job->output.fd : NULL,
		.disk_output_name = job->output.name,
		.context = job,
		.progress = on_unpacked,
	};

	if (archive_format_exists(options.format) &&
	    !archive_compression_exists(span_str(options.format)))
		return FAIL(err, KEEL_EINVAL, "%s is a format of archives, and not of disks",
			    options.format);
	TRY(image_begin(location->file, false, &options, &plan, &job->image, err));
	TRY(image_mount(job->image, err));
	if (job->image->archive)
		return FAIL(err, KEEL_EFORMAT, "an archive or container image, and no disk image");
	return KEEL_OK;
}

/* As for a stream. Clusters that share their data can make a small file hold petabytes. */
static uint64_t max_zero_bytes(const struct image *image)
{
	return options_max_disk_bytes(&image->options) +
	       MIN(image->file.size_bytes, (uint64_t)1 << 56) * ARCHIVE_MOST_EXPANSION;
}

static int copy_disk(struct conversion *job, struct keel_error *err)
{
	struct sparse_copy copy = { job->output.fd,
				    job->source.location.text,
				    job->output.name,
				    on_copied,
				    job,
				    .max_zero_bytes = max_zero_bytes(job->image) };
	CLEANUP(tree_drop) struct tree *tree = NULL;

	TRY(error_at(err, tree_image_borrow(job->image, HELPER_RAW_FILE, false, &tree, err),
		     copy.source_name));
	TRY(sparse_copy_run(&copy, tree, job->image->options.jobs, err));
	job->result.size_bytes = copy.file.size_bytes;
	job->result.data_bytes = copy.data_bytes;
	return KEEL_OK;
}

static int write_disk(struct conversion *job, struct keel_error *err)
{
	const struct image_file *file;

	TRY(error_at(err, open_source(job, err), job->source.location.text));
	file = &job->image->file;
	if (!file->compressed.is_in_output)
		return copy_disk(job, err);
	job->result.size_bytes = file->size_bytes;
	job->result.data_bytes = file->compressed.data_bytes;
	return KEEL_OK;
}

/* The long flush comes first, so that little time passes between the last checks and the rename. */
static int commit(struct conversion *job, struct keel_error *err)
{
	const struct keel_progress committing = { .phase = KEEL_PHASE_COMMIT };
	CLEANUP(fd_drop) int lock = -1;

	image_close(job->image);
	job->image = NULL;
	TRY(report(job, committing, err));
	if (fdatasync(job->output.fd) < 0)
		return error_at(err, fail_errno(err, errno, "cannot write it"), job->output.name);
	TRY(lock_dest(job, &lock, err));
	TRY(report(job, committing, err));
	return output_keep(&job->output, err);
}

int keel_convert(const char *source, const char *dest, const struct keel_convert_options *options,
		 struct keel_convert_result *result, struct keel_error *err)
{
	CLEANUP(conversion_free) struct conversion job = { .output = { dest, .fd = -1 } };

	TRY(take_options(&job, options, err));
	TRY(parse_source(&job, source, err));
	TRY(open_dest(&job, err));
	TRY(write_disk(&job, err));
	if (!(job.options.flags & KEEL_CONVERT_DRY_RUN))
		TRY(commit(&job, err));
	if (result)
		*result = job.result;
	return KEEL_OK;
}
