/*
 * virtio.c - device initialization, feature negotiation and the split virtqueue, as in VirtIO 1.2,
 * sections 2.7, 3.1 and 4.1.
 */
#include "kernel/drivers/virtio.h"

#include <stdatomic.h>

#include "base/error.h"
#include "kernel/drivers/clock.h"
#include "kernel/scheduler.h"

#define FEATURE_VERSION_1 ((uint64_t)1 << 32)
#define TIMEOUT_MS 120000
#define BUSY_POLL_MS 3 /* after this long, poll only once a tick */
#define POLLS_PER_YIELD 20000

enum { ACKNOWLEDGE = 1, DRIVER = 2, DRIVER_OK = 4, FEATURES_OK = 8, DRIVER_FAILED = 128 };
enum {
	VENDOR_CAPABILITY = 9,
	AT_TYPE = 3,
	AT_BAR = 4,
	AT_OFFSET = 8,
	AT_BYTES = 12,
	AT_SPACING = 16
};
enum { COMMON_REGION = 1, NOTIFY_REGION, INTERRUPT_REGION, CONFIG_REGION };
enum { HAS_NEXT = 1, DEVICE_WRITES = 2, NO_INTERRUPT = 1 };

struct virtio_common {
	uint32_t device_select, device_features, driver_select, driver_features;
	uint16_t config_vector, queue_count;
	uint8_t status, generation;
	uint16_t queue_select, queue_size, queue_vector, queue_enable, queue_notify_offset;
	uint32_t descriptors[2], available[2], used[2];
};

struct virtio_rings {
	struct descriptor {
		physical address;
		uint32_t bytes;
		uint16_t flags, next;
	} descriptors[VIRTIO_QUEUE_SIZE];
	struct {
		uint16_t flags, index, heads[VIRTIO_QUEUE_SIZE], event;
	} available;
	struct {
		uint16_t flags, index;
		uint32_t heads_and_bytes[VIRTIO_QUEUE_SIZE][2];
		uint16_t event;
	} used;
};

/* The first region of this type that is memory, or NULL. `*at` is its capability. */
static volatile void *map_region(const struct pci_function *function, uint8_t type, unsigned *at)
{
	for (*at = 0; (*at = pci_next_capability(function, VENDOR_CAPABILITY, *at));) {
		physical bar;

		if ((uint8_t)pci_read(function, *at + AT_TYPE) != type)
			continue;
		bar = pci_bar(function, (uint8_t)pci_read(function, *at + AT_BAR));
		if (bar)
			return device_map(bar + pci_read(function, *at + AT_OFFSET),
					  pci_read(function, *at + AT_BYTES));
	}
	return NULL;
}

static void reset(struct virtio *device)
{
	device->common->status = 0;
	while (device->common->status)
		yield();
}

static int fail_device(struct virtio *device, const char *reason, struct keel_error *err)
{
	device->common->status |= DRIVER_FAILED;
	return FAIL(err, KEEL_ENOTSUP, "the device %s", reason);
}

static int negotiate_features(struct virtio *device, uint64_t wanted, struct keel_error *err)
{
	volatile struct virtio_common *common = device->common;

	for (uint32_t half = 0; half < 2; half++) {
		uint32_t agreed;

		common->device_select = half;
		common->driver_select = half;
		agreed = common->device_features & (uint32_t)(wanted >> 32 * half);
		common->driver_features = agreed;
		device->features |= (uint64_t)agreed << 32 * half;
	}
	common->status |= FEATURES_OK;
	if (!(device->features & FEATURE_VERSION_1) || !(common->status & FEATURES_OK))
		return fail_device(device, "refuses our features", err);
	return KEEL_OK;
}

int virtio_open(struct virtio *device, const struct pci_function *function, uint64_t wanted,
		struct keel_error *err)
{
	unsigned at;

	*device = (struct virtio){ .common = map_region(function, COMMON_REGION, &at) };
	device->interrupt_status = map_region(function, INTERRUPT_REGION, &at);
	device->config = map_region(function, CONFIG_REGION, &at);
	device->notify = map_region(function, NOTIFY_REGION, &at);
	if (!device->common || !device->interrupt_status || !device->config || !device->notify)
		return FAIL(err, KEEL_ENOTSUP, "not a modern VirtIO device");
	device->notify_spacing = pci_read(function, at + AT_SPACING);

	pci_enable(function);
	reset(device);
	device->common->status |= ACKNOWLEDGE;
	device->common->status |= DRIVER;
	return negotiate_features(device, wanted | FEATURE_VERSION_1, err);
}

static void set_address(volatile uint32_t halves[2], physical address)
{
	halves[0] = (uint32_t)address;
	halves[1] = (uint32_t)(address >> 32);
}

int virtio_add_queue(struct virtio *device, uint16_t number, struct virtio_queue *out,
		     struct keel_error *err)
{
	volatile struct virtio_common *common = device->common;
	size_t doorbell;
	physical rings;

	common->queue_select = number;
	if (common->queue_size < VIRTIO_QUEUE_SIZE)
		return fail_device(device, "has too short a queue", err);
	rings = frames_alloc(1);
	if (!rings)
		return FAIL_MEMORY(err);
	doorbell = (size_t)common->queue_notify_offset * device->notify_spacing;
	*out = (struct virtio_queue){ direct(rings), (volatile void *)(device->notify + doorbell),
				      number };
	out->rings->available.flags = NO_INTERRUPT;

	common->queue_size = VIRTIO_QUEUE_SIZE;
	set_address(common->descriptors, rings);
	set_address(common->available, rings + offsetof(struct virtio_rings, available));
	set_address(common->used, rings + offsetof(struct virtio_rings, used));
	common->queue_enable = 1;
	return KEEL_OK;
}

void virtio_start(struct virtio *device)
{
	device->common->status |= DRIVER_OK;
}

static bool is_idle(const struct virtio_queue *queue)
{
	return queue->rings->used.index == queue->rings->available.index;
}

static bool poll(const struct virtio_queue *queue)
{
	uint64_t start_ms = clock_ms(), waited_ms = 0;

	for (; waited_ms < TIMEOUT_MS; waited_ms = clock_ms() - start_ms) {
		for (unsigned i = 0; i < POLLS_PER_YIELD; i++)
			if (is_idle(queue))
				return true;
		if (waited_ms < BUSY_POLL_MS)
			yield();
		else
			wait_for(NULL, deadline_after(1));
	}
	return is_idle(queue);
}

int virtio_run(struct virtio *device, struct virtio_queue *queue, const struct virtio_buffer *chain,
	       size_t count, struct keel_error *err)
{
	volatile struct virtio_rings *rings = queue->rings;

	ASSERT(count <= VIRTIO_QUEUE_SIZE);
	if (!is_idle(queue))
		return FAIL(err, KEEL_EIO, "the device has stopped answering");
	for (size_t i = 0; i < count; i++)
		rings->descriptors[i] =
			(struct descriptor){ chain[i].address, chain[i].bytes,
					     (i + 1 < count ? HAS_NEXT : 0) |
						     (chain[i].device_writes ? DEVICE_WRITES : 0),
					     (uint16_t)(i + 1) };
	rings->available.heads[rings->available.index % VIRTIO_QUEUE_SIZE] = 0;
	atomic_thread_fence(memory_order_release);
	rings->available.index++;
	atomic_thread_fence(memory_order_seq_cst);
	*queue->doorbell = queue->number;

	if (!poll(queue)) {
		reset(device);
		rings->available.index++; /* never idle again, even if the reset finished it */
		return FAIL(err, KEEL_EIO, "the device did not answer in %d s", TIMEOUT_MS / 1000);
	}
	atomic_thread_fence(memory_order_acquire);
	return KEEL_OK;
}
