/* test_fd_block.c - zeros in a real file: which holes they make, and with which system calls. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "block/byte_io.h"
#include "linux/server/fd_block.h"
#include "support/random.h"
#include "support/unit.h"

#define BLOCK ((size_t)4096)
#define FILE_BYTES (64 * BLOCK)

static struct fixture {
	struct fd_block file;
	uint8_t model[FILE_BYTES];
	unsigned writes, punches, seeks;
	int punch_errno, seek_errno; /* with which those calls fail */
} t;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
ssize_t __real_pwrite64(int fd, const void *data, size_t bytes, off_t at);
int __real_fallocate64(int fd, int mode, off_t at, off_t bytes);
off_t __real_lseek64(int fd, off_t at, int whence);
__typeof__(__real_pwrite64) __wrap_pwrite64;
__typeof__(__real_fallocate64) __wrap_fallocate64;
__typeof__(__real_lseek64) __wrap_lseek64;

static void require_granted(off_t at, size_t bytes)
{
	assert_true((uint64_t)at >= t.file.write_start && (uint64_t)at + bytes <= t.file.write_end);
}

ssize_t __wrap_pwrite64(int fd, const void *data, size_t bytes, off_t at)
{
	require_granted(at, bytes);
	t.writes++;
	return __real_pwrite64(fd, data, bytes, at);
}

int __wrap_fallocate64(int fd, int mode, off_t at, off_t bytes)
{
	require_granted(at, (size_t)bytes);
	t.punches++;
	errno = t.punch_errno;
	return errno ? -1 : __real_fallocate64(fd, mode, at, bytes);
}

off_t __wrap_lseek64(int fd, off_t at, int whence)
{
	t.seeks++;
	errno = t.seek_errno;
	return errno ? -1 : __real_lseek64(fd, at, whence);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static int setup(void **state)
{
	t = (struct fixture){ 0 };
	fd_block_init(&t.file, memfd_create("image", 0), FILE_BYTES, false);
	return ftruncate(t.file.fd, FILE_BYTES);
}

static int teardown(void **state)
{
	return close(t.file.fd);
}

static size_t allocated_blocks(void)
{
	struct stat status;

	if (sysconf(_SC_PAGESIZE) != BLOCK)
		skip_because("optional: needs pages of 4 KiB");
	assert_int_equal(fstat(t.file.fd, &status), 0);
	return (size_t)status.st_blocks * 512 / BLOCK;
}

static void write_model(size_t at, size_t bytes)
{
	assert_ok(block_write_bytes(&t.file.device, at, span_of(t.model + at, bytes), NULL));
}

static void fill(size_t at, size_t bytes, uint8_t value)
{
	__builtin_memset(t.model + at, value, bytes);
	write_model(at, bytes);
}

static void zero(size_t at, size_t bytes)
{
	mem_zero(t.model + at, bytes);
	assert_ok(block_zero(&t.file.device, at, bytes, NULL));
}

static void require_contents(void)
{
	static uint8_t got[FILE_BYTES];

	assert_int_equal(pread(t.file.fd, got, sizeof(got), 0), sizeof(got));
	assert_true(mem_compare(got, t.model, sizeof(got)) == 0);
}

/* A write has runs of ones and of zeros, each at least `least_run` long. */
static void change_randomly(uint64_t *seed, size_t least_run)
{
	size_t unit = draw(seed, 2) ? 512 : 1, room = t.file.write_end - t.file.write_start;
	size_t offset = draw(seed, room / unit) * unit, at = t.file.write_start + offset;
	size_t bytes = (1 + draw(seed, (draw(seed, 4) ? 2 : 24) * BLOCK / unit)) * unit;

	bytes = MIN(bytes, room - offset);
	if (draw(seed, 3) == 0) {
		zero(at, bytes);
		return;
	}
	for (size_t done = 0, len; done < bytes; done += len) {
		len = least_run + draw(seed, 3 * BLOCK);
		len = MIN(len, bytes - done);
		__builtin_memset(t.model + at + done, (int)draw(seed, 2), len);
	}
	write_model(at, bytes);
}

static void test_exactly_the_blocks_that_hold_data_take_room(void **state)
{
	uint64_t seed = 1;

	t.file.write_end = FILE_BYTES;
	for (int i = 0; i < 1000; i++) {
		size_t with_data = 0;

		change_randomly(&seed, 3 * BLOCK);
		require_contents();
		for (size_t at = 0; at < FILE_BYTES; at += BLOCK)
			with_data += !span_is_zeros(span_of(t.model + at, BLOCK));
		assert_int_equal(allocated_blocks(), with_data);
	}
}

static void test_an_unaligned_volume_is_zeroed_whatever_the_host_lacks(void **state)
{
	static const int errors[][2] = {
		{ 0, 0 }, { ENOSPC, 0 }, { 0, EINVAL }, { EOPNOTSUPP, 0 }, { EOPNOTSUPP, EINVAL },
	};
	uint64_t seed = 2;

	t.file.write_start = 512;
	t.file.write_end = FILE_BYTES - 512;
	for (size_t i = 0; i < ARRAY_LEN(errors); i++) {
		t.punch_errno = errors[i][0];
		t.seek_errno = errors[i][1];
		t.punches = t.file.cannot_punch = false;
		for (int step = 0; step < 300; step++) {
			change_randomly(&seed, 1);
			require_contents();
		}
		zero(512, FILE_BYTES - 1024);
		require_contents();
		assert_int_equal(t.punches == 1, t.punch_errno == EOPNOTSUPP);
	}
}

static void test_data_costs_one_call_and_a_hole_next_to_none(void **state)
{
	for (size_t at = 0; at < FILE_BYTES; at += 4 * BLOCK) {
		fill(at, 2 * BLOCK, 1);
		fill(at + 2 * BLOCK, BLOCK, 0);
		zero(at + 3 * BLOCK, BLOCK);
	}
	assert_true(t.writes == 16 && t.seeks == 1 && t.punches == 0);
	zero(0, FILE_BYTES);
	assert_true(t.writes == 16 && t.seeks == 2 && t.punches == 1);
}

static void test_a_lone_block_of_zeros_keeps_a_hole_but_makes_none(void **state)
{
	t.model[0] = t.model[2 * BLOCK] = 1;
	write_model(0, 3 * BLOCK);
	assert_int_equal(allocated_blocks(), 2);
	fill(BLOCK, BLOCK, 1);
	mem_zero(t.model + BLOCK, BLOCK);
	write_model(0, 3 * BLOCK);
	require_contents();
	assert_int_equal(t.punches, 0);
}

static void test_a_hole_that_the_host_cannot_report_stays_one(void **state)
{
	t.punch_errno = EOPNOTSUPP;
	t.seek_errno = EINVAL;
	fill(20 * BLOCK, BLOCK, 1);
	fill(0, FILE_BYTES, 0);
	require_contents();
	assert_int_equal(allocated_blocks(), 1);
}

static void test_without_erasing_nothing_is_deallocated(void **state)
{
	t.file.device.keeps_removed = true;
	fill(0, FILE_BYTES / 2, 1);
	fill(0, FILE_BYTES, 0);
	require_contents();
	assert_int_equal(allocated_blocks(), FILE_BYTES / 2 / BLOCK);
}

static void test_zeros_make_a_file_longer(void **state)
{
	assert_int_equal(ftruncate(t.file.fd, 0), 0);
	fd_block_init(&t.file, t.file.fd, 0, false);
	t.file.device.max_bytes = FILE_BYTES;
	t.model[0] = 1;
	write_model(0, FILE_BYTES);
	assert_int_equal(t.file.device.size_bytes, FILE_BYTES);
	require_contents();
	assert_int_equal(allocated_blocks(), 2);
}

static void test_a_write_that_is_lost_in_a_punch_fails_the_flush(void **state)
{
	fill(0, BLOCK, 1);
	t.punch_errno = EIO;
	assert_status(block_zero(&t.file.device, 0, BLOCK, NULL), KEEL_EIO);
	assert_status(t.file.device.ops->flush(&t.file.device, NULL), KEEL_EIO);
}

#define FILE_TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		FILE_TEST(test_exactly_the_blocks_that_hold_data_take_room),
		FILE_TEST(test_an_unaligned_volume_is_zeroed_whatever_the_host_lacks),
		FILE_TEST(test_data_costs_one_call_and_a_hole_next_to_none),
		FILE_TEST(test_a_lone_block_of_zeros_keeps_a_hole_but_makes_none),
		FILE_TEST(test_a_hole_that_the_host_cannot_report_stays_one),
		FILE_TEST(test_without_erasing_nothing_is_deallocated),
		FILE_TEST(test_zeros_make_a_file_longer),
		FILE_TEST(test_a_write_that_is_lost_in_a_punch_fails_the_flush),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
