/*
 * workspace.h - one transaction's directory in .keel, with its journal, staged/ and backup/.
 *
 * New entries are built in staged/, and old ones are renamed into backup/. The workspace's own name
 * (tx-ID, done-ID or undone-ID) says whether the transaction has committed.
 *
 * WORKSPACE-1  A workspace's name is its state, and changes by one rename.
 * WORKSPACE-2  Once its journal may be published, nothing in a workspace is deleted until the name
 *              done-ID or undone-ID is durable, except for the space reserved for a rollback.
 * WORKSPACE-3  An ID is never used twice, so deleting a workspace needs no barrier.
 *
 * Layout: docs/formats.md, "The private directory".
 */
#ifndef TX_WORKSPACE_WORKSPACE_H
#define TX_WORKSPACE_WORKSPACE_H

#include "tx/workspace/private_dir.h"

enum workspace_state { WORKSPACE_OPEN, WORKSPACE_DONE, WORKSPACE_UNDONE, WORKSPACE_PROBE };

/* The names that a journal has in turn. The latest that exists is the one that counts. */
enum journal_name { JOURNAL_NEW, JOURNAL_PREPARED, JOURNAL_UNDO, JOURNAL_NAMES };
extern const char journal_names[JOURNAL_NAMES][16];

#define PROGRESS_NAME "progress"
#define RESERVE_NAME "spare"
#define WORKSPACE_NAME_BYTES 24

/* Holds pointers into itself, so it is never copied. */
struct workspace {
	uint64_t id;
	enum workspace_state state;
	char name[WORKSPACE_NAME_BYTES];
	struct dir dir, staged, backup;
};

void workspace_init(struct workspace *ws, struct tx_root *root, enum workspace_state state,
		    uint64_t id);
/* Initialize it from a name in the private directory. False if that is no workspace's name. */
bool workspace_parse(struct workspace *ws, struct tx_root *root, const char *name);
void workspace_close(struct workspace *ws, struct tx_root *root);

/* Create staged/, backup/ and the empty progress log in the new ws->dir. */
MUST_CHECK int workspace_populate(struct workspace *ws, struct tx_root *root,
				  struct keel_error *err);

/* Rename the workspace to the name for `state` (WORKSPACE-1). The rename is not yet durable. */
MUST_CHECK int workspace_rename(struct workspace *ws, struct tx_root *root,
				enum workspace_state state, struct keel_error *err);
/* Make the workspace's present name durable. */
MUST_CHECK int workspace_barrier(struct tx_root *root, enum barrier_kind kind,
				 struct keel_error *err);
/* Rename it to undone-ID and make that durable. The old tree must be durable already. */
MUST_CHECK int workspace_settle_undone(struct workspace *ws, struct tx_root *root,
				       struct keel_error *err);
/* Delete a workspace that is no longer tx-ID. What cannot be deleted is a warning. */
void workspace_delete(struct workspace *ws, struct tx_root *root);

#endif
