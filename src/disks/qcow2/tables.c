/* tables.c - decodes and validates the entries of L1 and L2 tables. */
#include "disks/qcow2/image.h"

#define SECTOR_BYTES 512U

static int check_in_file(const struct qcow2 *image, const char *what, uint64_t at, uint64_t bytes,
			 struct keel_error *err)
{
	uint64_t size = image->file->size_bytes;

	if (at > size || bytes > size - at)
		return FAIL(err, KEEL_ECORRUPT,
			    "truncated qcow2 image: %s at byte %ju runs past the end of the file",
			    what, (uintmax_t)at);
	return KEEL_OK;
}

int qcow2_check_table(const struct qcow2 *image, const char *what, uint64_t at, uint64_t bytes,
		      struct keel_error *err)
{
	if (bytes && (!at || offset_in_cluster(image, at)))
		return QCOW2_DAMAGED(err, "%s cannot start at byte %ju", what, (uintmax_t)at);
	return bytes ? check_in_file(image, what, at, bytes, err) : KEEL_OK;
}

int qcow2_decode_l1(const struct qcow2 *image, const uint8_t *entry, uint64_t *table_at,
		    struct keel_error *err)
{
	uint64_t value = load_be64(entry);

	*table_at = value & ENTRY_OFFSET;
	if (value & ~(ENTRY_OFFSET | ENTRY_COPIED))
		return QCOW2_DAMAGED(err, "an L1 entry has reserved bits set");
	return qcow2_check_table(image, "an L2 table", *table_at,
				 *table_at ? image->cluster_bytes : 0, err);
}

/* Above the offset is the number of sectors that the data takes after its first. */
static int decode_compressed(const struct qcow2 *image, uint64_t value, struct mapping *out,
			     struct keel_error *err)
{
	uint32_t count_bits = image->header.cluster_bits - 8, offset_bits = 62 - count_bits;
	uint32_t sectors = 1 + ((uint32_t)(value >> offset_bits) & ((1U << count_bits) - 1));
	uint64_t at = value & ((UINT64_C(1) << offset_bits) - 1);

	*out = (struct mapping){ at, sectors * SECTOR_BYTES - (uint32_t)(at % SECTOR_BYTES),
				 .subclusters = ALL_SUBCLUSTERS };
	if (at < image->cluster_bytes)
		return QCOW2_DAMAGED(err, "a compressed cluster lies in the header");
	return check_in_file(image, "a compressed cluster", at, 1, err);
}

/* The second half of an extended entry has 32 bits for "reads as zeros", then 32 for "has data". */
static int decode_subclusters(const uint8_t *bitmaps, struct mapping *out, struct keel_error *err)
{
	out->subclusters = load_be32(bitmaps + 4);
	if (out->subclusters & (out->at ? load_be32(bitmaps) : ALL_SUBCLUSTERS))
		return QCOW2_DAMAGED(err, "an L2 entry has an invalid bitmap of subclusters");
	return KEEL_OK;
}

int qcow2_decode_l2(const struct qcow2 *image, const uint8_t *entry, struct mapping *out,
		    struct keel_error *err)
{
	bool has_zero_flag = image->header.version > 2 && !has_extended_l2(image);
	uint64_t value = load_be64(entry), at = value & ENTRY_OFFSET;

	if (value & ENTRY_COMPRESSED)
		return decode_compressed(image, value, out, err);
	*out = (struct mapping){ at,
				 .subclusters = at && !(value & ENTRY_ZERO) ? ALL_SUBCLUSTERS : 0,
				 .is_copied = at && value & ENTRY_COPIED };
	if (value & ~(ENTRY_OFFSET | ENTRY_COPIED | (has_zero_flag ? ENTRY_ZERO : 0)))
		return QCOW2_DAMAGED(err, "an L2 entry has reserved bits set");
	if (has_extended_l2(image))
		TRY(decode_subclusters(entry + ENTRY_BYTES, out, err));
	/* QEMU writes only as much of a data cluster as it must, so the file may end inside one. */
	return qcow2_check_table(image, "a data cluster", at, at ? 1 : 0, err);
}

int qcow2_write_u64(struct qcow2 *image, uint64_t at, uint64_t value, struct keel_error *err)
{
	uint8_t raw[sizeof(value)];

	store_be64(raw, value);
	return block_write_bytes(image->file, at, span_of(raw, sizeof(raw)), err);
}
