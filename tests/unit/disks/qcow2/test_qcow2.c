/* test_qcow2.c - reading and writing every variant of qcow2, with QEMU's tools as the judge. */
#include <libdeflate.h>
#include <stdio.h>
#include <zstd.h>

#include "disks/qcow2/image.h"
#include "unit/disks/qcow2/leftovers.h"
#include "unit/disks/qcow2/samples.h"

#define SAMPLE CLEANUP(sample_free) struct sample
#define RIG CLEANUP(rig_free) struct rig

static struct sample small_sample(unsigned flags)
{
	return sample_make((struct recipe){ "compat=1.1", 4 * KIB, 1024 * KIB, flags });
}

static void open_sample(struct rig *rig, const struct sample *sample, bool writable)
{
	rig_init(rig, blob_span(sample->file), writable);
	REQUIRE(rig_open(rig) == KEEL_OK, "%s: %s", sample->recipe.options, rig->err.message);
}

/* For writing, but without erasing. */
static void open_sample_as_is(struct rig *rig, const struct sample *sample)
{
	rig_init(rig, blob_span(sample->file), true);
	rig->file.keeps_removed = true;
	assert_ok(rig_open(rig));
}

static void require_reads(struct rig *rig, struct blob disk, uint64_t at, size_t bytes)
{
	CLEANUP(blob_free) struct blob got = { malloc(bytes), bytes };

	assert_ok(rig_read(rig, at, bytes, got.ptr));
	REQUIRE(span_equal(blob_span(got), span_of(disk.ptr + at, bytes)),
		"%zu bytes at %ju differ", bytes, (uintmax_t)at);
}

/* Returns how many bytes may be data. */
static uint64_t require_holes_are_zeros(struct rig *rig, struct blob disk)
{
	uint64_t data_bytes = 0, start, end;

	for (uint64_t at = 0; at < disk.len; at = end) {
		assert_ok(block_next_data(&rig->disk->device, at, disk.len, &start, &end, NULL));
		assert_true(span_is_zeros(span_of(disk.ptr + at, (size_t)(start - at))));
		data_bytes += end - start;
	}
	return data_bytes;
}

static void try_recipe(struct recipe recipe, uint64_t seed, unsigned steps)
{
	SAMPLE sample = sample_make(recipe);
	RIG rig;

	print_message("%zu %s, flags %u, seed %ju\n", recipe.cluster_bytes, recipe.options,
		      recipe.flags, (uintmax_t)seed);
	open_sample_as_is(&rig, &sample);
	assert_int_equal(rig.writes != 0, !!(recipe.flags & DIRTY));
	rig_free(&rig);
	open_sample(&rig, &sample, true);
	assert_int_equal(rig.disk->device.size_bytes, recipe.disk_bytes);
	require_reads(&rig, sample.disk, 0, sample.disk.len);
	assert_true(require_holes_are_zeros(&rig, sample.disk) < sample.disk.len);
	for (unsigned i = 0; i < steps; i++) {
		struct change change = random_change(&seed, &recipe, 1);

		require_reads(&rig, sample.disk, change.at, change.data.len);
		assert_ok(change_make(&rig, change));
		blob_write(&sample.disk, change.at, change.data);
		if (draw(&seed, 10) == 0)
			assert_ok(rig_flush(&rig));
	}
	require_reads(&rig, sample.disk, 0, sample.disk.len);
	require_holes_are_zeros(&rig, sample.disk);
	assert_ok(rig_flush(&rig));
	require_no_leftovers(blob_span(rig.bytes), blob_span(sample.file));
	require_qemu_agrees(&sample, blob_span(rig.bytes), blob_span(sample.disk));
}

static void test_random_writes_agree_with_qemu(void **state)
{
	static const struct recipe recipes[] = {
		{ "compat=0.10", 4 * KIB, 1024 * KIB + SECTOR, COMPRESSED | SNAPSHOT },
		{ "compression_type=zstd,refcount_bits=8", 64 * KIB, 2048 * KIB,
		  COMPRESSED | BITMAP },
		{ "extended_l2=on,refcount_bits=2", 16 * KIB, 2048 * KIB, SNAPSHOT },
		{ "extended_l2=on,preallocation=metadata", 32 * KIB, 2048 * KIB, 0 },
		{ "refcount_bits=1", 1024, 1024 * KIB, 0 },
		{ "refcount_bits=64,lazy_refcounts=on", 512, 4096 * KIB, DENSE | DIRTY },
	};

	for (size_t i = 0; i < ARRAY_LEN(recipes); i++)
		try_recipe(recipes[i], i, recipes[i].flags & DENSE ? 400 : 60);
}

static void test_every_cluster_size_and_refcount_width(void **state)
{
	uint64_t seed = 1;

	if (!run_is_long())
		skip_because("optional: runs under `make test-long`");
	for (size_t cluster = 512; cluster <= 2048 * KIB; cluster *= 2) {
		for (unsigned bits = 1; bits <= 64; bits *= 2) {
			unsigned flags = (unsigned)draw(&seed, 2 * DIRTY);
			char options[128];

			snprintf(options, sizeof(options),
				 "refcount_bits=%u,lazy_refcounts=%s,extended_l2=%s,"
				 "compression_type=%s",
				 bits, flags & DIRTY ? "on" : "off",
				 cluster >= 16 * KIB && draw(&seed, 2) ? "on" : "off",
				 draw(&seed, 2) ? "zstd" : "zlib");
			/* Compressed clusters share host clusters, and a snapshot doubles that. */
			if (bits == 1 || (bits < 16 && flags & COMPRESSED))
				flags &= ~(unsigned)SNAPSHOT;
			try_recipe((struct recipe){ options, cluster, MAX(16 * cluster, 4096 * KIB),
						    flags },
				   seed, cluster > 256 * KIB ? 12 : 300);
		}
	}
}

static void test_the_refcount_table_grows(void **state)
{
	SAMPLE sample = sample_make((struct recipe){ "refcount_bits=64", 512, 8192 * KIB, 0 });
	uint64_t table_at = 0;
	unsigned moves = 0;
	RIG rig;

	open_sample(&rig, &sample, true);
	__builtin_memset(sample.disk.ptr, 7, sample.disk.len);
	for (size_t at = 0; at < sample.disk.len; at += 256 * KIB) {
		assert_ok(rig_write(&rig, at, span_of(sample.disk.ptr + at, 256 * KIB)));
		assert_ok(rig_flush(&rig));
		moves += at && table_at != load_be64(rig.bytes.ptr + HEADER_REFCOUNT_TABLE);
		table_at = load_be64(rig.bytes.ptr + HEADER_REFCOUNT_TABLE);
	}
	assert_true(moves >= 1);
	require_qemu_agrees(&sample, blob_span(rig.bytes), blob_span(sample.disk));
}

static void test_writes_with_no_flush_use_bounded_memory(void **state)
{
	CLEANUP(blob_free) struct blob file;
	RIG rig;

	MUST_RUN("qemu-img", "create", "-f", "qcow2", "-o", "cluster_size=512", SAMPLE_FILE, "1G");
	file = load_file(SAMPLE_FILE);
	rig_init(&rig, blob_span(file), true);
	assert_ok(rig_open(&rig));
	for (uint64_t i = 0; i < 10000; i++)
		assert_ok(rig_write(&rig, i * 32 * KIB, span_str("x")));
	assert_in_range(rig.meter.peak_bytes, 0, 2048 * KIB);
	assert_ok(rig_flush(&rig));
	assert_int_equal(qemu_check(blob_span(rig.bytes)), CHECK_CLEAN);
}

static void test_space_and_flushes_are_not_wasted(void **state)
{
	SAMPLE sample = small_sample(COMPRESSED);
	CLEANUP(blob_free) struct blob zeros = { calloc(1, 64 * KIB), 64 * KIB };
	size_t file_bytes, flushes;
	RIG rig;

	open_sample(&rig, &sample, true);
	rig.writes = 0;
	assert_true(span_is_zeros(span_of(sample.disk.ptr + 100 * KIB, 50 * KIB)));
	assert_ok(rig_write(&rig, 100 * KIB + 1, span_of(zeros.ptr, 49 * KIB)));
	assert_ok(rig_flush(&rig));
	assert_int_equal(rig.writes, 0);

	__builtin_memset(sample.disk.ptr, 7, sample.disk.len);
	for (size_t at = 0; at < sample.disk.len; at += 64 * KIB) {
		/* Replacing compressed data takes one more, for erasing it. */
		bool erases = !span_is_zeros(span_of(sample.snapshot.ptr + at, 64 * KIB));

		flushes = rig.flushes;
		assert_ok(rig_write(&rig, at, span_of(sample.disk.ptr + at, 64 * KIB)));
		assert_ok(rig_flush(&rig));
		assert_int_equal(rig.flushes, flushes + 2 + erases);
	}
	/* The header, three tables, a refcount block and the last cluster that was freed. */
	file_bytes = rig.bytes.len;
	assert_in_range(file_bytes, 0, sample.disk.len + 7 * (4 * KIB));

	flushes = rig.flushes;
	assert_ok(rig_write(&rig, 0, blob_span(sample.disk)));
	assert_ok(rig_flush(&rig));
	assert_int_equal(rig.flushes, flushes + 1);
	assert_int_equal(rig.bytes.len, file_bytes);
}

static void test_a_cluster_read_in_parts_is_decompressed_once(void **state)
{
	SAMPLE sample =
		sample_make((struct recipe){ "compat=1.1", 64 * KIB, 4096 * KIB, COMPRESSED });
	size_t calls;
	RIG rig;

	open_sample(&rig, &sample, false);
	for (size_t offset = 0; offset < 64 * KIB; offset += 4 * KIB) {
		calls = rig.calls;
		for (size_t at = 768 * KIB; at < 3072 * KIB; at += 768 * KIB)
			require_reads(&rig, sample.disk, at + offset, 4 * KIB);
		assert_int_equal(rig.calls > calls, offset == 0);
	}
}

/* Read the disk's first cluster, after making it a compressed one with these bytes. */
static int read_packed(const struct sample *sample, struct span packed, bool is_zstd, uint8_t *to)
{
	uint64_t l1_at = load_be64(sample->file.ptr + HEADER_L1), at = sample->file.len + 7;
	uint64_t l2_at = load_be64(sample->file.ptr + l1_at) & ENTRY_OFFSET;
	RIG rig;

	rig_init(&rig, blob_span(sample->file), false);
	blob_write(&rig.bytes, at, packed);
	blob_write(&rig.bytes, rig.bytes.len, span_str("the next cluster"));
	rig.file.size_bytes = rig.file.block_count = rig.bytes.len;
	store_be64(rig.bytes.ptr + l2_at, ENTRY_COMPRESSED | UINT64_C(7) << 58 | at);
	rig.bytes.ptr[HEADER_INCOMPATIBLE + 7] = is_zstd ? INCOMPATIBLE_COMPRESSION : 0;
	rig.bytes.ptr[HEADER_COMPRESSION] = is_zstd;
	assert_ok(rig_open(&rig));
	return rig_read(&rig, 0, 4 * KIB, to);
}

static void test_decompression_stops_at_one_cluster(void **state)
{
	SAMPLE sample = small_sample(0);
	struct libdeflate_compressor *deflate = libdeflate_alloc_compressor(6);
	const uint8_t *plain = sample.snapshot.ptr;
	uint8_t packed[4 * KIB], got[4 * KIB], again[4 * KIB];
	size_t len;

	len = libdeflate_deflate_compress(deflate, plain, 4 * KIB - 1, packed, sizeof(packed));
	assert_status(read_packed(&sample, span_of(packed, len), false, got), KEEL_ECORRUPT);
	len = libdeflate_deflate_compress(deflate, plain, 6 * KIB, packed, sizeof(packed));
	libdeflate_free_compressor(deflate);
	assert_ok(read_packed(&sample, span_of(packed, len), false, got));
	assert_memory_equal(got, plain, sizeof(got));

	len = ZSTD_compress(packed, sizeof(packed), plain, KIB, 1);
	assert_status(read_packed(&sample, span_of(packed, len), true, got), KEEL_ECORRUPT);
	len += ZSTD_compress(packed + len, sizeof(packed) - len, plain + KIB, 3 * KIB, 1);
	assert_ok(read_packed(&sample, span_of(packed, len), true, again));
	assert_memory_equal(again, plain, sizeof(again));
}

static void test_bitmaps_last_until_the_first_write(void **state)
{
	SAMPLE sample = small_sample(BITMAP);
	size_t extensions_at = load_be32(sample.file.ptr + HEADER_LENGTH);
	RIG rig;

	/* An unknown autoclear bit; and an unknown extension after that of the bitmaps. */
	sample.file.ptr[HEADER_AUTOCLEAR] = 0x40;
	store_be32(sample.file.ptr + extensions_at + 32, 0x12345678);
	open_sample(&rig, &sample, true);
	assert_ok(rig_flush(&rig));
	assert_memory_equal(rig.bytes.ptr, sample.file.ptr, 4 * KIB);
	assert_int_equal(qemu_check(blob_span(rig.bytes)), CHECK_CLEAN);
	MUST_RUN("qemu-img", "info", SAMPLE_FILE);
	assert_non_null(strstr(tool_output(), "backup"));

	assert_ok(rig_write(&rig, 5, span_str("x")));
	assert_ok(rig_flush(&rig));
	store_be64(sample.file.ptr + HEADER_AUTOCLEAR, 0);
	assert_memory_equal(rig.bytes.ptr, sample.file.ptr, 4 * KIB);
	assert_int_equal(qemu_check(blob_span(rig.bytes)), CHECK_CLEAN);
	MUST_RUN("qemu-img", "info", SAMPLE_FILE);
	assert_null(strstr(tool_output(), "backup"));
}

/* As QEMU leaves it if it is stopped just after it has taken a snapshot out of the table. */
static void test_a_half_deleted_snapshot_is_freed(void **state)
{
	SAMPLE sample = small_sample(SNAPSHOT);
	RIG rig;

	store_be32(sample.file.ptr + HEADER_SNAPSHOT_COUNT, 0);
	sample.recipe.flags = 0;
	assert_int_equal(qemu_check(blob_span(sample.file)), CHECK_LEAKS);
	open_sample(&rig, &sample, true);
	require_qemu_agrees(&sample, blob_span(rig.bytes), blob_span(sample.disk));
}

static void test_a_file_may_end_inside_a_cluster(void **state)
{
	SAMPLE sample = sample_make((struct recipe){ "extended_l2=on", 64 * KIB, 2048 * KIB, 0 });
	uint64_t at = 2048 * KIB / 8 * 7 + 40 * KIB;
	RIG rig;

	assert_int_not_equal(sample.file.len % (64 * KIB), 0);
	open_sample(&rig, &sample, true);
	for (int i = 0; i < 2; i++, at -= 192 * KIB) {
		assert_ok(rig_write(&rig, at, span_str("new")));
		blob_write(&sample.disk, at, span_str("new"));
	}
	assert_ok(rig_flush(&rig));
	require_qemu_agrees(&sample, blob_span(rig.bytes), blob_span(sample.disk));
}

static void test_a_device_that_cannot_grow_fills_up_cleanly(void **state)
{
	SAMPLE sample = small_sample(0);
	uint64_t at = 0;
	int rc;
	RIG rig;

	blob_write(&sample.file, sample.file.len + 40 * KIB, span_str("the end of the device"));
	rig_init(&rig, blob_span(sample.file), true);
	rig.file.max_bytes = 0;
	assert_ok(rig_open(&rig));
	for (; (rc = rig_write(&rig, at, span_str("new"))) == KEEL_OK; at += 4 * KIB)
		blob_write(&sample.disk, at, span_str("new"));
	assert_status(rc, KEEL_ENOSPC);
	assert_int_equal(rig.err.reason, KEEL_REASON_HOST_DISK_FULL);
	assert_true(at > 40 * KIB);
	assert_ok(rig_flush(&rig));
	require_qemu_agrees(&sample, blob_span(rig.bytes), blob_span(sample.disk));
}

static void test_on_a_full_device_a_zeroed_cluster_can_be_written_again(void **state)
{
	SAMPLE sample = small_sample(0);
	RIG rig;

	open_sample(&rig, &sample, true);
	rig.file.max_bytes = 0;
	for (uint64_t at = 0; rig_write(&rig, at, span_str("new")) == KEEL_OK; at += 4 * KIB)
		continue;
	assert_ok(rig_zero(&rig, 0, 4 * KIB));
	assert_ok(rig_write(&rig, 0, span_str("again")));
}

/* It has no end that tells how far a killed writer got, and may be very large. */
static void test_on_a_device_uncounted_clusters_are_erased_and_little_else(void **state)
{
	static uint8_t data[1024 * KIB];
	CLEANUP(blob_free) struct blob file;
	const size_t device_bytes = 4 * MAX_UNCOUNTED_BYTES;
	RIG rig;

	if (!run_is_long())
		skip_because("optional: runs under `make test-long`");
	MUST_RUN("qemu-img", "create", "-f", "qcow2", SAMPLE_FILE, "1G");
	file = load_file(SAMPLE_FILE);
	rig_init(&rig, blob_span(file), true);
	blob_write(&rig.bytes, 2 * device_bytes, span_str("far away"));
	rig.file.size_bytes = rig.file.block_count = rig.file.max_bytes = rig.bytes.len;
	assert_ok(rig_open(&rig));
	__builtin_memset(data, 7, sizeof(data));
	for (size_t at = 0; at < device_bytes - sizeof(data); at += sizeof(data))
		assert_ok(rig_write(&rig, at, span_of(data, sizeof(data))));
	rig_close(&rig);
	assert_ok(rig_open(&rig));
	require_no_leftovers(span_of(rig.bytes.ptr, 2 * device_bytes), blob_span(file));
	assert_memory_equal(rig.bytes.ptr + 2 * device_bytes, "far away", 8);
}

static bool qemu_finds_data(void)
{
	MUST_RUN("qemu-img", "map", "--output=json", SAMPLE_FILE);
	return strstr(tool_output(), "\"data\": true");
}

static void test_a_disk_that_is_zeroed_in_pieces_has_no_clusters(void **state)
{
	static const struct recipe recipes[] = {
		{ "compat=0.10", 4 * KIB, 256 * KIB + SECTOR, COMPRESSED },
		{ "compat=1.1", 8 * KIB, 256 * KIB, SNAPSHOT },
		{ "extended_l2=on", 32 * KIB, 1024 * KIB, 0 },
	};
	static const uint8_t zeros[SECTOR];

	for (size_t i = 0; i < ARRAY_LEN(recipes); i++) {
		SAMPLE sample = sample_make(recipes[i]);
		const size_t sectors = sample.disk.len / SECTOR;
		RIG rig;

		open_sample(&rig, &sample, true);
		assert_true(qemu_finds_data());
		for (size_t n = 0; n < sectors; n++) {
			size_t at = n * 7 % sectors * SECTOR;

			assert_ok(n % 2 ? rig_zero(&rig, at, SECTOR)
					: rig_write(&rig, at, span_of(zeros, SECTOR)));
		}
		assert_ok(rig_flush(&rig));
		mem_zero(sample.disk.ptr, sample.disk.len);
		require_no_leftovers(blob_span(rig.bytes), blob_span(sample.file));
		require_qemu_agrees(&sample, blob_span(rig.bytes), blob_span(sample.disk));
		assert_false(qemu_finds_data());
	}
}

static void test_zeroing_zeros_keeps_a_cluster_compressed(void **state)
{
	SAMPLE sample =
		sample_make((struct recipe){ "compat=1.1", 64 * KIB, 1024 * KIB, COMPRESSED });
	RIG rig;

	open_sample(&rig, &sample, true);
	rig.writes = 0;
	assert_true(sample.disk.ptr[480 * KIB - 1] && !sample.disk.ptr[480 * KIB]);
	assert_ok(rig_zero(&rig, 480 * KIB, 96 * KIB));
	assert_ok(rig_flush(&rig));
	assert_int_equal(rig.writes, 0);
}

static void test_without_erasing_the_disk_is_right_and_a_flush_is_saved(void **state)
{
	SAMPLE sample = small_sample(COMPRESSED);
	uint64_t seed = 1;
	size_t flushes;
	RIG rig;

	open_sample_as_is(&rig, &sample);
	for (int i = 0; i < 60; i++) {
		struct change change = random_change(&seed, &sample.recipe, 1);

		assert_ok(change_make(&rig, change));
		blob_write(&sample.disk, change.at, change.data);
	}
	flushes = rig.flushes;
	assert_ok(rig_flush(&rig));
	assert_int_equal(rig.flushes, flushes + 2);
	require_qemu_agrees(&sample, blob_span(rig.bytes), blob_span(sample.disk));
}

/* Damage: `value` is stored at `offset` from a structure, or the structure `to`'s place is. */
enum place { NOWHERE, HEADER, L1, L2, REFCOUNT_TABLE, REFCOUNTS, SNAPSHOTS, DATA, OWN_DATA };

static const struct damage {
	const char *message;
	enum { AT_OPEN, AT_READ, AT_WRITE } found;
	int status;
	enum place in;
	unsigned offset;
	uint64_t value;
	enum place to;
} damages[] = {
#define FIELD(high, low) ((uint64_t)(high) << 32 | (low))
	{ "version 1", AT_OPEN, KEEL_EFORMAT, HEADER, 0, .value = FIELD(0x514649fb, 1) },
	{ "version 4", AT_OPEN, KEEL_EFORMAT, HEADER, 0, .value = FIELD(0x514649fb, 4) },
	{ "2^8 bytes", AT_OPEN, KEEL_ECORRUPT, HEADER, 16, .value = 8 },
	{ "2^22 bytes", AT_OPEN, KEEL_ECORRUPT, HEADER, 16, .value = 22 },
	{ "too small", AT_OPEN, KEEL_ECORRUPT, HEADER, HEADER_SIZE, .value = UINT64_MAX },
	{ "AES", AT_OPEN, KEEL_EFORMAT, HEADER, HEADER_ENCRYPTION, .value = FIELD(1, 2) },
	{ "LUKS", AT_OPEN, KEEL_EFORMAT, HEADER, HEADER_ENCRYPTION, .value = FIELD(2, 2) },
	{ "32 MiB", AT_OPEN, KEEL_ELIMIT, HEADER, HEADER_ENCRYPTION, .value = UINT32_MAX },
	{ "truncated", AT_OPEN, KEEL_ECORRUPT, HEADER, HEADER_ENCRYPTION, .value = 4 << 20 },
	{ "L1 table cannot", AT_OPEN, KEEL_ECORRUPT, HEADER, HEADER_L1, .value = 0 },
	{ "data file", AT_OPEN, KEEL_EFORMAT, HEADER, HEADER_INCOMPATIBLE, .value = 4 },
	{ "disagree", AT_OPEN, KEEL_ECORRUPT, HEADER, HEADER_INCOMPATIBLE, .value = 8 },
	{ "bit 40", AT_OPEN, KEEL_EFORMAT, HEADER, HEADER_INCOMPATIBLE, .value = FIELD(256, 0) },
	{ "2^7 bits", AT_OPEN, KEEL_ECORRUPT, HEADER, 96, .value = FIELD(7, 112) },
	{ "header of", AT_OPEN, KEEL_ECORRUPT, HEADER, 96, .value = FIELD(4, 8192) },
	{ "type 2", AT_OPEN, KEEL_EFORMAT, HEADER, HEADER_COMPRESSION, .value = UINT64_C(2) << 56 },
	{ "overruns", AT_OPEN, KEEL_ECORRUPT, HEADER, 112, .value = FIELD(1, 4096) },
	{ "reserved", AT_OPEN, KEEL_ECORRUPT, L1, 0, 2, L2 },
	{ "L2 table cannot", AT_OPEN, KEEL_ECORRUPT, L1, 0, 512, L2 },
	{ "truncated", AT_OPEN, KEEL_ECORRUPT, L1, 0, .value = FIELD(1, 0) },

	{ "reserved", AT_READ, KEEL_ECORRUPT, L2, 0, 2, DATA },
	{ "cluster cannot", AT_READ, KEEL_ECORRUPT, L2, 0, 512, DATA },
	{ "truncated", AT_READ, KEEL_ECORRUPT, L2, 0, .value = FIELD(1, 0) },
	{ "in the header", AT_READ, KEEL_ECORRUPT, L2, 0, .value = ENTRY_COMPRESSED },
	{ "decompress", AT_READ, KEEL_ECORRUPT, L2, 0, ENTRY_COMPRESSED, REFCOUNTS },

	{ "overlap", AT_WRITE, KEEL_ECORRUPT, L2, 0, ENTRY_COPIED, L1 },
	{ "overlap", AT_WRITE, KEEL_ECORRUPT, L2, 0, ENTRY_COPIED, L2 },
	{ "overlap", AT_WRITE, KEEL_ECORRUPT, L2, 0, ENTRY_COPIED, REFCOUNTS },
	{ "overlap", AT_WRITE, KEEL_ECORRUPT, L2, 0, ENTRY_COPIED, SNAPSHOTS },
	{ "overlap", AT_WRITE, KEEL_ECORRUPT, REFCOUNT_TABLE, 8, 0, DATA },
	{ "overlap", AT_WRITE, KEEL_ECORRUPT, REFCOUNT_TABLE, 8, 0, REFCOUNTS },
	{ "overlap", AT_WRITE, KEEL_ECORRUPT, SNAPSHOTS, 0, 0, L1 },
	{ "share cluster", AT_WRITE, KEEL_ECORRUPT, L2, 0, ENTRY_COPIED, OWN_DATA },
	{ "share cluster", AT_WRITE, KEEL_ECORRUPT, L1, 8, 0, L2 },
	{ "marked as not", AT_WRITE, KEEL_ECORRUPT, L2, 16, ENTRY_COPIED, DATA },
	{ "refcount of 0", AT_WRITE, KEEL_ECORRUPT, REFCOUNTS, 16, .value = 0 },
	{ "refcount of 0", AT_WRITE, KEEL_ECORRUPT, REFCOUNT_TABLE, 0, .value = 0 },
	{ "refcount table of", AT_WRITE, KEEL_ECORRUPT, HEADER, 56, .value = FIELD(1 << 20, 1) },
	{ "snapshots", AT_WRITE, KEEL_ECORRUPT, HEADER, 56, .value = FIELD(1, 1 << 20) },
	{ "truncated", AT_WRITE, KEEL_ECORRUPT, SNAPSHOTS, 32, .value = UINT32_MAX },
};

static void find_places(const uint8_t *file, uint64_t places[OWN_DATA + 1])
{
	places[NOWHERE] = places[HEADER] = 0;
	places[L1] = load_be64(file + HEADER_L1);
	places[L2] = load_be64(file + places[L1]) & ENTRY_OFFSET;
	places[REFCOUNT_TABLE] = load_be64(file + HEADER_REFCOUNT_TABLE);
	places[REFCOUNTS] = load_be64(file + places[REFCOUNT_TABLE]);
	places[SNAPSHOTS] = load_be64(file + HEADER_SNAPSHOTS);
	places[OWN_DATA] = load_be64(file + places[L2] + 8) & ENTRY_OFFSET;
	places[DATA] = load_be64(file + places[L2] + 16) & ENTRY_OFFSET;
}

static void require_refusal(const struct damage *damage, struct rig *rig, int rc)
{
	REQUIRE(rc == damage->status && strstr(rig->err.message, damage->message),
		"damage %td gave %s: %s", damage - damages, keel_status_name(rc), rig->err.message);
	assert_int_equal(rig->writes, 0);
}

static void test_damage_is_named_and_nothing_is_written(void **state)
{
	SAMPLE sample = small_sample(SNAPSHOT);
	uint64_t places[OWN_DATA + 1];

	find_places(sample.file.ptr, places);
	for (const struct damage *damage = damages; damage < damages + ARRAY_LEN(damages);
	     damage++) {
		int rc;
		RIG rig;

		rig_init(&rig, blob_span(sample.file), damage->found == AT_WRITE);
		store_be64(rig.bytes.ptr + places[damage->in] + damage->offset,
			   damage->value | places[damage->to]);
		rc = rig_open(&rig);
		if (damage->found == AT_READ) {
			assert_ok(rc);
			rc = rig_read(&rig, 0, sample.disk.len, sample.disk.ptr);
		}
		require_refusal(damage, &rig, rc);
	}
}

static void test_a_backing_file_is_named_and_a_corrupt_image_only_read(void **state)
{
	static const char name[] = "/etc/\033[2J\xff\n";
	SAMPLE sample = small_sample(0);
	RIG rig;

	rig_init(&rig, blob_span(sample.file), false);
	mem_copy(rig.bytes.ptr + 4000, name, sizeof(name));
	store_be64(rig.bytes.ptr + HEADER_BACKING_FILE, 4000);
	store_be32(rig.bytes.ptr + HEADER_BACKING_FILE_BYTES, sizeof(name) - 1);
	assert_status(rig_open(&rig), KEEL_EFORMAT);
	assert_non_null(strstr(rig.err.message, "backing file ('/etc/\\x1b[2J\\xff\\x0a')"));

	store_be64(rig.bytes.ptr + HEADER_BACKING_FILE, UINT64_MAX);
	assert_status(rig_open(&rig), KEEL_EFORMAT);

	store_be64(rig.bytes.ptr + HEADER_BACKING_FILE, 0);
	rig.bytes.ptr[HEADER_INCOMPATIBLE + 7] = INCOMPATIBLE_CORRUPT;
	rig.file.read_only = false;
	assert_ok(rig_open(&rig));
	require_reads(&rig, sample.disk, 0, sample.disk.len);
	assert_non_null(strstr(rig.disk->read_only, "marked corrupt"));
	assert_status(rig_write(&rig, 0, span_str("x")), KEEL_EROFS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_random_writes_agree_with_qemu),
		cmocka_unit_test(test_every_cluster_size_and_refcount_width),
		cmocka_unit_test(test_the_refcount_table_grows),
		cmocka_unit_test(test_writes_with_no_flush_use_bounded_memory),
		cmocka_unit_test(test_space_and_flushes_are_not_wasted),
		cmocka_unit_test(test_a_cluster_read_in_parts_is_decompressed_once),
		cmocka_unit_test(test_decompression_stops_at_one_cluster),
		cmocka_unit_test(test_bitmaps_last_until_the_first_write),
		cmocka_unit_test(test_a_half_deleted_snapshot_is_freed),
		cmocka_unit_test(test_a_file_may_end_inside_a_cluster),
		cmocka_unit_test(test_a_device_that_cannot_grow_fills_up_cleanly),
		cmocka_unit_test(test_on_a_full_device_a_zeroed_cluster_can_be_written_again),
		cmocka_unit_test(test_on_a_device_uncounted_clusters_are_erased_and_little_else),
		cmocka_unit_test(test_a_disk_that_is_zeroed_in_pieces_has_no_clusters),
		cmocka_unit_test(test_zeroing_zeros_keeps_a_cluster_compressed),
		cmocka_unit_test(test_without_erasing_the_disk_is_right_and_a_flush_is_saved),
		cmocka_unit_test(test_damage_is_named_and_nothing_is_written),
		cmocka_unit_test(test_a_backing_file_is_named_and_a_corrupt_image_only_read),
	};

	return cmocka_run_group_tests(tests, samples_enter, samples_leave);
}
