/* leftovers.c - walks every table, and marks each byte of the file that it leads to. */
#include "unit/disks/qcow2/leftovers.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "disks/qcow2/image.h"

enum { IN_LAST_SECTOR = 1, USED = 2 };

struct walk {
	struct span file;
	uint8_t *marks; /* one for each byte */
	size_t cluster_bytes;
	uint32_t cluster_bits;
	uint64_t features;
};

static void mark(const struct walk *walk, uint64_t at, uint64_t bytes, uint8_t what)
{
	for (uint64_t i = at; i < MIN(at + bytes, walk->file.len); i++)
		walk->marks[i] |= what;
}

static size_t deflate_length(struct span in)
{
	static uint8_t cluster[2 << 20];
	z_stream stream = { .next_in = in.ptr,
			    .avail_in = (uInt)in.len,
			    .next_out = cluster,
			    .avail_out = sizeof(cluster) };

	assert_int_equal(inflateInit2(&stream, -MAX_WBITS), Z_OK);
	assert_int_equal(inflate(&stream, Z_FINISH), Z_STREAM_END);
	inflateEnd(&stream);
	return stream.total_in;
}

static void mark_compressed(const struct walk *walk, uint64_t entry)
{
	size_t at = entry & ((UINT64_C(1) << (70 - walk->cluster_bits)) - 1);
	struct span in = span_after(walk->file, at);
	size_t bytes = walk->features & INCOMPATIBLE_COMPRESSION
			       ? ZSTD_findFrameCompressedSize(in.ptr, in.len)
			       : deflate_length(in);

	assert_true(bytes <= in.len);
	mark(walk, at, bytes, USED);
	mark(walk, at + bytes, -(at + bytes) % 512, IN_LAST_SECTOR);
}

static void mark_l2(const struct walk *walk, uint64_t table_at, bool is_snapshot)
{
	const bool is_extended = walk->features & INCOMPATIBLE_EXTENDED_L2;
	const size_t part = walk->cluster_bytes / 32;

	mark(walk, table_at, walk->cluster_bytes, USED);
	for (size_t i = 0; i < walk->cluster_bytes; i += is_extended ? 16 : 8) {
		const uint8_t *raw = walk->file.ptr + table_at + i;
		uint64_t entry = load_be64(raw), at = entry & ENTRY_OFFSET;

		if (entry & ENTRY_COMPRESSED) {
			mark_compressed(walk, entry);
			continue;
		}
		for (size_t n = 0; at && n < 32; n++)
			if (is_snapshot ||
			    (is_extended ? load_be32(raw + 12) >> n & 1 : !(entry & ENTRY_ZERO)))
				mark(walk, at + n * part, part, USED);
	}
}

static void mark_l1(const struct walk *walk, uint64_t at, uint64_t entries, bool is_snapshot)
{
	mark(walk, at, entries * 8, USED);
	for (uint64_t i = 0; i < entries; i++) {
		uint64_t table_at = load_be64(walk->file.ptr + at + i * 8) & ENTRY_OFFSET;

		if (table_at)
			mark_l2(walk, table_at, is_snapshot);
	}
}

static void mark_refcounts(const struct walk *walk)
{
	uint64_t at = load_be64(walk->file.ptr + HEADER_REFCOUNT_TABLE);
	uint64_t bytes = load_be32(walk->file.ptr + HEADER_REFCOUNT_CLUSTERS) * walk->cluster_bytes;

	mark(walk, at, bytes, USED);
	for (uint64_t i = 0; i < bytes; i += 8) {
		uint64_t block_at = load_be64(walk->file.ptr + at + i);

		if (block_at)
			mark(walk, block_at, walk->cluster_bytes, USED);
	}
}

static struct blob mark_file(struct span file)
{
	const uint8_t *header = file.ptr;
	uint64_t snapshot_at = load_be64(header + HEADER_SNAPSHOTS);
	struct walk walk = { file, calloc(1, file.len),
			     .cluster_bits = load_be32(header + HEADER_CLUSTER_BITS) };

	REQUIRE(walk.marks, "out of memory");
	walk.cluster_bytes = (size_t)1 << walk.cluster_bits;
	if (load_be32(header + HEADER_VERSION) > 2)
		walk.features = load_be64(header + HEADER_INCOMPATIBLE);
	mark(&walk, 0, walk.cluster_bytes, USED);
	mark_refcounts(&walk);
	mark_l1(&walk, load_be64(header + HEADER_L1), load_be32(header + HEADER_L1_ENTRIES), false);
	if (load_be32(header + HEADER_SNAPSHOT_COUNT)) { /* no sample has more than one */
		mark(&walk, snapshot_at, walk.cluster_bytes, USED);
		mark_l1(&walk, load_be64(header + snapshot_at), load_be32(header + snapshot_at + 8),
			true);
	}
	return (struct blob){ walk.marks, file.len };
}

void require_no_leftovers(struct span file, struct span original)
{
	struct blob now = mark_file(file), before = mark_file(original);

	for (size_t at = 0; at < file.len; at++)
		if (file.ptr[at] && !(now.ptr[at] & USED))
			REQUIRE(now.ptr[at] == IN_LAST_SECTOR && at < before.len &&
					before.ptr[at] == IN_LAST_SECTOR,
				"nothing leads to byte %zu of the file", at);
	blob_free(&now);
	blob_free(&before);
}
