/* edit.c - write, mkdir and sync. */
#include "shell/found.h"

int command_write(struct shell *shell, struct arguments args, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf text = buf_on(HEAP);
	struct output output;
	struct place place;
	int rc;

	for (size_t i = 1; i < args.count; i++) {
		buf_put(&text, span_str(i > 1 ? " " : ""));
		buf_put(&text, span_str(args.at[i]));
	}
	buf_put(&text, span_str(args.flags & SHELL_FLAG('n') ? "" : "\n"));
	if (text.failed)
		return FAIL_MEMORY(err);
	TRY(tree_place(shell, args.at[0], true, &place, err));
	rc = place.ops->start(place, TREE_USUAL_MODE, args.flags & SHELL_FLAG('a'), &output, err);
	if (rc == KEEL_OK)
		rc = place.ops->finish(&output, place.ops->put(&output, buf_span(&text), err), err);
	return tree_error_path(rc, place.path, err);
}

static int make_directory(struct shell *shell, const char *path, bool may_exist,
			  struct keel_error *err)
{
	const struct keel_stat model = { .kind = KEEL_DIRECTORY, .mode = 0755 };
	struct found found;

	if (may_exist) {
		TRY(found_at(shell, path, FIND_FOLLOW | FIND_OPTIONAL, &found, err));
		if (found.stat.kind == KEEL_DIRECTORY)
			return KEEL_OK;
	}
	TRY(tree_place(shell, path, true, &found.place, err));
	return tree_error_path(found.place.ops->make(found.place, &model, "", err), path, err);
}

/* Those above the path's mount exist, and another server may be down. */
static int make_parents(struct shell *shell, char *path, struct keel_error *err)
{
	struct place place;

	TRY(tree_place(shell, path, true, &place, err));
	for (char *end = path + (place.inside - path); *end; end++) {
		if (*end != '/')
			continue;
		*end = 0;
		TRY(make_directory(shell, path, true, err));
		*end = '/';
	}
	return KEEL_OK;
}

int command_mkdir(struct shell *shell, struct arguments args, struct keel_error *err)
{
	for (size_t i = 0; i < args.count; i++) {
		if (args.flags & SHELL_FLAG('p'))
			TRY(make_parents(shell, args.at[i], err));
		TRY(make_directory(shell, args.at[i], args.flags & SHELL_FLAG('p'), err));
	}
	return KEEL_OK;
}

/* The overlay is memory, and has nothing to flush. */
int command_sync(struct shell *shell, struct arguments args, struct keel_error *err)
{
	const struct mount *data = &shell->mounts[MOUNT_DATA];
	struct fs_call fsync = { .request.op = FS_FSYNC };

	if (!data->handle)
		return KEEL_OK;
	return tree_error_path(files_call_at(data->handle, "/", NULL, 0, &fsync, err), data->path,
			       err);
}
