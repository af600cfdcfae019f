/*
 * losses.h - takes from an entry the attributes that a format cannot hold. There is one warning for
 * each kind of loss, since on a host with SELinux every entry has an xattr.
 */
#ifndef JOBS_EXPORT_LOSSES_H
#define JOBS_EXPORT_LOSSES_H

#include "jobs/export/writer.h"

struct loss {
	uint64_t entries;
	struct keel_error warning; /* for the first of them */
};

/* All zeros at first. */
struct losses {
	struct loss xattrs, times;
};

void losses_fit_entry(struct losses *losses, const struct writer_traits *format, const char *path,
		      struct tree_entry *entry);

/* Call this once, after the last entry. */
void losses_report(struct losses *losses, keel_warning_fn *warn, void *context);

#endif
