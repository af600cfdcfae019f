/* root_lock.c - finding or making a root, and locking it. */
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
	struct claim *claim;
	const char *path;
	const struct keel_tx_options *options;
	uint32_t flags, root_mode;
	char existing[PATH_MAX]; /* the part of the path that exists */
	struct span missing; /* the rest */
	char busy[PATH_MAX]; /* after KEEL_EBUSY, the directory that is locked */
};

void claim_release(struct claim *claim, bool keep)
{
	for (size_t i = claim->holds.count; !keep && i-- > 0;)
		if (claim->holds.at[i].made[0])
			unlinkat(claim->holds.at[i].fd, claim->holds.at[i].made, AT_REMOVEDIR);
	while (claim->holds.count)
		close(claim->holds.at[--claim->holds.count].fd);
	VEC_FREE(HOST_HEAP, &claim->holds);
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
static int hold(struct claim *claim, int dir, const char *name, int how, bool is_root,
		struct keel_error *err)
{
	const int flags = O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
	struct hold held = { 0 };

	if (!VEC_RESERVE(HOST_HEAP, &claim->holds, 1))
		return FAIL_MEMORY(err);
	held.fd = openat(dir, name, O_RDONLY | flags);
	held.is_opath = held.fd < 0 && errno == EACCES && !is_root;
	if (held.is_opath)
		held.fd = openat(dir, name, O_PATH | flags);
	if (held.fd < 0)
		return fail_errno(err, errno, NULL);
	claim->holds.at[claim->holds.count++] = held;
	TRY(check_descriptors_left(held.fd, err));

	if (!how || held.is_opath || flock(held.fd, how | LOCK_NB) == 0)
		return KEEL_OK;
	return errno == EWOULDBLOCK ? KEEL_EBUSY : fail_errno(err, errno, "cannot lock it");
}

static int hold_present(struct attempt *attempt, const struct ascent *walk, int how, bool is_root,
			struct keel_error *err)
{
	int rc = hold(attempt->claim, walk->fd, ".", how, is_root, err);

	if (rc == KEEL_EBUSY)
		ascent_path(walk, attempt->busy);
	return rc;
}

static int root_lock(const struct attempt *attempt)
{
	if (attempt->flags & DIRECTORY_UNLOCKED)
		return 0;
	return attempt->flags & DIRECTORY_OBSERVE || attempt->options->flags & KEEL_TX_DRY_RUN
		       ? LOCK_SH
		       : LOCK_EX;
}

/* Start `walk` at the longest part of the path that exists. */
static int find_existing(struct attempt *attempt, struct ascent *walk, struct keel_error *err)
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
		rc = ascent_begin(walk, attempt->existing, attempt->claim->use_mount_id, err);
		if (rc != KEEL_ENOENT || !len || !(attempt->options->flags & KEEL_TX_CREATE_ROOT))
			return rc;
		while (len && path.ptr[len - 1] == '/')
			len--;
		while (len && path.ptr[len - 1] != '/')
			len--;
	}
}

/* LOCK-1. With its lock held, an open transaction in an ancestor is one that was interrupted. */
static int hold_ancestors(struct attempt *attempt, struct ascent *walk, struct keel_error *err)
{
	int rc;

	while ((rc = ascent_next(walk, err)) > 0) {
		rc = hold_present(attempt, walk, LOCK_SH, false, err);
		if (rc != KEEL_EACCES)
			TRY(rc);
		TRY(ascent_check_settled(walk, err));
	}
	return rc;
}

static void warn_of_ancestors(const struct attempt *attempt, struct ascent *walk)
{
	struct keel_error warning;

	while (attempt->options->on_warning && ascent_next(walk, NULL) > 0)
		if (ascent_check_settled(walk, &warning) == KEEL_EPENDING)
			attempt->options->on_warning(attempt->options->context, &warning);
}

/* A transaction that ended just before we had the locks may have moved or removed it. */
static bool is_stale(const struct attempt *attempt)
{
	struct stat held;

	return fstat(attempt->claim->fd, &held) < 0 || !path_leads_to(attempt->existing, &held);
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
	const struct xattr_target holder = { -1, .dir = dir, .name = name };
	struct stat made;

	/* For AT_SYMLINK_NOFOLLOW, glibc's fchmodat() may need /proc. */
	if (fstatat(dir, name, &made, AT_SYMLINK_NOFOLLOW) == 0 && ~made.st_mode & S_IRWXU)
		fchmodat(dir, name, (made.st_mode & ALLPERMS) | S_IRWXU,
			 xattr_target_name_is_safe(&holder) ? 0 : AT_SYMLINK_NOFOLLOW);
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
	struct claim *claim = attempt->claim;
	struct span rest = attempt->missing, name, ahead;
	size_t parent = 0;

	while (path_next(&rest, &name)) {
		bool is_root = !path_next(&(struct span){ rest.ptr, rest.len }, &ahead);
		char text[KEEL_NAME_MAX + 1];
		bool made;
		int rc;

		text_format(text, sizeof(text), "%.*s", SPAN_ARG(name));
		made = mkdirat(claim->fd, text,
			       is_root && attempt->root_mode ? attempt->root_mode : ACCESSPERMS) ==
		       0;
		if (!made && errno != EEXIST) {
			rc = fail_errno(err, errno, "cannot be created");
			/* A writer that had made the parent may have failed, and removed it. */
			return rc == KEEL_ENOENT && (parent || is_stale(attempt)) ? STALE : rc;
		}
		if (made)
			undo_umask(claim->fd, text);
		rc = hold(claim, claim->fd, text, is_root ? LOCK_EX : LOCK_SH, is_root, err);
		/* If another writer was quicker to lock it, it is theirs now. */
		if (rc == KEEL_EBUSY || rc == KEEL_ENOENT)
			return STALE;
		if (made)
			mem_copy(claim->holds.at[parent].made, text, sizeof(text));
		TRY(rc);
		claim->made_root = made;
		parent = claim->holds.count - 1;
		if (made)
			inherit_label(claim->fd, claim->holds.at[parent].fd);
		claim->fd = claim->holds.at[parent].fd;
	}
	return KEEL_OK;
}

static int reach_missing(struct attempt *attempt, struct keel_error *err)
{
	TRY(check_missing(attempt->missing, err));
	if (!(attempt->options->flags & KEEL_TX_DRY_RUN))
		return make_missing(attempt, err);
	attempt->claim->missing = true;
	if (!may_write_in(attempt->claim->fd, "."))
		error_set_errno(&attempt->claim->refusal, errno, "cannot be created");
	return KEEL_OK;
}

/* KEEL_OK, STALE or a failure. KEEL_EBUSY leaves `err` to the caller. */
static int try_once(struct attempt *attempt, struct keel_error *err)
{
	CLEANUP(ascent_end) struct ascent walk = { .fd = -1 };
	struct claim *claim = attempt->claim;
	bool exists;

	TRY(find_existing(attempt, &walk, err));
	exists = !attempt->missing.len;
	TRY(hold_present(attempt, &walk, exists ? root_lock(attempt) : LOCK_SH, exists, err));
	claim->fd = claim->holds.at[0].fd;
	claim->mount = walk.mount;
	if (attempt->flags & DIRECTORY_OBSERVE) {
		warn_of_ancestors(attempt, &walk);
		return KEEL_OK;
	}

	if (!exists)
		TRY(ascent_check_settled(&walk, err));
	TRY(hold_ancestors(attempt, &walk, err));
	if (is_stale(attempt))
		return STALE;
	return exists ? KEEL_OK : reach_missing(attempt, err);
}

/* LOCK-2. */
int claim_take(struct claim *claim, const char *path, const struct keel_tx_options *options,
	       uint32_t flags, uint32_t root_mode, struct keel_error *err)
{
	struct attempt attempt = {
		.claim = claim,
		.path = path,
		.options = options,
		.flags = flags,
		.root_mode = root_mode,
	};
	struct lock_retry retry = LOCK_RETRY_OF(options);
	int rc;

	do {
		*claim = (struct claim){ .use_mount_id = !(flags & DIRECTORY_NO_MOUNT_ID) };
		rc = try_once(&attempt, err);
		if (rc == KEEL_OK)
			return KEEL_OK;
		claim_release(claim, false);
		if (rc != KEEL_EBUSY)
			TRY(rc);
		rc = lock_retry_wait(&retry, rc == STALE ? NULL : attempt.busy, err);
	} while (rc == KEEL_OK);
	if (rc == KEEL_EBUSY)
		return FAIL(err, rc, "another process holds the lock on %s", attempt.busy);
	return rc;
}
