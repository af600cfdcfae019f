/*
 * virtio.h - the modern VirtIO transport over PCI, for any type of device.
 *
 * A driver calls virtio_open(), virtio_add_queue() for each queue, and virtio_start(). Each queue
 * is a split virtqueue that is polled, and carries one descriptor chain at a time.
 */
#ifndef KERNEL_DRIVERS_VIRTIO_H
#define KERNEL_DRIVERS_VIRTIO_H

#include <keel/error.h>

#include "kernel/drivers/pci.h"

#define VIRTIO_VENDOR 0x1af4
#define VIRTIO_QUEUE_SIZE 8

struct virtio {
	volatile struct virtio_common *common;
	volatile uint8_t *notify, *interrupt_status;
	volatile uint32_t *config; /* its layout depends on the type */
	uint32_t notify_spacing;
	uint64_t features; /* as negotiated with the device */
};

struct virtio_queue {
	volatile struct virtio_rings *rings;
	volatile uint16_t *doorbell;
	uint16_t number;
};

struct virtio_buffer {
	physical address;
	uint32_t bytes;
	bool device_writes;
};

/* Reset the device, and agree on those of the `wanted` features that it has. */
MUST_CHECK int virtio_open(struct virtio *device, const struct pci_function *function,
			   uint64_t wanted, struct keel_error *err);
MUST_CHECK int virtio_add_queue(struct virtio *device, uint16_t number, struct virtio_queue *out,
				struct keel_error *err);
void virtio_start(struct virtio *device);

/*
 * Offer a chain and wait until it has been used. After a timeout the device has been reset,
 * so that it touches the buffers no more, and every later chain fails.
 */
MUST_CHECK int virtio_run(struct virtio *device, struct virtio_queue *queue,
			  const struct virtio_buffer *chain, size_t count, struct keel_error *err);

#endif
