/*
 * decompress.c - reads an encoded extent.
 *
 * An extent that is wanted whole is decoded straight into the caller's buffer, which is safe with
 * all four algorithms (EROFS-5). Any other is decoded once, into the cache.
 */
#include "servers/erofs/volume.h"

static const struct {
	const char *name;
	enum block_compression compression;
} algorithms[EROFS_ALGORITHMS] = {
	[EROFS_LZ4] = { "lz4", BLOCK_LZ4 },
	[EROFS_LZMA] = { "lzma", BLOCK_MICROLZMA },
	[EROFS_DEFLATE] = { "deflate", BLOCK_DEFLATE },
	[EROFS_ZSTD] = { "zstd", BLOCK_ZSTD },
};

const char *erofs_algorithm_name(enum erofs_algorithm algorithm)
{
	return algorithms[algorithm].name;
}

static size_t decoded_bytes(const struct erofs_extent *extent)
{
	return (size_t)(extent->end - extent->start);
}

/* A file's last cluster is half padding on average, so this goes a word at a time. */
static struct span skip_padding(struct span stored)
{
	while (stored.len >= sizeof(uint64_t) && !load_le64(stored.ptr))
		stored = span_after(stored, sizeof(uint64_t));
	return span_after(stored, span_leading_zeros(stored));
}

static int decode_stored(struct erofs_volume *vol, const struct erofs_extent *extent,
			 struct span stored, uint8_t *to)
{
	enum block_compression compression = algorithms[extent->algorithm].compression;
	/* Without the feature the padding follows LZ4's data, and nothing says where that ends. */
	bool padded_after =
		extent->algorithm == EROFS_LZ4 && !(vol->super.incompat & EROFS_ZERO_PADDING);
	struct span in = padded_after ? stored : skip_padding(stored);
	size_t bytes = decoded_bytes(extent), got;

	if (!in.len)
		return KEEL_ECORRUPT;
	if (padded_after || extent->is_prefix)
		return block_decode_prefix(vol->decoder, compression, in, to, bytes);
	TRY(block_decode(vol->decoder, compression, in, to, bytes, &got));
	return got == bytes ? KEEL_OK : KEEL_ECORRUPT;
}

static int decode(struct erofs_volume *vol, const struct erofs_extent *extent, uint8_t *to,
		  struct keel_error *err)
{
	struct span stored;
	int rc;

	TRY(erofs_data_view(vol, "cluster", extent->at, extent->stored_bytes, &stored, err));
	rc = decode_stored(vol, extent, stored, to);
	if (rc == KEEL_ENOMEM)
		return FAIL_MEMORY(err);
	if (rc < 0)
		return EROFS_DAMAGED(
			err, "the cluster at byte %ju does not decompress as %s to %zu bytes",
			(uintmax_t)extent->at, erofs_algorithm_name(extent->algorithm),
			decoded_bytes(extent));
	return KEEL_OK;
}

/* It holds all that the result depends on (EROFS-4). */
static struct lru_key key_of(const struct erofs_extent *extent)
{
	return (struct lru_key){ extent->at, (uint64_t)decoded_bytes(extent) << 32 |
						     extent->stored_bytes << 3 |
						     extent->algorithm << 1 | extent->is_prefix };
}

int erofs_encoded_read(struct erofs_volume *vol, const struct erofs_extent *extent, size_t skip,
		       uint8_t *to, size_t bytes, struct keel_error *err)
{
	struct lru_slot *slot;

	if (bytes == decoded_bytes(extent) && !lru_find(&vol->clusters, key_of(extent)))
		return decode(vol, extent, to, err);
	slot = lru_get(&vol->clusters, key_of(extent), decoded_bytes(extent));
	if (!slot)
		return FAIL_MEMORY(err);
	if (!slot->filled)
		TRY(decode(vol, extent, slot->data, err));
	slot->filled = true;
	mem_copy(to, slot->data + skip, bytes);
	return KEEL_OK;
}
