/* rig.h - a qcow2 image in memory, on a file that can grow, fail and be watched. */
#ifndef TESTS_UNIT_DISKS_QCOW2_RIG_H
#define TESTS_UNIT_DISKS_QCOW2_RIG_H

#include "base/bytes.h"
#include "base/vec.h"
#include "block/byte_io.h"
#include "disks/disk.h"
#include "support/counting_heap.h"
#include "support/unit.h"

/* Bytes that are owned. */
struct blob {
	uint8_t *ptr;
	size_t len;
};

struct blob blob_copy(struct span bytes);
/* Any gap is filled with zeros. */
void blob_write(struct blob *blob, uint64_t at, struct span data);
void blob_free(struct blob *blob);

static inline struct span blob_span(struct blob blob)
{
	return span_of(blob.ptr, blob.len);
}

struct rig {
	struct block_device file;
	struct blob bytes;
	size_t calls, writes, flushes, read_bytes;
	size_t failing_call; /* counted from 1. A write that fails is half done */
	/* Optional, and called first. Zeroing is a write, unless the bytes are zeros already. */
	void (*on_write)(struct rig *rig, uint64_t at, struct span data);
	void (*on_truncate)(struct rig *rig, uint64_t size_bytes);
	void (*on_flush)(struct rig *rig);

	struct runtime rt;
	struct meter meter;
	struct decoded_disk *disk;
	struct keel_error err;
};

/* Copies `file`. */
void rig_init(struct rig *rig, struct span file, bool writable);
int rig_open(struct rig *rig);
/* Close the image as a kill would, and require that all its memory is freed. */
void rig_close(struct rig *rig);
void rig_free(struct rig *rig);

int rig_read(struct rig *rig, uint64_t at, size_t bytes, void *to);
int rig_write(struct rig *rig, uint64_t at, struct span data);
int rig_zero(struct rig *rig, uint64_t at, uint64_t bytes);
int rig_flush(struct rig *rig);
/* The whole disk of an image, which must be readable. */
struct blob decode_image(struct span file);

#endif
