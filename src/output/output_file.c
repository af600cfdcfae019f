/*
 * output_file.c - writes an archive under a temporary name from mkostemp(), then calls fsync(),
 * renames it into place, and flushes the directory. So the final name never holds half an
 * archive.
 *
 * A destination that exists and is not a regular file, such as a FIFO, is written in place.
 */
#include "output/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "output/fail.h"

void output_drop(struct output *output)
{
	if (output->fd >= 0)
		close(output->fd);
	if (output->temp_path[0])
		unlink(output->temp_path);
}

#define TEMP_SUFFIX ".XXXXXX"

static int open_temp(struct output *output, mode_t mode)
{
	const char *slash, *name;
	size_t kept_bytes;
	int fd;

	if (!realpath(output->name, output->path))
		snprintf(output->path, sizeof(output->path), "%s", output->name);
	slash = strrchr(output->path, '/');
	name = slash ? slash + 1 : output->path;
	kept_bytes = strnlen(name, NAME_MAX - strlen(TEMP_SUFFIX));
	snprintf(output->temp_path, sizeof(output->temp_path), "%.*s" TEMP_SUFFIX,
		 (int)(name + kept_bytes - output->path), output->path);
	fd = mkostemp(output->temp_path, O_CLOEXEC);
	if (fd < 0)
		output->temp_path[0] = 0;
	else
		fchmod(fd, mode);
	return fd;
}

static int fail_exists(const struct output *output, struct keel_error *err)
{
	return fail(err, KEEL_EEXIST, output->name,
		    "already exists, and what it holds would be lost unless it is moved away");
}

static bool is_superseded(const struct output *output, const struct stat *file)
{
	const struct stat *was = output->superseded;

	return was && file->st_dev == was->st_dev && file->st_ino == was->st_ino &&
	       file->st_size == was->st_size && file->st_mtim.tv_sec == was->st_mtim.tv_sec &&
	       file->st_mtim.tv_nsec == was->st_mtim.tv_nsec;
}

int output_check_writable(const char *name, struct keel_error *err)
{
	char path[PATH_MAX];
	struct stat old;
	bool in_place = stat(name, &old) == 0 && !S_ISREG(old.st_mode);

	if (!realpath(name, path))
		snprintf(path, sizeof(path), "%s", name);
	if (eaccess(in_place ? name : dirname(path), in_place ? W_OK : W_OK | X_OK) < 0)
		return fail_system(err, errno, name, "cannot create it");
	return KEEL_OK;
}

int output_open(struct output *output, struct keel_error *err)
{
	mode_t mask = umask(0);
	struct stat old;

	umask(mask);
	if (stat(output->name, &old) < 0)
		output->fd = errno == ENOENT ? open_temp(output, DEFFILEMODE & ~mask) : -1;
	else if (S_ISREG(old.st_mode) && old.st_size && output->never_replaces &&
		 !is_superseded(output, &old))
		return fail_exists(output, err);
	else if (S_ISREG(old.st_mode))
		output->fd = open_temp(output, old.st_mode & ACCESSPERMS);
	else
		output->fd = open(output->name, O_WRONLY | O_CLOEXEC);
	return output->fd < 0 ? fail_system(err, errno, output->name, "cannot create it") : KEEL_OK;
}

/* A directory that may not be read cannot be opened for fsync(), so then use syncfs(). */
static int flush_directory(struct output *output)
{
	int dir = open(dirname(output->temp_path), O_RDONLY | O_CLOEXEC);

	output->temp_path[0] = 0;
	if (dir < 0)
		return syncfs(output->fd);
	close(output->fd);
	output->fd = dir; /* for output_drop() to close */
	return fsync(dir);
}

/* An empty file or a dangling symlink. Unless `locked` is -1, it must still be that file. */
static bool is_placeholder(const char *path, int locked)
{
	struct stat now, opened;

	if (stat(path, &now) < 0)
		return errno == ENOENT;
	return S_ISREG(now.st_mode) && !now.st_size &&
	       (fstat(locked, &opened) < 0 ||
		(now.st_dev == opened.st_dev && now.st_ino == opened.st_ino));
}

/*
 * The superseded file is under its readers' shared locks, so it cannot be locked. Exchanging the
 * two shows which file had the name, and another process's is put back.
 */
static int replace_superseded(const struct output *output)
{
	struct stat old;

	if (renameat2(AT_FDCWD, output->temp_path, AT_FDCWD, output->path, RENAME_EXCHANGE) < 0)
		return errno == EINVAL ? rename(output->temp_path, output->path) : -1;
	if (stat(output->temp_path, &old) == 0 && is_superseded(output, &old))
		return unlink(output->temp_path);
	if (renameat2(AT_FDCWD, output->temp_path, AT_FDCWD, output->path, RENAME_EXCHANGE) == 0)
		errno = EEXIST;
	return -1;
}

/* The lock keeps two processes from both finding it empty. */
static int replace_placeholder(const struct output *output)
{
	int old = open(output->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC), result = -1,
	    errnum = EEXIST;

	if ((old < 0 || flock(old, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) &&
	    is_placeholder(output->path, old)) {
		result = rename(output->temp_path, output->path);
		errnum = errno;
	}
	if (old >= 0)
		close(old);
	errno = errnum;
	return result;
}

/* NFS has no RENAME_NOREPLACE, and some filesystems have no links either. */
static int rename_into_place(const struct output *output)
{
	struct stat old;

	if (!output->never_replaces)
		return rename(output->temp_path, output->path);
	if (stat(output->path, &old) == 0 && is_superseded(output, &old))
		return replace_superseded(output);
	if (renameat2(AT_FDCWD, output->temp_path, AT_FDCWD, output->path, RENAME_NOREPLACE) == 0)
		return 0;
	if (errno != EEXIST && link(output->temp_path, output->path) == 0)
		return unlink(output->temp_path);
	return replace_placeholder(output);
}

int output_keep(struct output *output, struct keel_error *err)
{
	if (!output->temp_path[0] || (fsync(output->fd) == 0 && rename_into_place(output) == 0 &&
				      flush_directory(output) == 0))
		return KEEL_OK;
	return errno == EEXIST ? fail_exists(output, err)
			       : fail_system(err, errno, output->name, "cannot write the archive");
}
