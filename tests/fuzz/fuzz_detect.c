/*
 * fuzz_detect.c - fuzzes the detection of volumes in a partitioned disk, an AppImage or a SIF file,
 * the reading of their names, and the search for filesystems at any offset.
 */
#include <libdeflate.h>

#include "detect/names.h"
#include "detect/search.h"
#include "fuzz/sparse.h"
#include "linux/server/blkid.h"
#include "linux/server/fd_block.h"
#include "linux/sys/runtime.h"
#include "unit/detect/volume_bounds.h"
#include "unit/servers/ext/mem_image.h"

enum { GPT_SUM_AT = 16, GPT_TABLE_AT = 72, GPT_COUNT_AT = 80, GPT_ENTRY_BYTES_AT = 84 };
enum { GPT_TABLE_SUM_AT = 88, GPT_HEADER_BYTES = 92 };

/* Make the checksums of the first GPT header fit, if there is one. */
static void fix_gpt_checksums(const struct image *image, uint64_t sector_bytes)
{
	uint64_t size_bytes = image->device.size_bytes, table_at, table_bytes;
	uint8_t header[GPT_HEADER_BYTES], table[16 << 10];

	if (size_bytes < 2 * sector_bytes)
		return;
	image_read(image, sector_bytes, header, sizeof(header));
	table_at = load_le64(header + GPT_TABLE_AT) * sector_bytes;
	table_bytes =
		(uint64_t)load_le32(header + GPT_COUNT_AT) * load_le32(header + GPT_ENTRY_BYTES_AT);
	if (!span_starts_with(span_of(header, sizeof(header)), "EFI PART") ||
	    table_at > size_bytes || table_bytes > MIN(sizeof(table), size_bytes - table_at))
		return;
	image_read(image, table_at, table, table_bytes);
	store_le32(header + GPT_TABLE_SUM_AT, libdeflate_crc32(0, table, table_bytes));
	store_le32(header + GPT_SUM_AT, 0);
	store_le32(header + GPT_SUM_AT, libdeflate_crc32(0, header, sizeof(header)));
	image_write(image, sector_bytes, span_of(header, sizeof(header)));
}

static void check_choice(int rc, const struct detect_volume *volume, uint64_t size_bytes,
			 const struct keel_error *err)
{
	if (require_cause(rc, err) < 0)
		return;
	check_inside(volume, size_bytes);
	assert_non_null(volume->format);
}

/* A volume's own label chooses some volume, or there is a cause. */
static void check_names(const struct detect_image *disk, const struct detect_layout *layout,
			const struct detect_volume *volume, struct keel_error *err)
{
	struct keel_volume_names names;
	struct detect_volume chosen;
	const char *name;
	int rc;

	detect_names(disk, volume, &names);
	assert_in_range(strlen(names.label), 0, sizeof(names.label) - 1);
	assert_in_range(strlen(names.partition_name), 0, sizeof(names.partition_name) - 1);
	name = names.label[0] ? names.label : names.partition_name;
	rc = detect_choose_label(disk, layout, span_str(name), &chosen, err);
	assert_int_equal(rc == KEEL_ENOENT, !*name);
	check_choice(rc, &chosen, disk->device->size_bytes, err);
}

/* One step of a search. Its hits are in order, and start inside the image. */
static void check_search(const struct detect_image *disk, struct keel_error *err)
{
	struct search *search = search_new(&host_runtime, disk);
	const struct keel_found_volume *hit;
	uint64_t position = 0, last = 0;

	assert_non_null(search);
	if (disk->device->size_bytes &&
	    require_cause(search_step(search, &position, err), err) == 0)
		assert_in_range(position, 1, disk->device->size_bytes);
	for (size_t i = 0; (hit = search_hit(search, i)); i++) {
		assert_in_range(hit->volume.offset_bytes, last, disk->device->size_bytes - 1);
		assert_in_range(hit->volume.size_bytes, 1, INT64_MAX - hit->volume.offset_bytes);
		assert_false(hit->volume.readable && hit->problem[0]);
		last = hit->volume.offset_bytes;
	}
	search_free(search);
}

int fuzz(struct span input, struct keel_error *err)
{
	CLEANUP(image_free) struct image image;
	uint64_t bytes = sparse_bytes(input);
	struct fd_block file;
	const struct detect_image disk = { &file.device, .name_unknown = libblkid_name_volume };
	const struct detect_image pinned = { &file.device, .pinned = format_named("ext") };
	const struct detect_volume *last;
	struct detect_layout layout;
	struct detect_volume volume;
	int rc;

	sparse_image(input, &image);
	fix_gpt_checksums(&image, 512);
	fix_gpt_checksums(&image, 4096);
	fd_block_init(&file, image.fd, bytes, true);
	check_search(&(struct detect_image){ .device = &file.device }, err);
	check_choice(detect_at(&disk, 4096, &volume, err), &volume, bytes, err);

	if (detect_layout(&pinned, &layout, err) == KEEL_OK &&
	    detect_choose(&layout, 0, &volume, err) == KEEL_OK)
		assert_ptr_equal(volume.format, pinned.pinned);

	TRY(detect_layout(&disk, &layout, err));
	assert_in_range(layout.count, 1, DETECT_MAX_VOLUMES);
	for (size_t i = 0; i < layout.count; i++)
		check_inside(&layout.volumes[i], bytes);
	check_choice(detect_choose(&layout, 0, &volume, err), &volume, bytes, err);
	last = &layout.volumes[layout.count - 1];
	check_names(&disk, &layout, last, err);
	rc = detect_choose(&layout, last->partition, &volume, err);
	check_choice(rc, &volume, bytes, err);
	return rc;
}
