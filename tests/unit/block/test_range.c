/* test_range.c - ranges of a block device, stacked and at any alignment, against an array. */
#include "block/range.h"
#include "support/memory_device.h"
#include "support/random.h"

enum { DISK_BYTES = 64 << 10, ROUNDS = 2000 };

static uint8_t disk[DISK_BYTES], model[DISK_BYTES], data[DISK_BYTES + BLOCK_MAX_BYTES];

static void fill(uint8_t *bytes, size_t count, uint64_t *seed)
{
	for (size_t i = 0; i < count; i++)
		bytes[i] = (uint8_t)draw(seed, 256);
}

/* Read and then write some blocks of `device`, which starts at byte `start` of the disk. */
static void check_transfer(struct block_device *device, size_t start, uint64_t *seed)
{
	size_t first = draw(seed, device->block_count);
	size_t count = 1 + draw(seed, device->block_count - first);
	size_t at = first * device->block_bytes, bytes = count * device->block_bytes;
	size_t inside = MIN(bytes, device->size_bytes - at);

	assert_int_equal(device->ops->read(device, first, count, data, NULL), KEEL_OK);
	assert_memory_equal(data, model + start + at, inside);
	for (size_t i = inside; i < bytes; i++)
		assert_int_equal(data[i], 0);

	fill(data, bytes, seed);
	assert_int_equal(device->ops->write(device, first, count, data, NULL), KEEL_OK);
	mem_copy(model + start + at, data, inside);
	assert_int_equal(mem_compare(disk, model, DISK_BYTES), 0);
}

/* RANGE-1 */
static void test_a_range_of_a_range_reaches_only_its_own_bytes(void **state)
{
	static const uint32_t block_sizes[] = { 1, 512, 4096 };
	uint64_t seed = 0;

	fill(disk, DISK_BYTES, &seed);
	mem_copy(model, disk, DISK_BYTES);
	for (int round = 0; round < ROUNDS; round++) {
		struct memory_device memory =
			memory_device_on(disk, DISK_BYTES, block_sizes[round % 3]);
		size_t outer_at = draw(&seed, DISK_BYTES / 2), inner_at = draw(&seed, 5000);
		struct block_range outer, inner;

		block_range_init(&outer, &memory.device, outer_at, 5001 + draw(&seed, DISK_BYTES));
		block_range_init(&inner, &outer.device, inner_at, 1 + draw(&seed, 20000));
		check_transfer(&inner.device, outer_at + inner_at, &seed);
	}
}

/* RANGE-2 */
static void test_an_aligned_request_is_one_call(void **state)
{
	struct memory_device file = memory_device_on(disk, DISK_BYTES, 1);
	struct memory_device sectors = memory_device_on(disk, DISK_BYTES, 512);
	struct block_range odd, even;

	block_range_init(&odd, &file.device, 1001, 5000);
	block_range_init(&even, &sectors.device, 1024, 5120);
	assert_int_equal(odd.device.ops->write(&odd.device, 0, 10, data, NULL), KEEL_OK);
	assert_int_equal(even.device.ops->read(&even.device, 0, 10, data, NULL), KEEL_OK);
	assert_int_equal(even.device.ops->flush(&even.device, NULL), KEEL_OK);
	assert_int_equal(file.calls, 1);
	assert_int_equal(sectors.calls, 1);
	assert_int_equal(sectors.flushes, 1);
}

static void test_a_range_refuses_what_its_parent_must_not_see(void **state)
{
	struct memory_device memory = memory_device_on(disk, DISK_BYTES, 512);
	struct block_range range;
	struct block_device *device = &range.device;

	memory.device.read_only = true;
	block_range_init(&range, &memory.device, 512, 1024);
	assert_int_equal(device->ops->write(device, 0, 1, data, NULL), KEEL_EROFS);
	assert_int_equal(device->ops->read(device, 1, 2, data, NULL), KEEL_EINVAL);
	assert_int_equal(device->ops->read(device, UINT64_MAX, 2, data, NULL), KEEL_EINVAL);
	assert_int_equal(memory.calls, 0);

	block_range_init(&range, &memory.device, UINT64_MAX, UINT64_MAX);
	assert_int_equal(device->size_bytes, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_range_of_a_range_reaches_only_its_own_bytes),
		cmocka_unit_test(test_an_aligned_request_is_one_call),
		cmocka_unit_test(test_a_range_refuses_what_its_parent_must_not_see),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
