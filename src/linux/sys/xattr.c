/*
 * xattr.c - chooses among fgetxattr(), getxattr() and lgetxattr(), and likewise for list, set and
 * remove, according to how the inode can be reached. Also reads all of an inode's xattrs into a
 * sorted set (base/xattrs.h).
 */
#include "linux/sys/xattr.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/text.h"
#include "base/xattrs.h"
#include "linux/sys/chdir_call.h"
#include "linux/sys/errno.h"
#include "linux/sys/fakeroot.h"
#include "linux/sys/runtime.h"

struct request {
	enum { LIST, GET, SET, REMOVE } verb;
	const char *name;
	void *out;
	const void *value;
	size_t bytes;
	const char *path;
};

const char *proc_path(struct proc_path *path, int fd, const char *name)
{
	text_format(path->text, sizeof(path->text), PROC_FD "/%d%s%s", fd, name ? "/" : "",
		    name ? name : "");
	return path->text;
}

bool proc_works(void)
{
	struct statfs usage;

	return statfs(PROC_FD, &usage) == 0 && usage.f_type == PROC_SUPER_MAGIC;
}

bool xattr_target_name_is_safe(const struct xattr_target *target)
{
	struct stat dir;

	/* Under an ACL the group's bits are its mask, which bounds every named user too. */
	return !target->name || (real_fstatat(target->dir, "", &dir, AT_EMPTY_PATH) == 0 &&
				 !(dir.st_mode & (S_IWGRP | S_IWOTH)) &&
				 (dir.st_uid == real_euid() || dir.st_uid == 0));
}

/* The four calls, in the family that has this prefix. */
#define PERFORM(prefix, file, r)                                                           \
	((r)->verb == LIST  ? prefix##listxattr(file, (r)->out, (r)->bytes)                \
	 : (r)->verb == GET ? prefix##getxattr(file, (r)->name, (r)->out, (r)->bytes)      \
	 : (r)->verb == SET ? prefix##setxattr(file, (r)->name, (r)->value, (r)->bytes, 0) \
			    : prefix##removexattr(file, (r)->name))

static ssize_t perform_by_name(const void *context)
{
	const struct request *request = context;

	return PERFORM(l, request->path, request);
}

static ssize_t perform_through_proc(const struct xattr_target *target, struct request request)
{
	struct proc_path path;

	if (target->fd >= 0)
		return PERFORM(, proc_path(&path, target->fd, NULL), &request);
	request.path = proc_path(&path, target->dir, target->name);
	return perform_by_name(&request);
}

static ssize_t perform(const struct xattr_target *target, struct request request)
{
	ssize_t result;

	if (target->fd >= 0 && !target->is_opath)
		return PERFORM(f, target->fd, &request);
	result = perform_through_proc(target, request);
	if (result >= 0 || errno != ENOENT)
		return result;
	if (proc_works() || (request.verb >= SET && !xattr_target_name_is_safe(target))) {
		errno = ENOENT;
		return -1;
	}
	request.path = target->name ? target->name : ".";
	return chdir_call(target->dir, perform_by_name, &request);
}

ssize_t xattr_query(const struct xattr_target *target, const char *name, void *out, size_t room)
{
	return perform(target, (struct request){ name ? GET : LIST, name, out, .bytes = room });
}

ssize_t xattr_change(const struct xattr_target *target, const char *name, const struct span *value)
{
	if (!value)
		return perform(target, (struct request){ REMOVE, .name = name });
	return perform(target,
		       (struct request){ SET, name, .value = value->ptr, .bytes = value->len });
}

/* xattr_query() into a heap buffer. Returns 0 or an errno. */
static int fetch(const struct xattr_target *target, const char *name, struct buf *out)
{
	ssize_t bytes = 0;

	buf_reset(out);
	for (size_t room = 256; buf_extend(out, room - out->len); room = XATTR_SIZE_MAX) {
		bytes = xattr_query(target, name, out->ptr, room);
		if (bytes >= 0)
			out->len = (size_t)bytes;
		if (bytes >= 0 || errno != ERANGE || room == XATTR_SIZE_MAX)
			return bytes < 0 ? errno : 0;
	}
	return ENOMEM;
}

int fail_xattr(struct keel_error *err, int errnum, const char *verb, const char *name)
{
	int rc = fail_errno(err, errnum, NULL);

	error_prefix(err, "cannot %s the xattr %s", verb, name);
	return rc;
}

static bool is_unsupported(int errnum)
{
	return errnum == ENOTSUP || errnum == ENOSYS;
}

/*
 * Whether the failure is permanent and not an I/O error. E2BIG and ERANGE mean that the result is
 * too large for the system call. EOVERFLOW and EINVAL mean a capability of another user namespace.
 */
static bool is_unreadable(int errnum)
{
	return errnum == EACCES || errnum == EPERM || errnum == E2BIG || errnum == ERANGE ||
	       errnum == EOVERFLOW || errnum == EINVAL;
}

/* Without its ACL, a file's group would get all that the ACL's mask allows to anyone. */
static bool may_leave_out(const char *name, int errnum, const int *unread)
{
	return is_unsupported(errnum) ||
	       (unread && is_unreadable(errnum) && strcmp(name, XATTR_ACL_ACCESS) != 0);
}

int xattr_read_all(const struct xattr_target *target, struct buf *out, int *unread,
		   struct keel_error *err)
{
	CLEANUP(buf_free) struct buf names = buf_on(HOST_HEAP);
	CLEANUP(buf_free) struct buf value = buf_on(HOST_HEAP);
	int errnum = fetch(target, NULL, &names);

	if (is_unsupported(errnum))
		return KEEL_OK;
	if (unread && is_unreadable(errnum)) {
		*unread = errnum;
		return KEEL_OK;
	}
	if (errnum)
		return fail_errno(err, errnum, "cannot list its xattrs");
	for (size_t at = 0; at < names.len;) {
		const char *name = (const char *)names.ptr + at;

		at += strlen(name) + 1;
		/* XFS shows root its ACLs a second time, in their form on the disk. */
		if (span_starts_with(span_str(name), "trusted.SGI_ACL_"))
			continue;
		errnum = fetch(target, name, &value);
		if (errnum == ENODATA)
			continue;
		if (!errnum)
			TRY(xattrs_add(out, span_str(name), buf_span(&value), err));
		else if (!may_leave_out(name, errnum, unread))
			return fail_xattr(err, errnum, "read", name);
		else if (unread)
			*unread = errnum;
	}
	return xattrs_sort(out, err);
}
