/*
 * dirent.c - parses, edits and checksums directory blocks. An entry (ext4_dir_entry_2) is a u32
 * inode number, a u16 record length, a u8 name length, a u8 file type, and the name.
 */
#include "servers/ext/dirent.h"

#include "base/sort.h"
#include "servers/ext/alloc.h"
#include "servers/ext/block_map.h"
#include "servers/ext/csum.h"

enum { LENGTH_AT = 4, NAME_BYTES_AT = 6, TYPE_AT = 7, NAME_AT = 8, DOT_BYTES = 12 };

/* With checksums a block of names ends in an unused entry of this type, which holds the sum. */
enum { TAIL_BYTES = 12, TAIL_TYPE = 0xde };

struct entry ext_entry_for(const struct volume *vol, struct span name, const struct inode *inode)
{
	static const uint8_t types[] = {
		[KEEL_FILE] = 1,	 [KEEL_DIRECTORY] = 2, [KEEL_CHAR_DEVICE] = 3,
		[KEEL_BLOCK_DEVICE] = 4, [KEEL_FIFO] = 5,      [KEEL_SOCKET] = 6,
		[KEEL_SYMLINK] = 7,
	};

	return (struct entry){ .inode = inode->number,
			       .type = HAS_INCOMPAT(vol, FILETYPE) ? types[inode->kind] : 0,
			       .name = name };
}

static size_t length_of(const struct volume *vol, const uint8_t *raw)
{
	size_t length = load_le16(raw + LENGTH_AT);

	return vol->block_bytes > UINT16_MAX && (!length || length == UINT16_MAX) ? vol->block_bytes
										  : length;
}

size_t ext_dirblock_index_at(const struct volume *vol, const struct block *block)
{
	const uint8_t *raw = block->data;

	if (length_of(vol, raw) == vol->block_bytes && !load_le32(raw))
		return INDEX_IN_NODE;
	if (length_of(vol, raw) == DOT_BYTES &&
	    length_of(vol, raw + DOT_BYTES) == vol->block_bytes - DOT_BYTES)
		return INDEX_IN_ROOT;
	return 0;
}

struct span ext_dirblock_entries(const struct volume *vol, const struct block *block)
{
	bool has_tail = vol->checksums && !ext_dirblock_index_at(vol, block);

	return span_of(block->data, vol->block_bytes - (has_tail ? TAIL_BYTES : 0));
}

/* What the block's checksum should be, and where. False if there is no place for it. */
static bool find_sum(const struct volume *vol, const struct block *block, size_t *at, uint32_t *sum)
{
	size_t index = ext_dirblock_index_at(vol, block), tail = vol->block_bytes - TAIL_BYTES,
	       used;
	const uint8_t *raw = block->data;

	if (!index) {
		*at = tail + NAME_AT;
		*sum = crc32c(block->id.seed, span_of(raw, tail));
		return raw[tail + TYPE_AT] == TAIL_TYPE;
	}
	tail = index + (size_t)load_le16(raw + index) * INDEX_ENTRY_BYTES;
	used = index + (size_t)load_le16(raw + index + 2) * INDEX_ENTRY_BYTES;
	if (used > tail || tail + 8 > vol->block_bytes)
		return false;
	*at = tail + 4;
	*sum = sum_around(crc32c(block->id.seed, span_of(raw, used)), span_of(raw + tail, 8), 4, 4);
	return true;
}

static int verify(struct volume *vol, const struct block *block)
{
	uint32_t sum;
	size_t at;

	if (vol->checksums &&
	    (!find_sum(vol, block, &at, &sum) || sum != load_le32(block->data + at)))
		return CORRUPT(vol, "bad checksum");
	return KEEL_OK;
}

static int set_checksum(struct volume *vol, struct block *block)
{
	uint32_t sum;
	size_t at;

	if (!find_sum(vol, block, &at, &sum))
		return CORRUPT(vol, "directory inode %u has no room for a checksum",
			       block->id.owner);
	store_le32(block->data + at, sum);
	return KEEL_OK;
}

static const struct block_kind block_kind = { "directory inode", false, verify, set_checksum };

int ext_dirblock_at(struct volume *vol, const struct inode *dir, uint64_t physical,
		    struct block **out)
{
	return ext_block_get(vol, inode_block_id(dir, &block_kind, physical), out);
}

int ext_dirblock_get(struct volume *vol, struct inode *dir, uint64_t logical, struct block **out)
{
	struct run run = { 0 };

	if (logical < inode_blocks(vol, dir))
		TRY(map_find(vol, dir, logical, 1, &run));
	if (!run_has_data(&run))
		return CORRUPT(vol, "directory inode %u lacks its block %ju", dir->number,
			       (uintmax_t)logical);
	return ext_dirblock_at(vol, dir, run.physical, out);
}

int ext_dirblock_append(struct volume *vol, struct inode *dir, struct block **out)
{
	struct run run;

	if (dir->size_bytes + vol->block_bytes > INT32_MAX)
		return FAIL(vol->err, KEEL_ELIMIT, "the directory has reached 2 GiB");
	TRY(map_find(vol, dir, inode_blocks(vol, dir), 1, &run));
	if (run.physical)
		return CORRUPT(vol, "directory inode %u has blocks past its end", dir->number);
	TRY(ext_alloc_metadata(vol, dir, &block_kind, false, out));
	run.physical = (*out)->id.number;
	TRY(map_of(dir)->add(vol, dir, run));
	dir->size_bytes += vol->block_bytes;
	return ext_dirblock_fill(vol, *out, NULL, 0, false);
}

/* The length of the entry at `at`, or 0 if it is malformed. */
static size_t checked_length(const struct volume *vol, struct span entries, size_t at)
{
	size_t length = entries.len - at >= NAME_AT ? length_of(vol, entries.ptr + at) : 0;

	if (length < NAME_AT || length % 4 || length > entries.len - at ||
	    entries.ptr[at + NAME_BYTES_AT] > length - NAME_AT)
		return 0;
	return length;
}

static int malformed(struct volume *vol, uint32_t dir)
{
	return CORRUPT(vol, "directory inode %u has an entry of impossible length", dir);
}

int ext_entries_visit(struct volume *vol, uint32_t dir, struct span entries, uint64_t position,
		      entry_visit_fn *visit, void *context)
{
	for (size_t at = 0, length; at < entries.len; at += length) {
		const uint8_t *raw = entries.ptr + at;
		struct entry entry;
		int rc;

		length = checked_length(vol, entries, at);
		if (!length)
			return malformed(vol, dir);
		entry = (struct entry){ load_le32(raw), raw[TYPE_AT],
					span_of(raw + NAME_AT, raw[NAME_BYTES_AT]), position + at };
		rc = entry.inode ? visit(vol, context, &entry) : KEEL_OK;
		if (rc != KEEL_OK)
			return rc;
	}
	return KEEL_OK;
}

static void store_entry(uint8_t *raw, const struct entry *entry, size_t length)
{
	mem_zero(raw, entry_bytes(entry->name));
	store_le32(raw, entry->inode);
	store_le16(raw + LENGTH_AT, (uint16_t)length);
	raw[NAME_BYTES_AT] = (uint8_t)entry->name.len;
	raw[TYPE_AT] = entry->type;
	mem_copy(raw + NAME_AT, entry->name.ptr, entry->name.len);
}

int ext_dirblock_fill(struct volume *vol, struct block *block, const struct entry *entries,
		      size_t count, bool index)
{
	size_t end = vol->block_bytes - (vol->checksums && !index ? TAIL_BYTES : 0), at = 0;

	TRY(block_edit_all(vol, block));
	mem_zero(block->data, vol->block_bytes);
	store_le16(block->data + LENGTH_AT, (uint16_t)end);
	for (size_t i = 0, length; i < count; i++, at += length) {
		length = entry_bytes(entries[i].name);
		if (length > end - at)
			return malformed(vol, block->id.owner);
		store_entry(block->data + at, &entries[i], i + 1 < count ? length : end - at);
	}
	if (end < vol->block_bytes)
		store_entry(block->data + end, &(struct entry){ .type = TAIL_TYPE }, TAIL_BYTES);
	return KEEL_OK;
}

static int repack_with(struct volume *vol, struct block *block, const struct entry *entry)
{
	CLEANUP(ext_entry_list_free) struct entry_list list = { arena_on(vol->heap), { 0 } };

	TRY(ext_entry_list_add_block(vol, &list, block));
	if (!VEC_PUSH(vol->heap, &list.entries, *entry))
		return FAIL_MEMORY(vol->err);
	return ext_dirblock_fill(vol, block, list.entries.at, list.entries.count, false);
}

int ext_dirblock_insert(struct volume *vol, struct block *block, const struct entry *entry,
			bool may_move, bool *inserted)
{
	struct span entries = ext_dirblock_entries(vol, block);
	size_t needed = entry_bytes(entry->name), unused = 0;

	if (vol->checksums && ext_dirblock_index_at(vol, block))
		return CORRUPT(vol, "directory inode %u has an index where names should be",
			       block->id.owner);
	*inserted = true;
	for (size_t at = 0, length; at < entries.len; at += length) {
		uint8_t *raw = block->data + at;
		size_t used;

		length = checked_length(vol, entries, at);
		if (!length)
			return malformed(vol, block->id.owner);
		used = load_le32(raw) ? NAME_AT + align4(raw[NAME_BYTES_AT]) : 0;
		unused += length - used;
		if (length - used < needed)
			continue;
		TRY(ext_block_edit(vol, block, at, used + needed));
		store_le16(raw + LENGTH_AT, (uint16_t)used);
		store_entry(raw + used, entry, length - used);
		return KEEL_OK;
	}
	*inserted = may_move && unused >= needed;
	return *inserted ? repack_with(vol, block, entry) : KEEL_OK;
}

/* The previous entry absorbs its space. The name is zeroed, since an image may be published. */
int ext_dirblock_remove(struct volume *vol, struct block *block, size_t offset)
{
	struct span entries = ext_dirblock_entries(vol, block);
	size_t before = 0, at = 0, length = checked_length(vol, entries, 0), used;

	while (length && at < offset) {
		before = at;
		at += length;
		length = checked_length(vol, entries, at);
	}
	if (!length || at != offset)
		return malformed(vol, block->id.owner);
	used = NAME_AT + (size_t)block->data[at + NAME_BYTES_AT];
	TRY(ext_block_edit(vol, block, at, used));
	TRY(ext_block_edit(vol, block, before + LENGTH_AT, 2));
	mem_zero(block->data + at, used);
	store_le16(block->data + before + LENGTH_AT, (uint16_t)(at + length - before));
	return KEEL_OK;
}

int ext_dirblock_retarget(struct volume *vol, struct block *block, size_t offset,
			  const struct entry *entry)
{
	TRY(ext_block_edit(vol, block, offset, NAME_AT));
	store_le32(block->data + offset, entry->inode);
	block->data[offset + TYPE_AT] = entry->type;
	return KEEL_OK;
}

int ext_dirblock_scrub(struct volume *vol, struct block *block)
{
	struct span entries = ext_dirblock_entries(vol, block);

	for (size_t at = 0, length; at < entries.len; at += length) {
		const uint8_t *raw = entries.ptr + at;
		size_t used;

		length = checked_length(vol, entries, at);
		if (!length)
			return malformed(vol, block->id.owner);
		used = load_le32(raw) ? NAME_AT + (size_t)raw[NAME_BYTES_AT] : NAME_BYTES_AT;
		TRY(ext_block_wipe(vol, block, at + used, length - used));
	}
	return KEEL_OK;
}

void ext_entry_list_free(struct entry_list *list)
{
	VEC_FREE(list->names.heap, &list->entries);
	arena_free(&list->names);
}

int ext_entry_list_keep(struct volume *vol, void *context, const struct entry *entry)
{
	struct entry_list *list = context;
	struct entry copy = *entry;

	copy.name = span_of(arena_copy(&list->names, entry->name), entry->name.len);
	if (!copy.name.ptr || !VEC_PUSH(vol->heap, &list->entries, copy))
		return FAIL_MEMORY(vol->err);
	return KEEL_OK;
}

int ext_entry_list_add_block(struct volume *vol, struct entry_list *list, const struct block *block)
{
	return ext_entries_visit(vol, block->id.owner, ext_dirblock_entries(vol, block), 0,
				 ext_entry_list_keep, list);
}

static int by_position(const void *a, const void *b)
{
	const struct entry *x = a, *y = b;

	return COMPARE(x->position, y->position);
}

void ext_entry_list_sort(struct entry_list *list)
{
	sort(list->entries.at, list->entries.count, sizeof(struct entry), by_position);
}
