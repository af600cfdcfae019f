/* super.c - reads and validates the superblock, and the compressor's options that follow it. */
#include "base/text.h"
#include "servers/squashfs/volume.h"

enum { MIN_BLOCK_LOG = 12, MAX_BLOCK_LOG = 20 };
enum { ID_BYTES = 4, FRAGMENT_BYTES = 16 };
enum { LZ4_LEGACY_FORMAT = 1 };

/* The other flags record how the image was made. Each block says how it is stored. */
enum { FLAG_OPTIONS = 1 << 10 };

static const struct sqfs_compression compressions[] = {
	[SQFS_GZIP] = { "gzip", BLOCK_ZLIB }, [SQFS_LZMA] = { "lzma", BLOCK_LZMA },
	[SQFS_LZO] = { "lzo", BLOCK_LZO },    [SQFS_XZ] = { "xz", BLOCK_XZ },
	[SQFS_LZ4] = { "lz4", BLOCK_LZ4 },    [SQFS_ZSTD] = { "zstd", BLOCK_ZSTD },
};

static struct sqfs_super decode(struct span raw)
{
	struct sqfs_super super = {
		.ids = { .table = "id table", .record_bytes = ID_BYTES },
		.fragments = { .table = "fragment table", .record_bytes = FRAGMENT_BYTES },
	};
	struct cursor in = { .rest = raw };

	cursor_u32(&in); /* magic */
	super.inode_count = cursor_u32(&in);
	super.created = cursor_u32(&in);
	super.block_bytes = cursor_u32(&in);
	super.fragments.count = cursor_u32(&in);
	super.compressor = cursor_u16(&in);
	super.block_log = cursor_u16(&in);
	super.flags = cursor_u16(&in);
	super.ids.count = cursor_u16(&in);
	cursor_u32(&in); /* version */
	super.root_ref = cursor_u64(&in);
	super.used_bytes = cursor_u64(&in);
	super.ids.index_at = cursor_u64(&in);
	super.xattr_head_at = cursor_u64(&in);
	super.inodes_at = cursor_u64(&in);
	super.directories_at = cursor_u64(&in);
	super.fragments.index_at = cursor_u64(&in);
	super.exports_at = cursor_u64(&in);
	return super;
}

static int check_table(const struct sqfs_super *super, const char *table, uint64_t at,
		       struct keel_error *err)
{
	if (at < SQFS_SUPER_BYTES || at >= super->used_bytes)
		return SQFS_DAMAGED(err, "the superblock puts the %s outside the image", table);
	return KEEL_OK;
}

static int check(const struct sqfs_super *super, uint64_t device_bytes, struct keel_error *err)
{
	if (super->block_log < MIN_BLOCK_LOG || super->block_log > MAX_BLOCK_LOG ||
	    super->block_bytes != 1U << super->block_log)
		return SQFS_DAMAGED(err, "the superblock has the impossible block size %u (2^%u)",
				    super->block_bytes, super->block_log);
	if (super->used_bytes > device_bytes)
		return FAIL(err, KEEL_ECORRUPT,
			    "truncated SquashFS image: it has %ju of its %ju bytes",
			    (uintmax_t)device_bytes, (uintmax_t)super->used_bytes);

	TRY(check_table(super, "inode table", super->inodes_at, err));
	TRY(check_table(super, "directory table", super->directories_at, err));
	TRY(check_table(super, super->ids.table, super->ids.index_at, err));
	if (super->fragments.count)
		TRY(check_table(super, super->fragments.table, super->fragments.index_at, err));
	if (super->xattr_head_at != SQFS_NO_TABLE)
		TRY(check_table(super, "xattr table", super->xattr_head_at, err));
	return KEEL_OK;
}

static int choose_compression(struct sqfs_volume *vol, struct keel_error *err)
{
	uint32_t compressor = vol->super.compressor;

	if (compressor < SQFS_GZIP || compressor > SQFS_ZSTD)
		return FAIL(err, KEEL_EFORMAT,
			    "SquashFS with the unknown compressor %u is not supported; it may be "
			    "a vendor's variant",
			    compressor);
	vol->compression = &compressions[compressor];
	if (!block_compression_is_built(vol->compression->method))
		return FAIL(err, KEEL_EFORMAT, "this build of keel does not read %s compression",
			    vol->compression->name);
	vol->decoder = block_decoder_new(vol->heap);
	return vol->decoder ? KEEL_OK : FAIL_MEMORY(err);
}

/*
 * Blocks describe themselves, so the options matter only for LZ4's format version.
 * The rest may be in any form, as those that OpenWrt writes for xz are.
 */
static int load_options(struct sqfs_volume *vol, struct keel_error *err)
{
	struct sqfs_super *super = &vol->super;
	struct sqfs_stream options =
		sqfs_stream_at("compressor options", SQFS_SUPER_BYTES, super->used_bytes, 0);
	uint32_t first;

	TRY(sqfs_stream_u32(vol, &options, &first, err));
	if (super->compressor == SQFS_LZ4 && first != LZ4_LEGACY_FORMAT)
		return FAIL(err, KEEL_EFORMAT, "SquashFS with LZ4 format %u is not supported",
			    first);
	if (super->compressor == SQFS_GZIP || super->compressor == SQFS_ZSTD)
		super->level = first;
	return KEEL_OK;
}

int sqfs_super_load(struct sqfs_volume *vol, struct keel_error *err)
{
	uint64_t device_bytes = vol->device->size_bytes;
	struct span raw;

	if (device_bytes < SQFS_SUPER_BYTES)
		return FAIL(err, KEEL_ECORRUPT,
			    "truncated SquashFS image: it ends inside the superblock");
	vol->super.used_bytes = SQFS_SUPER_BYTES;
	TRY(sqfs_disk_view(vol, "superblock", 0, SQFS_SUPER_BYTES, &raw, err));
	TRY(sqfs_check_version(raw, err));
	vol->super = decode(raw);
	TRY(check(&vol->super, device_bytes, err));
	TRY(choose_compression(vol, err));
	TRY(sqfs_check_compressor(vol, err));
	return vol->super.flags & FLAG_OPTIONS ? load_options(vol, err) : KEEL_OK;
}

void sqfs_super_describe(const struct sqfs_super *super, struct fs_description *out)
{
	char level[24] = "";

	if (super->level)
		text_format(level, sizeof(level), " level=%d", (int32_t)super->level);
	*out = (struct fs_description){
		.format = "squashfs 4.0",
		.read_only = "SquashFS cannot be written",
		.packer = "mksquashfs",
		.created.sec = super->created,
		.traits = { .flags = (FS_TRAITS_POSIX & ~FS_TRAIT_ACLS) | FS_TRAIT_PACKED,
			    .times = { 0, UINT32_MAX, 1000000000 } },
	};
	text_format(out->features, sizeof(out->features), "compression=%s%s%s%s%s",
		    compressions[super->compressor].name, level,
		    super->fragments.count ? " fragments" : "",
		    super->xattr_head_at != SQFS_NO_TABLE ? " xattrs" : "",
		    super->exports_at != SQFS_NO_TABLE ? " exportable" : "");
}
