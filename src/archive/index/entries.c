/*
 * entries.c - stores entries and names in chunks of a fixed size, so that growing copies nothing
 * and wastes little. The hash table is chained through the entries themselves.
 */
#include "archive/index/entries.h"

#include "base/table.h"

enum { FIRST_BUCKET_COUNT = 1024 };

struct span entry_name(const struct entries *entries, const struct entry *entry)
{
	const uint8_t *chunk = entries->name_chunks.at[entry->name_offset / NAME_CHUNK_BYTES];

	return span_of(chunk + entry->name_offset % NAME_CHUNK_BYTES, entry->name_bytes);
}

uint64_t entry_file_bytes(const struct entry *entry)
{
	if (entry->kind != KEEL_FILE)
		return 0;
	return entry->flags & ENTRY_SPARSE ? entry->file.map->size_bytes : entry->file.size_bytes;
}

uint64_t entry_stored_bytes(const struct entry *entry)
{
	return entry->flags & ENTRY_SPARSE ? sparse_map_stored_bytes(entry->file.map)
					   : entry_file_bytes(entry);
}

static entry_id *bucket_of(const struct entries *entries, entry_id dir, struct span name)
{
	uint64_t hash = hash_bytes(hash_u64(entries->seed, dir), name);

	return &entries->buckets[hash & (entries->bucket_count - 1)];
}

static void hash_insert(struct entries *entries, entry_id id)
{
	struct entry *entry = entry_at(entries, id);
	entry_id *bucket = bucket_of(entries, entry->parent, entry_name(entries, entry));

	entry->next_in_bucket = *bucket;
	*bucket = id;
}

static void hash_remove(struct entries *entries, entry_id id)
{
	const struct entry *entry = entry_at(entries, id);
	entry_id *link = bucket_of(entries, entry->parent, entry_name(entries, entry));

	while (*link != id)
		link = &entry_at(entries, *link)->next_in_bucket;
	*link = entry->next_in_bucket;
}

/* Make sure that there are more buckets than names. */
static bool reserve_bucket(struct entries *entries)
{
	uint32_t count = MAX(entries->bucket_count * 2, FIRST_BUCKET_COUNT);
	entry_id *buckets;

	if (entries->named_count < entries->bucket_count)
		return true;
	buckets = heap_array(entries->heap, count, sizeof(*buckets));
	if (!buckets)
		return false;
	heap_free(entries->heap, entries->buckets);
	entries->buckets = buckets;
	entries->bucket_count = count;
	for (entry_id id = ROOT_ENTRY + 1; id < entries->count; id++)
		if (!(entry_at(entries, id)->flags & ENTRY_REMOVED))
			hash_insert(entries, id);
	return true;
}

static bool reserve_entry(struct entries *entries)
{
	struct entry *chunk;

	if (entries->count < entries->chunks.count * ENTRIES_PER_CHUNK)
		return true;
	if (entries->count > INT32_MAX || !VEC_RESERVE(entries->heap, &entries->chunks, 1))
		return false;
	chunk = heap_alloc(entries->heap, ENTRIES_PER_CHUNK * sizeof(*chunk));
	if (chunk)
		entries->chunks.at[entries->chunks.count++] = chunk;
	return chunk != NULL;
}

static bool add_name_chunk(struct entries *entries)
{
	size_t count = entries->name_chunks.count;
	uint8_t *chunk;

	if (count == UINT32_MAX / NAME_CHUNK_BYTES ||
	    !VEC_RESERVE(entries->heap, &entries->name_chunks, 1))
		return false;
	chunk = heap_alloc(entries->heap, NAME_CHUNK_BYTES);
	if (!chunk)
		return false;
	entries->name_chunks.at[entries->name_chunks.count++] = chunk;
	entries->names_end = (uint32_t)(count * NAME_CHUNK_BYTES);
	return true;
}

static bool store_name(struct entries *entries, struct span name, uint32_t *offset)
{
	size_t room = entries->name_chunks.count * NAME_CHUNK_BYTES - entries->names_end;

	if (name.len > room && !add_name_chunk(entries))
		return false;
	*offset = entries->names_end;
	mem_copy(entries->name_chunks.at[*offset / NAME_CHUNK_BYTES] + *offset % NAME_CHUNK_BYTES,
		 name.ptr, name.len);
	entries->names_end += (uint32_t)name.len;
	return true;
}

int entries_init(struct entries *entries, const struct heap *heap, uint64_t seed,
		 struct keel_error *err)
{
	*entries = (struct entries){ .heap = heap, .seed = seed };
	if (!reserve_entry(entries) || !reserve_bucket(entries))
		return FAIL_MEMORY(err);
	*entry_at(entries, entries->count++) = (struct entry){ .kind = KEEL_DIRECTORY, .links = 2 };
	return KEEL_OK;
}

void entries_free(struct entries *entries)
{
	for (size_t i = 0; i < entries->chunks.count; i++)
		heap_free(entries->heap, entries->chunks.at[i]);
	for (size_t i = 0; i < entries->name_chunks.count; i++)
		heap_free(entries->heap, entries->name_chunks.at[i]);
	VEC_FREE(entries->heap, &entries->chunks);
	VEC_FREE(entries->heap, &entries->name_chunks);
	heap_free(entries->heap, entries->buckets);
}

uint64_t entries_memory_bytes(const struct entries *entries)
{
	return (uint64_t)entries->chunks.count * ENTRIES_PER_CHUNK * sizeof(struct entry) +
	       (uint64_t)entries->name_chunks.count * NAME_CHUNK_BYTES +
	       (uint64_t)entries->bucket_count * sizeof(entry_id);
}

entry_id entries_find(const struct entries *entries, entry_id dir, struct span name)
{
	entry_id id = *bucket_of(entries, dir, name);

	while (id) {
		const struct entry *entry = entry_at(entries, id);

		if (entry->parent == dir && span_equal(entry_name(entries, entry), name))
			break;
		id = entry->next_in_bucket;
	}
	return id;
}

static void attach(struct entries *entries, entry_id id)
{
	struct entry *entry = entry_at(entries, id), *parent = entry_at(entries, entry->parent);

	if (entry_is_directory(entry)) {
		entry->links++;
		parent->links++;
		entry->dir.depth = parent->dir.depth + 1;
	}
	entry_at(entries, entry_inode(entries, id))->links++;
	entry->next_sibling = parent->dir.first_child;
	parent->dir.first_child = id;
	parent->dir.child_count++;
	entries->named_count++;
	hash_insert(entries, id);
}

/* A directory must be empty. */
static void detach(struct entries *entries, entry_id id)
{
	struct entry *entry = entry_at(entries, id), *parent = entry_at(entries, entry->parent);
	struct entry *inode = entry_at(entries, entry_inode(entries, id));

	if (entry_is_directory(entry)) {
		entry->links--;
		parent->links--;
	}
	if (--inode->links == 0 && entry_stored_bytes(inode)) {
		entries->dropped_bytes =
			add_saturating(entries->dropped_bytes, entry_stored_bytes(inode));
		if (entries->on_dropped)
			entries->on_dropped(entries, entry_inode(entries, id));
	}
	entry->flags |= ENTRY_REMOVED;
	parent->dir.child_count--;
	entries->named_count--;
	hash_remove(entries, id);
}

int entries_put(struct entries *entries, entry_id dir, struct span name, entry_id old,
		const struct entry *inode, entry_id *out, struct keel_error *err)
{
	struct entry entry = *inode;

	entry.parent = dir;
	entry.name_bytes = (uint8_t)name.len;
	if (old)
		entry.name_offset = entry_at(entries, old)->name_offset;
	else if (!store_name(entries, name, &entry.name_offset))
		return FAIL_MEMORY(err);
	if (!reserve_entry(entries) || !reserve_bucket(entries))
		return FAIL_MEMORY(err);

	*out = entries->count++;
	*entry_at(entries, *out) = entry;
	/* In this order, a hard link that replaces its own target keeps the inode alive. */
	attach(entries, *out);
	if (old)
		entries_remove(entries, old);
	return KEEL_OK;
}

void entries_remove(struct entries *entries, entry_id id)
{
	entry_id at = id;

	while (!(entry_at(entries, id)->flags & ENTRY_REMOVED)) {
		struct entry *entry = entry_at(entries, at);
		entry_id child = entry_is_directory(entry) ? entry->dir.first_child : NO_ENTRY;

		if (!child) {
			detach(entries, at);
			at = entry->parent;
			continue;
		}
		entry->dir.first_child = entry_at(entries, child)->next_sibling;
		if (!(entry_at(entries, child)->flags & ENTRY_REMOVED))
			at = child;
	}
}

void entries_sort_children(struct entries *entries)
{
	for (entry_id id = 0; id < entries->count; id++)
		if (entry_is_directory(entry_at(entries, id)))
			entry_at(entries, id)->dir.first_child = NO_ENTRY;
	for (entry_id id = entries->count - 1; id != ROOT_ENTRY; id--) {
		struct entry *entry = entry_at(entries, id);
		struct entry *parent = entry_at(entries, entry->parent);

		if (entry->flags & ENTRY_REMOVED)
			continue;
		entry->next_sibling = parent->dir.first_child;
		parent->dir.first_child = id;
	}
}

void entries_path(const struct entries *entries, entry_id id, struct buf *out)
{
	size_t bytes = 0;
	uint8_t *path;

	for (entry_id at = id; at != ROOT_ENTRY; at = entry_at(entries, at)->parent)
		bytes += entry_at(entries, at)->name_bytes + (at == id ? 0U : 1U);
	path = bytes ? buf_extend(out, bytes) : NULL;
	for (entry_id at = id; path && at != ROOT_ENTRY; at = entry_at(entries, at)->parent) {
		struct span name = entry_name(entries, entry_at(entries, at));

		if (at != id)
			path[--bytes] = '/';
		bytes -= name.len;
		mem_copy(path + bytes, name.ptr, name.len);
	}
}
