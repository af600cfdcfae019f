/*
 * formats.c - the table of disk formats, lookups in it, and the stack of them on a file.
 *
 * To add a format, include its header and add a row.
 */
#include "disks/formats.h"

#include "base/text.h"
#include "block/byte_io.h"
#include "disks/qcow2/qcow2.h"
#include "disks/simg.h"

static const struct row {
	const struct disk_format *format;
	bool is_compression;
} rows[] = {
	{ &qcow2_format, .is_compression = false },
	{ &simg_format, .is_compression = false },
	/* Rows look like { &xz_format, .is_compression = true }, and go before this one. */
	{ NULL, false },
};

const struct disk_format *disk_format_named(struct span name)
{
	for (const struct row *row = rows; row->format; row++)
		if (span_is(name, row->format->name))
			return row->format;
	return NULL;
}

int disk_format_probe(struct block_device *device, const struct disk_format **out,
		      struct keel_error *err)
{
	const struct row *row = rows;
	uint8_t head[DISK_HEAD_BYTES];

	TRY(block_read_bytes(device, 0, head, sizeof(head), err));
	while (row->format && !row->format->probe(span_of(head, sizeof(head))))
		row++;
	*out = row->format;
	return KEEL_OK;
}

bool disk_format_is_compression(const struct disk_format *format)
{
	for (const struct row *row = rows; row->format; row++)
		if (row->format == format)
			return row->is_compression;
	return false;
}

void disk_formats_append_names(struct keel_error *err)
{
	for (const struct row *row = rows; row->format; row++)
		error_append(err, ", %s", row->format->name);
}

int disk_stack_push(struct disk_stack *stack, const struct runtime *rt,
		    const struct disk_format *format, struct keel_error *err)
{
	struct decoded_disk *disk = NULL;

	if (stack->depth == DISK_MAX_DEPTH)
		return FAIL(err, KEEL_ELIMIT, "more than %d disk formats, one inside the other",
			    DISK_MAX_DEPTH);
	TRY(format->open(rt, stack->device, &disk, err));
	if (disk) {
		stack->layers[stack->depth++] = (struct disk_layer){ format, disk };
		stack->device = &disk->device;
	}
	return KEEL_OK;
}

void disk_stack_free(struct disk_stack *stack)
{
	while (stack->depth) {
		struct decoded_disk *disk = stack->layers[--stack->depth].disk;

		disk->free(disk);
	}
	stack->device = NULL;
}

static void append(char *text, size_t room, const char *separator, const char *more)
{
	size_t len = str_len(text);

	text_format(text + len, room - len, "%s%s", len && *more ? separator : "", more);
}

void disk_stack_describe(const struct disk_stack *stack, struct disk_description *out)
{
	*out = (struct disk_description){ 0 };
	for (size_t i = 0; i < stack->depth; i++) {
		const struct disk_layer *layer = &stack->layers[i];

		append(out->formats, sizeof(out->formats), ",", layer->format->name);
		append(out->features, sizeof(out->features), " ", layer->disk->features);
		if (!out->read_only[0])
			append(out->read_only, sizeof(out->read_only), "", layer->disk->read_only);
	}
}
