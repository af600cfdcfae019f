/*
 * mkfs_ext.c - sizes an ext volume, and has mke2fs format it.
 *
 * Every feature and number is chosen here and passed to mke2fs, which gets an empty configuration.
 * So the result is the same on every host, and its free blocks are known beforehand.
 */
#include <string.h>

#include "base/xattrs.h"
#include "jobs/create/id_text.h"
#include "jobs/create/mkfs.h"
#include "jobs/create/program.h"

enum {
	LARGE_BLOCK_BYTES = MKFS_BLOCK_BYTES,
	SMALL_BLOCK_BYTES = 1024,
	INODE_BYTES = 256,
	RESERVED_INODES = 11,
	WORKSPACE_INODES = 16,
	FAST_SYMLINK_BYTES = 59,
	XATTR_BYTES_IN_INODE = 88,
	XATTR_HEADER_BYTES = 16,
	ENTRY_HEADER_BYTES = 8,
	XATTR_BLOCK_HEADER_BYTES = 36,
	/* A directory's first block also has ".", ".." and a checksum. */
	FIRST_BLOCK_TAKEN_BYTES = 3 * 12,
	/* What an index entry and an extent take of blocks that are little more than half full. */
	INDEX_ENTRY_BYTES = 17,
	EXTENT_BYTES = 26,
	/* An index of two levels surely reaches this many small blocks. */
	MOST_SMALL_DIRECTORY_BLOCKS = 4096,
	EXTENTS_IN_INODE = 4,
	/* Writers take turns, so even in empty space a large file may break this often. */
	BLOCKS_PER_EXTENT = 256,
	DIRECT_BLOCKS = 12,
	POINTER_BYTES = 4,
	INDIRECT_LEVELS = 3,
	LEAST_JOURNAL_BLOCKS = 1024,
	/* Growing adds groups with as many inodes as the first have. This is one for 16 KiB. */
	USUAL_GROUP_INODES = 8192,
	BYTES_PER_INODE = 16384,
	/* What mke2fs wants free in the last group, or else it leaves that out. */
	LAST_GROUP_SPARE_BLOCKS = 50,
	/* The root, lost+found, the resize inode, and the workspace's directories. */
	FIXED_BLOCKS = 32,
};

/*
 * mke2fs lets a journal take half of the free blocks. The smallest one therefore needs a volume of
 * 9 MiB with blocks of 4 KiB, and of 3 MiB with small blocks.
 */
#define LEAST_LARGE_BLOCKS_BYTES (9 * MIB)
#define LEAST_JOURNALED_BYTES (3 * MIB)
#define LEAST_UNJOURNALED_BYTES (256 * KIB)
#define MOST_JOURNAL_BYTES (128 * MIB)
/* mke2fs's own defaults use small blocks up to here. */
#define MOST_SMALL_BLOCKS_BYTES (512 * MIB)
/* Three levels of indirect blocks reach this far. */
#define MOST_SMALL_FILE_BYTES ((16 << 10) * MIB)

/* A new entry in this directory may get its default ACL, or its SELinux label. */
enum { PASSES_ACL = ITEM_FIRST_CALLER_FLAG, PASSES_LABEL = PASSES_ACL << 1 };

struct geometry {
	uint64_t block_bytes, blocks, group_blocks, groups, group_inodes, journal_blocks;
};

static int check_label(const char *label, struct keel_error *err)
{
	if (strlen(label) <= MKFS_LABEL_BYTES)
		return KEEL_OK;
	return FAIL(err, KEEL_EINVAL, "the label \"%s\" is longer than the %d bytes that ext holds",
		    label, MKFS_LABEL_BYTES);
}

/* A leaf of an index is split in the middle, to within one entry. */
static uint64_t directory_blocks(const struct item *dir, uint64_t block_bytes)
{
	uint64_t bytes = dir->parent ? 0 : 2 * 20 /* lost+found and .keel */, longest = 20, leaves;

	for (const struct item *item = dir->child; item; item = item->sibling) {
		uint64_t entry_bytes = ENTRY_HEADER_BYTES + round_up_to(strlen(item->name), 4);

		bytes += entry_bytes;
		longest = MAX(longest, entry_bytes);
	}
	if (bytes + FIRST_BLOCK_TAKEN_BYTES <= block_bytes)
		return 1;
	leaves = units_of(bytes, block_bytes / 2 - longest);
	return 1 + leaves + 2 * (leaves / (block_bytes / INDEX_ENTRY_BYTES));
}

static uint64_t extent_blocks(struct file_data data, uint64_t block_bytes)
{
	uint64_t extents = data.runs + data.blocks / BLOCKS_PER_EXTENT, blocks = 0;

	while (extents > EXTENTS_IN_INODE) {
		extents = units_of(extents, block_bytes / EXTENT_BYTES);
		blocks += extents;
	}
	return blocks;
}

/* For a file that is `length` blocks long. No level has more tables than a full file needs. */
static uint64_t indirect_blocks(struct file_data data, uint64_t length, uint64_t block_bytes)
{
	uint64_t all = length - MIN(length, DIRECT_BLOCKS), used = data.blocks, blocks = 0;

	for (int level = 0; level < INDIRECT_LEVELS && all; level++) {
		all = units_of(all, block_bytes / POINTER_BYTES);
		used /= block_bytes / POINTER_BYTES;
		blocks += MIN(all, used + 2 * data.runs);
		all--; /* the inode points to the first */
	}
	return blocks;
}

static uint64_t xattr_bytes(const struct shared_attrs *attrs)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < attrs->xattr_count; i++)
		bytes += XATTR_HEADER_BYTES + round_up_to(strlen(attrs->xattrs[i].name), 4) +
			 round_up_to(attrs->xattrs[i].value_bytes, 4);
	return bytes;
}

static bool needs_xattr_block(struct item *item)
{
	const struct shared_attrs *attrs = item->attrs;
	uint16_t passed = item->parent ? item->parent->flags & (PASSES_ACL | PASSES_LABEL) : 0;

	item->flags |= passed | (attrs->has_label ? PASSES_LABEL : 0) |
		       (xattrs_find(attrs->xattr_bytes, XATTR_ACL_DEFAULT, NULL) ? PASSES_ACL : 0);
	return xattr_bytes(attrs) > XATTR_BYTES_IN_INODE || passed & PASSES_ACL ||
	       (passed & PASSES_LABEL && !attrs->has_label);
}

static bool needs_large_blocks(const struct item *item)
{
	if (xattr_bytes(item->attrs) > SMALL_BLOCK_BYTES - XATTR_BLOCK_HEADER_BYTES)
		return true;
	if (item->kind == KEEL_SYMLINK)
		return strlen(item->extra->target) >= SMALL_BLOCK_BYTES;
	if (item->kind == KEEL_DIRECTORY)
		return directory_blocks(item, SMALL_BLOCK_BYTES) > MOST_SMALL_DIRECTORY_BLOCKS;
	return item->file.size_bytes > MOST_SMALL_FILE_BYTES;
}

/* The index in `contents.bytes`. */
static unsigned unit_of(uint64_t block_bytes)
{
	return (unsigned)__builtin_ctzll(block_bytes / SECTOR_BYTES);
}

static void count_blocks(struct mkfs *mkfs, struct item *item, struct file_data data,
			 uint64_t block_bytes)
{
	uint64_t *bytes = &mkfs->contents.bytes[unit_of(block_bytes)];
	uint64_t length = units_of(item->file.size_bytes, block_bytes), blocks;

	if (item->kind == KEEL_DIRECTORY) {
		length = directory_blocks(item, block_bytes);
		data = (struct file_data){ length, .runs = length };
	} else if (item->kind == KEEL_SYMLINK) {
		data.blocks = strlen(item->extra->target) > FAST_SYMLINK_BYTES;
	} else {
		data.blocks = MIN(data.blocks * (MKFS_BLOCK_BYTES / block_bytes), length);
	}
	blocks = data.blocks + needs_xattr_block(item) +
		 (mkfs->type->has_extents ? extent_blocks(data, block_bytes)
					  : indirect_blocks(data, length, block_bytes));
	*bytes = add_saturating(*bytes, blocks * block_bytes);
}

static void count(struct mkfs *mkfs, struct item *item, struct file_data data)
{
	if (item->flags & ITEM_LINK)
		return;
	mkfs->contents.inodes++;
	mkfs->contents.needs_large_blocks |= needs_large_blocks(item);
	count_blocks(mkfs, item, data, SMALL_BLOCK_BYTES);
	count_blocks(mkfs, item, data, LARGE_BLOCK_BYTES);
}

/* An empty volume is there to be grown, which large blocks suit better. */
static uint64_t least_auto_bytes(const struct mkfs *mkfs)
{
	if (mkfs->contents.inodes <= 1 || mkfs->contents.needs_large_blocks)
		return LEAST_LARGE_BLOCKS_BYTES;
	return mkfs->type->has_journal ? LEAST_JOURNALED_BYTES : LEAST_UNJOURNALED_BYTES;
}

/* The margin is for the maps of files that go into the gaps between others, at the end. */
static uint64_t needed_bytes(const struct mkfs *mkfs, uint64_t block_bytes)
{
	uint64_t bytes = mkfs->contents.bytes[unit_of(block_bytes)];

	bytes = add_saturating(bytes, bytes / 128 + mkfs->contents.workspace_bytes);
	return add_saturating(MAX(bytes, 1), mkfs->free_bytes);
}

static uint64_t needed_inodes(const struct mkfs *mkfs)
{
	return mkfs->contents.inodes + RESERVED_INODES + WORKSPACE_INODES;
}

/* Under sparse_super, the groups 0 and 1 have a superblock, and the powers of 3, 5 and 7. */
static uint64_t superblock_count(uint64_t groups)
{
	uint64_t copies = MIN(groups, 2);

	for (uint64_t base = 3; base <= 7; base += 2)
		for (uint64_t power = base; power < groups; power *= base)
			copies++;
	return copies;
}

/* With its descriptors, and those that are reserved for growing a thousandfold. */
static uint64_t superblock_blocks(const struct mkfs *mkfs, const struct geometry *geometry)
{
	uint64_t per_block = geometry->block_bytes / (mkfs->type->has_extents ? 64 : 32);
	uint64_t grown_groups = units_of(geometry->blocks * 1024, geometry->group_blocks);

	return 1 + units_of(geometry->groups, per_block) +
	       MIN(units_of(grown_groups, per_block), geometry->block_bytes / 4);
}

/* The two bitmaps and the inode table. */
static uint64_t table_blocks(const struct geometry *geometry)
{
	return 2 + geometry->group_inodes * INODE_BYTES / geometry->block_bytes;
}

/* A group's bitmap bounds its inodes, so very many small files need smaller groups. */
static void divide(const struct mkfs *mkfs, bool spares_inodes, struct geometry *geometry)
{
	const uint64_t bits = 8 * geometry->block_bytes;
	uint64_t inodes = needed_inodes(mkfs) + mkfs->free_bytes / BYTES_PER_INODE, usual;

	inodes += spares_inodes ? inodes / 8 : 0;
	geometry->group_blocks = bits;
	if (inodes > MAX(geometry->blocks / bits, 1) * bits)
		geometry->group_blocks = MAX(geometry->blocks / units_of(inodes, bits) / 8 * 8, 8);
	geometry->groups = MAX(units_of(geometry->blocks, geometry->group_blocks), 1);
	usual = MIN(geometry->groups * USUAL_GROUP_INODES,
		    geometry->blocks * geometry->block_bytes / LARGE_BLOCK_BYTES);
	inodes = MIN(MAX(inodes, spares_inodes ? usual : 0), UINT32_MAX - 16 * geometry->groups);
	geometry->group_inodes = round_up_to(units_of(inodes, geometry->groups), 16);
}

static uint64_t journal_blocks(const struct mkfs *mkfs, const struct geometry *geometry)
{
	uint64_t blocks = LEAST_JOURNAL_BLOCKS;

	if (!mkfs->type->has_journal ||
	    geometry->blocks * geometry->block_bytes < LEAST_JOURNALED_BYTES)
		return 0;
	while (2 * blocks <= MIN(geometry->blocks / 32, MOST_JOURNAL_BYTES / LARGE_BLOCK_BYTES))
		blocks *= 2;
	return blocks;
}

static struct geometry geometry_of(const struct mkfs *mkfs, uint64_t size_bytes,
				   uint64_t block_bytes, bool spares_inodes)
{
	struct geometry geometry = { .block_bytes = block_bytes };
	uint64_t last_blocks;

	geometry.blocks = size_bytes / LARGE_BLOCK_BYTES * LARGE_BLOCK_BYTES / block_bytes;
	divide(mkfs, spares_inodes, &geometry);
	last_blocks = geometry.blocks % geometry.group_blocks;
	if (geometry.groups > 1 && last_blocks <= superblock_blocks(mkfs, &geometry) +
							  table_blocks(&geometry) +
							  LAST_GROUP_SPARE_BLOCKS) {
		geometry.blocks -= last_blocks;
		divide(mkfs, spares_inodes, &geometry);
	}
	geometry.journal_blocks = journal_blocks(mkfs, &geometry);
	return geometry;
}

static uint64_t offered_bytes(const struct mkfs *mkfs, const struct geometry *geometry)
{
	uint64_t super_blocks = superblock_blocks(mkfs, geometry);
	uint64_t taken = geometry->groups * table_blocks(geometry) +
			 superblock_count(geometry->groups) * super_blocks +
			 geometry->journal_blocks + geometry->journal_blocks / 128 + FIXED_BLOCKS;

	if (geometry->block_bytes == SMALL_BLOCK_BYTES && mkfs->contents.needs_large_blocks)
		return 0;
	if (super_blocks + table_blocks(geometry) + LAST_GROUP_SPARE_BLOCKS >
		    geometry->group_blocks ||
	    taken + geometry->journal_blocks > geometry->blocks)
		return 0;
	return (geometry->blocks - taken) * geometry->block_bytes;
}

static bool fits(const struct mkfs *mkfs, const struct geometry *geometry)
{
	return offered_bytes(mkfs, geometry) >= needed_bytes(mkfs, geometry->block_bytes);
}

/* Shrink the journal, and then leave out the spare inodes, as far as the contents need it. */
static struct geometry squeeze(const struct mkfs *mkfs, uint64_t size_bytes, uint64_t block_bytes)
{
	struct geometry geometry = geometry_of(mkfs, size_bytes, block_bytes, true);
	uint64_t journal;

	while (!fits(mkfs, &geometry) && geometry.journal_blocks > LEAST_JOURNAL_BLOCKS)
		geometry.journal_blocks /= 2;
	if (fits(mkfs, &geometry))
		return geometry;
	journal = geometry.journal_blocks;
	geometry = geometry_of(mkfs, size_bytes, block_bytes, false);
	geometry.journal_blocks = journal;
	return geometry;
}

/* Small blocks are the last resort, so that every size above one that is enough is enough too. */
static struct geometry plan(const struct mkfs *mkfs, uint64_t size_bytes, bool squeezes)
{
	const uint64_t block_bytes =
		size_bytes < LEAST_LARGE_BLOCKS_BYTES ? SMALL_BLOCK_BYTES : LARGE_BLOCK_BYTES;
	struct geometry usual, small;

	if (!squeezes)
		return geometry_of(mkfs, size_bytes, block_bytes, true);
	usual = squeeze(mkfs, size_bytes, block_bytes);
	if (fits(mkfs, &usual) || size_bytes > MOST_SMALL_BLOCKS_BYTES)
		return usual;
	small = squeeze(mkfs, size_bytes, SMALL_BLOCK_BYTES);
	return fits(mkfs, &small) || !offered_bytes(mkfs, &usual) ? small : usual;
}

static struct fit fit(const struct mkfs *mkfs, uint64_t size_bytes, bool squeezes)
{
	const struct geometry geometry = plan(mkfs, MAX(size_bytes, LARGE_BLOCK_BYTES), squeezes);

	return (struct fit){ needed_bytes(mkfs, geometry.block_bytes),
			     offered_bytes(mkfs, &geometry) };
}

/* Those of Debian 12, which Linux 3.18, GRUB 2.02 and U-Boot read. */
static void add_features(struct program *mke2fs, const struct mkfs *mkfs,
			 const struct geometry *geometry)
{
	program_add(mke2fs, "-Onone,sparse_super,large_file,filetype,dir_index,ext_attr%s%s%s",
		    geometry->blocks <= UINT32_MAX ? ",resize_inode" : "",
		    geometry->journal_blocks ? ",has_journal" : "",
		    mkfs->type->has_extents
			    ? ",extent,huge_file,flex_bg,metadata_csum,64bit,dir_nlink,extra_isize"
			    : "");
	if (geometry->journal_blocks)
		program_add(mke2fs, "-Jsize=%ju",
			    (uintmax_t)(geometry->journal_blocks * geometry->block_bytes / MIB));
}

/*
 * mke2fs heeds only its last -E. Discarding shows it that the file is zeros, so it writes no inode
 * table, and Linux will not either. A fake time of 0 would be no fake time.
 */
static void add_identity(struct program *mke2fs, const struct mkfs *mkfs)
{
	char uuid[UUID_TEXT_BYTES], seed[UUID_TEXT_BYTES];

	uuid_format(mkfs->uuid, uuid);
	uuid_format(mkfs->hash_seed, seed);
	program_add(mke2fs, "-U%s", uuid);
	program_add(mke2fs,
		    "-Ehash_seed=%s,root_owner=0:0,discard,lazy_itable_init=1,lazy_journal_init=1",
		    seed);
	if (mkfs->label[0])
		program_add(mke2fs, "-L%s", mkfs->label);
	if (mkfs->epoch)
		program_set(mke2fs, "E2FSPROGS_FAKE_TIME=%jd",
			    (intmax_t)MAX(MIN(*mkfs->epoch, INT32_MAX), 1));
}

/* With no configuration, ext2 is the only type that mke2fs knows. The features make it another. */
static int format(const struct mkfs *mkfs, int fd, struct keel_error *err)
{
	const struct geometry geometry = plan(mkfs, mkfs->size_bytes, true);
	struct program mke2fs = { .path = mkfs->program };

	program_set(&mke2fs, "MKE2FS_CONFIG=/dev/null");
	program_add(&mke2fs, "-qF");
	program_add(&mke2fs, "-text2");
	program_add(&mke2fs, "-Tdefault");
	program_add(&mke2fs, "-m0");
	program_add(&mke2fs, "-I%d", INODE_BYTES);
	program_add(&mke2fs, "-b%ju", (uintmax_t)geometry.block_bytes);
	program_add(&mke2fs, "-g%ju", (uintmax_t)geometry.group_blocks);
	program_add(&mke2fs, "-N%ju", (uintmax_t)(geometry.groups * geometry.group_inodes));
	add_features(&mke2fs, mkfs, &geometry);
	add_identity(&mke2fs, mkfs);
	program_add(&mke2fs, PROGRAM_FILE);
	program_add(&mke2fs, "%ju", (uintmax_t)geometry.blocks);
	return program_run(&mke2fs, fd, err);
}

static uint8_t mbr_type(uint64_t size_bytes)
{
	return 0x83;
}

const struct mkfs_family mkfs_ext_family = {
	.name = "ext",
	.program = "mke2fs",
	.package = "e2fsprogs",
	.uuid_pattern = UUID_PATTERN,
	.has_inodes = true,
	.check_label = check_label,
	.count = count,
	.least_auto_bytes = least_auto_bytes,
	.fit = fit,
	.format = format,
	.mbr_type = mbr_type,
	.gpt_type = "0fc63daf-8483-4772-8e79-3d69d8477de4",
};
