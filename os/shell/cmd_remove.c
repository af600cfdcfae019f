/* cmd_remove.c - the command rm, and the recursive removal that mv shares. */
#include "shell/remove.h"

#include "base/entry.h"

/* NOLINTNEXTLINE(misc-no-recursion): to LOOKUP_MAX_DEPTH */
int remove_tree(const struct lookup *lookup, unsigned depth, struct keel_error *err)
{
	CLEANUP(listing_free) struct listing listing = { 0 };
	char path[SYS_PATH_BYTES + 1];
	struct lookup child;

	if (lookup->stat.kind == KEEL_DIRECTORY)
		TRY(lookup_list(lookup, depth, &listing, err));
	for (size_t i = 0; i < listing.entries.count; i++) {
		TRY(lookup_child(lookup, span_str(listing.entries.at[i].name), LOOKUP_WRITING, path,
				 &child, err));
		TRY(remove_tree(&child, depth + 1, err));
	}
	return set_error_path(lookup->ref.ops->remove(lookup->ref, lookup->stat.kind, err),
			      lookup->ref.path, err);
}

/*
 * Renaming a directory onto itself detects a mount point under any spelling, because the kernel
 * refuses that.
 */
int remove_check(const struct lookup *lookup, struct keel_error *err)
{
	const struct path_ref *ref = &lookup->ref;

	if (!*ref->inside || !name_is_valid(path_last_name(ref->path)))
		return lookup_fail(lookup, KEEL_EBUSY,
				   "is a mount point, or does not end in a name", err);
	if (ref->ops != &file_ops_syscall || lookup->stat.kind != KEEL_DIRECTORY)
		return KEEL_OK;
	return set_error_path(ref->ops->rename(*ref, *ref, err), ref->path, err);
}

int remove_find(const struct shell *shell, char *word, uint32_t flags, struct lookup *out,
		struct keel_error *err)
{
	bool slash = path_drop_slashes(word);

	TRY(shell_lookup(shell, word, flags | LOOKUP_WRITING, out, err));
	if (slash && out->stat.kind && out->stat.kind != KEEL_DIRECTORY)
		return lookup_fail(out, KEEL_ENOTDIR, keel_status_text(KEEL_ENOTDIR), err);
	return KEEL_OK;
}

int command_rm(struct shell *shell, struct arguments args, struct keel_error *err)
{
	for (size_t i = 0; i < args.count; i++) {
		struct lookup lookup;

		TRY(remove_find(shell, args.at[i],
				args.flags & SHELL_FLAG('f') ? LOOKUP_OPTIONAL : 0, &lookup, err));
		if (!lookup.stat.kind)
			continue;
		if (args.flags & SHELL_FLAG('r')) {
			TRY(remove_check(&lookup, err));
			TRY(remove_tree(&lookup, 0, err));
		} else {
			TRY(set_error_path(
				lookup.ref.ops->remove(lookup.ref, lookup.stat.kind, err),
				args.at[i], err));
		}
	}
	return KEEL_OK;
}
