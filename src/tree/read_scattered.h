/*
 * read_scattered.h - keeps an ordered pass linear in a tree with FS_TRAIT_PACKED.
 *
 * There, reading a small file decodes a block that it shares with its neighbours in the tree. If
 * the pass wants the files in quite another order, each block would be decoded once for each of its
 * files. So batches whose files lie far apart are read beforehand, in the tree's own order, into a
 * spool.
 */
#ifndef TREE_READ_SCATTERED_H
#define TREE_READ_SCATTERED_H

#include "linux/image/spool.h"
#include "tree/read_task.h"

/*
 * Spool such batches, as far as there is room, and set their tasks' `is_spooled`. The `order` of
 * each of their files becomes its offset in the spool. That is opened only if it is needed, and the
 * caller closes it whatever the result. `max_bytes` is 0 for the default.
 */
MUST_CHECK int scattered_spool(struct read_pass *pass, uint64_t max_bytes, struct spool *spool,
			       struct keel_error *err);

/* As read_tasks_load(), for a batch that is spooled. The data is in `storage`. */
MUST_CHECK int scattered_load(const struct spool *spool, const struct read_task *tasks,
			      size_t count, struct buf *storage, struct read_batch *out,
			      struct keel_error *err);

#endif
