/*
 * output_file.c - writes a file that has no name yet (O_TMPFILE), then calls fsync(), links it into
 * place, and flushes the directory. So the name never holds half a file, and a kill leaves nothing.
 *
 * Linux cannot link over a name. To replace a file, the new one has a temporary name from its
 * link() to its rename(). If a kill leaves that, the next replacement removes it. On a filesystem
 * without O_TMPFILE, the file has a temporary name from the start.
 *
 * A destination that exists and is not a regular file, such as a FIFO, is written in place.
 */
#include "output/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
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

#define BRIEF_SUFFIX ".keel-new"

static void name_temp(struct output *output, const char *suffix)
{
	const char *slash = strrchr(output->path, '/'), *name = slash ? slash + 1 : output->path;
	size_t kept_bytes = strnlen(name, NAME_MAX - strlen(suffix));

	snprintf(output->temp_path, sizeof(output->temp_path), "%.*s%s",
		 (int)(name + kept_bytes - output->path), output->path, suffix);
}

static void name_temp_at_random(struct output *output)
{
	uint64_t number = (uint64_t)getpid();
	char suffix[16];

	/* If this fails, the name is only easier to guess. */
	IGNORE(getrandom(&number, sizeof(number), GRND_NONBLOCK));
	snprintf(suffix, sizeof(suffix), ".%012" PRIx64, number & 0xffffffffffff);
	name_temp(output, suffix);
}

struct fd_path {
	char text[32];
};

static struct fd_path path_of_fd(int fd)
{
	struct fd_path path;

	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
	return path;
}

static int open_directory(const struct output *output, int flags, mode_t mode)
{
	char path[sizeof(output->path)];

	memcpy(path, output->path, sizeof(path));
	return open(dirname(path), flags | O_CLOEXEC, mode);
}

/* Without /proc, an ordinary user could not give it a name. */
static int open_nameless(const struct output *output, mode_t mode)
{
	int fd = open_directory(output, O_TMPFILE | O_RDWR, mode);

	if (fd < 0 || access(path_of_fd(fd).text, F_OK) == 0)
		return fd;
	close(fd);
	return -1;
}

/* `old` is the file that it is to replace, or NULL. */
static int open_temp(struct output *output, const struct stat *old)
{
	mode_t mode = old ? old->st_mode & ACCESSPERMS : DEFFILEMODE;
	int fd;

	if (!realpath(output->name, output->path))
		snprintf(output->path, sizeof(output->path), "%s", output->name);
	if (!*output->path || strchr(output->path, 0)[-1] == '/') {
		errno = ENOENT;
		return -1;
	}
	fd = open_nameless(output, mode);
	if (fd < 0) {
		name_temp_at_random(output);
		fd = open(output->temp_path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	}
	if (fd < 0)
		output->temp_path[0] = 0;
	else if (old)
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
	struct stat old;
	bool exists = stat(output->name, &old) == 0;

	if (exists && output->must_be_new)
		return fail_exists(output, err);
	output->is_in_place = exists && !S_ISREG(old.st_mode);
	if (!exists)
		output->fd = errno == ENOENT ? open_temp(output, NULL) : -1;
	else if (output->is_in_place)
		output->fd = open(output->name, O_WRONLY | O_CLOEXEC);
	else if (old.st_size && output->never_replaces && !is_superseded(output, &old))
		return fail_exists(output, err);
	else
		output->fd = open_temp(output, &old);
	return output->fd < 0 ? fail_system(err, errno, output->name, "cannot create it") : KEEL_OK;
}

/* A directory that may not be read cannot be opened for fsync(), so then use syncfs(). */
static int flush_directory(struct output *output)
{
	int dir = open_directory(output, O_RDONLY, 0);

	output->temp_path[0] = 0;
	if (dir < 0)
		return syncfs(output->fd);
	close(output->fd);
	output->fd = dir; /* for output_drop() to close */
	return fsync(dir);
}

/* An empty file or a dangling symlink. Unless `locked` is -1, it must still be that file. */
static bool is_placeholder(const struct output *output, int locked)
{
	struct stat now, opened;

	if (output->must_be_new)
		return lstat(output->path, &now) < 0 && errno == ENOENT;
	if (stat(output->path, &now) < 0)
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
	    is_placeholder(output, old)) {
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

static int link_as(const struct output *output, const char *path)
{
	return linkat(AT_FDCWD, path_of_fd(output->fd).text, AT_FDCWD, path, AT_SYMLINK_FOLLOW);
}

/* A live process holds a lock on the file that it has at this name. */
static void remove_leftover(const char *path)
{
	int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat locked;

	if (fd < 0)
		return;
	if (flock(fd, LOCK_EX | LOCK_NB) == 0 && fstat(fd, &locked) == 0 && locked.st_nlink)
		unlink(path);
	close(fd);
}

static int link_as_temp(struct output *output)
{
	if (!output->never_replaces && flock(output->fd, LOCK_SH | LOCK_NB) == 0) {
		name_temp(output, BRIEF_SUFFIX);
		remove_leftover(output->temp_path);
		if (link_as(output, output->temp_path) == 0)
			return 0;
	}
	name_temp_at_random(output);
	if (link_as(output, output->temp_path) == 0)
		return 0;
	output->temp_path[0] = 0;
	return -1;
}

static int put_in_place(struct output *output)
{
	if (output->temp_path[0])
		return rename_into_place(output);
	if (link_as(output, output->path) == 0)
		return 0;
	return errno == EEXIST && link_as_temp(output) == 0 ? rename_into_place(output) : -1;
}

int output_keep(struct output *output, struct keel_error *err)
{
	if (output->is_in_place)
		return KEEL_OK;
	if (fsync(output->fd) == 0 && put_in_place(output) == 0 && flush_directory(output) == 0)
		return KEEL_OK;
	return errno == EEXIST ? fail_exists(output, err)
			       : fail_system(err, errno, output->name, "cannot write it");
}
