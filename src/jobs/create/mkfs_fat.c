/*
 * mkfs_fat.c - sizes a FAT volume, and has mkfs.fat format it.
 *
 * The number of clusters decides which of FAT12, FAT16 and FAT32 a volume is. So the width follows
 * from the size, and the clusters are chosen to keep their number well inside its range. FAT32,
 * which firmware expects, is used wherever it is possible.
 */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/dos_name.h"
#include "jobs/create/mkfs.h"
#include "jobs/create/program.h"
#include "linux/sys/errno.h"

enum {
	SLOT_BYTES = 32,
	DOT_SLOTS = 2,
	USUAL_ROOT_SLOTS = 512,
	SPARE_ROOT_SLOTS = 64,
	MOST_ROOT_SLOTS = 32768,
	/* The reserved sectors, and the part of a track that mkfs.fat leaves off the end. */
	FIXED_BYTES = (32 + 64) * SECTOR_BYTES,
	/* Aligning the FATs and the root, and the workspace's directories and files. */
	FIXED_CLUSTERS = 16,
	LEAST_BYTES = 128 << 10,
	/* Clusters grow beyond 4 KiB only to keep their number near this. */
	PAGE_UNIT = 3,
	MANY_CLUSTERS = 1 << 20,
};

/* The counts of clusters are of the whole volume, with its FATs and its root. */
static const struct width {
	unsigned bits;
	uint64_t from_bytes, least_clusters, most_clusters;
	unsigned most_unit;
	uint8_t mbr_type; /* with LBA. A Raspberry Pi does not boot from FAT12's own type */
} widths[] = {
	{ 32, 36 * MIB, 68 << 10, 1 << 24, MKFS_UNIT_SIZES - 1, 0x0c },
	{ 16, 4 * MIB, 8 << 10, 65500, 2, 0x0e },
	{ 12, 0, 1, 4096, 1, 0x0e },
};

struct geometry {
	const struct width *width;
	unsigned unit; /* a cluster has 2^unit sectors */
	uint64_t root_slots; /* 0 for FAT32, whose root is in clusters */
};

static uint64_t unit_bytes(unsigned unit)
{
	return (uint64_t)SECTOR_BYTES << unit;
}

/* mkfs.fat refuses bytes beyond ASCII, and takes "NO NAME" for no label. */
static int check_label(const char *label, struct keel_error *err)
{
	static const char forbidden[] = "*?.,;:/\\|+=<>[]\"";
	size_t len = strlen(label);

	for (const char *at = label; *at; at++)
		if (*at < ' ' || *at > '~' || strchr(forbidden, *at))
			return FAIL(err, KEEL_EINVAL,
				    "the label \"%s\" cannot be FAT's, which is printable ASCII "
				    "without any of %s",
				    label, forbidden);
	if (len > DOS_SHORT_BYTES)
		return FAIL(err, KEEL_EINVAL,
			    "the label \"%s\" is longer than the %d characters that FAT holds",
			    label, DOS_SHORT_BYTES);
	if (len && (label[0] == ' ' || label[len - 1] == ' ' || strcmp(label, "NO NAME") == 0))
		return FAIL(err, KEEL_EINVAL, "FAT would not keep the label \"%s\" as it is",
			    label);
	return KEEL_OK;
}

static void count(struct mkfs *mkfs, struct item *item, struct file_data data)
{
	struct contents *contents = &mkfs->contents;
	uint64_t slots = item->kind == KEEL_DIRECTORY ? DOT_SLOTS : 0, bytes;

	for (const struct item *child = item->child; child; child = child->sibling)
		slots += dos_name_slots(span_str(child->name));
	if (!item->parent)
		contents->root_slots = slots;
	/* A larger file is refused by name when the volume is filled. */
	bytes = MIN(item->file.size_bytes, UINT32_MAX) + slots * SLOT_BYTES;
	for (unsigned unit = 0; unit < MKFS_UNIT_SIZES; unit++)
		contents->bytes[unit] =
			add_saturating(contents->bytes[unit], round_up_to(bytes, unit_bytes(unit)));
}

static uint64_t least_auto_bytes(const struct mkfs *mkfs)
{
	return MIB;
}

static const struct width *width_of(uint64_t size_bytes)
{
	const struct width *width = widths;

	while (size_bytes < width->from_bytes)
		width++;
	return width;
}

static struct fit fit_of(const struct mkfs *mkfs, uint64_t size_bytes, struct geometry geometry)
{
	const struct contents *contents = &mkfs->contents;
	uint64_t cluster_bytes = unit_bytes(geometry.unit);
	uint64_t fats_bytes = 2 * (size_bytes / cluster_bytes * geometry.width->bits / 8);
	uint64_t taken = FIXED_BYTES + FIXED_CLUSTERS * cluster_bytes + fats_bytes +
			 geometry.root_slots * SLOT_BYTES;
	struct fit fit = { add_saturating(contents->bytes[geometry.unit],
					  contents->workspace_bytes + mkfs->free_bytes + 1),
			   .offered_bytes = 0 };

	if (size_bytes >= MAX(taken, LEAST_BYTES) && geometry.root_slots <= MOST_ROOT_SLOTS)
		fit.offered_bytes = size_bytes - taken;
	return fit;
}

static bool fits(struct fit fit)
{
	return fit.offered_bytes >= fit.needed_bytes;
}

/* Squeezing makes the clusters smaller. */
static struct geometry plan(const struct mkfs *mkfs, uint64_t size_bytes, bool squeezes)
{
	const struct width *width = width_of(size_bytes);
	uint64_t slots =
		round_up_to(mkfs->contents.root_slots + SPARE_ROOT_SLOTS, SPARE_ROOT_SLOTS);
	struct geometry geometry = { width, 0,
				     width->bits == 32 ? 0 : MAX(slots, USUAL_ROOT_SLOTS) };

	while (geometry.unit < width->most_unit &&
	       size_bytes / unit_bytes(geometry.unit + 1) >=
		       (geometry.unit < PAGE_UNIT ? width->least_clusters : MANY_CLUSTERS))
		geometry.unit++;
	while (squeezes && geometry.unit && !fits(fit_of(mkfs, size_bytes, geometry)) &&
	       size_bytes / unit_bytes(geometry.unit - 1) <= width->most_clusters)
		geometry.unit--;
	return geometry;
}

static struct fit fit(const struct mkfs *mkfs, uint64_t size_bytes, bool squeezes)
{
	return fit_of(mkfs, size_bytes, plan(mkfs, size_bytes, squeezes));
}

/* mkfs.fat dates the label by the clock. This makes it 1980, the earliest date of FAT. */
static int clear_label_times(int fd, struct keel_error *err)
{
	enum { RESERVED_AT = 14, FAT_SECTORS_AT = 22, FAT32_SECTORS_AT = 36, TIMES_AT = 13 };
	enum { JANUARY_1 = 1 << 5 | 1 };
	static const uint8_t times[13] = { [3] = JANUARY_1, [5] = JANUARY_1, [11] = JANUARY_1 };
	uint8_t boot[SECTOR_BYTES];
	uint64_t fat_sectors, root_at;

	if (pread(fd, boot, sizeof(boot), 0) != sizeof(boot))
		return fail_errno(err, errno, "cannot read the new boot sector");
	fat_sectors = load_le16(boot + FAT_SECTORS_AT);
	if (!fat_sectors)
		fat_sectors = load_le32(boot + FAT32_SECTORS_AT);
	root_at = (load_le16(boot + RESERVED_AT) + 2 * fat_sectors) * SECTOR_BYTES;
	if (pwrite(fd, times, sizeof(times), (off_t)(root_at + TIMES_AT)) != sizeof(times))
		return fail_errno(err, errno, "cannot write the new label");
	return KEEL_OK;
}

static int format(const struct mkfs *mkfs, int fd, struct keel_error *err)
{
	const struct geometry geometry = plan(mkfs, mkfs->size_bytes, true);
	struct program mkfs_fat = { .path = mkfs->program };
	const uint8_t *serial = mkfs->uuid;

	program_add(&mkfs_fat, "-f2");
	program_add(&mkfs_fat, "-F%u", geometry.width->bits);
	program_add(&mkfs_fat, "-S%d", SECTOR_BYTES);
	program_add(&mkfs_fat, "-s%u", 1U << geometry.unit);
	program_add(&mkfs_fat, "-h%ju",
		    (uintmax_t)MIN(mkfs->offset_bytes / SECTOR_BYTES, UINT32_MAX));
	program_add(&mkfs_fat, "-i%02x%02x%02x%02x", serial[0], serial[1], serial[2], serial[3]);
	if (geometry.root_slots)
		program_add(&mkfs_fat, "-r%ju", (uintmax_t)geometry.root_slots);
	if (mkfs->label[0])
		program_add(&mkfs_fat, "-n%s", mkfs->label);
	program_add(&mkfs_fat, PROGRAM_FILE);
	TRY(program_run(&mkfs_fat, fd, err));
	return mkfs->label[0] ? clear_label_times(fd, err) : KEEL_OK;
}

static uint8_t mbr_type(uint64_t size_bytes)
{
	return width_of(size_bytes)->mbr_type;
}

const struct mkfs_family mkfs_fat_family = {
	.name = "vfat",
	.program = "mkfs.fat",
	.package = "dosfstools",
	.uuid_pattern = "XXXX-XXXX",
	.check_label = check_label,
	.count = count,
	.least_auto_bytes = least_auto_bytes,
	.fit = fit,
	.format = format,
	.mbr_type = mbr_type,
	.gpt_type = "ebd0a0a2-b9e5-4433-87c0-68b6b72699c7",
};
