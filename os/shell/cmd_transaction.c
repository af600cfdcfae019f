/*
 * cmd_transaction.c - the commands begin, commit and abort, and recovery after a crash.
 *
 * One change that fails discards the whole transaction, since a script would otherwise go on to
 * commit the rest of it.
 */
#include "imagestore/imagestore.h"
#include "shell/advice.h"
#include "shell/file_ops.h"
#include "tx/engine.h"

static void warn(void *context, const struct keel_error *warning)
{
	print_line(STREAM_ERRORS, "warning: %s%s%s", warning->path, warning->path[0] ? ": " : "",
		   advice_add(warning).text);
}

static void report_recovered(void *context, const struct keel_pending *pending)
{
	const char *mount = context;

	if (pending->action == KEEL_ACTION_CLEAN_UP || pending->action == KEEL_ACTION_STOP)
		return;
	print_line(STREAM_ERRORS, "recovered %s: an interrupted transaction was %s", mount,
		   pending->action == KEEL_ACTION_FINISH ? "finished" : "undone");
}

static void report_pending(void *context, const struct keel_pending *pending)
{
	if (pending->action == KEEL_ACTION_ROLL_BACK || pending->action == KEEL_ACTION_STOP)
		print_line(STREAM_ERRORS,
			   "warning: %s is read-only, and in the middle of a transaction",
			   (const char *)context);
}

static struct keel_tx_options options_for(const struct mount *mount)
{
	struct keel_tx_options options = KEEL_TX_OPTIONS_INIT;

	options.context = (void *)mount->path;
	options.on_warning = warn;
	return options;
}

/* The engine's paths are relative to the mount. */
static int prefix_error_path(int rc, const struct mount *mount, struct keel_error *err)
{
	if (rc < 0)
		error_under(err, span_str(mount->path));
	return rc;
}

int mount_recover(const struct mount *mount, struct keel_error *err)
{
	struct keel_tx_options options = options_for(mount);
	struct store *store;
	int rc;

	TRY(prefix_error_path(files_open_store(mount->handle, true, &store, err), mount, err));
	if (imagestore_check_writable(store, NULL) == KEEL_OK)
		rc = tx_recover(&program_runtime, store, &options, report_recovered, err);
	else
		rc = tx_inspect(&program_runtime, store, &options, report_pending, err);
	store->ops->release(store, false);
	return prefix_error_path(rc, mount, err);
}

static int begin(struct shell *shell, const struct mount *mount, struct keel_error *err)
{
	struct keel_tx_options options = options_for(mount);
	struct fs_call fsync = { .request.op = FS_FSYNC };
	struct store *store;
	int rc;

	/* A `sync` inside the transaction may have to do nothing, so it is done now. */
	if (mount == &shell->mounts[MOUNT_DATA])
		TRY(files_call_at(mount->handle, "/", NULL, 0, &fsync, err));
	TRY(files_open_store(mount->handle, true, &store, err));
	shell->tx_forbids_sync = fs_has(&store->traits, FS_TRAIT_TRANSIENT_INODES);
	rc = imagestore_check_writable(store, err);
	if (rc < 0) {
		store->ops->release(store, false);
		return rc;
	}
	TRY(tx_begin(&program_runtime, store, &options, &shell->tx, err));
	shell->tx_mount = mount;
	shell->in_transaction = true;
	return KEEL_OK;
}

int command_begin(struct shell *shell, struct arguments args, struct keel_error *err)
{
	struct path_ref ref;

	if (shell->in_transaction)
		return FAIL(err, KEEL_EBUSY, "a transaction is already open");
	TRY(path_ref_init(shell, args.at[0], false, &ref, err));
	if (*ref.inside)
		return set_error_path(FAIL(err, KEEL_EINVAL, "is not a mount"), ref.path, err);
	return prefix_error_path(begin(shell, ref.mount, err), ref.mount, err);
}

void transaction_discard(struct shell *shell)
{
	keel_tx_free(shell->tx);
	shell->tx = NULL;
}

int command_abort(struct shell *shell, struct arguments args, struct keel_error *err)
{
	if (!shell->in_transaction)
		return FAIL(err, KEEL_EINVAL, "no transaction is open");
	transaction_discard(shell);
	shell->in_transaction = false;
	return KEEL_OK;
}

int command_commit(struct shell *shell, struct arguments args, struct keel_error *err)
{
	struct keel_error recovery_error;
	int rc;

	if (!shell->tx) {
		TRY(command_abort(shell, args, err));
		return FAIL(err, KEEL_ECANCELED, "the transaction had failed; nothing changed");
	}
	rc = prefix_error_path(keel_tx_commit(shell->tx, err), shell->tx_mount, err);
	TRY(command_abort(shell, args, err));

	/* If its server died under it, there is a new one by now. */
	if (rc < 0 && mount_recover(shell->tx_mount, &recovery_error) < 0) {
		error_append(err, "; and recovery failed: ");
		error_append_cause(err, &recovery_error);
	}
	return rc;
}
