/*
 * lookup.c - stats a path or a child of a directory, and lists a directory within the depth limit.
 */
#include "shell/lookup.h"

int shell_lookup(const struct shell *shell, const char *path, uint32_t flags, struct lookup *out,
		 struct keel_error *err)
{
	char target[KEEL_TARGET_MAX + 1];
	int rc;

	TRY(path_ref_init(shell, path, flags & LOOKUP_WRITING, &out->ref, err));
	rc = out->ref.ops->stat(out->ref, flags & LOOKUP_FOLLOW, &out->stat, target, err);
	if (rc == KEEL_ENOENT && flags & LOOKUP_OPTIONAL) {
		out->stat = (struct keel_stat){ 0 };
		return KEEL_OK;
	}
	return set_error_path(rc, path, err);
}

int lookup_fail(const struct lookup *lookup, int status, const char *cause, struct keel_error *err)
{
	return set_error_path(FAIL(err, status, "%s", cause), lookup->ref.path, err);
}

int lookup_list(const struct lookup *dir, unsigned depth, struct listing *out,
		struct keel_error *err)
{
	if (depth >= LOOKUP_MAX_DEPTH)
		return set_error_path(
			FAIL(err, KEEL_ELIMIT, "is more than %d levels down", LOOKUP_MAX_DEPTH),
			dir->ref.path, err);
	return set_error_path(list_sorted(dir->ref, out, err), dir->ref.path, err);
}

int lookup_child(const struct lookup *dir, struct span name, uint32_t flags,
		 char path[SYS_PATH_BYTES + 1], struct lookup *out, struct keel_error *err)
{
	TRY(path_join(dir->ref.path, name, path, err));
	return shell_lookup(dir->ref.shell, path, flags, out, err);
}
