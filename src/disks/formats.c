/*
 * formats.c - the table of disk formats, and lookups in it.
 *
 * To add a format, include its header and add a row.
 */
#include "disks/formats.h"

#include "block/byte_io.h"
#include "disks/qcow2/qcow2.h"
#include "disks/simg.h"

static const struct disk_format *const formats[] = { &qcow2_format, &simg_format };

const struct disk_format *disk_format_named(const char *name)
{
	for (size_t row = 0; row < ARRAY_LEN(formats); row++)
		if (str_compare(formats[row]->name, name) == 0)
			return formats[row];
	return NULL;
}

int disk_format_probe(struct block_device *file, const struct disk_format **out,
		      struct keel_error *err)
{
	uint8_t head[DISK_HEAD_BYTES];

	*out = NULL;
	TRY(block_read_bytes(file, 0, head, sizeof(head), err));
	for (size_t row = 0; !*out && row < ARRAY_LEN(formats); row++)
		if (formats[row]->probe(span_of(head, sizeof(head))))
			*out = formats[row];
	return KEEL_OK;
}

void disk_formats_append_names(struct keel_error *err)
{
	for (size_t row = 0; row < ARRAY_LEN(formats); row++)
		error_append(err, ", %s", formats[row]->name);
}
