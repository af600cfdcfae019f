/* rig.c - the file in memory of rig.h, and calls to the image on it. */
#include "unit/disks/qcow2/rig.h"

#include "disks/qcow2/qcow2.h"

#define MAX_FILE_BYTES ((uint64_t)256 << 20)

struct blob blob_copy(struct span bytes)
{
	struct blob blob = { 0 };

	blob_write(&blob, 0, bytes);
	return blob;
}

void blob_write(struct blob *blob, uint64_t at, struct span data)
{
	size_t end = (size_t)at + data.len;

	if (end > blob->len || !blob->ptr) {
		if (end >= malloc_usable_size(blob->ptr))
			blob->ptr = realloc(blob->ptr, end + blob->len / 2 + 1);
		REQUIRE(blob->ptr, "out of memory");
		mem_zero(blob->ptr + blob->len, at > blob->len ? (size_t)at - blob->len : 0);
		blob->len = end;
	}
	mem_copy(blob->ptr + at, data.ptr, data.len);
}

void blob_free(struct blob *blob)
{
	free(blob->ptr);
	*blob = (struct blob){ 0 };
}

static struct rig *rig_of(struct block_device *file)
{
	return CONTAINER_OF(file, struct rig, file);
}

static int count_call(struct rig *rig, struct keel_error *err)
{
	return ++rig->calls == rig->failing_call ? FAIL_PLAIN(err, KEEL_EIO) : KEEL_OK;
}

static int file_read(struct block_device *file, uint64_t at, size_t bytes, void *data,
		     struct keel_error *err)
{
	struct rig *rig = rig_of(file);

	assert_true(at <= file->size_bytes && bytes <= file->size_bytes - at);
	TRY(count_call(rig, err));
	rig->read_bytes += bytes;
	mem_copy(data, rig->bytes.ptr + at, bytes);
	return KEEL_OK;
}

static int file_write(struct block_device *file, uint64_t at, size_t bytes, const void *data,
		      struct keel_error *err)
{
	struct rig *rig = rig_of(file);
	int rc = count_call(rig, err);
	struct span done = span_of(data, rc < 0 ? bytes / 1024 * 512 : bytes);

	assert_false(file->read_only);
	assert_true(at + bytes <= block_writable_bytes(file));
	if (rig->on_write)
		rig->on_write(rig, at, done);
	rig->writes++;
	blob_write(&rig->bytes, at, done);
	file->size_bytes = file->block_count = rig->bytes.len;
	return rc;
}

static int file_zero(struct block_device *file, uint64_t at, uint64_t bytes, struct keel_error *err)
{
	struct rig *rig = rig_of(file);
	void *zeros;
	int rc;

	assert_true(at <= file->size_bytes && bytes <= file->size_bytes - at);
	if (span_is_zeros(span_of(rig->bytes.ptr + at, (size_t)bytes)))
		return count_call(rig, err);
	zeros = calloc(1, (size_t)bytes);
	REQUIRE(zeros, "out of memory");
	rc = file_write(file, at, (size_t)bytes, zeros, err);
	free(zeros);
	return rc;
}

static void file_truncate(struct block_device *file, uint64_t size_bytes)
{
	struct rig *rig = rig_of(file);

	assert_true(size_bytes < file->size_bytes && file->size_bytes < file->max_bytes);
	if (rig->on_truncate)
		rig->on_truncate(rig, size_bytes);
	file->size_bytes = file->block_count = rig->bytes.len = (size_t)size_bytes;
}

static int file_flush(struct block_device *file, struct keel_error *err)
{
	struct rig *rig = rig_of(file);

	TRY(count_call(rig, err));
	if (rig->on_flush)
		rig->on_flush(rig);
	rig->flushes++;
	return KEEL_OK;
}

static void *metered_resize(const struct heap *heap, void *ptr, size_t bytes)
{
	return meter_resize(&CONTAINER_OF(heap, struct rig, rt.heap)->meter, ptr, bytes);
}

void rig_init(struct rig *rig, struct span file, bool writable)
{
	static const struct block_ops ops = { file_read, file_write, file_flush, .zero = file_zero,
					      .truncate = file_truncate };

	*rig = (struct rig){ .file = { &ops, 1, file.len, file.len, !writable,
				       .max_bytes = writable ? MAX_FILE_BYTES : 0 },
			     .bytes = blob_copy(file),
			     .rt.heap.resize = metered_resize };
}

int rig_open(struct rig *rig)
{
	return qcow2_format.open(&rig->rt, &rig->file, &rig->disk, &rig->err);
}

void rig_close(struct rig *rig)
{
	if (rig->disk)
		rig->disk->free(rig->disk);
	rig->disk = NULL;
	assert_int_equal(rig->meter.live_bytes, 0);
}

void rig_free(struct rig *rig)
{
	rig_close(rig);
	blob_free(&rig->bytes);
}

int rig_read(struct rig *rig, uint64_t at, size_t bytes, void *to)
{
	return rig->disk->device.ops->read(&rig->disk->device, at, bytes, to, &rig->err);
}

int rig_write(struct rig *rig, uint64_t at, struct span data)
{
	return rig->disk->device.ops->write(&rig->disk->device, at, data.len, data.ptr, &rig->err);
}

int rig_zero(struct rig *rig, uint64_t at, uint64_t bytes)
{
	return block_zero(&rig->disk->device, at, bytes, &rig->err);
}

int rig_flush(struct rig *rig)
{
	return rig->disk->device.ops->flush(&rig->disk->device, &rig->err);
}

struct blob decode_image(struct span file)
{
	struct blob disk;
	struct rig rig;

	rig_init(&rig, file, false);
	REQUIRE(rig_open(&rig) == KEEL_OK, "%s", rig.err.message);
	disk.len = (size_t)rig.disk->device.size_bytes;
	disk.ptr = malloc(disk.len);
	REQUIRE(disk.ptr && rig_read(&rig, 0, disk.len, disk.ptr) == KEEL_OK, "%s",
		rig.err.message);
	rig_free(&rig);
	return disk;
}
