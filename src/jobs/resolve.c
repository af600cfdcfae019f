/* resolve.c - following a path's symlinks through a transaction, which itself follows none. */
#include "jobs/resolve.h"

#include <stdio.h>
#include <string.h>

#include "base/entry.h"
#include "base/error.h"

#define MAX_SYMLINKS 40 /* as in Linux */

struct resolution {
	char *done; /* has no symlink in it */
	char todo[PATH_MAX];
	struct span rest; /* of `todo` */
	unsigned symlinks;
	bool lost; /* `done` does not exist */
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

static int follow_symlink(struct keel_tx *tx, struct resolution *walk, struct keel_error *err)
{
	char target[KEEL_TARGET_MAX + 1];

	if (++walk->symlinks > MAX_SYMLINKS)
		return FAIL_PLAIN(err, KEEL_ELOOP);
	TRY(keel_tx_readlink(tx, walk->done, target, err));
	if (target[0] == '/')
		walk->done[0] = 0;
	go_up(walk->done);
	TRY(join(walk->todo, target, walk->rest, err));
	walk->rest = span_str(walk->todo);
	return KEEL_OK;
}

static int step(struct keel_tx *tx, struct resolution *walk, struct span name, bool follow,
		struct keel_error *err)
{
	struct span after = walk->rest, next;
	bool last = !path_next(&after, &next);
	struct keel_stat stat;
	int rc;

	if (span_equal(name, span_str(".."))) {
		if (walk->lost)
			return FAIL_PLAIN(err, KEEL_ENOENT);
		go_up(walk->done);
		return KEEL_OK;
	}
	TRY(join(walk->done, walk->done, name, err));
	if (walk->lost || (last && !follow))
		return KEEL_OK;

	rc = keel_tx_stat(tx, walk->done, &stat, err);
	walk->lost = rc == KEEL_ENOENT;
	if (rc < 0)
		return walk->lost ? KEEL_OK : rc;
	if (stat.kind == KEEL_SYMLINK)
		return follow_symlink(tx, walk, err);
	return last || stat.kind == KEEL_DIRECTORY ? KEEL_OK : FAIL_PLAIN(err, KEEL_ENOTDIR);
}

int resolve_in_tx(struct keel_tx *tx, const char *path, bool follow, char out[PATH_MAX],
		  struct keel_error *err)
{
	struct resolution walk = { .done = out, .rest = span_str(path) };
	struct span name;

	out[0] = 0;
	while (path_next(&walk.rest, &name))
		TRY(error_at(err, step(tx, &walk, name, follow, err), out));
	return KEEL_OK;
}
