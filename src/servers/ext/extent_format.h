/*
 * extent_format.h - the bytes of one node of an extent tree.
 *
 * A node is a header and an array of entries, 12 bytes each. An entry starts with its key, the
 * first logical block that it covers. In a leaf (depth 0) it is an extent; above, it points at a
 * child.
 */
#ifndef SERVERS_EXT_EXTENT_FORMAT_H
#define SERVERS_EXT_EXTENT_FORMAT_H

#include "servers/ext/block_map.h"

enum { ENTRY_BYTES = 12, COUNT_AT = 2, ROOM_AT = 4, DEPTH_AT = 6, MAGIC = 0xf30a };
enum { ROOT_ROOM = 4, MAX_DEPTH = 5 };
enum { MAX_WRITTEN = 32768, MAX_UNWRITTEN = 32767 }; /* blocks in one extent */

static inline size_t count_of(const uint8_t *node)
{
	return load_le16(node + COUNT_AT);
}

static inline size_t room_of(const uint8_t *node)
{
	return load_le16(node + ROOM_AT);
}

static inline size_t depth_of(const uint8_t *node)
{
	return load_le16(node + DEPTH_AT);
}

static inline size_t entry_at(size_t index)
{
	return ENTRY_BYTES * (index + 1);
}

static inline uint32_t key_of(const uint8_t *node, size_t index)
{
	return load_le32(node + entry_at(index));
}

static inline uint64_t child_of(const uint8_t *node, size_t index)
{
	const uint8_t *raw = node + entry_at(index);

	return load_le32(raw + 4) | (uint64_t)load_le16(raw + 8) << 32;
}

static inline struct run run_of(const uint8_t *node, size_t index)
{
	const uint8_t *raw = node + entry_at(index);
	uint32_t length = load_le16(raw + 4);

	return (struct run){
		.logical = load_le32(raw),
		.count = length > MAX_WRITTEN ? length - MAX_WRITTEN : length,
		.physical = load_le32(raw + 8) | (uint64_t)load_le16(raw + 6) << 32,
		.unwritten = length > MAX_WRITTEN,
	};
}

/*
 * The logical block after an extent. For an entry above the leaves, its key plus one, since a child
 * covers at least one block.
 */
static inline uint64_t end_of(const uint8_t *node, size_t index)
{
	return key_of(node, index) + (depth_of(node) ? 1 : run_of(node, index).count);
}

static inline size_t count_through(const uint8_t *node, uint64_t logical)
{
	size_t low = 0, high = count_of(node);

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (key_of(node, middle) <= logical)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static inline void store_run(uint8_t *raw, struct run run)
{
	store_le32(raw, (uint32_t)run.logical);
	store_le16(raw + 4, (uint16_t)(run.count + (run.unwritten ? MAX_WRITTEN : 0)));
	store_le16(raw + 6, (uint16_t)(run.physical >> 32));
	store_le32(raw + 8, (uint32_t)run.physical);
}

static inline void store_child(uint8_t *raw, uint64_t key, const struct block *child)
{
	store_le32(raw, (uint32_t)key);
	store_le64(raw + 4, child->id.number);
}

static inline void set_count(uint8_t *node, size_t count)
{
	store_le16(node + COUNT_AT, (uint16_t)count);
}

/* Make `node` hold `count` entries of `from`, starting at `first`. */
static inline void node_fill(uint8_t *node, size_t bytes, const uint8_t *from, size_t first,
			     size_t count)
{
	store_le16(node, MAGIC);
	set_count(node, count);
	store_le16(node + ROOM_AT, (uint16_t)(bytes / ENTRY_BYTES - 1));
	store_le16(node + DEPTH_AT, (uint16_t)depth_of(from));
	mem_copy(node + entry_at(0), from + entry_at(first), count * ENTRY_BYTES);
}

static inline bool can_extend(struct run first, struct run second)
{
	return first.unwritten == second.unwritten &&
	       first.logical + first.count == second.logical &&
	       first.physical + first.count == second.physical &&
	       first.count + second.count <= (first.unwritten ? MAX_UNWRITTEN : MAX_WRITTEN);
}

#endif
