/*
 * resolve.c - resolves a path with base/resolver. The current directory is kept as a string, and
 * each component is examined with a stat and readlink on the host, or through the transaction in an
 * image.
 */
#include "location/resolve.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/resolver.h"
#include "base/text.h"
#include "linux/sys/errno.h"
#include "linux/sys/inode.h"
#include "tx/stage/dos_names.h"
#include "tx/stage/tx.h"

struct resolution {
	struct resolver resolver;
	struct keel_tx *tx; /* NULL on the host */
	struct resolved *out; /* its `path` is where the walk has got to */
	bool follow_last;
	bool missing; /* the path so far does not exist */
	char target[KEEL_TARGET_MAX + 1];
};

static struct resolution *resolution_of(struct resolver *resolver)
{
	return CONTAINER_OF(resolver, struct resolution, resolver);
}

static int append_name(char path[PATH_MAX], struct span name, struct keel_error *err)
{
	size_t len = strlen(path), slash = len > 0;

	if (len + slash + name.len >= PATH_MAX)
		return FAIL_PLAIN(err, KEEL_ENAMETOOLONG);
	text_format(path + len, PATH_MAX - len, "%s%.*s", slash ? "/" : "", SPAN_ARG(name));
	return KEEL_OK;
}

static void drop_last_name(char *path)
{
	char *slash = strrchr(path, '/');

	*(slash ? slash : path) = 0;
}

static int stat_current(struct resolution *walk, struct keel_error *err)
{
	struct resolved *out = walk->out;
	char absolute[PATH_MAX + 1];

	if (walk->tx)
		return keel_tx_stat(walk->tx, out->path, &out->stat, err);
	text_format(absolute, sizeof(absolute), "/%s", out->path);
	return inode_stat(AT_FDCWD, absolute, true, &out->stat, &out->mount, err);
}

static int readlink_current(struct resolution *walk, struct keel_error *err)
{
	char absolute[PATH_MAX + 1];
	struct stat followed;

	if (walk->tx)
		return keel_tx_readlink(walk->tx, walk->out->path, walk->target, err);
	text_format(absolute, sizeof(absolute), "/%s", walk->out->path);
	/* Do not follow a symlink that fs.protected_symlinks forbids the kernel to follow. */
	if (stat(absolute, &followed) < 0 && errno == EACCES)
		return fail_errno(err, errno, NULL);
	return inode_readlink(AT_FDCWD, absolute, walk->target, err);
}

/* On a volume that ignores case, give the last name of the path its entry's spelling. */
static int respell_current(struct resolution *walk, struct keel_error *err)
{
	char name[KEEL_NAME_MAX + 1];

	if (!walk->tx || !view_has_dos_names(&walk->tx->view))
		return KEEL_OK;
	TRY(tx_spelling(walk->tx, walk->out->path, name, err));
	drop_last_name(walk->out->path);
	return append_name(walk->out->path, span_str(name), err);
}

static int on_lookup(struct resolver *resolver, const struct path_component *component,
		     bool *follow, struct keel_error *err)
{
	struct resolution *walk = resolution_of(resolver);
	struct resolved *out = walk->out;
	int rc;

	if (walk->missing)
		return append_name(out->path, component->name, err);
	out->parent_bytes = strlen(out->path);
	TRY(append_name(out->path, component->name, err));
	TRY(respell_current(walk, err));

	rc = stat_current(walk, err);
	walk->missing = rc == KEEL_ENOENT;
	out->dangling = walk->missing && component->in_target;
	if (rc < 0)
		return walk->missing ? KEEL_OK : rc;
	*follow = out->stat.kind == KEEL_SYMLINK && (walk->follow_last || !component->last);
	if (*follow || component->last || out->stat.kind == KEEL_DIRECTORY)
		return KEEL_OK;
	return FAIL_PLAIN(err, KEEL_ENOTDIR);
}

static int on_readlink(struct resolver *resolver, struct span *target, struct keel_error *err)
{
	struct resolution *walk = resolution_of(resolver);

	TRY(readlink_current(walk, err));
	walk->out->through_symlink = true;
	drop_last_name(walk->out->path);
	*target = span_str(walk->target);
	return KEEL_OK;
}

static int on_parent(struct resolver *resolver, struct keel_error *err)
{
	struct resolution *walk = resolution_of(resolver);

	if (walk->missing)
		return FAIL_PLAIN(err, KEEL_ENOENT);
	drop_last_name(walk->out->path);
	return KEEL_OK;
}

static int on_root(struct resolver *resolver, struct span *path, struct keel_error *err)
{
	resolution_of(resolver)->out->path[0] = 0;
	return KEEL_OK;
}

static const struct resolver_ops resolution_ops = {
	.lookup = on_lookup,
	.readlink = on_readlink,
	.to_parent = on_parent,
	.to_root = on_root,
};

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
	char pending[KEEL_TARGET_MAX + 1]; /* the longest target, and a trailing slash */
	struct resolution walk = {
		.resolver = { &resolution_ops, buf_fixed(pending, sizeof(pending)) },
		.tx = tx,
		.out = out,
		.follow_last = follow,
	};
	const char *slash;
	int rc;

	*out = (struct resolved){ 0 };
	if (!tx)
		TRY(start_on_host(path, out, err));
	rc = resolver_walk(&walk.resolver, span_str(path), err);
	TRY(error_at(err, rc, tx ? out->path : ""));
	if (walk.missing) {
		out->stat = (struct keel_stat){ 0 };
		return KEEL_OK;
	}
	/* The last component may have been "..", or there was none. */
	slash = strrchr(out->path, '/');
	out->parent_bytes = slash ? (size_t)(slash - out->path) : 0;
	return stat_current(&walk, err);
}

int resolve_in_tx(struct keel_tx *tx, const char *path, bool follow, char out[PATH_MAX],
		  struct keel_error *err)
{
	struct resolved resolved;

	TRY(resolve(tx, path, follow, &resolved, err));
	mem_copy(out, resolved.path, strlen(resolved.path) + 1);
	return KEEL_OK;
}
