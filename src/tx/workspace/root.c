/*
 * root.c - sets up a struct tx_root, checks the filesystem's crash guarantee against the options,
 * and checks that a name still holds the expected inode.
 */
#include "tx/workspace/root.h"

#include "base/entry.h"
#include "tx/workspace/dir.h"

#define KNOWN_FLAGS                                                                 \
	(KEEL_TX_ALLOW_UNTESTED_FS | KEEL_TX_CREATE_ROOT | KEEL_TX_SKIP_FORBIDDEN | \
	 KEEL_TX_REQUIRE_POWER_SAFE | KEEL_TX_DRY_RUN | KEEL_TX_FORCE_RECOVERY)

int tx_root_init(struct tx_root *root, const struct runtime *rt, struct store *store,
		 const struct keel_tx_options *options, struct keel_error *err)
{
	struct keel_stat stat;

	*root = (struct tx_root){ .rt = rt, .heap = &rt->heap, .store = store };
	dircache_init(&root->dirs, store, root->heap);
	root->private_dir = (struct dir){ .parent = &root->dir, .name = PRIVATE_NAME };
	if (options && (options->version > 1 || options->flags & ~(uint32_t)KNOWN_FLAGS))
		return FAIL(err, KEEL_EINVAL, "these options are for a later version of keel");
	if (options)
		root->options = *options;

	TRY(dir_identify(root, &root->dir, NULL, &stat, err));
	root->dir.id = identity_of(&stat);
	root->inherited_gid = stat.gid;
	root->inherits_group = stat.mode & MODE_SETGID && !(store->umask & MODE_OWNER_ALL) &&
			       !STORE(root, may, STORE_MAY_GROUP, stat.gid);
	return KEEL_OK;
}

int tx_root_check_guarantee(const struct tx_root *root, struct keel_error *err)
{
	const struct store *store = root->store;
	uint32_t flags = root->options.flags;

	if (store->guarantee == KEEL_GUARANTEE_UNTESTED && !(flags & KEEL_TX_ALLOW_UNTESTED_FS))
		return FAIL_REASON(err, KEEL_EFILESYSTEM, KEEL_REASON_UNTESTED_FILESYSTEM,
				   "keel cannot know what a %s mount does in a crash",
				   store->filesystem);
	if (store->guarantee != KEEL_GUARANTEE_POWER_CUT && flags & KEEL_TX_REQUIRE_POWER_SAFE)
		return FAIL_REASON(
			err, KEEL_EFILESYSTEM, KEEL_REASON_NOT_POWER_SAFE,
			"this %s filesystem cannot keep a change whole through a power cut",
			store->filesystem);
	return KEEL_OK;
}

void tx_root_warn_of_guarantee(const struct tx_root *root)
{
	const struct store *store = root->store;
	struct keel_error warning;

	if (store->guarantee != KEEL_GUARANTEE_KILL)
		return;
	error_set(&warning, KEEL_EFILESYSTEM,
		  "this %s filesystem keeps no durable journal: the change stays whole "
		  "through a kill, but not through a power cut",
		  store->filesystem);
	tx_root_warn(root, &warning);
}

int tx_root_check_canceled(const struct tx_root *root, struct keel_error *err)
{
	if (root->options.canceled && root->options.canceled(root->options.context))
		return FAIL_PLAIN(err, KEEL_ECANCELED);
	return KEEL_OK;
}

void tx_root_warn(const struct tx_root *root, const struct keel_error *warning)
{
	if (root->options.on_warning)
		root->options.on_warning(root->options.context, warning);
}

int tx_root_conclude(struct tx_root *root, struct keel_error *err)
{
	struct keel_error fault;

	if (root->store->ops->flush_all)
		TRY(STORE(root, flush_all, err));
	if (!root->store->ops->conclude || STORE(root, conclude, &fault) == KEEL_OK)
		return KEEL_OK;
	error_set_reason(&fault, KEEL_REASON_CLEANUP_LEFT);
	tx_root_warn(root, &fault);
	return KEEL_OK;
}

int tx_root_expect(struct tx_root *root, struct store_dentry dentry, uint32_t kind,
		   struct identity id, struct keel_stat *out, struct keel_error *err)
{
	TRY(absence_is_conflict(STORE(root, identify, dentry, out, err), err));
	if (!stat_is_inode(out, kind, id))
		return FAIL_CONFLICT(err);
	return KEEL_OK;
}

bool tx_root_tolerates_missing(struct tx_root *root, struct store_dentry dentry, uint32_t kind,
			       struct identity id, enum tolerance tolerance)
{
	struct keel_stat stat;
	int rc = tolerance ? STORE(root, identify, dentry, &stat, NULL) : KEEL_EINVAL;

	/* With no generation, as on overlayfs, it may be a successor with the same number. */
	if (rc == KEEL_OK && (!stat_is_inode(&stat, kind, id) || !stat.generation))
		rc = stat.flags & KEEL_STAT_MOUNT ? KEEL_EXDEV : KEEL_ECONFLICT;
	return status_is_tolerated(rc, tolerance);
}
