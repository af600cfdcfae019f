/* growing.c - sparse images that grow, and comparisons of a volume's backups with its primaries. */
#include "unit/servers/ext/growing.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/bytes.h"

enum { SUPER_BYTES = 1024, LARGEST_BLOCK_BYTES = 32768 };

static int device_next_data(struct block_device *device, uint64_t at, uint64_t *start,
			    uint64_t *end, struct keel_error *err)
{
	int fd = CONTAINER_OF(device, struct image, device)->fd;
	off_t data = lseek(fd, (off_t)at, SEEK_DATA);

	*start = data < 0 ? device->size_bytes : (uint64_t)data;
	*end = data < 0 ? device->size_bytes : (uint64_t)lseek(fd, data, SEEK_HOLE);
	return KEEL_OK;
}

static int device_zero(struct block_device *device, uint64_t at, uint64_t bytes,
		       struct keel_error *err)
{
	struct image *image = CONTAINER_OF(device, struct image, device);

	if (image->reads + ++image->writes + image->flushes == image->fail_call)
		return FAIL_PLAIN(err, KEEL_EIO);
	MUST(fallocate(image->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)at,
		       (off_t)bytes));
	return KEEL_OK;
}

void image_extend(struct image *image, uint64_t bytes)
{
	static struct block_ops ops;

	ops = *image->device.ops;
	ops.next_data = device_next_data;
	ops.zero = device_zero;
	image->device.ops = &ops;
	image->device.size_bytes = MAX(bytes, image->device.size_bytes);
	image_set_sector(image, image->device.block_bytes);
	MUST(ftruncate(image->fd, (off_t)image->device.size_bytes));
}

int rig_try_grow(struct rig *rig, uint64_t bytes, size_t *requests)
{
	struct fs_growth growth = { .more = true };
	size_t count = 0;

	for (; growth.more; count++) {
		assert_true(count < fs_grow_max_requests(bytes));
		TRY(CALL(rig, grow, bytes, &growth));
	}
	assert_int_equal(rig_usage(rig).total_bytes, growth.new_bytes);
	if (requests)
		*requests = count;
	return KEEL_OK;
}

uint64_t image_grow(struct image *image, uint64_t bytes)
{
	uint64_t before = image_volume_bytes(image);
	struct fs_growth checked;
	struct rig rig = { 0 };

	image->device.read_only = true;
	rig_mount(&rig, &image->device);
	DO(&rig, check_grow, bytes, &checked);
	rig_unmount(&rig);
	image->device.read_only = false;

	image_extend(image, bytes);
	rig_mount(&rig, &image->device);
	REQUIRE(rig_try_grow(&rig, bytes, NULL) == KEEL_OK, "grow: %s", rig.err.message);
	rig_unmount(&rig);
	assert_int_equal(checked.old_bytes, before);
	assert_int_equal(checked.new_bytes, image_volume_bytes(image));
	return checked.new_bytes;
}

static uint32_t block_bytes_of(const struct image *image)
{
	uint8_t shift;

	image_read(image, 1024 + 0x18, &shift, 1);
	return 1024U << shift;
}

uint64_t image_volume_bytes(const struct image *image)
{
	uint8_t super[SUPER_BYTES];

	image_read(image, 1024, super, sizeof(super));
	return (load_le32(super + 0x04) | (uint64_t)load_le32(super + 0x150) << 32) *
	       block_bytes_of(image);
}

void rig_populate(struct rig *rig, const char *name)
{
	fs_node dir = rig_create(rig, rig->fs->root, KEEL_DIRECTORY, "%s", name);

	for (unsigned i = 0; i < 4; i++)
		DO(rig, write, rig_create(rig, dir, KEEL_FILE, "%u", i), 0, noise(i, 9000 * i));
}

/* All but the free counts, the write time, the state, the group's number and the checksum. */
static void expect_same_superblock(const struct image *image, uint64_t block, bool exactly)
{
	static const struct {
		uint16_t at, end;
	} fields[] = { { 0x00, 0x0c }, { 0x14, 0x2c },	{ 0x48, 0x5a },	  { 0x5c, 0x88 },
		       { 0xce, 0xe8 }, { 0xfe, 0x158 }, { 0x24c, 0x254 }, { 0x3d8, 0x3fc } };
	uint8_t primary[SUPER_BYTES], backup[SUPER_BYTES];

	image_read(image, 1024, primary, SUPER_BYTES);
	image_read(image, block * block_bytes_of(image), backup, SUPER_BYTES);
	for (size_t i = 0; i < ARRAY_LEN(fields); i++)
		REQUIRE(!memcmp(primary + fields[i].at, backup + fields[i].at,
				(size_t)(fields[i].end - fields[i].at)),
			"the superblock at %ju differs from %#x", block, fields[i].at);
	if (exactly)
		assert_memory_equal(primary + 0x0c, backup + 0x0c, 8);
}

/* A descriptor starts with the places of its bitmaps and its inode table. */
static void expect_same_descriptors(const struct image *image, uint64_t primary, uint64_t backup,
				    bool exactly)
{
	static uint8_t want[LARGEST_BLOCK_BYTES], got[LARGEST_BLOCK_BYTES];
	uint32_t bytes = block_bytes_of(image);

	image_read(image, primary * bytes, want, bytes);
	image_read(image, backup * bytes, got, bytes);
	for (size_t at = 0; at < bytes; at += 32)
		REQUIRE(!memcmp(want + at, got + at, exactly ? 32 : 12),
			"the descriptors at %ju differ from those at %ju", backup, primary);
}

static uint32_t descriptors_per_block(const struct image *image)
{
	uint8_t super[SUPER_BYTES];

	image_read(image, 1024, super, sizeof(super));
	return block_bytes_of(image) / (super[0x60] & 0x80 ? load_le16(super + 0xfe) : 32);
}

static FILE *list_groups(const struct image *image)
{
	const char *words[] = { "sh", "-c", "dumpe2fs -g $0 > groups", image->path, NULL };
	FILE *list;

	REQUIRE(run_words(words) == 0, "%s", tool_output());
	list = fopen("groups", "re");
	assert_non_null(list);
	return list;
}

/* Block numbers, or -1. Only the descriptors that follow a superblock have a last block. */
struct header {
	intmax_t group, super, first, last;
};

/* Each line of dumpe2fs -g, below its heading, starts "group:block:superblock:first[-last]:". */
static bool next_header(FILE *list, struct header *out)
{
	char line[200], *at;

	do
		if (!fgets(line, sizeof(line), list))
			return false;
	while (line[0] < '0' || line[0] > '9');
	out->group = strtoimax(line, &at, 10);
	out->super = strtoimax(strchr(at + 1, ':') + 1, &at, 10);
	out->first = strtoimax(at + 1, &at, 10);
	out->last = *at == '-' ? strtoimax(at + 1, &at, 10) : -1;
	return true;
}

void expect_backups(const struct image *image, bool exactly)
{
	uint32_t per_block = descriptors_per_block(image), groups = 0;
	FILE *list = list_groups(image);
	intmax_t leading = 0, spread = 0;

	for (struct header at; next_header(list, &at); groups++) {
		if (at.group && at.super >= 0)
			expect_same_superblock(image, (uint64_t)at.super, exactly);
		leading = at.group ? leading : at.first;
		spread = at.group % per_block ? spread : at.first;
		if (at.first >= 0 && at.last < 0)
			expect_same_descriptors(image, (uint64_t)spread, (uint64_t)at.first,
						exactly);
		for (intmax_t i = 0; at.first >= 0 && at.first + i <= at.last; i++)
			expect_same_descriptors(image, (uint64_t)(leading + i),
						(uint64_t)(at.first + i), exactly);
	}
	MUST(fclose(list));
	assert_true(groups > 0);
}

/* 0 if there is none. */
static uint64_t first_backup(const struct image *image)
{
	FILE *list = list_groups(image);
	uint64_t block = 0;

	for (struct header at; !block && next_header(list, &at);)
		if (at.group && at.super >= 0)
			block = (uint64_t)at.super;
	MUST(fclose(list));
	return block;
}

void expect_rescue_from_backup(const struct image *image, struct snapshot *want)
{
	static const uint8_t zeros[SUPER_BYTES];
	uint64_t backup = first_backup(image);
	struct image copy;

	if (!backup)
		return;
	image_copy(&copy, image->fd);
	image_write(&copy, 1024, span_of(zeros, sizeof(zeros)));
	REQUIRE(run_tool("e2fsck -fy -b %ju -B %u %s", backup, block_bytes_of(image), copy.path) ==
			1,
		"%s", tool_output());
	image_check(&copy);
	assert_int_equal(image_volume_bytes(&copy), image_volume_bytes(image));
	expect_from_keel(&copy, want);
	image_free(&copy);
}
