/* scope.h - the directory that a change set or a patch edits, and its transaction. */
#ifndef JOBS_COMMON_SCOPE_H
#define JOBS_COMMON_SCOPE_H

#include <keel/apply.h>

#include "base/buf.h"
#include "jobs/common/input.h"
#include "jobs/common/parted_links.h"
#include "location/location.h"

/* All zeros is one that has not begun. */
struct scope {
	struct location location;
	struct location_tx in;
	struct keel_tx_options options;
	struct parted_links parted; /* the caller's to add to */
	/* The caller's to set. Above the default, it is a file's limit too. */
	uint64_t max_input_bytes;
};

/* Room for a path as the transaction knows it. */
struct scoped {
	char text[2 * PATH_MAX + 1];
};

/* Both options may be NULL. End it with scope_end(), whatever the result. */
MUST_CHECK int scope_begin(struct scope *scope, const char *root,
			   const struct keel_browse_options *where,
			   const struct keel_tx_options *options, struct keel_error *err);
void scope_end(struct scope *scope);

/* `path` is tidy. The result is in `out`. */
const char *scope_path(const struct scope *scope, struct span path, struct scoped *out);

static inline bool scope_is_dry(const struct scope *scope)
{
	return scope->options.flags & KEEL_TX_DRY_RUN;
}

/* KEEL_ECANCELED once the caller wants to stop. */
MUST_CHECK int scope_poll(const struct scope *scope, struct keel_error *err);

/* Append the file at the transaction's `path`, which is watched from now on. */
MUST_CHECK int scope_read(struct scope *scope, const char *path, uint64_t size_bytes,
			  struct buf *out, struct keel_error *err);

/* The same for many files: room for each, then one call for all. `path` must last until then. */
MUST_CHECK int scope_prepare_read(const struct scope *scope, const char *path, uint64_t size_bytes,
				  struct buf *into, struct keel_get *out, struct keel_error *err);
MUST_CHECK int scope_read_all(struct scope *scope, struct keel_get *files, size_t count,
			      struct keel_error *err);

/* If `rc` is KEEL_OK, commit and warn of parted links. A failure's path becomes the input's. */
MUST_CHECK int scope_finish(struct scope *scope, int rc, struct keel_error *err);

#endif
