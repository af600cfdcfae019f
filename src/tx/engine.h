/*
 * engine.h - the transaction engine's entry points that take a store.
 *
 * A host opens and locks a store for keel_tx_begin(), keel_recover() or
 * keel_inspect(), and calls one of these. The rest of <keel/tx.h> is the engine's
 * own. Paths in errors are relative to the root. `options` may be NULL.
 */
#ifndef TX_ENGINE_H
#define TX_ENGINE_H

#include <keel/tx.h>

#include "base/runtime.h"
#include "tx/store.h"

/* A directory in PRIVATE_NAME with this prefix is a transaction that has not been settled. */
#define PENDING_PREFIX "tx-"

/* PRIVATE_NAME with this mode is a directory that was removed, and is still to be deleted. */
#define DELETING_MODE 01000

/* Takes the store, whatever the result: keel_tx_free() or a failure here releases it. */
MUST_CHECK int tx_begin(const struct runtime *rt, struct store *store,
			const struct keel_tx_options *options, struct keel_tx **out,
			struct keel_error *err);

/* These two only borrow the store. tx_recover() concludes it. */
MUST_CHECK int tx_recover(const struct runtime *rt, struct store *store,
			  const struct keel_tx_options *options, keel_pending_fn *report,
			  struct keel_error *err);
MUST_CHECK int tx_inspect(const struct runtime *rt, struct store *store,
			  const struct keel_tx_options *options, keel_pending_fn *report,
			  struct keel_error *err);

/* The room that is left in the transaction's store. All zeros if the store has no usage(). */
MUST_CHECK int tx_usage(struct keel_tx *tx, struct store_usage *out, struct keel_error *err);

/*
 * The error that a dry run's commit will fail with, because a real run would have failed already.
 * Its `code` is 0 if there is none so far. The caller may add to its path and its message.
 */
struct keel_error *tx_deferred_refusal(struct keel_tx *tx);

#endif
