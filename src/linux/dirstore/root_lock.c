/*
 * root_lock.c - takes the locks in attempts. One attempt finds the longest part of the path that
 * exists, calls flock(LOCK_NB) on it and on its ancestors, checks that the path still leads there,
 * and makes the missing directories. If a lock is busy or the path has changed, it releases
 * everything, pauses and starts again.
 */
#include "linux/dirstore/root_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/entry.h"
#include "base/text.h"
#include "base/xattrs.h"
#include "linux/dirstore/ancestors.h"
#include "linux/dirstore/dirstore.h"
#include "linux/sys/errno.h"
#include "linux/sys/inode.h"
#include "linux/sys/lock_retry.h"
#include "linux/sys/runtime.h"
#include "linux/sys/xattr.h"

/* For the engine's open directories, the flush set, and the few files that are open beside them. */
enum { DESCRIPTORS_TO_WORK = 40 };

/* Not a failure: what the path names changed while it was being locked. */
#define STALE 1

struct attempt {
	struct root_lock *lock;
	const char *path;
	const struct keel_tx_options *options;
	uint32_t flags, root_mode;
	char existing[PATH_MAX]; /* the part of the path that exists */
	struct span missing; /* the rest */
	char busy[PATH_MAX]; /* after KEEL_EBUSY, the directory that is locked */
};

void root_lock_release(struct root_lock *lock, bool keep)
{
	for (size_t i = lock->dirs.count; !keep && i-- > 0;)
		if (lock->dirs.at[i].made[0])
			unlinkat(lock->dirs.at[i].fd, lock->dirs.at[i].made, AT_REMOVEDIR);
	while (lock->dirs.count)
		close(lock->dirs.at[--lock->dirs.count].fd);
	VEC_FREE(HOST_HEAP, &lock->dirs);
}

/* Each new descriptor is the lowest that is free, so all below the newest are taken. */
static int check_descriptors_left(int newest, struct keel_error *err)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0 ||
	    (rlim_t)newest + DESCRIPTORS_TO_WORK < limit.rlim_cur)
		return KEEL_OK;
	return FAIL(err, status_from_errno(EMFILE),
		    "too many open files: a transaction needs %d, and one for each directory "
		    "above its root; raise `ulimit -n`",
		    DESCRIPTORS_TO_WORK);
}

/* Open the directory `name` in `dir` and take the lock `how`, which may be 0 for none. */
static int open_and_lock(struct root_lock *lock, int dir, const char *name, int how, bool is_root,
			 struct keel_error *err)
{
	const int flags = O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
	struct locked_dir held = { 0 };

	if (!VEC_RESERVE(HOST_HEAP, &lock->dirs, 1))
		return FAIL_MEMORY(err);
	held.fd = openat(dir, name, O_RDONLY | flags);
	held.is_opath = held.fd < 0 && errno == EACCES && !is_root;
	if (held.is_opath)
		held.fd = openat(dir, name, O_PATH | flags);
	if (held.fd < 0)
		return fail_errno(err, errno, NULL);
	lock->dirs.at[lock->dirs.count++] = held;
	TRY(check_descriptors_left(held.fd, err));

	if (!how || held.is_opath || flock(held.fd, how | LOCK_NB) == 0)
		return KEEL_OK;
	return errno == EWOULDBLOCK ? KEEL_EBUSY : fail_errno(err, errno, "cannot lock it");
}

static int lock_current(struct attempt *attempt, const struct ancestors *walk, int how,
			bool is_root, struct keel_error *err)
{
	int rc = open_and_lock(attempt->lock, walk->fd, ".", how, is_root, err);

	if (rc == KEEL_EBUSY)
		ancestors_path(walk, attempt->busy);
	return rc;
}

static int root_flock_mode(const struct attempt *attempt)
{
	if (attempt->flags & DIRSTORE_UNLOCKED)
		return 0;
	return attempt->flags & DIRSTORE_OBSERVE || attempt->options->flags & KEEL_TX_DRY_RUN
		       ? LOCK_SH
		       : LOCK_EX;
}

/* Start `walk` at the longest part of the path that exists. */
static int find_existing(struct attempt *attempt, struct ancestors *walk, struct keel_error *err)
{
	struct span path = span_str(attempt->path);
	size_t len = path.len;

	if (!len || len >= sizeof(attempt->existing))
		return fail_errno(err, len ? ENAMETOOLONG : ENOENT, NULL);
	for (;;) {
		int rc;

		text_format(attempt->existing, sizeof(attempt->existing), "%.*s", (int)MAX(len, 1),
			    len ? attempt->path : ".");
		attempt->missing = span_of(path.ptr + len, path.len - len);
		rc = ancestors_begin(walk, attempt->existing, attempt->lock->use_mount_id, err);
		if (rc != KEEL_ENOENT || !len || !(attempt->options->flags & KEEL_TX_CREATE_ROOT))
			return rc;
		while (len && path.ptr[len - 1] == '/')
			len--;
		while (len && path.ptr[len - 1] != '/')
			len--;
	}
}

/* LOCK-1. With its lock held, an open transaction in an ancestor is one that was interrupted. */
static int lock_ancestors(struct attempt *attempt, struct ancestors *walk, struct keel_error *err)
{
	int rc;

	while ((rc = ancestors_next(walk, err)) > 0) {
		rc = lock_current(attempt, walk, LOCK_SH, false, err);
		if (rc != KEEL_EACCES)
			TRY(rc);
		TRY(ancestors_check_not_pending(walk, err));
	}
	return rc;
}

static void warn_of_ancestors(const struct attempt *attempt, struct ancestors *walk)
{
	struct keel_error warning;

	while (attempt->options->on_warning && ancestors_next(walk, NULL) > 0)
		if (ancestors_check_not_pending(walk, &warning) == KEEL_EPENDING)
			attempt->options->on_warning(attempt->options->context, &warning);
}

/* A transaction that ended just before we had the locks may have moved or removed it. */
static bool is_stale(const struct attempt *attempt)
{
	struct stat held;

	return fstat(attempt->lock->fd, &held) < 0 || !path_leads_to(attempt->existing, &held);
}

static int check_missing(struct span missing, struct keel_error *err)
{
	for (struct span name; path_next(&missing, &name);) {
		if (!name_is_valid(name))
			return fail_errno(err, name.len > KEEL_NAME_MAX ? ENAMETOOLONG : ENOENT,
					  NULL);
		if (name_is_private(name))
			return FAIL(err, KEEL_EINVAL, "the name " PRIVATE_NAME " is keel's own");
	}
	return KEEL_OK;
}

/* As under mkdir -p, no umask shuts us out of a directory that we have yet to fill. */
static void undo_umask(int dir, const char *name)
{
	const struct xattr_target target = { -1, .dir = dir, .name = name };
	struct stat made;

	/* For AT_SYMLINK_NOFOLLOW, glibc's fchmodat() may need /proc. */
	if (fstatat(dir, name, &made, AT_SYMLINK_NOFOLLOW) == 0 && ~made.st_mode & S_IRWXU)
		fchmodat(dir, name, (made.st_mode & ALLPERMS) | S_IRWXU,
			 xattr_target_name_is_safe(&target) ? 0 : AT_SYMLINK_NOFOLLOW);
}

/* Where SELinux is not running, mkdir(2) passes no label on. Only root can make up for that. */
static void inherit_label(int parent, int dir)
{
	char label[PATH_MAX];
	ssize_t bytes = fgetxattr(parent, XATTR_LABEL, label, sizeof(label));

	if (bytes > 0 && fgetxattr(dir, XATTR_LABEL, NULL, 0) < 0)
		fsetxattr(dir, XATTR_LABEL, label, (size_t)bytes, 0);
}

/* LOCK-3. */
static int make_missing(struct attempt *attempt, struct keel_error *err)
{
	struct root_lock *lock = attempt->lock;
	struct span rest = attempt->missing, name, ahead;
	size_t parent = 0;

	while (path_next(&rest, &name)) {
		bool is_root = !path_next(&(struct span){ rest.ptr, rest.len }, &ahead);
		char text[KEEL_NAME_MAX + 1];
		bool made;
		int rc;

		text_format(text, sizeof(text), "%.*s", SPAN_ARG(name));
		made = mkdirat(lock->fd, text,
			       is_root && attempt->root_mode ? attempt->root_mode : ACCESSPERMS) ==
		       0;
		if (!made && errno != EEXIST) {
			rc = fail_errno(err, errno, "cannot be created");
			/* A writer that had made the parent may have failed, and removed it. */
			return rc == KEEL_ENOENT && (parent || is_stale(attempt)) ? STALE : rc;
		}
		if (made)
			undo_umask(lock->fd, text);
		rc = open_and_lock(lock, lock->fd, text, is_root ? LOCK_EX : LOCK_SH, is_root, err);
		/* If another writer was quicker to lock it, it is theirs now. */
		if (rc == KEEL_EBUSY || rc == KEEL_ENOENT)
			return STALE;
		if (made)
			mem_copy(lock->dirs.at[parent].made, text, sizeof(text));
		TRY(rc);
		lock->made_root = made;
		parent = lock->dirs.count - 1;
		if (made)
			inherit_label(lock->fd, lock->dirs.at[parent].fd);
		lock->fd = lock->dirs.at[parent].fd;
	}
	return KEEL_OK;
}

static int reach_missing(struct attempt *attempt, struct keel_error *err)
{
	TRY(check_missing(attempt->missing, err));
	if (!(attempt->options->flags & KEEL_TX_DRY_RUN))
		return make_missing(attempt, err);
	attempt->lock->missing = true;
	if (!may_write_in(attempt->lock->fd, "."))
		error_set_errno(&attempt->lock->refusal, errno, "cannot be created");
	return KEEL_OK;
}

/* KEEL_OK, STALE or a failure. KEEL_EBUSY leaves `err` to the caller. */
static int try_once(struct attempt *attempt, struct keel_error *err)
{
	CLEANUP(ancestors_end) struct ancestors walk = { .fd = -1 };
	struct root_lock *lock = attempt->lock;
	bool exists;

	TRY(find_existing(attempt, &walk, err));
	exists = !attempt->missing.len;
	TRY(lock_current(attempt, &walk, exists ? root_flock_mode(attempt) : LOCK_SH, exists, err));
	lock->fd = lock->dirs.at[0].fd;
	lock->mount = walk.mount;
	if (attempt->flags & DIRSTORE_OBSERVE) {
		warn_of_ancestors(attempt, &walk);
		return KEEL_OK;
	}

	if (!exists)
		TRY(ancestors_check_not_pending(&walk, err));
	TRY(lock_ancestors(attempt, &walk, err));
	if (is_stale(attempt))
		return STALE;
	return exists ? KEEL_OK : reach_missing(attempt, err);
}

/* LOCK-2. */
int root_lock_acquire(struct root_lock *lock, const char *path,
		      const struct keel_tx_options *options, uint32_t flags, uint32_t root_mode,
		      struct keel_error *err)
{
	struct attempt attempt = {
		.lock = lock,
		.path = path,
		.options = options,
		.flags = flags,
		.root_mode = root_mode,
	};
	struct lock_retry retry = LOCK_RETRY_OF(options);
	int rc;

	do {
		*lock = (struct root_lock){ .use_mount_id = !(flags & DIRSTORE_NO_MOUNT_ID) };
		rc = try_once(&attempt, err);
		if (rc == KEEL_OK)
			return KEEL_OK;
		root_lock_release(lock, false);
		if (rc != KEEL_EBUSY)
			TRY(rc);
		rc = lock_retry_wait(&retry, rc == STALE ? NULL : attempt.busy, err);
	} while (rc == KEEL_OK);
	if (rc == KEEL_EBUSY)
		return FAIL(err, rc, "another process holds the lock on %s", attempt.busy);
	return rc;
}
