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
