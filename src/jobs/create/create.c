/*
 * create.c - keel_create(): the order of its steps (internal.h), and the output file, which gets
 * its name once every volume is filled.
 */
#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/entry.h"
#include "jobs/common/disk_dest.h"
#include "jobs/create/internal.h"
#include "jobs/create/scratch.h"
#include "linux/image/file.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"
#include "linux/sys/inode.h"
#include "linux/sys/runtime.h"

static void creation_free(struct creation **held)
{
	struct creation *job = *held;

	if (!job)
		return;
	sources_close(job);
	job_tx_end(&job->reader);
	matches_free(&job->matches);
	output_drop(&job->output);
	heap_free(HOST_HEAP, job->parts);
	heap_free(HOST_HEAP, job);
}

static int fail_to_write(const struct creation *job, struct keel_error *err)
{
	return error_at(err, fail_errno(err, errno, "cannot write it"), job->output.name);
}

static int fail_exists(const struct creation *job, struct keel_error *err)
{
	return error_at(err,
			FAIL_REASON(err, KEEL_EEXIST, KEEL_REASON_IMAGE_EXISTS, "already exists"),
			job->output.name);
}

static int explain_exists(const struct creation *job, int rc, struct keel_error *err)
{
	return rc == KEEL_EEXIST ? fail_exists(job, err) : rc;
}

/* `*lock` is -1 if there is no file to replace. */
static int lock_dest(const struct creation *job, int *lock, struct keel_error *err)
{
	const char *path = job->output.name;
	struct stat old;

	TRY(disk_dest_check(path, job_tx_has(&job->reader, KEEL_SYNC_LITERAL), err));
	if (job->output.must_be_new)
		return lstat(path, &old) == 0 ? fail_exists(job, err) : KEEL_OK;
	return error_at(err, image_file_lock_to_replace(path, &job->reader.image, lock, err), path);
}

/* The lock only shows early that the file is in use. Others may read it until it is replaced. */
static int check_dest(struct creation *job, struct keel_error *err)
{
	const char *path = job->output.name;
	CLEANUP(fd_drop) int lock = -1;

	job->output.must_be_new = !(job->options.flags & KEEL_CREATE_REPLACE);
	job->output.never_replaces = job->output.must_be_new;
	if (!job->reader.image.dest_format) {
		TRY(disk_dest_check_suffix(path, KEEL_REASON_NEW_NAME_NOT_RAW, err));
		TRY(error_at(err, mkfs_check_suffix(path, err), path));
	}
	TRY(lock_dest(job, &lock, err));
	return output_check_writable(path, err);
}

/* Call this once the sources are locked, so that a change to the old file afterwards shows. */
static int open_output(struct creation *job, struct keel_error *err)
{
	if (stat(job->output.name, &job->own_files[0]) == 0)
		job->own_file_count++;
	if (creation_is_dry(job))
		TRY(scratch_open(0, &job->output.fd, err));
	else
		TRY(explain_exists(job, output_open(&job->output, err), err));
	if (job->output.is_in_place)
		return error_at(err, FAIL(err, KEEL_EFILETYPE, "not a regular file"),
				job->output.name);
	if (fstat(job->output.fd, &job->own_files[job->own_file_count++]) < 0)
		return fail_to_write(job, err);
	return KEEL_OK;
}

/* A filesystem without a fixed size reports no blocks. */
static uint64_t host_free_bytes(const struct creation *job)
{
	char path[PATH_MAX];
	struct statvfs space;

	if (!realpath(job->output.name, path))
		text_format(path, sizeof(path), "%s", job->output.name);
	if (job_tx_has(&job->reader, KEEL_SYNC_NO_SPACE_CHECK) ||
	    statvfs(dirname(path), &space) < 0 || !space.f_blocks)
		return UINT64_MAX;
	return (uint64_t)(geteuid() ? space.f_bavail : space.f_bfree) * space.f_frsize;
}

static int plan(struct creation *job, struct keel_error *err)
{
	job->host_free_bytes = host_free_bytes(job);
	sha256_init(&job->fingerprint);
	FOR_EACH_PART(part, job)
		if (part->tree)
			TRY(survey_source(job, part, err));
	TRY(layout_choose(job, err));
	ids_choose(job);
	return KEEL_OK;
}

/* A signal from the terminal ends the program too, and that is no failure of the program's. */
static int format(struct creation *job, const struct part *part, struct keel_error *err)
{
	int rc = error_at(err, mkfs_run(&part->mkfs, job->output.fd, err), part->name);

	TRY(job_tx_tick(&job->reader, NULL, err));
	return rc;
}

/* Filling opens the file again, which the umask or the old file's mode may not allow. */
static int write_disk(struct creation *job, struct keel_error *err)
{
	const mode_t mode = job->own_files[job->own_file_count - 1].st_mode & ACCESSPERMS;
	const mode_t needed = S_IRUSR | S_IWUSR;
	const bool lacks_access = (mode & needed) != needed;
	const int fd = job->output.fd;

	if (ftruncate(fd, (off_t)job->disk_bytes) < 0 || (lacks_access && fchmod(fd, needed) < 0))
		return fail_to_write(job, err);
	TRY(table_write(job, err));
	FOR_EACH_PART(part, job)
		TRY(format(job, part, err));
	FOR_EACH_PART(part, job)
		TRY(fill_volume(job, part, err));
	return lacks_access && fchmod(fd, mode) < 0 ? fail_to_write(job, err) : KEEL_OK;
}

static bool replaces_a_source(const struct creation *job)
{
	struct stat source;

	FOR_EACH_PART(part, job)
		if (part->tree && job->own_file_count > 1 &&
		    location_stat(&part->source, &source) == 0 && S_ISREG(source.st_mode) &&
		    path_leads_to(job->output.name, &source))
			return true;
	return false;
}

/* Another writer may have come between our two locks, and its change would be lost. */
static int check_unchanged(const struct creation *job, struct keel_error *err)
{
	const struct stat *was = &job->own_files[0];
	struct stat now;

	if (stat(job->output.name, &now) == 0 && inode_is_same(&now, was) &&
	    now.st_size == was->st_size && now.st_mtim.tv_sec == was->st_mtim.tv_sec &&
	    now.st_mtim.tv_nsec == was->st_mtim.tv_nsec)
		return KEEL_OK;
	return error_at(err, FAIL(err, KEEL_ECONFLICT, "has changed since it was read"),
			job->output.name);
}

/* The long flush comes first, so that little time passes between the last checks and the rename. */
static int commit(struct creation *job, struct keel_error *err)
{
	const bool was_read = replaces_a_source(job);
	CLEANUP(fd_drop) int lock = -1;

	sources_close(job);
	if (fdatasync(job->output.fd) < 0)
		return fail_to_write(job, err);
	TRY(lock_dest(job, &lock, err));
	if (was_read)
		TRY(check_unchanged(job, err));
	TRY(job_tx_tick(&job->reader, NULL, err));
	return explain_exists(job, output_keep(&job->output, err), err);
}

static void report_volumes(const struct creation *job)
{
	FOR_EACH_PART(part, job) {
		struct keel_volume volume = { part->number, true, part->mkfs.offset_bytes,
					      .size_bytes = part->mkfs.size_bytes };
		struct keel_volume_names names;

		text_format(volume.type, sizeof(volume.type), "%s", part->mkfs.type->name);
		ids_describe(job, part, &names);
		job->options.on_volume(job->options.context, &volume, &names);
	}
}

int keel_create(const char *path, const struct keel_new_volume *volumes, size_t volume_count,
		const struct keel_create_options *options, struct keel_create_result *result,
		struct keel_error *err)
{
	CLEANUP(creation_free) struct creation *job = HEAP_NEW(HOST_HEAP, struct creation);

	if (!job)
		return FAIL_MEMORY(err);
	job->output.name = path;
	job->output.fd = -1;
	TRY(request_take(job, volumes, volume_count, options, err));
	TRY(check_dest(job, err));
	TRY(sources_open(job, err));
	TRY(open_output(job, err));
	TRY(plan(job, err));
	TRY(write_disk(job, err));
	if (!creation_is_dry(job))
		TRY(commit(job, err));
	if (job->options.on_volume)
		report_volumes(job);
	job->result.size_bytes = job->disk_bytes;
	if (result)
		*result = job->result;
	return KEEL_OK;
}
