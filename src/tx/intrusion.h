/* intrusion.h - other people's changes that a rollback would destroy. Each is KEEL_ERECOVER. */
#ifndef TX_INTRUSION_H
#define TX_INTRUSION_H

#include "tx/run.h"

/* Entries that were added to a new directory after it was attached. */
MUST_CHECK int intrusion_check_subtrees(struct run *run, struct keel_error *err);

/* Attributes with a value that the transaction could not have produced. */
MUST_CHECK int intrusion_check_attrs(struct run *run, struct keel_error *err);

/* Whether a rollback puts this record's old attributes back. */
static inline bool record_needs_restoring(const struct run *run, const struct record *record)
{
	const struct run_entry *state = &run->entries[record->entry];

	return state->seen && state->touched && !(record->flags & RECORD_NEW);
}

#endif
