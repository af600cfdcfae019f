/*
 * sif.c - lists the volumes of a file in the Singularity Image Format, which Apptainer uses too.
 *
 * A header locates an array of descriptors, and each of those an object. The objects
 * that we list are the partitions, and any other that holds a filesystem, as the
 * layers of an OCI-SIF file do. An object's id serves as its partition number.
 */
#include "detect/scan.h"

#define MAGIC "SIF_MAGIC"

enum { MAGIC_AT = 32, COUNT_AT = 88, DESCRIPTORS_AT = 96 };
enum { DESCRIPTOR_BYTES = 585, MAX_DESCRIPTORS = 1024 };
enum { OBJECT_PARTITION = 0x4004 };

static int add_object(struct scan *scan, uint64_t descriptor_at, struct keel_error *err)
{
	uint8_t raw[DESCRIPTOR_BYTES];
	struct cursor in = { .rest = span_of(raw, sizeof(raw)) };
	struct detect_volume object;
	uint64_t at, bytes;
	uint32_t kind, id;

	TRY(block_read_bytes(scan->image->device, descriptor_at, raw, sizeof(raw), err));
	kind = cursor_u32(&in);
	if (!cursor_u8(&in)) /* unused */
		return KEEL_OK;
	id = cursor_u32(&in);
	cursor_u64(&in); /* group and link */
	at = cursor_u64(&in);
	bytes = cursor_u64(&in);

	if (kind != OBJECT_PARTITION) {
		TRY(scan_identify(scan, at, bytes, &object, err));
		if (!object.format)
			return KEEL_OK;
	}
	return scan_add(scan, "sif", id, at, bytes, err);
}

int scan_sif(struct scan *scan, struct keel_error *err)
{
	uint64_t count = load_le64(scan->head + COUNT_AT);
	uint64_t at = load_le64(scan->head + DESCRIPTORS_AT);
	uint64_t size_bytes = scan->image->device->size_bytes;

	if (mem_compare(scan->head + MAGIC_AT, MAGIC, sizeof(MAGIC)) != 0)
		return KEEL_OK;
	if (at > size_bytes || count > (size_bytes - at) / DESCRIPTOR_BYTES)
		return FAIL(err, KEEL_ECORRUPT,
			    "truncated or corrupt SIF file: its descriptors go past its end");
	if (count > MAX_DESCRIPTORS)
		return FAIL(err, KEEL_ELIMIT,
			    "more than %d SIF descriptors; name a filesystem as IMAGE@OFFSET",
			    MAX_DESCRIPTORS);
	for (uint64_t i = 0; i < count; i++)
		TRY(add_object(scan, at + i * DESCRIPTOR_BYTES, err));
	if (!scan->layout->count)
		return FAIL(err, KEEL_EFORMAT, "a SIF file that holds no filesystem");
	return KEEL_OK;
}
