/* raw.c - tells the bytes of a disk from those of a file that would need more decoding. */
#include "detect/raw.h"

#include "base/text.h"
#include "detect/scan.h"

/* Of the files that are only named, these are what people write to a partition or to flash. */
static bool is_payload(const struct detect_volume *whole)
{
	static const char *const types[] = { "android-boot", "dwarfs", "elf", "ubi", "uimage" };

	for (size_t i = 0; i < ARRAY_LEN(types); i++)
		if (has_type(whole, types[i]))
			return true;
	return false;
}

static int check_not_encoded(struct block_device *device, struct keel_error *err)
{
	struct detect_volume whole = { 0 };
	uint8_t head[PROBE_HEAD_BYTES];
	const char *type;

	TRY(block_read_bytes(device, 0, head, sizeof(head), err));
	if (archive_type(head))
		return unsupported_refuse_as_disk(archive_type(head), err);
	type = unsupported_type(head);
	if (!type)
		return KEEL_OK;
	text_format(whole.type, sizeof(whole.type), "%s", type);
	return is_payload(&whole) ? KEEL_OK : unsupported_refuse(&whole, err);
}

static int check_has_pinned(const struct detect_image *image, struct keel_error *err)
{
	struct detect_layout layout;
	struct detect_volume volume;

	TRY(detect_layout(image, &layout, err));
	for (size_t i = 0; i < layout.count; i++)
		if (layout.volumes[i].format)
			return KEEL_OK;
	return detect_choose(&layout, 0, &volume, err);
}

/* DISK-2 */
int detect_check_raw_disk(const struct detect_image *image, struct keel_error *err)
{
	if (image->pinned)
		return check_has_pinned(image, err);
	if (image->is_disk)
		return KEEL_OK;
	if (!image->device->size_bytes)
		return FAIL(err, KEEL_EFORMAT, "not a disk image: the file is empty");
	return check_not_encoded(image->device, err);
}

int detect_check_raw_volume(const struct detect_image *image, const struct detect_volume *volume,
			    int rc, struct keel_error *err)
{
	if (rc < 0 && (rc != KEEL_EFORMAT || image->pinned || !volume->size_bytes))
		return rc;
	if (volume->is_cut_off)
		return FAIL(err, KEEL_ECORRUPT, "truncated image: it ends inside this partition");
	return KEEL_OK;
}
