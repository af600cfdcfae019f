/* test_partitions.c - partition tables, found on stacked devices that have no descriptor. */
#include <libdeflate.h>

#include "base/bytes.h"
#include "base/text.h"
#include "block/range.h"
#include "detect/detect.h"
#include "support/memory_device.h"

enum { DISK_BYTES = 1 << 20, SECTORS = DISK_BYTES / 512 };
enum { LINUX = 0x83, EXTENDED = 0x05, FREEBSD = 0xa5, GPT = 0xee };

static uint8_t disk[DISK_BYTES];

static int wipe(void **state)
{
	mem_zero(disk, sizeof(disk));
	return 0;
}

static uint8_t *sector(size_t number)
{
	return disk + 512 * number;
}

static void put_squashfs(uint8_t *at)
{
	mem_copy(at, "hsqs", 4);
}

static void put_entry(uint8_t *record, size_t index, uint8_t type, uint32_t start, uint32_t count)
{
	uint8_t *entry = record + 446 + 16 * index;

	entry[4] = type;
	store_le32(entry + 8, start);
	store_le32(entry + 12, count);
	store_le16(record + 510, 0xaa55);
}

static void put_gpt_copy(size_t sector_bytes, size_t own, size_t array_at, size_t partitions)
{
	uint8_t *header = disk + own * sector_bytes, *array = disk + array_at * sector_bytes;
	const size_t entries = 160;

	/* The first entry is unused, so the numbers start at 2. */
	for (size_t i = 1; i <= partitions; i++) {
		array[128 * i] = 1;
		store_le64(array + 128 * i + 32, 63 + i);
		store_le64(array + 128 * i + 40, 63 + i);
	}
	mem_copy(header, "EFI PART", 8);
	store_le32(header + 12, 92);
	store_le64(header + 24, own);
	store_le64(header + 40, 64);
	store_le64(header + 48, 200);
	store_le64(header + 72, array_at);
	store_le32(header + 80, (uint32_t)entries);
	store_le32(header + 84, 128);
	store_le32(header + 88, libdeflate_crc32(0, array, 128 * entries));
	store_le32(header + 16, libdeflate_crc32(0, header, 92));
}

static void put_gpt(size_t sector_bytes, size_t partitions)
{
	size_t last = DISK_BYTES / sector_bytes - 1;

	put_entry(disk, 0, GPT, 1, (uint32_t)last);
	put_gpt_copy(sector_bytes, 1, 2, partitions);
	put_gpt_copy(sector_bytes, last, last - 40, partitions);
	put_squashfs(disk + 64 * sector_bytes);
}

/* "CONTAINER NUMBER:TYPE@SECTOR ...", or the error's message. */
static const char *layout_of(struct block_device *device)
{
	static struct keel_error err;
	static char text[256];
	struct detect_layout layout;
	size_t len;

	if (detect_layout(&(struct detect_image){ .device = device }, &layout, &err) < 0)
		return err.message;
	len = text_format(text, sizeof(text), "%s", layout.container);
	for (size_t i = 0; i < layout.count; i++)
		len += text_format(text + len, sizeof(text) - len, " %u:%s@%ju",
				   layout.volumes[i].partition, layout.volumes[i].type,
				   (uintmax_t)layout.volumes[i].offset_bytes / 512);
	return text;
}

/* The disk is stored inverted, at an odd offset, on a device with large blocks. */
static const char *layout_through_a_stack(void)
{
	enum { OFFSET = 1001 };
	static uint8_t stored[DISK_BYTES + 4096];
	struct memory_device memory = memory_device_on(stored, sizeof(stored), 4096);
	struct inverted_device inverted = inverted_device_on(&memory.device);
	struct block_range range;

	mem_copy(stored + OFFSET, disk, DISK_BYTES);
	invert(stored, sizeof(stored));
	block_range_init(&range, &inverted.device, OFFSET, DISK_BYTES);
	return layout_of(&range.device);
}

static void expect_refusal(const char *start)
{
	assert_true(span_starts_with(span_str(layout_through_a_stack()), start));
}

static void put_mbr_with_logical_partitions(void)
{
	put_entry(disk, 0, LINUX, 8, 8);
	put_entry(disk, 1, EXTENDED, 100, 400);
	put_entry(disk, 3, LINUX, SECTORS + 8, 8);
	put_entry(sector(100), 0, LINUX, 4, 8);
	put_entry(sector(100), 1, EXTENDED, 200, 50);
	put_entry(sector(300), 0, LINUX, 4, 8);
	put_entry(sector(300), 1, EXTENDED, 100, 50); /* not in the order of the disk */
	put_entry(sector(200), 0, LINUX, 4, 8);
	put_squashfs(sector(304));
}

#define LOGICAL_LAYOUT "mbr 1:unknown@8 4:missing@2048 5:unknown@104 6:squashfs@304 7:unknown@204"

static void test_logical_partitions_are_numbered_as_on_linux(void **state)
{
	put_mbr_with_logical_partitions();
	assert_string_equal(layout_through_a_stack(), LOGICAL_LAYOUT);
}

static void test_a_cycle_of_boot_records_ends(void **state)
{
	put_mbr_with_logical_partitions();
	put_entry(sector(200), 1, EXTENDED, 200, 50);
	assert_string_equal(layout_through_a_stack(), LOGICAL_LAYOUT);
}

static void test_a_bsd_disklabel_adds_its_partitions(void **state)
{
	uint8_t *label = sector(65);

	put_entry(disk, 0, FREEBSD, 64, 128);
	store_le32(label, 0x82564557);
	label[138] = 3;
	store_le32(label + 148, 32);
	store_le32(label + 152, 16);
	label[160] = 17;
	put_squashfs(sector(80));
	assert_string_equal(layout_through_a_stack(), "mbr 1:unknown@64 5:squashfs@80");
}

static void test_the_boot_sector_of_a_volume_is_not_a_table(void **state)
{
	static const uint8_t fat_parameters[] = { 0, 2, 4, 1, 0, 2, 0, 2, 0, 8, 0xf8 };

	put_entry(disk, 0, LINUX, 8, 8);
	put_squashfs(sector(8));
	assert_string_equal(layout_through_a_stack(), "mbr 1:squashfs@8");
	mem_copy(disk + 11, fat_parameters, sizeof(fat_parameters));
	assert_string_equal(layout_through_a_stack(), " 0:vfat@0");
}

static void test_a_disk_that_was_exfat_before_it_was_partitioned(void **state)
{
	uint32_t sum = 0;

	mem_copy(disk + 3, "EXFAT   ", 8);
	disk[108] = 9;
	put_entry(disk, 0, LINUX, 64, 8);
	put_squashfs(sector(64));
	assert_string_equal(layout_through_a_stack(), "mbr 1:squashfs@64");

	/* If the checksum covers them, the entries are the volume's boot code. */
	for (size_t i = 0; i < 11 * (size_t)512; i++)
		if (i != 106 && i != 107 && i != 112)
			sum = (sum & 1 ? 0x80000000 : 0) + (sum >> 1) + disk[i];
	store_le32(sector(11), sum);
	disk[106] = disk[112] = 2; /* mounted, and in use */
	expect_refusal("not a ");
}

static void test_a_gpt_is_read_from_its_backup_until_both_are_damaged(void **state)
{
	put_gpt(512, 2);
	assert_string_equal(layout_through_a_stack(), "gpt 2:squashfs@64 3:unknown@65");
	sector(2)[128 + 32]++;
	assert_string_equal(layout_through_a_stack(), "gpt 2:squashfs@64 3:unknown@65");
	sector(SECTORS - 1)[40]++;
	expect_refusal("the GPT is empty or damaged");
}

static void test_a_gpt_with_large_sectors(void **state)
{
	put_gpt(4096, 1);
	assert_string_equal(layout_through_a_stack(), "gpt 2:squashfs@512");
}

static void test_too_many_partitions_are_refused(void **state)
{
	put_gpt(512, DETECT_MAX_VOLUMES + 5);
	expect_refusal("more than 128 partitions");
}

static void test_a_partition_can_hold_a_partitioned_disk(void **state)
{
	struct memory_device memory = memory_device_on(disk, DISK_BYTES, 512);
	struct detect_layout outer;
	struct block_range inner;

	put_entry(disk, 0, LINUX, 64, 128);
	put_entry(sector(64), 2, LINUX, 8, 8);
	put_squashfs(sector(72));
	assert_int_equal(
		detect_layout(&(struct detect_image){ .device = &memory.device }, &outer, NULL),
		KEEL_OK);
	block_range_init(&inner, &memory.device, outer.volumes[0].offset_bytes,
			 outer.volumes[0].size_bytes);
	assert_string_equal(layout_of(&inner.device), "mbr 3:squashfs@8");
}

/* DETECT-1 */
static void test_a_bare_filesystem_takes_one_read(void **state)
{
	struct memory_device memory = memory_device_on(disk, DISK_BYTES, 1);

	put_squashfs(disk);
	assert_string_equal(layout_of(&memory.device), " 0:squashfs@0");
	assert_int_equal(memory.calls, 1);
}

static void fail_each_read(void)
{
	struct memory_device memory = memory_device_on(disk, DISK_BYTES, 512);

	layout_of(&memory.device);
	for (size_t call = memory.calls; call; call--) {
		memory.calls = 0;
		memory.failing_call = call;
		assert_string_equal(layout_of(&memory.device), keel_status_text(KEEL_EIO));
	}
}

static void test_a_failed_read_is_never_taken_for_a_smaller_table(void **state)
{
	put_mbr_with_logical_partitions();
	fail_each_read();
	wipe(NULL);
	put_gpt(512, 2);
	fail_each_read();
}

#define DISK_TEST(test) cmocka_unit_test_setup(test, wipe)

int main(void)
{
	const struct CMUnitTest tests[] = {
		DISK_TEST(test_logical_partitions_are_numbered_as_on_linux),
		DISK_TEST(test_a_cycle_of_boot_records_ends),
		DISK_TEST(test_a_bsd_disklabel_adds_its_partitions),
		DISK_TEST(test_the_boot_sector_of_a_volume_is_not_a_table),
		DISK_TEST(test_a_disk_that_was_exfat_before_it_was_partitioned),
		DISK_TEST(test_a_gpt_is_read_from_its_backup_until_both_are_damaged),
		DISK_TEST(test_a_gpt_with_large_sectors),
		DISK_TEST(test_too_many_partitions_are_refused),
		DISK_TEST(test_a_partition_can_hold_a_partitioned_disk),
		DISK_TEST(test_a_bare_filesystem_takes_one_read),
		DISK_TEST(test_a_failed_read_is_never_taken_for_a_smaller_table),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
