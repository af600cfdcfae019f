/* holder.c - reading an inode's xattrs into a set. */
#include "linux/holder.h"

#include <errno.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/text.h"
#include "base/xattrs.h"
#include "linux/host.h"

const char *proc_path(struct proc_path *path, int fd, const char *name)
{
	text_format(path->text, sizeof(path->text), PROC_FD "/%d%s%s", fd, name ? "/" : "",
		    name ? name : "");
	return path->text;
}

ssize_t holder_query(const struct holder *holder, const char *name, void *out, size_t room)
{
	const char *path = holder->path.text;

	if (holder->fd >= 0)
		return name ? fgetxattr(holder->fd, name, out, room)
			    : flistxattr(holder->fd, out, room);
	if (holder->follow)
		return name ? getxattr(path, name, out, room) : listxattr(path, out, room);
	return name ? lgetxattr(path, name, out, room) : llistxattr(path, out, room);
}

/* holder_query() into a heap buffer. Returns 0 or an errno. */
static int fetch(const struct holder *holder, const char *name, struct buf *out)
{
	ssize_t bytes = 0;

	buf_reset(out);
	for (size_t room = 256; buf_extend(out, room - out->len); room = XATTR_SIZE_MAX) {
		bytes = holder_query(holder, name, out->ptr, room);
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

int holder_read(const struct holder *holder, struct buf *out, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf names = buf_on(HOST_HEAP);
	CLEANUP(buf_free) struct buf value = buf_on(HOST_HEAP);
	int errnum = fetch(holder, NULL, &names);

	if (errnum == ENOTSUP)
		return KEEL_OK;
	if (errnum)
		return fail_errno(err, errnum,
				  holder->fd < 0 ? "cannot list its xattrs through /proc"
						 : "cannot list its xattrs");
	for (size_t at = 0; at < names.len;) {
		const char *name = (const char *)names.ptr + at;

		at += strlen(name) + 1;
		/* XFS shows root its ACLs a second time, in their form on the disk. */
		if (span_starts_with(span_str(name), "trusted.SGI_ACL_"))
			continue;
		errnum = fetch(holder, name, &value);
		if (errnum && errnum != ENODATA)
			return fail_xattr(err, errnum, "read", name);
		if (!errnum)
			TRY(xattrs_add(out, span_str(name), buf_span(&value), err));
	}
	return xattrs_sort(out, err);
}
