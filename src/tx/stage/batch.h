/*
 * batch.h - creates new entries in the workspace, up to 256 in one call to the store.
 *
 * An entry is added to the view and marked NODE_BUSY under the transaction's lock. It is then
 * created with the lock released, so that threads can write files at once. For that, a batch opens
 * directory handles of its own instead of using the dircache.
 */
#ifndef TX_STAGE_BATCH_H
#define TX_STAGE_BATCH_H

#include "tx/stage/new_attrs.h"

#define BATCH_ITEMS 256
#define BATCH_DIRS 4

/* Makes a batch's entries in another way than with the store's create(). */
struct batch_maker {
	/* With the lock held: refuse an entry that it could not make at `dentry`. */
	int (*check)(struct view *view, const struct dentry *dentry, struct keel_error *err);
	int (*create)(struct batch_maker *maker, struct store_item *items, size_t count,
		      size_t *done, struct keel_error *err);
};

struct batch {
	struct keel_tx *tx;
	struct batch_maker *maker; /* NULL, unless it is set after batch_init() */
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
 * With the lock held: put an entry with these attributes at `dentry`, and queue it. `flags` are
 * enum store_item_flags. Any failure but a refusal for lack of privilege spoils `tx` (see tx.h).
 */
MUST_CHECK int batch_add(struct batch *batch, struct dentry *dentry, const struct keel_put *put,
			 struct new_attrs *new_attrs, uint32_t flags, struct keel_error *err);

/* Create the queued entries. Call it with the lock held; it releases the lock while it writes. */
MUST_CHECK int batch_create(struct batch *batch, struct keel_error *err);

/* create.c. keel_tx_put() with a maker, or NULL. `*done` counts the entries before a refusal. */
MUST_CHECK int tx_put_with(struct keel_tx *tx, struct batch_maker *maker,
			   const struct keel_put *entries, size_t count, size_t *done,
			   struct keel_error *err);

#endif
