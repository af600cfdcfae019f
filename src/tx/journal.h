/*
 * journal.h - the durable record of what a transaction intends to do.
 *
 * J1  Whatever a journal names is durable before the journal is published.
 * J2  The user's tree is untouched until the journal is durable.
 * J3  A journal's bytes never change. Only its name does.
 * J4  If a journal fails validation, recovery stops and alters nothing.
 *
 * Format: docs/formats.md, "Journal".
 */
#ifndef TX_JOURNAL_H
#define TX_JOURNAL_H

#include "tx/plan.h"

/* `salt` is the transaction's ID, so that no other transaction's bytes can pass for these. */
void journal_encode(const struct plan *plan, uint64_t salt, struct buf *out);

/* Whether the magic number and checksum hold. Every format version shares this test. */
bool journal_is_whole(struct span bytes, uint64_t salt);

/* Decode a whole journal into an empty plan, which borrows `bytes`, and validate it. */
MUST_CHECK int journal_decode(struct span bytes, struct plan *plan, struct keel_error *err);

#endif
