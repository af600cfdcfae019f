/*
 * super.c - recognizes, validates and describes the superblock, and the algorithms' settings that
 * follow it.
 */
#include "base/crc32c.h"
#include "base/entry.h"
#include "base/uuid.h"
#include "block/byte_io.h"
#include "servers/erofs/erofs.h"
#include "servers/erofs/volume.h"

#define MAGIC 0xe0f5e1e2

enum { SUPER_AT = 1024, SUPER_BYTES = 128, EXTENSION_SLOT_BYTES = 16 };
enum { CHECKSUM_AT = 4, CHECKSUM_BYTES = 4, UUID_AT = 48, LABEL_AT = 64, LABEL_BYTES = 16 };
enum { MIN_BLOCK_LOG = 9, MAX_BLOCK_LOG = 16 };
enum { KNOWN_INCOMPAT = EROFS_48_BIT - 1 };

static bool has_magic(struct span raw)
{
	return raw.len >= SUPER_BYTES && load_le32(raw.ptr) == MAGIC;
}

/* `block_bytes` is 0 if the superblock's is impossible. */
static struct erofs_super decode(struct span raw)
{
	struct cursor in = { .rest = raw };
	struct erofs_super super = { 0 };

	cursor_u32(&in); /* magic */
	super.checksum = cursor_u32(&in);
	super.compat = cursor_u32(&in);
	super.block_log = cursor_u8(&in);
	if (super.block_log >= MIN_BLOCK_LOG && super.block_log <= MAX_BLOCK_LOG)
		super.block_bytes = 1U << super.block_log;
	super.extension_slots = cursor_u8(&in);
	super.root_nid = cursor_u16(&in);
	super.inode_count = cursor_u64(&in);
	super.built.sec = (int64_t)cursor_u64(&in);
	super.built.nsec = cursor_u32(&in);
	super.size_bytes = (uint64_t)cursor_u32(&in) * super.block_bytes;
	super.inodes_at = (uint64_t)cursor_u32(&in) * super.block_bytes;
	super.xattrs_at = (uint64_t)cursor_u32(&in) * super.block_bytes;
	cursor_span(&in, UUID_RAW_BYTES + LABEL_BYTES);
	super.incompat = cursor_u32(&in);
	super.algorithms = cursor_u16(&in);
	super.extra_devices = cursor_u16(&in);
	cursor_u16(&in); /* where the table of devices is */
	super.dir_block_log = cursor_u8(&in);
	super.prefix_count = cursor_u8(&in);
	super.prefixes_at = (uint64_t)cursor_u32(&in) * 4;
	super.packed_nid = cursor_u64(&in);

	/* Without the feature, the field is LZ4's longest match distance, or 0 with no LZ4. */
	if (!(super.incompat & EROFS_CONFIGS))
		super.algorithms = super.algorithms ? 1 << EROFS_LZ4 : 0;
	return super;
}

enum probe_result erofs_probe(struct span head, struct block_device *volume)
{
	struct span raw = span_after(head, SUPER_AT);

	if (!has_magic(raw))
		return PROBE_NO;
	return decode(raw).size_bytes ? PROBE_SUPERBLOCK : PROBE_MAGIC_ONLY;
}

void erofs_identify(struct span head, struct block_device *volume, struct volume_identity *out)
{
	const uint8_t *raw = head.ptr + SUPER_AT;
	struct span label = span_of(raw + LABEL_AT, LABEL_BYTES);
	struct erofs_super super = decode(span_of(raw, SUPER_BYTES));

	mem_copy(out->label, label.ptr, span_find(label, 0));
	uuid_format(raw + UUID_AT, out->uuid);
	/* No version comes near using these bits, so they tell a superblock from chance. */
	if (!((super.compat | super.incompat) >> 16))
		out->size_bytes = super.size_bytes;
}

/* It covers the rest of the first block. If blocks are too small for that, one block's length. */
static int check_checksum(struct erofs_volume *vol, struct keel_error *err)
{
	static const uint8_t zeros[CHECKSUM_BYTES];
	size_t bytes = vol->super.block_bytes - (vol->super.block_bytes > SUPER_AT ? SUPER_AT : 0);
	struct span covered;
	uint32_t crc;

	TRY(erofs_data_view(vol, "superblock", SUPER_AT, bytes, &covered, err));
	crc = crc32c(UINT32_MAX, span_of(covered.ptr, CHECKSUM_AT));
	crc = crc32c(crc, span_of(zeros, sizeof(zeros)));
	crc = crc32c(crc, span_after(covered, CHECKSUM_AT + CHECKSUM_BYTES));
	if (crc != vol->super.checksum)
		return EROFS_DAMAGED(err, "the superblock's checksum is wrong");
	return KEEL_OK;
}

static int check_features(const struct erofs_super *super, struct keel_error *err)
{
	if (super->incompat & EROFS_48_BIT)
		return EROFS_UNSUPPORTED(err, "48-bit addresses");
	if (super->incompat & EROFS_METABOX)
		return EROFS_UNSUPPORTED(err, "compressed metadata (metabox)");
	if (super->incompat & ~(uint32_t)KNOWN_INCOMPAT)
		return EROFS_UNSUPPORTED(err, "the unknown incompatible features 0x%x",
					 super->incompat & ~(uint32_t)KNOWN_INCOMPAT);
	if (super->incompat & EROFS_DEVICES && super->extra_devices)
		return EROFS_UNSUPPORTED(err, "data on extra devices");
	if (super->algorithms >> EROFS_ALGORITHMS)
		return EROFS_UNSUPPORTED(err, "the unknown compression algorithm %d",
					 __builtin_ctz(super->algorithms >> EROFS_ALGORITHMS) +
						 EROFS_ALGORITHMS);
	if (super->dir_block_log)
		return EROFS_UNSUPPORTED(err, "a separate block size for directories");
	return KEEL_OK;
}

/* Clusters describe themselves, so the settings matter only for the version of their format. */
static int check_settings(struct erofs_volume *vol, enum erofs_algorithm algorithm, uint64_t *at,
			  struct keel_error *err)
{
	uint8_t raw[8]; /* the length, and the bytes that every algorithm has */
	uint32_t format = 0;

	TRY(erofs_metadata_read(vol, "list of algorithms", *at, raw, sizeof(raw), err));
	if (load_le16(raw) < sizeof(raw) - 2)
		return EROFS_DAMAGED(err, "the settings of %s are cut short",
				     erofs_algorithm_name(algorithm));
	*at = erofs_align(*at + 2 + load_le16(raw), 4);
	if (algorithm == EROFS_LZMA)
		format = load_le16(raw + 6);
	if (algorithm == EROFS_ZSTD)
		format = raw[2];
	if (format)
		return EROFS_UNSUPPORTED(err, "%s format %u", erofs_algorithm_name(algorithm),
					 format);
	return KEEL_OK;
}

static int check_algorithms(struct erofs_volume *vol, struct keel_error *err)
{
	uint64_t at = SUPER_AT + SUPER_BYTES + vol->super.extension_slots * EXTENSION_SLOT_BYTES;

	for (enum erofs_algorithm algorithm = 0; algorithm < EROFS_ALGORITHMS; algorithm++)
		if (vol->super.algorithms & 1U << algorithm)
			TRY(check_settings(vol, algorithm, &at, err));
	return KEEL_OK;
}

static int check(struct erofs_volume *vol, struct keel_error *err)
{
	const struct erofs_super *super = &vol->super;

	if (!super->block_bytes)
		return EROFS_DAMAGED(err, "the superblock has the impossible block size 2^%u",
				     super->block_log);
	if (super->size_bytes > vol->device->size_bytes)
		return FAIL(err, KEEL_ECORRUPT,
			    "truncated EROFS image: it has %ju of its %ju bytes",
			    (uintmax_t)vol->device->size_bytes, (uintmax_t)super->size_bytes);
	if (super->compat & EROFS_CHECKSUM)
		TRY(check_checksum(vol, err));
	TRY(check_features(super, err));
	if (!time_is_valid(super->built))
		return EROFS_DAMAGED(err, "the superblock has an impossible time");
	if (super->prefix_count > EROFS_MAX_PREFIXES)
		return EROFS_DAMAGED(err, "the superblock counts %u prefixes of xattrs",
				     super->prefix_count);
	return super->incompat & EROFS_CONFIGS ? check_algorithms(vol, err) : KEEL_OK;
}

int erofs_super_load(struct erofs_volume *vol, struct keel_error *err)
{
	uint8_t raw[SUPER_BYTES];

	if (vol->device->size_bytes < SUPER_AT + SUPER_BYTES)
		return FAIL(err, KEEL_ECORRUPT,
			    "truncated EROFS image: it ends inside the superblock");
	TRY(block_read_bytes(vol->device, SUPER_AT, raw, sizeof(raw), err));
	if (!has_magic(span_of(raw, sizeof(raw))))
		return FAIL(err, KEEL_EFORMAT, "not an EROFS image");
	vol->super = decode(span_of(raw, sizeof(raw)));
	return check(vol, err);
}

static void put_word(struct buf *words, bool present, const char *word)
{
	if (present && words->len)
		buf_u8(words, ' ');
	if (present)
		buf_put(words, span_str(word));
}

static void put_features(struct buf *words, const struct erofs_super *super)
{
	for (enum erofs_algorithm algorithm = 0; algorithm < EROFS_ALGORITHMS; algorithm++) {
		if (super->algorithms & 1U << algorithm) {
			buf_put(words, span_str(words->len ? "," : "compression="));
			buf_put(words, span_str(erofs_algorithm_name(algorithm)));
		}
	}
	put_word(words, super->compat & EROFS_CHECKSUM, "sb_csum");
	put_word(words, super->compat & EROFS_XATTR_FILTER, "xattr_filter");
	put_word(words, super->incompat & EROFS_ZERO_PADDING, "0padding");
	put_word(words, super->incompat & EROFS_CHUNKS, "chunked_file");
	put_word(words, super->incompat & EROFS_INLINE_CLUSTERS, "ztailpacking");
	put_word(words, super->incompat & EROFS_FRAGMENTS,
		 super->packed_nid ? "fragments" : "dedupe");
	put_word(words, super->incompat & EROFS_LONG_PREFIXES, "xattr_prefixes");
}

void erofs_super_describe(const struct erofs_super *super, struct fs_description *out)
{
	struct buf words = buf_fixed(out->features, sizeof(out->features) - 1);

	*out = (struct fs_description){
		.format = "erofs",
		.read_only = "EROFS cannot be written",
		.packer = "mkfs.erofs",
		.created = super->built,
		.traits = { .flags = FS_TRAITS_POSIX | FS_TRAIT_PACKED, .times = FS_TIMES_ANY },
	};
	put_features(&words, super);
}
