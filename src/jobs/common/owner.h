/*
 * owner.h - turns an owner as chown(1) spells it, such as "pi:users", into IDs for a job's
 * destination.
 *
 * OWNER-1  For a destination in an image, a name is looked up in that volume's /etc/passwd or
 *          /etc/group, under the transaction's lock, and never among the host's accounts.
 */
#ifndef JOBS_COMMON_OWNER_H
#define JOBS_COMMON_OWNER_H

#include "jobs/common/job_tx.h"

/* A tree that is about to be copied to the destination's root. */
struct owner_source {
	const struct location *location;
	struct image *image; /* NULL on the host */
};

/*
 * Set the UID and GID of `out`, and their bits in its mask, as far as `text` gives them. In an
 * image the transaction must have begun. A file of accounts that the volume lacks is taken from
 * `source`, unless that is NULL. Errors name their locations in full.
 */
MUST_CHECK int owner_resolve(const struct job_tx *job_tx, const char *text,
			     const struct owner_source *source, struct keel_attrs *out,
			     struct keel_error *err);

/* The same for the `owner` of the job's options, if any. job_tx_owner() then has the result. */
MUST_CHECK int owner_resolve_option(struct job_tx *job_tx, const struct owner_source *source,
				    struct keel_error *err);

#endif
