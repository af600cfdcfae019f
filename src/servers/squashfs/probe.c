/*
 * probe.c - recognizes SquashFS by its magic number, and tells version 4.0 from older versions and
 * from vendors' variants, which are refused by name.
 *
 * Every one of them keeps its version at byte 28, in the byte order of its magic.
 */
#include "servers/squashfs/squashfs.h"
#include "servers/squashfs/volume.h"

enum { VERSION_AT = 28 };

/* `mksquashfs -stream` cannot seek, so it leaves this in place of the superblock. */
#define STREAMED_MAGIC "HSQS"
#define VENDOR_ADVICE "is not supported; sasquatch may unpack it"

static const struct variant {
	char magic[5];
	bool big_endian, vendor;
} variants[] = {
	{ "hsqs", false, false }, { "sqsh", true, false }, { "shsq", false, true },
	{ "qshs", true, true },	  { "hsqt", false, true }, { "tqsh", true, true },
	{ "zlqs", false, true },  { "sqlz", true, true },
};

static const struct variant *variant_of(struct span head)
{
	for (size_t i = 0; i < ARRAY_LEN(variants); i++)
		if (span_starts_with(head, variants[i].magic))
			return &variants[i];
	return NULL;
}

enum probe_result squashfs_probe(struct span head, struct block_device *volume)
{
	return variant_of(head) || span_starts_with(head, STREAMED_MAGIC) ? PROBE_SUPERBLOCK
									  : PROBE_NO;
}

static uint64_t load_number(const uint8_t *p, size_t bytes, bool big_endian)
{
	uint64_t value = 0;

	for (size_t i = 0; i < bytes; i++)
		value = value << 8 | p[big_endian ? i : bytes - 1 - i];
	return value;
}

/* Where each major version keeps the size of a block, its logarithm, and the image's size. */
static const struct version_fields {
	uint8_t block_at, block_width, log_at, size_at, size_width;
} version_fields[] = {
	[1] = { 32, 2, 34, 8, 4 },
	[2] = { 51, 4, 34, 8, 4 },
	[3] = { 51, 4, 34, 63, 8 },
	[4] = { 12, 4, 22, 40, 8 },
};

/* Some vendors' fields are not in the byte order of their magic, so the version decides that. */
void squashfs_identify(struct span head, struct block_device *volume, struct volume_identity *out)
{
	bool big_endian = !head.ptr[VERSION_AT];
	uint64_t major = load_number(head.ptr + VERSION_AT, 2, big_endian), log;
	const struct version_fields *fields;

	if (!major || major >= ARRAY_LEN(version_fields))
		return;
	fields = &version_fields[major];
	log = load_number(head.ptr + fields->log_at, 2, big_endian);
	if (log >= 9 && log <= 20 &&
	    load_number(head.ptr + fields->block_at, fields->block_width, big_endian) == 1U << log)
		out->size_bytes =
			load_number(head.ptr + fields->size_at, fields->size_width, big_endian);
}

static unsigned load_version(const struct variant *variant, const uint8_t *p)
{
	return variant->big_endian ? __builtin_bswap16(load_le16(p)) : load_le16(p);
}

int sqfs_check_version(struct span superblock, struct keel_error *err)
{
	const struct variant *variant = variant_of(superblock);
	unsigned major, minor;

	if (span_starts_with(superblock, STREAMED_MAGIC))
		return FAIL(err, KEEL_EFORMAT,
			    "a streamed SquashFS image is not supported; "
			    "finish it with `mksquashfs -fix IMAGE`");
	if (!variant)
		return FAIL(err, KEEL_EFORMAT, "not a SquashFS image");
	if (variant->vendor)
		return FAIL(err, KEEL_EFORMAT,
			    "a vendor's variant of SquashFS (magic \"%s\") " VENDOR_ADVICE,
			    variant->magic);

	major = load_version(variant, superblock.ptr + VERSION_AT);
	minor = load_version(variant, superblock.ptr + VERSION_AT + 2);
	if (major == 4 && minor == 0 && !variant->big_endian)
		return KEEL_OK;
	error_set(err, KEEL_EFORMAT, "%sSquashFS %u.%u is not supported, only little-endian 4.0",
		  variant->big_endian ? "big-endian " : "", major, minor);
	if (major >= 1 && major <= 3)
		error_append(err, "; unpack it with unsquashfs and pack it again with mksquashfs");
	return KEEL_EFORMAT;
}

/* Some routers' images say gzip and hold LZMA. No zlib stream starts as those blocks do. */
int sqfs_check_compressor(struct sqfs_volume *vol, struct keel_error *err)
{
	static const uint8_t lzma_start[] = { 0x5d, 0 }; /* properties, and a round dictionary */
	struct span block;

	if (vol->super.compressor != SQFS_GZIP)
		return KEEL_OK;
	TRY(sqfs_disk_view(vol, "inode table", vol->super.inodes_at,
			   SQFS_HEADER_BYTES + sizeof(lzma_start), &block, err));
	if (load_le16(block.ptr) & SQFS_HEADER_PLAIN ||
	    mem_compare(block.ptr + SQFS_HEADER_BYTES, lzma_start, sizeof(lzma_start)) != 0)
		return KEEL_OK;
	return FAIL(err, KEEL_EFORMAT,
		    "a vendor's variant of SquashFS (LZMA labelled as gzip) " VENDOR_ADVICE);
}
