/*
 * directory.c - lists directories, and finds names in them.
 *
 * Each block of a directory is an array of entries, and then their names. The names ascend through
 * the whole directory, with "." and ".." among them. A cursor is the offset in the directory of the
 * end of the last entry that was read.
 *
 * Lookups trust the order, so every block is checked when it is loaded, and a listing also checks
 * each block against the one before. Otherwise an image could show one file to `cat` and install
 * another.
 */
#include "base/entry.h"
#include "servers/erofs/volume.h"

enum { ENTRY_BYTES = 12, NAME_OFFSET_AT = 8, TYPE_AT = 10 };

/* By an entry's type. Type 0 says nothing. */
static const uint8_t kinds[] = {
	0,	   KEEL_FILE,	KEEL_DIRECTORY, KEEL_CHAR_DEVICE, KEEL_BLOCK_DEVICE,
	KEEL_FIFO, KEEL_SOCKET, KEEL_SYMLINK,
};

static size_t name_offset(struct span block, size_t index)
{
	return load_le16(block.ptr + index * ENTRY_BYTES + NAME_OFFSET_AT);
}

static size_t entry_count(struct span block)
{
	return name_offset(block, 0) / ENTRY_BYTES;
}

/* A name ends where the next one starts. The last one ends at a NUL, or with the block. */
static struct span name_of(struct span block, size_t index)
{
	size_t start = name_offset(block, index);
	struct span rest = span_of(block.ptr + start, block.len - start);

	if (index + 1 == entry_count(block))
		return span_of(rest.ptr, span_find(rest, 0));
	return span_of(rest.ptr, name_offset(block, index + 1) - start);
}

static bool is_dots(struct span name)
{
	return span_is(name, ".") || span_is(name, "..");
}

static int check_order(struct span before, struct span name, struct keel_error *err)
{
	int order = span_compare(name, before);

	if (order <= 0)
		return EROFS_DAMAGED(err, "a directory holds the name \"%.*s\" %s", SPAN_ARG(name),
				     order ? "out of order" : "twice");
	return KEEL_OK;
}

static bool offsets_are_valid(struct span block)
{
	size_t end = 0;

	if (block.len < ENTRY_BYTES || !entry_count(block) || name_offset(block, 0) % ENTRY_BYTES)
		return false;
	for (size_t i = 0; i < entry_count(block); i++) {
		if (name_offset(block, i) <= end || name_offset(block, i) >= block.len)
			return false;
		end = name_offset(block, i);
	}
	return true;
}

static int check_block(struct span block, struct keel_error *err)
{
	struct span before = { 0 };

	if (!offsets_are_valid(block))
		return EROFS_DAMAGED(err, "a directory has an entry whose name is out of place");
	for (size_t i = 0; i < entry_count(block); i++) {
		struct span name = name_of(block, i);

		if (name.len > KEEL_NAME_MAX)
			return EROFS_DAMAGED(err, "a directory holds a name of %zu bytes",
					     name.len);
		if (!name_is_valid(name) && !is_dots(name))
			return EROFS_DAMAGED(err, "a directory holds the illegal name \"%.*s\"",
					     SPAN_ARG(name));
		TRY(check_order(before, name, err));
		before = name;
	}
	return KEEL_OK;
}

/* `*out` lasts until the next call. */
static int load_block(struct erofs_volume *vol, struct erofs_file *dir, uint64_t number,
		      struct span *out, struct keel_error *err)
{
	struct lru_key key = { dir->inode.stat.inode, number };
	struct lru_slot *slot = lru_get(&vol->directories, key, vol->super.block_bytes);
	uint64_t offset = erofs_block_at(vol, number);

	if (!slot)
		return FAIL_MEMORY(err);
	*out = span_of(slot->data, (size_t)MIN(slot->room, dir->inode.stat.size_bytes - offset));
	if (slot->filled)
		return KEEL_OK;
	TRY(erofs_file_read(vol, dir, offset, slot->data, out->len, err));
	TRY(check_block(*out, err));
	slot->filled = true;
	return KEEL_OK;
}

static int open_directory(struct erofs_volume *vol, fs_node node, struct erofs_file *out,
			  uint64_t *block_count, struct keel_error *err)
{
	TRY(erofs_file_open(vol, node, out, err));
	*block_count = erofs_units(out->inode.stat.size_bytes, vol->super.block_log);
	return out->inode.stat.kind == KEEL_DIRECTORY ? KEEL_OK : FAIL_PLAIN(err, KEEL_ENOTDIR);
}

static int stat_entry(struct filesystem *fs, struct span block, size_t index, struct fs_entry *out,
		      struct keel_error *err)
{
	const uint8_t *raw = block.ptr + index * ENTRY_BYTES;
	uint8_t type = raw[TYPE_AT];
	int rc = erofs_stat(fs, erofs_node_of(load_le64(raw)), out, err);

	if (rc == KEEL_OK && type && (type >= ARRAY_LEN(kinds) || kinds[type] != out->stat.kind))
		return EROFS_DAMAGED(err, "the entry \"%.*s\" and its inode differ in type",
				     SPAN_ARG(name_of(block, index)));
	return rc;
}

/* The index of the first name in the block that is not below `name`, or the count. */
static size_t search_block(struct span block, struct span name)
{
	size_t low = 0, high = entry_count(block);

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (span_compare(name_of(block, middle), name) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

int erofs_lookup(struct filesystem *fs, fs_node node, struct span name, struct fs_entry *out,
		 struct keel_error *err)
{
	struct erofs_volume *vol = erofs_volume_of(fs);
	struct erofs_file dir;
	uint64_t low = 0, high;

	TRY(open_directory(vol, node, &dir, &high, err));
	while (low < high) {
		uint64_t middle = low + (high - low) / 2;
		struct span block;
		size_t index;

		TRY(load_block(vol, &dir, middle, &block, err));
		index = search_block(block, name);
		if (index == entry_count(block))
			low = middle + 1;
		else if (span_equal(name_of(block, index), name))
			return stat_entry(fs, block, index, out, err);
		else if (index == 0)
			high = middle;
		else
			break;
	}
	return FAIL_PLAIN(err, KEEL_ENOENT);
}

int erofs_readdir(struct filesystem *fs, fs_node node, uint64_t cursor, fs_emit_fn *emit,
		  void *context, struct keel_error *err)
{
	struct erofs_volume *vol = erofs_volume_of(fs);
	size_t index = (size_t)(cursor % vol->super.block_bytes) / ENTRY_BYTES;
	uint8_t storage[KEEL_NAME_MAX];
	struct buf last_name = buf_fixed(storage, sizeof(storage)); /* of the block before */
	struct erofs_file dir;
	uint64_t count;

	TRY(open_directory(vol, node, &dir, &count, err));
	for (uint64_t number = cursor >> vol->super.block_log; number < count;
	     number++, index = 0) {
		struct fs_entry entry;
		struct span block;

		TRY(load_block(vol, &dir, number, &block, err));
		TRY(check_order(buf_span(&last_name), name_of(block, 0), err));
		for (; index < entry_count(block); index++) {
			uint64_t next = erofs_block_at(vol, number) + (index + 1) * ENTRY_BYTES;

			if (is_dots(name_of(block, index)))
				continue;
			TRY(stat_entry(fs, block, index, &entry, err));
			if (!emit(context, name_of(block, index), &entry, next))
				return KEEL_OK;
		}
		buf_reset(&last_name);
		buf_put(&last_name, name_of(block, entry_count(block) - 1));
	}
	return KEEL_OK;
}
