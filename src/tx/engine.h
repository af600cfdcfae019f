/*
 * engine.h - the entry points of the transaction engine, for a host that has opened a store.
 *
 * The engine is portable and never opens a root by itself. For keel_tx_begin(), keel_recover() or
 * keel_inspect(), the host opens and locks a store (store.h) and calls one of these. The engine
 * implements the rest of <keel/tx.h> directly. Paths in errors are relative to the root. `options`
 * may be NULL.
 *
 * The directories, each of which uses only those above it:
 *
 *	workspace/	the locked root, its open directories, and what is in ROOT/.keel
 *	journal/	the plan of renames, its validation, and its bytes on disk
 *	execute/	carrying a plan out, and rolling it back
 *	recovery/	what to do with the transactions that a crash left in .keel
 *	stage/		the calls of <keel/tx.h>, which edit a view and write new entries
 *	commit/		turning the view into a plan, and the commit protocol
 *
 * docs/transactions.md explains the protocol, and why it survives a crash.
 */
#ifndef TX_ENGINE_H
#define TX_ENGINE_H

#include <keel/tx.h>

#include "base/runtime.h"
#include "tx/store.h"

/* A directory in .keel with this prefix is neither committed nor rolled back yet. */
#define PENDING_PREFIX "tx-"

/* It has changed the tree only if it holds one of these. */
#define JOURNAL_NAME "journal"
#define UNDO_JOURNAL_NAME "journal.undo"

/* A .keel with this mode is a removed directory that is still to be deleted. */
#define DELETING_MODE 01000

/* Takes ownership of the store: keel_tx_free(), or a failure here, releases it. */
MUST_CHECK int tx_begin(const struct runtime *rt, struct store *store,
			const struct keel_tx_options *options, struct keel_tx **out,
			struct keel_error *err);

/* The caller keeps ownership of the store. tx_recover() calls its conclude(). */
MUST_CHECK int tx_recover(const struct runtime *rt, struct store *store,
			  const struct keel_tx_options *options, keel_pending_fn *report,
			  struct keel_error *err);
MUST_CHECK int tx_inspect(const struct runtime *rt, struct store *store,
			  const struct keel_tx_options *options, keel_pending_fn *report,
			  struct keel_error *err);

/* Fail as the commit of a dry run would. Only tx_start_over() or freeing may follow. */
MUST_CHECK int tx_check_commit(struct keel_tx *tx, struct keel_error *err);

/* How much data a file of this size is given. Only a dry run counts, and so leaves out holes. */
uint64_t tx_writer_data_bytes(const struct keel_writer *writer, uint64_t size_bytes);

/* The free space and inodes of the transaction's store. All zeros if it has no usage(). */
MUST_CHECK int tx_usage(struct keel_tx *tx, struct store_usage *out, struct keel_error *err);

/*
 * The error that a dry run's commit will fail with, because a real run would have failed already.
 * Its `code` is 0 if there is none so far. The caller may add to its path and its message.
 */
struct keel_error *tx_deferred_refusal(struct keel_tx *tx);

/* Recover as the start of a transaction does. Unlike tx_recover(), leave the store in use. */
MUST_CHECK int tx_settle(const struct runtime *rt, struct store *store,
			 const struct keel_tx_options *options, struct keel_error *err);

#endif
