/*
 * cluster_index.c - decodes a compressed file's index, which has one entry for each logical
 * cluster: each piece of the file of one fixed size.
 *
 * A full index has entries of eight bytes. A compact one has packs, each a row of bit fields and
 * then one block number, from which those of its heads are counted. Wide packs hold 2 entries in 8
 * bytes. They come first, up to a multiple of 32 bytes, and last. Between them may be narrow packs,
 * which hold 16 entries in 32 bytes.
 *
 * Entries that are not heads also store their distances to the nearest heads. Those are ignored:
 * they could disagree with the entries between, and then so would two reads of one byte.
 */
#include "servers/erofs/volume.h"

enum { FULL_BYTES = 8, FULL_PREFIX = 1 << 15, TYPE_MASK = 3 };
enum { WIDE_BYTES = 4, WIDE_ENTRIES = 2, WIDE_MAX_LOG = 14 };
enum { NARROW_BYTES = 2, NARROW_ENTRIES = 16, NARROW_MAX_LOG = 12 };
enum { MAX_PACK_BYTES = NARROW_BYTES * NARROW_ENTRIES, BLOCK_NUMBER_BYTES = 4 };
enum { MIN_VALUE_BITS = 12, VALUE_COUNTS_BLOCKS = 1 << 11 };

struct pack {
	uint64_t at, first;
	uint32_t count, bytes;
};

/* A full entry counts as a pack of one. */
static struct pack pack_of(const struct erofs_index *index, uint64_t number)
{
	uint64_t first, narrow_before = 0;

	if (!index->compact)
		return (struct pack){ index->at + number * FULL_BYTES, number, 1, FULL_BYTES };
	if (number >= index->narrow_first)
		narrow_before = MIN(number - index->narrow_first, index->narrow_count);
	if (number >= index->narrow_first && narrow_before < index->narrow_count) {
		first = number - narrow_before % NARROW_ENTRIES;
		return (struct pack){ index->at + index->narrow_first * WIDE_BYTES +
					      (first - index->narrow_first) * NARROW_BYTES,
				      first, NARROW_ENTRIES, MAX_PACK_BYTES };
	}
	first = number - number % WIDE_ENTRIES;
	return (struct pack){ index->at + (first - narrow_before) * WIDE_BYTES +
				      narrow_before * NARROW_BYTES,
			      first, WIDE_ENTRIES, WIDE_ENTRIES * WIDE_BYTES };
}

uint64_t erofs_index_end(const struct erofs_index *index)
{
	struct pack last = pack_of(index, index->count - 1);

	return last.at + last.bytes;
}

int erofs_index_lay_out(const struct erofs_volume *vol, struct erofs_index *index,
			uint64_t size_bytes, bool has_narrow, struct keel_error *err)
{
	/* Linux counts the narrow entries in blocks, even where logical clusters are larger. */
	uint64_t blocks = erofs_units(size_bytes, vol->super.block_log);

	index->count = erofs_units(size_bytes, index->cluster_log);
	index->narrow_first = -index->at % MAX_PACK_BYTES / WIDE_BYTES;
	if (has_narrow && blocks > index->narrow_first)
		index->narrow_count =
			(blocks - index->narrow_first) / NARROW_ENTRIES * NARROW_ENTRIES;
	if (index->compact &&
	    index->cluster_log > (index->narrow_count ? NARROW_MAX_LOG : WIDE_MAX_LOG))
		return EROFS_DAMAGED(err, "a compact index has clusters of 2^%u bytes",
				     index->cluster_log);
	return erofs_check_range(vol, "index of clusters", index->at,
				 erofs_index_end(index) - index->at, err);
}

/* `value` is that of an entry which is not a head. */
static uint32_t block_count_in(const struct erofs_index *index, uint32_t value)
{
	return index->big_clusters && value & VALUE_COUNTS_BLOCKS ? value ^ VALUE_COUNTS_BLOCKS : 0;
}

static void decode_full(struct erofs_index *index, const uint8_t *raw)
{
	struct erofs_cluster *cluster = &index->pack[0];

	*cluster = (struct erofs_cluster){ .type = raw[0] & TYPE_MASK };
	if (cluster->type == EROFS_NOT_HEAD) {
		cluster->block_count = block_count_in(index, load_le16(raw + 4));
	} else {
		cluster->is_prefix = load_le16(raw) & FULL_PREFIX;
		cluster->offset = load_le16(raw + 2);
		cluster->block = load_le32(raw + 4);
	}
}

/*
 * The pack's physical clusters are consecutive. Without big clusters, its block number is the one
 * before its first head's. With them, it is that of the first cluster whose size the pack gives,
 * whose head may be the last entry of the pack before.
 */
static void decode_compact(struct erofs_index *index, struct pack pack, const uint8_t *raw)
{
	uint32_t field_bytes = pack.bytes - BLOCK_NUMBER_BYTES;
	uint32_t entry_bits = field_bytes * 8 / pack.count;
	uint32_t value_bits = MAX(index->cluster_log, MIN_VALUE_BITS);
	uint32_t block = load_le32(raw + field_bytes) + !index->big_clusters;

	for (uint32_t i = 0, bit = 0; i < pack.count; i++, bit += entry_bits) {
		uint32_t field = load_le32(raw + bit / 8) >> bit % 8;
		uint32_t value = field & ((1U << value_bits) - 1);
		struct erofs_cluster *cluster = &index->pack[i];

		*cluster = (struct erofs_cluster){ .type = field >> value_bits & TYPE_MASK };
		if (cluster->type != EROFS_NOT_HEAD) {
			cluster->offset = value;
			cluster->block = block++;
			continue;
		}
		cluster->block_count = block_count_in(index, value);
		if (cluster->block_count) /* a head in this pack has counted one of them */
			block += cluster->block_count - (i > 0);
	}
}

static int load_pack(struct erofs_volume *vol, struct erofs_index *index, uint64_t number,
		     struct keel_error *err)
{
	struct pack pack = pack_of(index, number);
	uint8_t raw[MAX_PACK_BYTES];

	TRY(erofs_metadata_read(vol, "index of clusters", pack.at, raw, pack.bytes, err));
	if (index->compact)
		decode_compact(index, pack, raw);
	else
		decode_full(index, raw);
	index->pack_first = pack.first;
	index->pack_count = pack.count;
	return KEEL_OK;
}

int erofs_index_get(struct erofs_volume *vol, struct erofs_index *index, uint64_t number,
		    struct erofs_cluster *out, struct keel_error *err)
{
	ASSERT(number < index->count);
	if (number - index->pack_first >= index->pack_count)
		TRY(load_pack(vol, index, number, err));
	*out = index->pack[number - index->pack_first];
	if (out->offset >> index->cluster_log)
		return EROFS_DAMAGED(err, "an extent starts outside its logical cluster");
	return KEEL_OK;
}
