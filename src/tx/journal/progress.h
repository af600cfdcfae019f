/*
 * progress.h - the append-only log of the waves that are known to be durable.
 *
 * The log itself is never flushed, so it gives only a lower bound. Recovery checks what it finds in
 * the tree against that. Format: docs/formats.md, "Progress log".
 */
#ifndef TX_JOURNAL_PROGRESS_H
#define TX_JOURNAL_PROGRESS_H

#include "tx/workspace/workspace.h"

/* The numbers are stored. */
enum progress_event { PROGRESS_APPLIED = 1, PROGRESS_UNDONE = 2 };

struct progress {
	bool any;
	uint64_t applied_waves; /* the waves below this were applied */
	uint64_t undone_from; /* this wave and those above it were undone */
};

#define PROGRESS_NONE ((struct progress){ .undone_from = UINT64_MAX })

MUST_CHECK int progress_append(struct tx_root *root, struct workspace *ws,
			       enum progress_event event, uint32_t wave, struct keel_error *err);
MUST_CHECK int progress_read(struct tx_root *root, struct workspace *ws, struct progress *out,
			     struct keel_error *err);

/* Cannot fail: bytes that are not a valid record are skipped. */
struct progress progress_parse(struct span bytes, uint64_t salt);

#endif
