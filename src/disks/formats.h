/*
 * formats.h - the table of the disk formats that keel decodes, and a stack of them on a file.
 *
 * detect/disk.c decides which formats a file has. No other code outside a format's own files needs
 * to know it by name.
 */
#ifndef DISKS_FORMATS_H
#define DISKS_FORMATS_H

#include "disks/disk.h"

/* A compressed file, and the format of what it holds. */
#define DISK_MAX_DEPTH 2

/* The name for no format at all: the bytes are the disk's own. */
#define DISK_RAW "raw"

/* NULL if no format has this name. */
const struct disk_format *disk_format_named(struct span name);

/* The format whose header `device` starts with, or NULL. */
MUST_CHECK int disk_format_probe(struct block_device *device, const struct disk_format **out,
				 struct keel_error *err);

/* Whether it compresses any file, and so may hold an archive or a disk in another format. */
bool disk_format_is_compression(const struct disk_format *format);

/* Add ", NAME" to the error's message for every format. */
void disk_formats_append_names(struct keel_error *err);

/* Start one as { .device = file }. */
struct disk_stack {
	struct block_device *device; /* the decoded disk; the file itself if `depth` is 0 */
	size_t depth;
	struct disk_layer {
		const struct disk_format *format;
		struct decoded_disk *disk;
	} layers[DISK_MAX_DEPTH]; /* from the file inwards */
};

/* Decode the stack's device as `format`. The stack is unchanged if that can only be streamed. */
MUST_CHECK int disk_stack_push(struct disk_stack *stack, const struct runtime *rt,
			       const struct disk_format *format, struct keel_error *err);

static inline bool disk_stack_is_sequential(const struct disk_stack *stack)
{
	return stack->depth && stack->layers[stack->depth - 1].disk->sequential;
}

/* Free every layer, and write nothing. */
void disk_stack_free(struct disk_stack *stack);

struct disk_description {
	char formats[32]; /* "xz,qcow2"; empty for a raw disk */
	char features[256];
	char read_only[160];
};

void disk_stack_describe(const struct disk_stack *stack, struct disk_description *out);

#endif
