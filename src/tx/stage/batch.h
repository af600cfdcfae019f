/*
 * batch.h - new entries on their way to the store.
 *
 * An entry takes its place in the view under the lock, marked busy, and is created
 * outside it, through directory handles that belong to the batch.
 */
#ifndef TX_STAGE_BATCH_H
#define TX_STAGE_BATCH_H

#include "tx/stage/new_attrs.h"

#define BATCH_ITEMS 256
#define BATCH_DIRS 4

struct batch {
	struct keel_tx *tx;
	struct arena xattrs;
	size_t count, dir_count;
	struct store_item items[BATCH_ITEMS];
	struct node *nodes[BATCH_ITEMS];
	struct {
		const struct node *node;
		store_handle handle;
	} dirs[BATCH_DIRS];
};

void batch_init(struct batch *batch, struct keel_tx *tx);
void batch_free(struct batch *batch);

static inline bool batch_is_full(const struct batch *batch)
{
	return batch->count == BATCH_ITEMS || batch->dir_count == BATCH_DIRS;
}

/*
 * With the lock held: put an entry with the attributes `new_attrs` at `place`, and queue it.
 * `flags` are enum store_item_flags. Only a refusal for privilege leaves `tx` unspoiled.
 */
MUST_CHECK int batch_add(struct batch *batch, struct dentry *dentry, const struct keel_put *put,
			 struct new_attrs *new_attrs, uint32_t flags, struct keel_error *err);

/* With the lock held, which is released meanwhile: create what is queued. */
MUST_CHECK int batch_create(struct batch *batch, struct keel_error *err);

#endif
