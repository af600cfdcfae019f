/*
 * private_dir.h - ROOT/.keel, the directory in which transactions keep their state.
 *
 * Recovery moves files and sets owners as a journal tells it to, so nobody else may be able to
 * plant or edit one.
 *
 * PRIVATE-1  The directory is used only if the caller owns it, group and others have no access, and
 *            it is on the root's mount.
 */
#ifndef TX_WORKSPACE_PRIVATE_DIR_H
#define TX_WORKSPACE_PRIVATE_DIR_H

#include "tx/workspace/dir.h"

/* Check PRIVATE-1. KEEL_ENOENT if there is no .keel, and KEEL_ERECOVER if it is not ours. */
MUST_CHECK int private_dir_open(struct tx_root *root, struct keel_error *err);
/* The same, but accepts any mode. `out` receives the stat of .keel, even if it is refused. */
MUST_CHECK int private_dir_open_any_mode(struct tx_root *root, struct keel_stat *out,
					 struct keel_error *err);
MUST_CHECK int private_dir_create(struct tx_root *root, struct keel_error *err);
/* Whether the root's permissions allow .keel to be made and removed again. Writes nothing. */
MUST_CHECK int private_dir_check_possible(struct tx_root *root, struct keel_error *err);
/*
 * Our own entries are created under the umask and then get a chmod(), which a crash can lose. Set
 * the mode of `name` now, if it exists. A dry run cannot, and fails if it could not read the entry.
 */
MUST_CHECK int private_dir_fix_mode(struct tx_root *root, struct dir *dir, const char *name,
				    struct keel_error *err);
/* Remove the private directory if it is empty. A failure is a warning. */
void private_dir_remove(struct tx_root *root);
/* Report `warning`, the failure to delete something of ours. */
void private_dir_warn_left_behind(struct tx_root *root, struct keel_error *warning);

/* KEEL_EPENDING if `dir`, which is below the root, is the root of a pending transaction. */
MUST_CHECK int private_dir_check_nested(struct tx_root *root, struct dir *dir,
					struct keel_error *err);

/*
 * Create a directory, write a whole file, or read one, in .keel. `flags` are enum store_item_flags.
 */
MUST_CHECK int private_dir_mkdir(struct tx_root *root, struct dir *dir, struct keel_error *err);
MUST_CHECK int private_file_write(struct tx_root *root, struct dir *dir, const char *name,
				  struct span data, uint32_t flags, struct keel_error *err);
MUST_CHECK int private_file_read(struct tx_root *root, struct dir *dir, const char *name,
				 struct buf *out, struct keel_error *err);

/* A new file that is written in pieces. */
struct private_file {
	struct tx_root *root;
	struct store_item item;
	uint64_t size_bytes;
};

MUST_CHECK int private_file_open(struct private_file *stream, struct tx_root *root, struct dir *dir,
				 const char *name, struct keel_error *err);
/* `context` is the struct private_file. */
MUST_CHECK int private_file_append(void *context, struct span data, struct keel_error *err);
/*
 * Close the file. `rc` is the result of writing it: after success the file joins the flush set, and
 * a failure is returned as it is.
 */
MUST_CHECK int private_file_close(struct private_file *stream, int rc, struct keel_error *err);

#endif
