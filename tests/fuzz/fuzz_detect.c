/*
 * fuzz_detect.c - fuzzes the detection of volumes in a partitioned disk, an AppImage or a SIF file,
 * the reading of their names, the search for filesystems at any offset, and growing a partition.
 */
#include <libdeflate.h>
#include <unistd.h>

#include "detect/grow.h"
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
enum { INTENT_AT = 256, INTENT_SUMMED_BYTES = 116, INTENT_HEADER_SUM_AT = 8 };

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

/* The same for an intent. One whose sum of the header is odd stays another header's. */
static void fix_intent(const struct image *image)
{
	uint8_t sector[512], *intent = sector + INTENT_AT;

	if (image->device.size_bytes < 2 * sizeof(sector))
		return;
	image_read(image, sizeof(sector), sector, sizeof(sector));
	if (!span_starts_with(span_of(intent, INTENT_SUMMED_BYTES), "KGR1"))
		return;
	if (intent[INTENT_HEADER_SUM_AT] % 2 == 0)
		store_le32(intent + INTENT_HEADER_SUM_AT, load_le32(sector + GPT_SUM_AT));
	store_le32(intent + INTENT_SUMMED_BYTES, libdeflate_crc32(0, intent, INTENT_SUMMED_BYTES));
	image_write(image, sizeof(sector), span_of(sector, sizeof(sector)));
}

/* keel must accept the plan, and no edit may be in a partition (DISKGROW-1). Then make them. */
static void check_plan(const struct growth_plan *plan, const struct detect_layout *layout,
		       struct fd_block *file)
{
	uint8_t storage[sizeof(*plan)];
	struct buf encoded = buf_fixed(storage, sizeof(storage));
	struct growth_plan decoded;

	growth_plan_encode(plan, &encoded);
	assert_true(growth_plan_decode(&(struct cursor){ .rest = buf_span(&encoded) },
				       file->device.size_bytes, &decoded));
	for (const struct detect_volume *v = layout->volumes; v < layout->volumes + layout->count;
	     v++)
		assert_false(v->table && v->size_bytes &&
			     growth_plan_touches(
				     plan, (struct disk_range){ v->offset_bytes,
								v->offset_bytes + v->size_bytes }));
	fd_block_init(file, file->fd, plan->disk_bytes, false);
	assert_int_equal(ftruncate(file->fd, (off_t)plan->disk_bytes), 0);
	for (const struct disk_edit *edit = plan->edits; edit < plan->edits + plan->count; edit++)
		if (disk_edit_has_range(edit))
			assert_ok(detect_apply_edit(
				&(struct detect_disk){ .device = &file->device }, edit, NULL));
}

/* Afterwards the disk has the same partitions, and only the one at `grown` is larger. */
static void require_only_grown(const struct detect_image *disk, const struct detect_layout *old,
			       const struct detect_volume *grown, uint64_t size_bytes)
{
	struct detect_layout new;

	assert_ok(detect_layout(disk, &new, NULL));
	for (size_t i = 0; i < old->count && old->volumes[i].table; i++) {
		assert_in_range(i, 0, new.count - 1);
		assert_int_equal(new.volumes[i].offset_bytes, old->volumes[i].offset_bytes);
		assert_int_equal(new.volumes[i].size_bytes, &old->volumes[i] == grown
								    ? size_bytes
								    : old->volumes[i].size_bytes);
	}
}

static void check_growth(struct fd_block *file, size_t choice, struct keel_error *err)
{
	const struct detect_image disk = { .device = &file->device };
	const struct detect_volume *volume;
	struct detect_layout layout;
	struct disk_request request;
	struct growth_plan plan;

	if (detect_layout(&disk, &layout, err) < 0)
		return;
	assert_ok(detect_plan_recovery(&file->device, &plan, err));
	check_plan(&plan, &layout, file);
	assert_ok(detect_plan_recovery(&file->device, &plan, err));
	assert_int_equal(plan.count, 0);
	if (detect_layout(&disk, &layout, err) < 0)
		return;

	volume = &layout.volumes[choice / 2 % layout.count];
	request = (struct disk_request){ volume->offset_bytes,
					 .volume_bytes =
						 choice % 2 * (volume->size_bytes + (64 << 10)) };
	if (require_cause(detect_plan_growth(&(struct detect_disk){ .device = &file->device },
					     &disk, &request, &plan, err),
			  err) < 0)
		return;
	check_plan(&plan, &layout, file);
	if (plan.count && volume->format)
		require_only_grown(&disk, &layout, volume, plan.volume_bytes);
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
	fix_intent(&image);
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
	check_growth(&file, input.len, &(struct keel_error){ 0 });
	return rc;
}
