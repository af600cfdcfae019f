/*
 * cache.c - the metadata cache: a hash table of blocks, an LRU list of the clean ones, a list of
 * the changed ones, and an undo log of the bytes that each edit overwrote.
 */
#include "servers/ext/cache.h"

#include "base/sort.h"
#include "base/table.h"
#include "servers/ext/disk.h"
#include "servers/ext/system_zones.h"

enum { CLEAN_BYTES = 16 << 20, REGION_BLOCKS = 256 };

/* In the undo log, each of these follows the bytes that it saved. */
struct undo {
	struct block *block;
	uint32_t offset, bytes;
	enum block_state state;
};

static void list_remove(struct list_node *item)
{
	item->previous->next = item->next;
	item->next->previous = item->previous;
}

static void list_append(struct list_node *list, struct list_node *item)
{
	*item = (struct list_node){ list->previous, list };
	item->previous->next = item;
	list->previous = item;
}

static struct block *block_at(struct list_node *item)
{
	return CONTAINER_OF(item, struct block, list);
}

/* The link that points at this block, or at nothing. */
static struct block **find(struct cache *cache, uint64_t number)
{
	struct block **link = &cache->buckets[hash_u64(cache->seed, number) % CACHE_BUCKETS];

	while (*link && (*link)->id.number != number)
		link = &(*link)->chain;
	return link;
}

static uint32_t *region_count(struct cache *cache, uint64_t number)
{
	return &cache->regions[hash_u64(cache->seed, number / REGION_BLOCKS) % CACHE_BUCKETS];
}

/* The first cached block from `at` up to `end`, or NULL. It skips the regions that have none. */
static struct block *find_in_range(struct cache *cache, uint64_t at, uint64_t end)
{
	while (at < end) {
		uint64_t next = MIN(end, at - at % REGION_BLOCKS + REGION_BLOCKS);

		for (at = *region_count(cache, at) ? at : next; at < next; at++)
			if (*find(cache, at))
				return *find(cache, at);
	}
	return NULL;
}

/* Every block enters, moves and leaves here. A clean one becomes the most recently used. */
static void set_state(struct volume *vol, struct block *block, enum block_state state)
{
	struct cache *cache = vol->cache;

	if (block->state == BLOCK_ABSENT) {
		*find(cache, block->id.number) = block;
		++*region_count(cache, block->id.number);
	} else {
		cache->counts[block->state]--;
		list_remove(&block->list);
	}
	if (state <= BLOCK_CLEAN) {
		heap_free(vol->heap, block->freed_bits);
		block->freed_bits = NULL;
	}
	if (state == BLOCK_ABSENT) {
		ASSERT(!block->pins);
		*find(cache, block->id.number) = block->chain;
		--*region_count(cache, block->id.number);
		heap_free(vol->heap, block);
		return;
	}
	block->state = state;
	cache->counts[state]++;
	list_append(state == BLOCK_CLEAN ? &cache->clean : &cache->changed, &block->list);
}

static void evict(struct volume *vol, size_t keep_bytes)
{
	struct cache *cache = vol->cache;

	for (struct list_node *item = cache->clean.next, *next; item != &cache->clean;
	     item = next) {
		if (cache->counts[BLOCK_CLEAN] * vol->block_bytes <= keep_bytes)
			break;
		next = item->next;
		if (!block_at(item)->pins)
			set_state(vol, block_at(item), BLOCK_ABSENT);
	}
}

void ext_cache_drop_clean(struct volume *vol)
{
	evict(vol, 0);
}

int ext_cache_open(struct volume *vol)
{
	struct cache *cache = vol->cache = HEAP_NEW(vol->heap, struct cache);

	if (!cache)
		return FAIL_MEMORY(vol->err);
	cache->clean = (struct list_node){ &cache->clean, &cache->clean };
	cache->changed = (struct list_node){ &cache->changed, &cache->changed };
	cache->undo = buf_on(vol->heap);
	cache->seed = vol->rt->random(vol->rt);
	return KEEL_OK;
}

void ext_cache_close(struct volume *vol)
{
	if (!vol->cache)
		return;
	ext_cache_committed(vol);
	evict(vol, 0);
	buf_free(&vol->cache->undo);
	heap_free(vol->heap, vol->cache);
	vol->cache = NULL;
}

static int set_error_path(struct volume *vol, struct block_id id, int rc)
{
	if (id.kind->fixed || id.owner)
		error_prefix(vol->err, "%s %u, at block %ju", id.kind->name, id.owner,
			     (uintmax_t)id.number);
	else
		error_prefix(vol->err, "%s %ju", id.kind->name, (uintmax_t)id.number);
	return rc;
}

/* A block that is not in the cache yet, with its data unset. */
static int allocate(struct volume *vol, struct block_id id, struct block **out)
{
	if (!blocks_exist(vol, id.number, 1) && !(id.kind->fixed && id.number == super_block(vol)))
		return set_error_path(vol, id, CORRUPT(vol, "lies outside the volume"));
	evict(vol, CLEAN_BYTES);
	*out = heap_alloc(vol->heap, sizeof(**out) + vol->block_bytes);
	if (!*out)
		return FAIL_MEMORY(vol->err);
	**out = (struct block){ .id = id };
	return KEEL_OK;
}

static int load(struct volume *vol, struct block_id id, struct block **out)
{
	struct block *block;
	int rc;

	TRY(allocate(vol, id, &block));
	rc = ext_disk_read(vol, id.number * vol->block_bytes, block->data, vol->block_bytes);
	if (rc == KEEL_OK && id.kind->verify)
		rc = id.kind->verify(vol, block);
	if (rc < 0) {
		heap_free(vol->heap, block);
		return set_error_path(vol, id, rc);
	}
	*out = block;
	return KEEL_OK;
}

int ext_block_get(struct volume *vol, struct block_id id, struct block **out)
{
	struct block *block = *find(vol->cache, id.number);

	block_put(out);
	if (!block)
		TRY(load(vol, id, &block));
	else if (block->id.kind != id.kind || block->id.owner != id.owner ||
		 block->state == BLOCK_FREED)
		return set_error_path(vol, id, CORRUPT(vol, "also belongs to something else"));
	if (block->state <= BLOCK_CLEAN)
		set_state(vol, block, BLOCK_CLEAN);
	block->pins++;
	*out = block;
	return KEEL_OK;
}

static int record(struct volume *vol, struct block *block, size_t offset, size_t bytes,
		  enum block_state state)
{
	struct undo undo = { block, (uint32_t)offset, (uint32_t)bytes, block->state };
	uint8_t *saved = buf_extend(&vol->cache->undo, bytes + sizeof(undo));

	if (!saved)
		return FAIL_MEMORY(vol->err);
	mem_copy(saved, block->data + offset, bytes);
	mem_copy(saved + bytes, &undo, sizeof(undo));
	if (block->state != state)
		set_state(vol, block, state);
	return KEEL_OK;
}

int ext_block_edit(struct volume *vol, struct block *block, size_t offset, size_t bytes)
{
	ASSERT(offset + bytes <= vol->block_bytes);
	if (block->state == BLOCK_FREED)
		return set_error_path(vol, block->id, CORRUPT(vol, "is used twice"));
	if (block->state != BLOCK_DIRTY && !block->id.kind->fixed)
		TRY(ext_zones_check(vol, block->id.number, 1));
	return record(vol, block, offset, bytes, BLOCK_DIRTY);
}

int ext_block_wipe(struct volume *vol, struct block *block, size_t offset, size_t bytes)
{
	if (span_is_zeros(span_of(block->data + offset, bytes)))
		return KEEL_OK;
	TRY(ext_block_edit(vol, block, offset, bytes));
	mem_zero(block->data + offset, bytes);
	return KEEL_OK;
}

int ext_block_new(struct volume *vol, struct block_id id, struct block **out)
{
	struct block *block;
	int rc;

	if (*find(vol->cache, id.number)) {
		TRY(ext_block_get(vol, id, out));
		TRY(block_edit_all(vol, *out));
	} else {
		block_put(out);
		TRY(allocate(vol, id, &block));
		rc = record(vol, block, 0, 0, BLOCK_DIRTY);
		if (rc < 0) {
			heap_free(vol->heap, block);
			return rc;
		}
		block->pins++;
		*out = block;
	}
	mem_zero((*out)->data, vol->block_bytes);
	return KEEL_OK;
}

int ext_cache_forget(struct volume *vol, uint64_t first, uint64_t count)
{
	struct block *block;

	for (uint64_t at = first; (block = find_in_range(vol->cache, at, first + count));
	     at = block->id.number + 1)
		TRY(record(vol, block, 0, 0, BLOCK_FREED));
	return KEEL_OK;
}

int ext_cache_check_absent(struct volume *vol, uint64_t first, uint64_t count)
{
	const struct block *block = find_in_range(vol->cache, first, first + count);

	return block ? set_error_path(vol, block->id, CORRUPT(vol, "is also free, or in a file"))
		     : KEEL_OK;
}

void ext_cache_undo(struct volume *vol, size_t undo_bytes)
{
	struct buf *log = &vol->cache->undo;
	struct undo undo;

	while (log->len > undo_bytes) {
		mem_copy(&undo, log->ptr + log->len - sizeof(undo), sizeof(undo));
		log->len -= sizeof(undo) + undo.bytes;
		mem_copy(undo.block->data + undo.offset, log->ptr + log->len, undo.bytes);
		set_state(vol, undo.block, undo.state);
	}
	log->failed = false;
}

static int by_number(const void *a, const void *b)
{
	const struct block *const *x = a, *const *y = b;

	return COMPARE((*x)->id.number, (*y)->id.number);
}

int ext_cache_prepare_commit(struct volume *vol, struct block_list *out)
{
	struct cache *cache = vol->cache;

	out->count = 0;
	out->at = heap_array(vol->heap, cache->counts[BLOCK_DIRTY], sizeof(struct block *));
	if (!out->at)
		return FAIL_MEMORY(vol->err);
	for (struct list_node *item = cache->changed.next; item != &cache->changed;
	     item = item->next)
		if (block_at(item)->state == BLOCK_DIRTY)
			out->at[out->count++] = block_at(item);
	sort(out->at, out->count, sizeof(struct block *), by_number);

	for (size_t i = 0; vol->checksums && i < out->count; i++)
		if (out->at[i]->id.kind->set_checksum)
			TRY(out->at[i]->id.kind->set_checksum(vol, out->at[i]));
	/* A bitmap's sum goes into its descriptor, which changed when the bitmap did. */
	ASSERT(out->count == cache->counts[BLOCK_DIRTY]);
	return KEEL_OK;
}

void ext_cache_committed(struct volume *vol)
{
	struct cache *cache = vol->cache;

	for (struct list_node *item = cache->changed.next, *next; item != &cache->changed;
	     item = next) {
		struct block *block = block_at(item);

		next = item->next;
		set_state(vol, block, block->state == BLOCK_DIRTY ? BLOCK_CLEAN : BLOCK_ABSENT);
	}
	buf_reset(&cache->undo);
	evict(vol, CLEAN_BYTES);
}
