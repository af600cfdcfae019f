/* found.c - looking at a path, and at the children of a directory. */
#include "shell/found.h"

int found_at(const struct shell *shell, const char *path, uint32_t flags, struct found *out,
	     struct keel_error *err)
{
	char target[KEEL_TARGET_MAX + 1];
	int rc;

	TRY(tree_place(shell, path, flags & FIND_WRITING, &out->place, err));
	rc = out->place.ops->stat(out->place, flags & FIND_FOLLOW, &out->stat, target, err);
	if (rc == KEEL_ENOENT && flags & FIND_OPTIONAL) {
		out->stat = (struct keel_stat){ 0 };
		return KEEL_OK;
	}
	return tree_error_path(rc, path, err);
}

int found_refuse(const struct found *found, int status, const char *cause, struct keel_error *err)
{
	return tree_error_path(FAIL(err, status, "%s", cause), found->place.path, err);
}

int found_list(const struct found *dir, unsigned depth, struct listing *out, struct keel_error *err)
{
	if (depth >= FOUND_MAX_DEPTH)
		return tree_error_path(
			FAIL(err, KEEL_ELIMIT, "is more than %d levels down", FOUND_MAX_DEPTH),
			dir->place.path, err);
	return tree_error_path(tree_list(dir->place, out, err), dir->place.path, err);
}

int found_child(const struct found *dir, struct span name, uint32_t flags,
		char path[SYS_PATH_BYTES + 1], struct found *out, struct keel_error *err)
{
	TRY(tree_join(dir->place.path, name, path, err));
	return found_at(dir->place.shell, path, flags, out, err);
}
