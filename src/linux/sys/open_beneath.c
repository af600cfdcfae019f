/*
 * open_beneath.c - openat2() with RESOLVE_BENEATH, and a fallback for where that call is missing.
 *
 * The fallback gives the kernel one name at a time, always with O_NOFOLLOW, so a symlink that
 * appears after its readlinkat() makes the open fail. It keeps every directory on the path open and
 * takes ".." from that stack, because after a rename the real ".." could lead outside.
 */
#include "linux/sys/open_beneath.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/resolver.h"
#include "base/text.h"
#include "base/vec.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"
#include "linux/sys/runtime.h"

enum { MAX_TRIES = 100 };

struct confined_walk {
	struct resolver resolver;
	int top, flags;
	VEC(int) dirs; /* from below `top` down to the current directory */
	int fd; /* the result, once the last component is open */
	int errnum; /* why a callback failed: statuses are coarser than errno */
	char target[PATH_MAX];
	size_t target_bytes;
};

static struct confined_walk *walk_of(struct resolver *resolver)
{
	return CONTAINER_OF(resolver, struct confined_walk, resolver);
}

static void walk_free(struct confined_walk *walk)
{
	int errnum = errno;

	while (walk->dirs.count)
		fd_drop(&walk->dirs.at[--walk->dirs.count]);
	VEC_FREE(HOST_HEAP, &walk->dirs);
	errno = errnum;
}

static int walk_fail(struct confined_walk *walk, int errnum)
{
	walk->errnum = errnum;
	return status_from_errno(errnum);
}

static int current_dir(const struct confined_walk *walk)
{
	return walk->dirs.count ? walk->dirs.at[walk->dirs.count - 1] : walk->top;
}

static int enter_dir(struct confined_walk *walk, const char *name)
{
	int fd;

	if (!VEC_RESERVE(HOST_HEAP, &walk->dirs, 1))
		return walk_fail(walk, ENOMEM);
	fd = openat(current_dir(walk), name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return walk_fail(walk, errno);
	walk->dirs.at[walk->dirs.count++] = fd;
	return KEEL_OK;
}

/* One readlinkat() both recognizes a symlink and reads it, so the two cannot disagree. */
static int on_lookup(struct resolver *resolver, const struct path_component *component,
		     bool *follow, struct keel_error *err)
{
	struct confined_walk *walk = walk_of(resolver);
	char name[PATH_MAX];
	ssize_t len;

	text_format(name, sizeof(name), "%.*s", SPAN_ARG(component->name));
	len = readlinkat(current_dir(walk), name, walk->target, sizeof(walk->target) - 1);
	if (len >= 0) {
		walk->target_bytes = (size_t)len;
		*follow = true;
		return KEEL_OK;
	}
	if (component->slash_follows)
		return enter_dir(walk, name);
	walk->fd = openat(current_dir(walk), name, walk->flags | O_NOFOLLOW);
	return walk->fd < 0 ? walk_fail(walk, errno) : KEEL_OK;
}

static int on_readlink(struct resolver *resolver, struct span *target, struct keel_error *err)
{
	struct confined_walk *walk = walk_of(resolver);

	*target = span_of(walk->target, walk->target_bytes);
	return target->len ? KEEL_OK : walk_fail(walk, ENOENT);
}

static int on_parent(struct resolver *resolver, struct keel_error *err)
{
	struct confined_walk *walk = walk_of(resolver);

	if (!walk->dirs.count)
		return walk_fail(walk, EXDEV);
	fd_drop(&walk->dirs.at[--walk->dirs.count]);
	return KEEL_OK;
}

static int on_root(struct resolver *resolver, struct span *path, struct keel_error *err)
{
	return walk_fail(walk_of(resolver), EXDEV);
}

static const struct resolver_ops confined_ops = {
	.lookup = on_lookup,
	.readlink = on_readlink,
	.to_parent = on_parent,
	.to_root = on_root,
};

static int walk_path(struct confined_walk *walk, struct span path)
{
	if (!path.len)
		return walk_fail(walk, ENOENT);
	if (path.ptr[0] != '/' && path.len >= PATH_MAX)
		return walk_fail(walk, ENAMETOOLONG);
	return resolver_walk(&walk->resolver, path, NULL);
}

static int open_by_components(int dir, const char *path, int flags)
{
	char pending[PATH_MAX - 1];
	CLEANUP(walk_free)
	struct confined_walk walk = {
		.resolver = { &confined_ops, buf_fixed(pending, sizeof(pending)) },
		.top = dir,
		.flags = flags,
		.fd = -1,
	};
	int rc = walk_path(&walk, span_str(path));

	if (rc < 0) {
		errno = walk.errnum ? walk.errnum : status_to_errno(rc);
		return -1;
	}
	/* Nothing is open yet if the path ended in "/", "." or "..". */
	return walk.fd >= 0 ? walk.fd : openat(current_dir(&walk), ".", flags);
}

int open_beneath(int dir, const char *path, int flags)
{
	struct open_how how = { .flags = (unsigned)flags, .resolve = RESOLVE_BENEATH };
	int fd, tries = 0;

	/* EAGAIN: a rename elsewhere kept the kernel from proving that a ".." stays inside. */
	do
		fd = (int)syscall(SYS_openat2, dir, path, &how, sizeof(how));
	while (fd < 0 && errno == EAGAIN && ++tries < MAX_TRIES);
	return fd < 0 && errno_may_be_filtered(errno) ? open_by_components(dir, path, flags) : fd;
}
