/* cmd_write.c - the commands write, mkdir and sync. */
#include "shell/lookup.h"

int command_write(struct shell *shell, struct arguments args, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf text = buf_on(HEAP);
	struct output output;
	struct path_ref ref;
	int rc;

	for (size_t i = 1; i < args.count; i++) {
		buf_put(&text, span_str(i > 1 ? " " : ""));
		buf_put(&text, span_str(args.at[i]));
	}
	buf_put(&text, span_str(args.flags & SHELL_FLAG('n') ? "" : "\n"));
	if (text.failed)
		return FAIL_MEMORY(err);
	TRY(path_ref_init(shell, args.at[0], true, &ref, err));
	rc = ref.ops->start(ref, DEFAULT_MODE, args.flags & SHELL_FLAG('a'), &output, err);
	if (rc == KEEL_OK)
		rc = ref.ops->finish(&output, ref.ops->put(&output, buf_span(&text), err), err);
	return set_error_path(rc, ref.path, err);
}

static int make_directory(struct shell *shell, const char *path, bool may_exist,
			  struct keel_error *err)
{
	const struct keel_stat model = { .kind = KEEL_DIRECTORY, .mode = 0755 };
	struct lookup lookup;

	if (may_exist) {
		TRY(shell_lookup(shell, path, LOOKUP_FOLLOW | LOOKUP_OPTIONAL, &lookup, err));
		if (lookup.stat.kind == KEEL_DIRECTORY)
			return KEEL_OK;
	}
	TRY(path_ref_init(shell, path, true, &lookup.ref, err));
	return set_error_path(lookup.ref.ops->make(lookup.ref, &model, "", err), path, err);
}

/*
 * Start below the path's mount point: the directories above it exist, and their server may be down.
 */
static int make_parents(struct shell *shell, char *path, struct keel_error *err)
{
	struct path_ref ref;

	TRY(path_ref_init(shell, path, true, &ref, err));
	for (char *end = path + (ref.inside - path); *end; end++) {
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

	if (!data->handle || (shell->tx && shell->tx_forbids_sync))
		return KEEL_OK;
	return set_error_path(files_call_at(data->handle, "/", NULL, 0, &fsync, err), data->path,
			      err);
}
