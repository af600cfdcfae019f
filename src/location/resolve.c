/* resolve.c - following a path's symlinks one name at a time, as no transaction does. */
#include "location/resolve.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/entry.h"
#include "base/text.h"
#include "linux/sys/host.h"
#include "linux/sys/inode.h"

struct resolution {
	struct keel_tx *tx;
	struct resolved *out;
	char ahead[PATH_MAX];
	struct span rest; /* of `ahead` */
	size_t given_bytes; /* of the end of `rest`, which no symlink's target put there */
	unsigned symlinks;
	bool lost; /* the path so far does not exist */
};

static int join(char out[PATH_MAX], const char *head, struct span tail, struct keel_error *err)
{
	char joined[PATH_MAX];
	int len = snprintf(joined, sizeof(joined), "%s%s%.*s", head, *head && tail.len ? "/" : "",
			   SPAN_ARG(tail));

	if (len >= PATH_MAX)
		return FAIL_PLAIN(err, KEEL_ENAMETOOLONG);
	mem_copy(out, joined, (size_t)len + 1);
	return KEEL_OK;
}

static void go_up(char *path)
{
	char *slash = strrchr(path, '/');

	*(slash ? slash : path) = 0;
}

static int look(struct resolution *walk, struct keel_error *err)
{
	struct resolved *out = walk->out;
	char absolute[PATH_MAX + 1];

	if (walk->tx)
		return keel_tx_stat(walk->tx, out->path, &out->stat, err);
	text_format(absolute, sizeof(absolute), "/%s", out->path);
	return inode_stat(AT_FDCWD, absolute, true, &out->stat, &out->mount, err);
}

static int read_target(const struct resolution *walk, char *target, struct keel_error *err)
{
	char absolute[PATH_MAX + 1];
	struct stat followed;

	if (walk->tx)
		return keel_tx_readlink(walk->tx, walk->out->path, target, err);
	text_format(absolute, sizeof(absolute), "/%s", walk->out->path);
	/* What fs.protected_symlinks forbids the kernel to follow, we do not follow either. */
	if (stat(absolute, &followed) < 0 && errno == EACCES)
		return fail_errno(err, errno, NULL);
	return inode_readlink(AT_FDCWD, absolute, target, err);
}

static int follow_symlink(struct resolution *walk, struct keel_error *err)
{
	char target[KEEL_TARGET_MAX + 1] = "";

	if (++walk->symlinks > MAX_SYMLINKS)
		return FAIL_PLAIN(err, KEEL_ELOOP);
	TRY(read_target(walk, target, err));
	walk->out->through_symlink = true;
	if (target[0] == '/')
		walk->out->path[0] = 0;
	go_up(walk->out->path);
	walk->given_bytes = MIN(walk->given_bytes, walk->rest.len);
	TRY(join(walk->ahead, target, walk->rest, err));
	walk->rest = span_str(walk->ahead);
	return KEEL_OK;
}

static int step(struct resolution *walk, struct span name, bool follow, struct keel_error *err)
{
	struct resolved *out = walk->out;
	struct span after = walk->rest, next;
	bool last = !path_next(&after, &next);
	int rc;

	if (span_equal(name, span_str(".."))) {
		if (walk->lost)
			return FAIL_PLAIN(err, KEEL_ENOENT);
		go_up(out->path);
		return KEEL_OK;
	}
	if (!walk->lost)
		out->parent_bytes = strlen(out->path);
	TRY(join(out->path, out->path, name, err));
	if (walk->lost)
		return KEEL_OK;

	rc = look(walk, err);
	walk->lost = rc == KEEL_ENOENT;
	out->dangling = walk->lost && walk->rest.len >= walk->given_bytes;
	if (rc < 0)
		return walk->lost ? KEEL_OK : rc;
	if (out->stat.kind == KEEL_SYMLINK && (follow || !last))
		return follow_symlink(walk, err);
	return last || out->stat.kind == KEEL_DIRECTORY ? KEEL_OK : FAIL_PLAIN(err, KEEL_ENOTDIR);
}

static int start_on_host(const char *path, struct resolved *out, struct keel_error *err)
{
	if (path[0] == '/')
		return KEEL_OK;
	if (!getcwd(out->path, sizeof(out->path)))
		return fail_errno(err, errno == ERANGE ? ENAMETOOLONG : errno,
				  "cannot find the working directory");
	mem_move(out->path, out->path + 1, strlen(out->path));
	return KEEL_OK;
}

int resolve(struct keel_tx *tx, const char *path, bool follow, struct resolved *out,
	    struct keel_error *err)
{
	struct resolution walk = { tx, out, .rest = span_str(path), .given_bytes = SIZE_MAX };
	const char *slash;
	struct span name;

	*out = (struct resolved){ 0 };
	if (!tx)
		TRY(start_on_host(path, out, err));
	while (path_next(&walk.rest, &name))
		TRY(error_at(err, step(&walk, name, follow, err), tx ? out->path : ""));
	if (walk.lost) {
		out->stat = (struct keel_stat){ 0 };
		return KEEL_OK;
	}
	/* The last step may have been to "..", or there was none. */
	slash = strrchr(out->path, '/');
	out->parent_bytes = slash ? (size_t)(slash - out->path) : 0;
	return look(&walk, err);
}

int resolve_in_tx(struct keel_tx *tx, const char *path, bool follow, char out[PATH_MAX],
		  struct keel_error *err)
{
	struct resolved resolved;

	TRY(resolve(tx, path, follow, &resolved, err));
	mem_copy(out, resolved.path, strlen(resolved.path) + 1);
	return KEEL_OK;
}
