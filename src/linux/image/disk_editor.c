/* disk_editor.c - starts a helper for each region of a plan, and sends it the edits. */
#include "linux/image/disk_editor.h"

#include <errno.h>
#include <unistd.h>

#include "linux/sys/errno.h"
#include "linux/sys/fd.h"

/* What a disk format may add to its file beside the edits: the largest L1 table of qcow2. */
#define FORMAT_TABLE_BYTES ((uint64_t)32 << 20)

struct editors {
	struct session *of_region[DISK_MAX_REGIONS];
};

static void editors_free(struct editors *editors)
{
	for (size_t i = 0; i < DISK_MAX_REGIONS; i++)
		session_free(editors->of_region[i]);
}

static bool is_raw(const struct image *image)
{
	return !image->disk.formats[0];
}

int image_start_on_disk(struct image *image, const struct keel_volume *writable,
			struct session **out, struct keel_error *err)
{
	struct image_file file = image->file;
	CLEANUP(fd_drop) int read_only = -1;

	file.spare = NULL;
	if (image->writable && !writable) {
		TRY(image_file_reopen(&image->file, image->path, &read_only, err));
		file.fd = read_only;
	}
	TRY(session_start(&file, writable, &image->options, out, err));
	(*out)->format = is_raw(image) ? "raw" : image->disk.formats;
	return session_open_disk(*out, err);
}

static struct keel_volume range_for(const struct image *image, const struct growth_plan *plan,
				    uint8_t region)
{
	struct disk_range range = growth_plan_region(plan, region);
	uint64_t added_bytes = FORMAT_TABLE_BYTES;

	if (is_raw(image))
		return (struct keel_volume){ .offset_bytes = range.start,
					     .size_bytes = range.end - range.start };
	for (size_t i = 0; i < plan->count; i++)
		added_bytes += plan->edits[i].bytes;
	return (struct keel_volume){ .size_bytes =
					     image_file_max_bytes(&image->file, added_bytes) };
}

/* No helper may change the size of a raw file. */
static int extend_file(struct image *image, uint64_t size_bytes, struct keel_error *err)
{
	TRY(image_file_check_can_grow(&image->file, size_bytes, err));
	if (ftruncate(image->file.fd, (off_t)size_bytes) < 0)
		return error_reason(err, fail_errno(err, errno, "enlarging the file"),
				    errno == ENOSPC ? KEEL_REASON_HOST_DISK_FULL
						    : KEEL_REASON_NONE);
	image->file.size_bytes = size_bytes;
	return KEEL_OK;
}

static int make_edit(struct image *image, const struct growth_plan *plan,
		     const struct disk_edit *edit, struct editors *editors, struct keel_error *err)
{
	struct session **editor = &editors->of_region[is_raw(image) ? edit->region : 0];

	if (edit->kind == DISK_GROW && is_raw(image))
		return extend_file(image, edit->at, err);
	if (!*editor) {
		struct keel_volume range = range_for(image, plan, edit->region);

		TRY(image_start_on_disk(image, &range, editor, err));
	}
	return session_edit_disk(*editor, edit, err);
}

int image_edit_disk(struct image *image, const struct growth_plan *plan, struct keel_error *err)
{
	CLEANUP(editors_free) struct editors editors = { 0 };

	TRY(image_file_measure(&image->file, err));
	for (size_t i = 0; i < plan->count; i++)
		TRY(make_edit(image, plan, &plan->edits[i], &editors, err));
	image->disk.size_bytes = plan->disk_bytes;
	return image_file_measure(&image->file, err);
}

int image_recover_table(struct image *image, struct session *prober, struct keel_error *err)
{
	const struct keel_volume *volume = &image->volume;
	struct growth_plan plan;

	TRY(session_plan_recovery(prober, &plan, err));
	if (growth_plan_touches(&plan,
				(struct disk_range){ volume->offset_bytes,
						     volume->offset_bytes + volume->size_bytes }))
		/* A volume that was named by its offset may run on over the table. */
		return volume->partition ? fs_client_reject(&prober->client,
							    "a plan to write in the volume", err)
					 : KEEL_OK;
	image->table_recovery = plan.recovery;
	return plan.count && image->writable ? image_edit_disk(image, &plan, err) : KEEL_OK;
}
