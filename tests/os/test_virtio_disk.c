/*
 * test_virtio_disk.c - the block driver on the host, over a transport that is a disk in memory.
 *
 * No memory of the host lies in the direct map, so every transfer takes the bounce buffer.
 */
#include "support/unit.h"

#include <string.h>

#include "base/bytes.h"
#include "base/table.h"
#include "kernel/drivers/disks.h"
#include "kernel/drivers/virtio.h"

enum { SECTORS = 400, CHUNK_SECTORS = 128, HAS_FLUSH = 1 << 9 };
enum { READ = 0, WRITE = 1, FLUSH = 4 };

static struct {
	uint8_t sectors[SECTORS][SECTOR_BYTES];
	size_t requests, flushes;
	size_t failing; /* which request, counted from 1 */
} disk;

physical frames_alloc(size_t count)
{
	static _Alignas(PAGE_BYTES) uint8_t frames[32 * PAGE_BYTES];

	assert_true(count * PAGE_BYTES <= sizeof(frames));
	return (uintptr_t)frames - DIRECT_MAP;
}

void frames_free(physical first, size_t count)
{
	fail();
}

int virtio_open(struct virtio *device, const struct pci_function *function, uint64_t wanted,
		struct keel_error *err)
{
	static uint32_t config[2] = { SECTORS };

	*device = (struct virtio){ .config = config, .features = wanted & HAS_FLUSH };
	return KEEL_OK;
}

int virtio_add_queue(struct virtio *device, uint16_t number, struct virtio_queue *out,
		     struct keel_error *err)
{
	return KEEL_OK;
}

void virtio_start(struct virtio *device)
{
}

static void move_data(const uint8_t *header, const struct virtio_buffer *data)
{
	bool reads = load_le32(header) == READ;
	uint64_t first = load_le64(header + 8), count = data->bytes / SECTOR_BYTES;
	uint8_t *ours = (uint8_t *)disk.sectors + first * SECTOR_BYTES;

	assert_true(reads || load_le32(header) == WRITE);
	assert_true(count <= CHUNK_SECTORS && first + count <= SECTORS);
	assert_int_equal(data->device_writes, reads);
	memcpy(reads ? direct(data->address) : ours, reads ? ours : direct(data->address),
	       data->bytes);
}

int virtio_run(struct virtio *device, struct virtio_queue *queue, const struct virtio_buffer *chain,
	       size_t count, struct keel_error *err)
{
	const uint8_t *header = direct(chain[0].address);
	bool flushes = load_le32(header) == FLUSH;

	assert_int_equal(count, flushes ? 2 : 3);
	assert_true(chain[0].bytes == 16 && !chain[0].device_writes);
	assert_true(chain[count - 1].bytes == 1 && chain[count - 1].device_writes);
	if (!flushes)
		move_data(header, &chain[1]);
	disk.flushes += flushes;
	*(uint8_t *)direct(chain[count - 1].address) = ++disk.requests == disk.failing;
	return KEEL_OK;
}

static struct block_device *open_disk(void)
{
	struct block_device *device;

	memset(&disk, 0, sizeof(disk));
	assert_int_equal(virtio_disk_open(&(struct pci_function){ 0 }, &device, NULL), KEEL_OK);
	assert_int_equal(device->block_count, SECTORS);
	return device;
}

static void test_scattered_memory_goes_in_chunks_of_64_kib(void **state)
{
	enum { FIRST = 7, COUNT = 2 * CHUNK_SECTORS + 3 };
	static uint8_t written[(size_t)COUNT * SECTOR_BYTES], read[sizeof(written)];
	struct block_device *device = open_disk();

	for (size_t i = 0; i < sizeof(written); i++)
		written[i] = (uint8_t)hash_u64(1, i);
	assert_int_equal(device->ops->write(device, FIRST, COUNT, written, NULL), KEEL_OK);
	assert_memory_equal(disk.sectors[FIRST], written, sizeof(written));
	assert_int_equal(device->ops->read(device, FIRST, COUNT, read, NULL), KEEL_OK);
	assert_memory_equal(read, written, sizeof(written));
	assert_int_equal(device->ops->flush(device, NULL), KEEL_OK);
	assert_int_equal(disk.requests, 3 + 3 + 1);
	assert_int_equal(disk.flushes, 1);
}

static void test_a_failed_chunk_or_flush_is_an_error(void **state)
{
	static uint8_t data[sizeof(disk.sectors)];
	struct block_device *device = open_disk();

	disk.failing = 2;
	assert_int_equal(device->ops->write(device, 0, SECTORS, data, NULL), KEEL_EIO);
	assert_int_equal(disk.requests, 2);
	disk.failing = 3;
	assert_int_equal(device->ops->flush(device, NULL), KEEL_EIO);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_scattered_memory_goes_in_chunks_of_64_kib),
		cmocka_unit_test(test_a_failed_chunk_or_flush_is_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
