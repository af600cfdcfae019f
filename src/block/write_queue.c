/* write_queue.c - holds one run of blocks, until a write does not continue it or it is full. */
#include "block/write_queue.h"

#include "block/byte_io.h"

enum {
	QUEUE_BYTES = 512 << 10,
	DIRECT_BYTES = 128 << 10, /* from here, a copy costs more than a write of its own */
};

static struct write_queue *queue_of(struct block_device *device)
{
	return CONTAINER_OF(device, struct write_queue, device);
}

static int write_to_parent(struct write_queue *queue, uint64_t first, size_t count,
			   const void *data, struct keel_error *err)
{
	int rc = queue->parent->ops->write(queue->parent, first, count, data, err);

	if (rc < 0)
		error_keep_first(&queue->failure, rc, err);
	return rc;
}

int write_queue_drain(struct write_queue *queue, struct keel_error *err)
{
	size_t count = queue->count;

	TRY(error_repeat(&queue->failure, err));
	queue->count = 0;
	return count ? write_to_parent(queue, queue->first, count, queue->buffer, err) : KEEL_OK;
}

static int queue_read(struct block_device *device, uint64_t first, size_t count, void *data,
		      struct keel_error *err)
{
	struct write_queue *queue = queue_of(device);

	if (queue->failure.code ||
	    (first < queue->first + queue->count && queue->first < first + count))
		TRY(write_queue_drain(queue, err));
	return queue->parent->ops->read(queue->parent, first, count, data, err);
}

static int queue_write(struct block_device *device, uint64_t first, size_t count, const void *data,
		       struct keel_error *err)
{
	struct write_queue *queue = queue_of(device);
	size_t bytes = count * device->block_bytes;

	if (queue->failure.code || bytes >= DIRECT_BYTES || first != queue->first + queue->count ||
	    queue->count * device->block_bytes + bytes > QUEUE_BYTES)
		TRY(write_queue_drain(queue, err));
	if (bytes >= DIRECT_BYTES)
		return write_to_parent(queue, first, count, data, err);
	if (!queue->count)
		queue->first = first;
	mem_copy(queue->buffer + queue->count * device->block_bytes, data, bytes);
	queue->count += count;
	return KEEL_OK;
}

static int queue_flush(struct block_device *device, struct keel_error *err)
{
	struct write_queue *queue = queue_of(device);

	TRY(write_queue_drain(queue, err));
	return queue->parent->ops->flush(queue->parent, err);
}

static int queue_zero(struct block_device *device, uint64_t at, uint64_t bytes,
		      struct keel_error *err)
{
	struct write_queue *queue = queue_of(device);
	int rc;

	TRY(write_queue_drain(queue, err));
	rc = block_zero(queue->parent, at, bytes, err);
	if (rc < 0)
		error_keep_first(&queue->failure, rc, err);
	return rc;
}

static const struct block_ops queue_ops = {
	.read = queue_read,
	.write = queue_write,
	.flush = queue_flush,
	.zero = queue_zero,
};

int write_queue_open(struct write_queue *queue, const struct heap *heap,
		     struct block_device *parent, struct keel_error *err)
{
	*queue = (struct write_queue){ *parent, parent, .buffer = heap_alloc(heap, QUEUE_BYTES) };
	queue->device.ops = &queue_ops;
	return queue->buffer ? KEEL_OK : FAIL_MEMORY(err);
}

void write_queue_close(struct write_queue *queue, const struct heap *heap)
{
	heap_free(heap, queue->buffer);
	queue->buffer = NULL;
}
