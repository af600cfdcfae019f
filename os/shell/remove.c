/* remove.c - rm. */
#include "shell/remove.h"

#include "base/entry.h"

/* NOLINTNEXTLINE(misc-no-recursion): to FOUND_MAX_DEPTH */
int remove_tree(const struct found *found, unsigned depth, struct keel_error *err)
{
	CLEANUP(listing_free) struct listing listing = { 0 };
	char path[SYS_PATH_BYTES + 1];
	struct found child;

	if (found->stat.kind == KEEL_DIRECTORY)
		TRY(found_list(found, depth, &listing, err));
	for (size_t i = 0; i < listing.entries.count; i++) {
		TRY(found_child(found, span_str(listing.entries.at[i].name), FIND_WRITING, path,
				&child, err));
		TRY(remove_tree(&child, depth + 1, err));
	}
	return tree_error_path(found->place.ops->remove(found->place, found->stat.kind, err),
			       found->place.path, err);
}

/* The kernel knows a mount point under any spelling, and refuses even to rename one onto itself. */
int remove_check(const struct found *found, struct keel_error *err)
{
	const struct place *place = &found->place;

	if (!*place->inside || !name_is_valid(path_last_name(place->path)))
		return found_refuse(found, KEEL_EBUSY,
				    "is a mount point, or does not end in a name", err);
	if (place->ops != &tree_direct || found->stat.kind != KEEL_DIRECTORY)
		return KEEL_OK;
	return tree_error_path(place->ops->rename(*place, *place, err), place->path, err);
}

int remove_find(const struct shell *shell, char *word, uint32_t flags, struct found *out,
		struct keel_error *err)
{
	bool slash = path_drop_slashes(word);

	TRY(found_at(shell, word, flags | FIND_WRITING, out, err));
	if (slash && out->stat.kind && out->stat.kind != KEEL_DIRECTORY)
		return found_refuse(out, KEEL_ENOTDIR, keel_status_text(KEEL_ENOTDIR), err);
	return KEEL_OK;
}

int command_rm(struct shell *shell, struct arguments args, struct keel_error *err)
{
	for (size_t i = 0; i < args.count; i++) {
		struct found found;

		TRY(remove_find(shell, args.at[i], args.flags & SHELL_FLAG('f') ? FIND_OPTIONAL : 0,
				&found, err));
		if (!found.stat.kind)
			continue;
		if (args.flags & SHELL_FLAG('r')) {
			TRY(remove_check(&found, err));
			TRY(remove_tree(&found, 0, err));
		} else {
			TRY(tree_error_path(
				found.place.ops->remove(found.place, found.stat.kind, err),
				args.at[i], err));
		}
	}
	return KEEL_OK;
}
