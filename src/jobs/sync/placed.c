/*
 * placed.c - `sync->placed`, a hash table that holds the one item for each parent and name. It is
 * needed where the destination's symlinks can bring two of the source's paths to one place.
 */
#include <stdlib.h>
#include <string.h>

#include "jobs/sync/internal.h"

struct placed_key {
	const struct item *parent;
	struct span name;
};

static uint64_t dentry_hash(const struct sync *sync, struct placed_key key)
{
	return hash_bytes(sync->diff.seed ^ (uintptr_t)key.parent, key.name);
}

static bool dentry_matches(const void *entry, const void *wanted)
{
	const struct item *item = entry;
	const struct placed_key *key = wanted;

	return item->parent == key->parent && span_is(key->name, item->name);
}

int placed_find(struct sync *sync, struct item *parent, struct span name, struct item *offer,
		struct item **out, struct keel_error *err)
{
	const struct placed_key key = { parent, name };

	*out = table_find(&sync->placed, dentry_hash(sync, key), dentry_matches, &key);
	if (*out)
		return KEEL_OK;
	*out = offer ? offer : item_new(&sync->diff.scan_heap, parent, name);
	if (!*out || !table_add(&sync->placed, HOST_HEAP, dentry_hash(sync, key), *out))
		return FAIL_MEMORY(err);
	return KEEL_OK;
}

int placed_read_old(struct sync *sync, struct item *item, char target[KEEL_TARGET_MAX + 1],
		    struct keel_error *err)
{
	CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
	struct keel_stat stat;
	const char *path;
	int rc;

	TRY(item_path(item, PATH_IN_DEST, &arena, &path, err));
	rc = keel_tx_stat(sync->tx, path, &stat, err);
	if (rc == KEEL_ENOENT || rc == KEEL_ENOTDIR || rc == KEEL_ELOOP)
		return KEEL_OK;
	TRY(rc);
	item->old_kind = (uint8_t)stat.kind;
	return stat.kind == KEEL_SYMLINK ? keel_tx_readlink(sync->tx, path, target, err) : KEEL_OK;
}

void placed_copy_into(struct item *slot, const struct item *entry)
{
	const struct item was = *slot;

	*slot = *entry;
	slot->parent = was.parent;
	slot->child = was.child;
	slot->sibling = was.sibling;
	slot->depth = was.depth;
	slot->old_kind = was.old_kind;
}

static int by_name(const void *a, const void *b)
{
	return strcmp((*(struct item *const *)a)->name, (*(struct item *const *)b)->name);
}

int placed_sort(struct tree_diff *diff, struct keel_error *err)
{
	const struct sync *sync = sync_of(diff);
	struct item **children = heap_array(HOST_HEAP, sync->placed.count, sizeof(*children));

	if (!children)
		return FAIL_MEMORY(err);
	FOR_EACH_ITEM(dir, &sync->diff) {
		size_t count = 0;

		for (; dir->child; dir->child = dir->child->sibling)
			children[count++] = dir->child;
		qsort(children, count, sizeof(*children), by_name);
		while (count)
			item_attach(children[--count]);
	}
	heap_free(HOST_HEAP, children);
	return KEEL_OK;
}
