/* head.c - runs keel-server's detection on bytes in memory. */
#include "archive/load/head.h"

#include <string.h>

#include "disks/formats.h"

struct head_device {
	struct block_device device;
	struct span bytes;
};

static int read_head(struct block_device *device, uint64_t at, size_t bytes, void *out,
		     struct keel_error *err)
{
	struct span head = CONTAINER_OF(device, struct head_device, device)->bytes;

	if (at > head.len || bytes > head.len - at)
		return FAIL_PLAIN(err, KEEL_EINVAL);
	mem_copy(out, head.ptr + at, bytes);
	return KEEL_OK;
}

static struct head_device device_on(struct span head)
{
	static const struct block_ops ops = { .read = read_head };

	return (struct head_device){ { &ops, 1, head.len, head.len, .read_only = true }, head };
}

int head_detect_layout(struct span head, struct detect_layout *out, struct keel_error *err)
{
	struct head_device disk = device_on(head);
	const struct detect_image image = { .device = &disk.device };

	return detect_layout(&image, out, err);
}

bool head_has_disk_format(struct span head)
{
	struct head_device disk = device_on(head);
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

bool head_starts_disk(struct span head, bool is_all)
{
	struct detect_layout layout;
	struct keel_error unused;

	if (head_has_disk_format(head))
		return true;
	if (head_detect_layout(head, &layout, &unused) < 0)
		return false;
	if (!is_all && (!strcmp(layout.container, "mbr") || !strcmp(layout.container, "gpt")))
		return true;
	for (size_t i = 0; i < layout.count; i++)
		if (layout.volumes[i].format && layout.volumes[i].superblocks)
			return true;
	return false;
}
