/* internal.h - what the steps of a comparison call in each other. */
#ifndef JOBS_DIFF_INTERNAL_H
#define JOBS_DIFF_INTERNAL_H

#include "jobs/diff/diff.h"
#include "linux/sys/runtime.h"

struct pipeline;

/* diff.c. On the caller's thread: report progress, if there is a hook for it. */
MUST_CHECK int diff_progress(struct tree_diff *diff, uint32_t phase, uint64_t done, uint64_t total,
			     struct keel_error *err);

/* scan.c and match.c: the two halves of diff_match_names(). */
MUST_CHECK int scan_source(struct tree_diff *diff, struct pipeline *pipeline,
			   struct keel_error *err);
MUST_CHECK int match_dest(struct tree_diff *diff, struct pipeline *pipeline,
			  struct keel_error *err);

/* pipeline.c. Tell the match's thread that the scan has made an item for each entry of `dir`. */
void pipeline_publish(struct pipeline *pipeline, struct item *dir);
/* Wait until `dir` is published or the scan ends. KEEL_ECANCELED if the comparison has stopped. */
MUST_CHECK int pipeline_await(struct pipeline *pipeline, const struct item *dir,
			      struct keel_error *err);

/* links.c. The group of the entry's inode, made if there is none. NULL when out of memory. */
struct link_group *link_group_of(const struct tree_diff *diff, struct item_heap *heap,
				 const struct tree_entry *entry);

#endif
