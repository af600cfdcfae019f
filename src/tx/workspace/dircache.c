/*
 * dircache.c - opens directories on demand, and closes the least recently used handle.
 *
 * The slots are a small fixed array. A hit costs nothing, since a directory knows its slot, and a
 * miss scans the array for the oldest use.
 */
#include "tx/workspace/dircache.h"

#include "tx/workspace/conflict.h"

void dircache_init(struct dircache *cache, struct store *store, const struct heap *heap)
{
	cache->store = store;
	cache->heap = heap;
	cache->slot_count =
		MIN(MAX(store->cacheable_handles, DIRCACHE_MIN_SLOTS), DIRCACHE_MAX_SLOTS);
}

/* The handle of the root, or of a directory that is open. */
static store_handle use_handle(struct dircache *cache, const struct dir *dir)
{
	if (!dir->parent)
		return cache->store->root;
	cache->slots[dir->slot - 1].last_use = ++cache->uses;
	return cache->slots[dir->slot - 1].handle;
}

static const struct dir *nearest_open_ancestor(const struct dir *dir)
{
	do
		dir = dir->parent;
	while (dir->parent && !dir->slot);
	return dir;
}

const char *dir_path(const struct dir *dir, const struct dir *top, struct buf *path)
{
	size_t bytes = 0;
	uint8_t *end;

	for (const struct dir *at = dir; at != top; at = at->parent)
		bytes += str_len(at->name) + 1;
	end = buf_extend(path, bytes);
	if (!end)
		return NULL;
	end += bytes;
	for (const struct dir *at = dir; at != top; at = at->parent) {
		size_t len = str_len(at->name);

		*--end = at == dir ? 0 : '/';
		end -= len;
		mem_copy(end, at->name, len);
	}
	return (const char *)end;
}

int dircache_open(struct dircache *cache, struct dir *dir, store_handle *out,
		  struct keel_error *err)
{
	CLEANUP(buf_free) struct buf storage = buf_on(cache->heap);
	const struct dir *from = nearest_open_ancestor(dir);
	const char *path = dir_path(dir, from, &storage);
	struct keel_stat stat;

	if (!path)
		return FAIL_MEMORY(err);
	TRY(STORE(cache, open_dir, use_handle(cache, from), path, out, &stat, err));
	if (dir->id.inode && !identity_equal(dir->id, identity_of(&stat))) {
		STORE(cache, close, *out);
		return FAIL_CONFLICT(err);
	}
	dir->id = identity_of(&stat);
	return KEEL_OK;
}

int dircache_get(struct dircache *cache, struct dir *dir, store_handle *out, struct keel_error *err)
{
	if (dir->parent && !dir->slot) {
		struct dircache_slot *oldest = cache->slots;

		for (size_t i = 1; i < cache->slot_count; i++)
			if (cache->slots[i].last_use < oldest->last_use)
				oldest = &cache->slots[i];
		/* Closed first, so that a rollback needs no descriptor that the commit lacked. */
		if (oldest->dir)
			dircache_close(cache, oldest->dir);
		TRY(dircache_open(cache, dir, &oldest->handle, err));
		oldest->dir = dir;
		dir->slot = (uint32_t)(oldest - cache->slots) + 1;
	}
	*out = use_handle(cache, dir);
	return KEEL_OK;
}

void dircache_close(struct dircache *cache, struct dir *dir)
{
	if (!dir->slot)
		return;
	STORE(cache, close, cache->slots[dir->slot - 1].handle);
	cache->slots[dir->slot - 1] = (struct dircache_slot){ 0 };
	dir->slot = 0;
}

void dircache_close_all(struct dircache *cache)
{
	for (size_t i = 0; i < cache->slot_count; i++)
		if (cache->slots[i].dir)
			dircache_close(cache, cache->slots[i].dir);
}
