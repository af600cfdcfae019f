/*
 * encoding.h - writes a plan as a journal, and reads it back. The journal is the durable record of
 * every rename and attribute change that a commit is about to make.
 *
 * JOURNAL-1  Whatever a journal names is durable before the journal is published.
 * JOURNAL-2  The user's tree is untouched until the journal is durable.
 * JOURNAL-3  A journal's bytes never change. Only its name does.
 * JOURNAL-4  If a journal fails validation, recovery stops and alters nothing.
 *
 * Format: docs/formats.md, "Journal".
 */
#ifndef TX_JOURNAL_ENCODING_H
#define TX_JOURNAL_ENCODING_H

#include "tx/journal/plan.h"

typedef int journal_sink_fn(void *context, struct span bytes, struct keel_error *err);

/*
 * Hand the journal to `sink` in pieces. `salt` is the transaction's ID, so that no other
 * transaction's bytes can pass for these.
 */
MUST_CHECK int journal_encode(const struct plan *plan, uint64_t salt, journal_sink_fn *sink,
			      void *context, struct keel_error *err);

/* Whether the magic number and checksum hold. Every format version shares this test. */
bool journal_is_whole(struct span bytes, uint64_t salt);

/*
 * Decode a journal that passed journal_is_whole() into an empty plan, and validate the plan. Frees
 * `bytes` after decoding, before it validates.
 */
MUST_CHECK int journal_decode(struct buf *bytes, struct plan *plan, struct keel_error *err);

#endif
