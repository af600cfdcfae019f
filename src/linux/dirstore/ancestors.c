/*
 * ancestors.c - climbs with openat("..") until the mount changes, and looks in each ancestor's
 * .keel directory for the workspace of a pending transaction.
 */
#include "linux/dirstore/ancestors.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/entry.h"
#include "base/text.h"
#include "linux/dirstore/dirstore.h"
#include "linux/sys/errno.h"
#include "linux/sys/fakeroot.h"
#include "linux/sys/fd.h"
#include "tx/engine.h"

int ancestors_begin(struct ancestors *walk, const char *path, bool use_mount_id,
		    struct keel_error *err)
{
	struct statx stat;

	*walk = (struct ancestors){ .start = path, .use_mount_id = use_mount_id };
	walk->fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (walk->fd < 0 || mount_stat(walk->fd, NULL, use_mount_id, &stat, &walk->mount) < 0)
		return fail_errno(err, errno, NULL);
	walk->inode = stat.stx_ino;
	return KEEL_OK;
}

void ancestors_end(struct ancestors *walk)
{
	fd_drop(&walk->fd);
}

int ancestors_next(struct ancestors *walk, struct keel_error *err)
{
	CLEANUP(fd_drop) int fd = openat(walk->fd, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct mount_identity mount;
	struct statx stat;

	if (fd < 0 || mount_stat(fd, NULL, walk->use_mount_id, &stat, &mount) < 0)
		return errno == EACCES || errno == ENOENT ? 0 : fail_errno(err, errno, NULL);
	if (!mount_equal(mount, walk->mount) || stat.stx_ino == walk->inode)
		return 0;
	fd_drop(&walk->fd);
	walk->fd = fd_take(&fd);
	walk->inode = stat.stx_ino;
	walk->height++;
	return 1;
}

const char *ancestors_path(const struct ancestors *walk, char path[PATH_MAX])
{
	char climb[PATH_MAX];
	size_t len = text_format(climb, sizeof(climb), "%s", walk->start);

	for (size_t i = 0; i < walk->height; i++)
		len += text_format(climb + len, sizeof(climb) - len, "/..");
	if (!realpath(climb, path))
		mem_copy(path, climb, len + 1);
	return path;
}

/* 1, 0, or -1 with errno. An unreadable .keel is root's, and exists only while it is in use. */
static int holds_pending(int dir)
{
	int fd = openat(dir, PRIVATE_NAME, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;
	bool pending = false;

	if (!listing) {
		fd_drop(&fd);
		return errno == EACCES ? 1 : errno == ENOENT ? 0 : -1;
	}
	while (!pending && (entry = readdir(listing)))
		pending = span_starts_with(span_str(entry->d_name), PENDING_PREFIX);
	closedir(listing);
	return pending;
}

int ancestors_check_not_pending(const struct ancestors *walk, struct keel_error *err)
{
	char path[PATH_MAX];
	struct stat stat;
	int pending;

	if (real_fstatat(walk->fd, PRIVATE_NAME, &stat, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT || errno == EACCES ? KEEL_OK : fail_errno(err, errno, NULL);
	/* Another user's .keel is ignored, or anyone could block us by planting one in /tmp. */
	if (!S_ISDIR(stat.st_mode) || (stat.st_uid != real_euid() && stat.st_uid != 0))
		return KEEL_OK;

	pending = holds_pending(walk->fd);
	if (pending <= 0)
		return pending ? fail_errno(err, errno, NULL) : KEEL_OK;
	return FAIL_REASON(err, KEEL_EPENDING,
			   stat.st_uid == real_euid() ? KEEL_REASON_PENDING
						      : KEEL_REASON_PENDING_AS_ROOT,
			   "a transaction is pending in %s", ancestors_path(walk, path));
}

int dirstore_check_not_pending(const char *path, struct keel_error *err)
{
	CLEANUP(ancestors_end) struct ancestors walk = { .fd = -1 };
	char resolved[PATH_MAX];
	int rc = ancestors_begin(&walk, path, true, err);

	if (rc == KEEL_ENOTDIR && realpath(path, resolved))
		rc = ancestors_begin(&walk, dirname(resolved), true, err);
	TRY(rc);
	do {
		TRY(ancestors_check_not_pending(&walk, err));
		rc = ancestors_next(&walk, err);
	} while (rc > 0);
	return rc;
}
