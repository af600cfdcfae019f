/* heartbeat.c - passes each call on, a long zero() in parts, and sends a heartbeat when due. */
#include "linux/server/heartbeat.h"

#include <sys/socket.h>

#include "block/byte_io.h"
#include "linux/image/helper_protocol.h"

enum { INTERVAL_MS = 100, ZERO_STEP_BYTES = 16 << 20 };

static struct heartbeat *heartbeat_of(struct block_device *device)
{
	return CONTAINER_OF(device, struct heartbeat, device);
}

/* It must not block: during a tick nobody is reading, and then nobody misses it. */
static int beat(struct heartbeat *self)
{
	static const struct ipc_message message = { .code = HELPER_HEARTBEAT };
	uint64_t now_ms = self->rt->monotonic_ms(self->rt);

	if (now_ms - self->last_ms >= INTERVAL_MS) {
		self->last_ms = now_ms;
		send(HELPER_CHANNEL_FD, &message, sizeof(message), MSG_DONTWAIT | MSG_NOSIGNAL);
	}
	return KEEL_OK;
}

static int pass_read(struct block_device *device, uint64_t first, size_t count, void *data,
		     struct keel_error *err)
{
	struct heartbeat *self = heartbeat_of(device);

	TRY(self->parent->ops->read(self->parent, first, count, data, err));
	return beat(self);
}

static int pass_write(struct block_device *device, uint64_t first, size_t count, const void *data,
		      struct keel_error *err)
{
	struct heartbeat *self = heartbeat_of(device);

	TRY(self->parent->ops->write(self->parent, first, count, data, err));
	return beat(self);
}

static int pass_flush(struct block_device *device, struct keel_error *err)
{
	struct heartbeat *self = heartbeat_of(device);

	TRY(self->parent->ops->flush(self->parent, err));
	return beat(self);
}

static int pass_next_data(struct block_device *device, uint64_t at, uint64_t *start, uint64_t *end,
			  struct keel_error *err)
{
	struct block_device *parent = heartbeat_of(device)->parent;

	*start = at;
	*end = parent->size_bytes;
	return parent->ops->next_data ? parent->ops->next_data(parent, at, start, end, err)
				      : KEEL_OK;
}

static int pass_zero(struct block_device *device, uint64_t at, uint64_t bytes,
		     struct keel_error *err)
{
	struct heartbeat *self = heartbeat_of(device);

	for (uint64_t end = at + bytes, step; at < end; at += step) {
		step = MIN(end - at, ZERO_STEP_BYTES - at % ZERO_STEP_BYTES);
		TRY(block_zero(self->parent, at, step, err));
		TRY(beat(self));
	}
	return KEEL_OK;
}

static const struct block_ops heartbeat_ops = {
	.read = pass_read,
	.write = pass_write,
	.flush = pass_flush,
	.next_data = pass_next_data,
	.zero = pass_zero,
};

void heartbeat_init(struct heartbeat *self, const struct runtime *rt, struct block_device *parent)
{
	*self = (struct heartbeat){ *parent, parent, rt, rt->monotonic_ms(rt) };
	self->device.ops = &heartbeat_ops;
}
