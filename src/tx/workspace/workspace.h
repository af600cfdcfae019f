/*
 * workspace.h - the private directory, and the workspaces in it.
 *
 * WORKSPACE-1  The private directory is used only if it is ours alone, on the root's mount.
 * WORKSPACE-2  A workspace's name is its state, and changes by one rename.
 * WORKSPACE-3  Once its journal may be published, nothing in a workspace is deleted until done-ID
 *              or undone-ID is durable, but for its spare room.
 * WORKSPACE-4  An ID is never used twice, so deleting a workspace needs no barrier.
 *
 * Layout: docs/formats.md, "The private directory".
 */
#ifndef TX_WORKSPACE_WORKSPACE_H
#define TX_WORKSPACE_WORKSPACE_H

#include "tx/workspace/root.h"

enum workspace_state { WORKSPACE_OPEN, WORKSPACE_DONE, WORKSPACE_UNDONE, WORKSPACE_PROBE };

/* The names that a journal has in turn. The latest that exists is the one that counts. */
enum journal_name { JOURNAL_NEW, JOURNAL_PREPARED, JOURNAL_UNDO, JOURNAL_NAMES };
extern const char journal_names[JOURNAL_NAMES][16];

#define PROGRESS_NAME "progress"
#define SPARE_NAME "spare"
#define WORKSPACE_NAME_BYTES 24

/* Holds pointers into itself, so it is never copied. */
struct workspace {
	uint64_t id;
	enum workspace_state state;
	char name[WORKSPACE_NAME_BYTES];
	struct dir dir, staged, backup;
};

/* Ends the message of each KEEL_ERECOVER that KEEL_TX_FORCE_RECOVERY gets past. */
#define FORCE_ADVICE "; `keel recover --force` restores what it can, and sets the rest aside"

/* Check WORKSPACE-1. KEEL_ENOENT if there is no private directory; KEEL_ERECOVER if it is not ours.
 */
MUST_CHECK int private_open(struct tx_root *site, struct keel_error *err);
/* The same, but whatever its mode. What is there is described in `out`, even if it is refused. */
MUST_CHECK int private_open_any_mode(struct tx_root *site, struct keel_stat *out,
				     struct keel_error *err);
MUST_CHECK int private_create(struct tx_root *site, struct keel_error *err);
/* Whether the root allows it to be made and removed again. Writes nothing. */
MUST_CHECK int private_check_possible(struct tx_root *site, struct keel_error *err);
/*
 * An entry of ours is made under the umask, and a crash can keep it from getting its mode.
 * Give it that now, if it exists. A dry run cannot, and fails if it could not read the entry.
 */
MUST_CHECK int private_reclaim(struct tx_root *site, struct dir *dir, const char *name,
			       struct keel_error *err);
/* Remove the private directory if it is empty. A failure is a warning. */
void private_remove(struct tx_root *site);

/* KEEL_EPENDING if `dir`, which is below the root, is the root of a pending transaction. */
MUST_CHECK int private_check_nested(struct tx_root *site, struct dir *dir, struct keel_error *err);

/* Files and directories of our own. `flags` are enum store_item_flags. */
MUST_CHECK int private_mkdir(struct tx_root *site, struct dir *dir, struct keel_error *err);
MUST_CHECK int private_write(struct tx_root *site, struct dir *dir, const char *name,
			     struct span data, uint32_t flags, struct keel_error *err);
MUST_CHECK int private_read(struct tx_root *site, struct dir *dir, const char *name,
			    struct buf *out, struct keel_error *err);

/* A new file that is written in pieces. */
struct private_stream {
	struct tx_root *site;
	struct store_item item;
	uint64_t size_bytes;
};

MUST_CHECK int private_stream_open(struct private_stream *stream, struct tx_root *site,
				   struct dir *dir, const char *name, struct keel_error *err);
/* `context` is the stream. */
MUST_CHECK int private_stream_append(void *context, struct span data, struct keel_error *err);
/* If writing it went well, as `rc` says, the file joins the flush set. Otherwise returns `rc`. */
MUST_CHECK int private_stream_close(struct private_stream *stream, int rc, struct keel_error *err);

void workspace_init(struct workspace *ws, struct tx_root *site, enum workspace_state state,
		    uint64_t id);
/* Initialize it from a name in the private directory. False if that is no workspace's name. */
bool workspace_parse(struct workspace *ws, struct tx_root *site, const char *name);
void workspace_close(struct workspace *ws, struct tx_root *site);

/* Fill the new, empty ws->dir with what an open transaction needs. */
MUST_CHECK int workspace_furnish(struct workspace *ws, struct tx_root *site,
				 struct keel_error *err);

/* WORKSPACE-2. The rename is not yet durable. */
MUST_CHECK int workspace_rename(struct workspace *ws, struct tx_root *site,
				enum workspace_state state, struct keel_error *err);
/* Make the workspace's present name durable. */
MUST_CHECK int workspace_barrier(struct tx_root *site, enum barrier_kind kind,
				 struct keel_error *err);
/* Settle as undone, once the tree is durably the old one. */
MUST_CHECK int workspace_settle_undone(struct workspace *ws, struct tx_root *site,
				       struct keel_error *err);
/* Delete a settled workspace. Whatever has to stay is a warning. */
void workspace_delete(struct workspace *ws, struct tx_root *site);

#endif
