/* head.c - runs keel-server's detection on bytes in memory. */
#include "archive/load/head.h"

#include <string.h>

#include "disks/formats.h"

/* What lies past its bytes reads as zeros. */
struct head_device {
	struct block_device device;
	struct span bytes;
};

static int read_head(struct block_device *device, uint64_t at, size_t bytes, void *out,
		     struct keel_error *err)
{
	struct span rest = span_after(CONTAINER_OF(device, struct head_device, device)->bytes, at);

	if (at > device->size_bytes || bytes > device->size_bytes - at)
		return FAIL_PLAIN(err, KEEL_EINVAL);
	mem_zero(out, bytes);
	mem_copy(out, rest.ptr, MIN(bytes, rest.len));
	return KEEL_OK;
}

static struct head_device device_on(struct span head, uint64_t size_bytes)
{
	static const struct block_ops ops = { .read = read_head };

	return (struct head_device){ { &ops, 1, size_bytes, size_bytes, .read_only = true }, head };
}

int head_detect_layout(struct span head, struct detect_layout *out, struct keel_error *err)
{
	struct head_device disk = device_on(head, head.len);
	const struct detect_image image = { .device = &disk.device };

	return detect_layout(&image, out, err);
}

bool head_has_disk_format(struct span head)
{
	struct head_device disk = device_on(head, head.len);
	const struct disk_format *format;

	return disk_format_probe(&disk.device, &format, NULL) == KEEL_OK && format;
}

bool head_may_start_disk(struct span head)
{
	struct detect_layout layout;
	struct keel_error unused;

	return head_has_disk_format(head) ||
	       head_detect_layout(head, &layout, &unused) != KEEL_EFORMAT;
}

bool head_starts_disk(struct span head, uint64_t size_bytes)
{
	struct head_device disk = device_on(head, size_bytes);
	const struct detect_image image = { .device = &disk.device };
	struct detect_layout layout;
	struct keel_error unused;
	bool has_table;

	if (head_has_disk_format(head))
		return true;
	if (detect_layout(&image, &layout, &unused) < 0)
		return false;
	has_table = strcmp(layout.container, "mbr") == 0 || strcmp(layout.container, "gpt") == 0;
	for (size_t i = 0; i < layout.count; i++)
		if (layout.volumes[i].superblocks || (has_table && layout.volumes[i].size_bytes))
			return true;
	return false;
}
