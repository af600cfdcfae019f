/*
 * test_table_growth.c - every state in which a crash can leave a partition table that is growing.
 *
 * A state is the disk at a flush, with any subset of the sector writes since, and with or without
 * its new size. fdisk and keel must read each. Its recovery is crashed in the same way, and must
 * end in a disk about which fdisk has nothing to say.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"
#include "detect/gpt.h"
#include "detect/grow.h"
#include "linux/sys/runtime.h"
#include "support/long_run.h"
#include "support/memory_device.h"
#include "support/tool.h"

enum { SECTOR = DISK_SECTOR_BYTES, MAX_DISK_BYTES = 1 << 20, MAX_UNFLUSHED = 10 };

struct sample {
	const char *name, *script; /* for sfdisk, in sectors */
	uint32_t sector_bytes, disk_sectors, enlarged_sectors;
	uint32_t partition, wanted_sectors, expected_sectors;
};

#define GPT "label: gpt\nfirst-lba: 40\n"
#define LOGICALS "label: dos\n8,8\n16,200,E\n24,8\n48,8\n"

static const struct sample samples[] = {
	{ "gpt", GPT "40,8\n48,16\n", 512, 256, 256, 2, 400, 400 },
	{ "gpt, last by position", GPT "64,16\n40,8\n", 512, 256, 256, 1, 400, 400 },
	{ "gpt, enlarged", GPT "40,8\n48,16\n", 512, 256, 512, 2, 0, 424 },
	{ "gpt, backups overlap", GPT "40,8\n48,175\n", 512, 256, 266, 2, 0, 184 },
	{ "gpt, a gap", GPT "40,8\n80,16\n", 512, 256, 256, 1, 0, 40 },
	{ "gpt, few entries", GPT "table-length: 8\n40,8\n", 512, 256, 256, 1, 500, 500 },
	{ "gpt, 4096", "label: gpt\nfirst-lba: 8\n8,4\n12,4\n", 4096, 64, 64, 2, 100, 100 },
	{ "mbr", "label: dos\n8,8\n16,8\n", 512, 256, 256, 2, 400, 400 },
	{ "mbr, 4096", "label: dos\n8,8\n16,8\n", 4096, 64, 64, 2, 100, 100 },
	{ "mbr, before an extended one", "label: dos\n8,8\n64,100,E\n", 512, 256, 256, 1, 0, 56 },
	{ "last logical", LOGICALS, 512, 256, 256, 6, 400, 400 },
	{ "first logical", LOGICALS, 512, 256, 256, 5, 0, 16 },
};

struct disk {
	size_t size_bytes;
	uint8_t bytes[MAX_DISK_BYTES];
};

struct run {
	const struct sample *sample;
	struct disk *old, *new;
	uint64_t offset_bytes, old_bytes, new_bytes; /* of the partition */
	size_t states, finished, dropped;
	bool is_recovering;
};

/* A change of one sector, or with no `at` of the disk's size. */
struct write {
	size_t at;
	uint8_t data[SECTOR];
};
#define NEW_SIZE SIZE_MAX

struct writer {
	struct memory_device memory; /* on the disk as the writer sees it */
	struct run *run; /* NULL if it is not to be crashed */
	struct disk *seen, *durable;
	struct write unflushed[MAX_UNFLUSHED];
	size_t count;
};

static char path[] = "/tmp/keel-table-XXXXXX";

static struct disk *disk_copy(const struct disk *disk)
{
	struct disk *copy = HEAP_NEW(HOST_HEAP, struct disk);

	assert_non_null(copy);
	copy->size_bytes = disk->size_bytes;
	mem_copy(copy->bytes, disk->bytes, disk->size_bytes);
	return copy;
}

static void disk_free(struct disk **disk)
{
	heap_free(HOST_HEAP, *disk);
}

static bool disk_equal(const struct disk *a, const struct disk *b)
{
	return span_equal(span_of(a->bytes, a->size_bytes), span_of(b->bytes, b->size_bytes));
}

static struct memory_device device_on(struct disk *disk)
{
	return memory_device_on(disk->bytes, disk->size_bytes, 1);
}

/* Have fdisk run these commands on the disk, and keep what it writes. Returns what it printed. */
static const char *fdisk(struct disk *disk, uint32_t sector_bytes, const char *commands)
{
	int fd = open(path, O_RDWR | O_TRUNC);
	char size[16];

	text_format(size, sizeof(size), "%u", sector_bytes);
	MUST(write(fd, disk->bytes, disk->size_bytes));
	MUST_RUN("sh", "-c", "printf %s \"$2\" | LC_ALL=C fdisk --wipe never -b $1 $0 2>&1", path,
		 size, commands);
	MUST(pread(fd, disk->bytes, disk->size_bytes, 0));
	close(fd);
	return tool_output();
}

static void require_sound(struct disk *disk, uint32_t sector_bytes)
{
	static const char *const complaints[] = { "corrupt", "mismatch",     "not on the end",
						  "overlap", "not entirely", "Invalid" };
	const char *said = fdisk(disk, sector_bytes, "v\nq\n");

	REQUIRE(strstr(said, "No errors detected"), "%s", said);
	for (size_t i = 0; i < ARRAY_LEN(complaints); i++)
		REQUIRE(!strstr(said, complaints[i]), "%s", said);
}

static struct detect_layout layout_of(struct disk *disk)
{
	struct memory_device memory = device_on(disk);
	struct detect_layout layout;

	assert_ok(detect_layout(&(struct detect_image){ .device = &memory.device }, &layout, NULL));
	return layout;
}

static struct detect_volume volume_of(struct disk *disk, uint32_t partition)
{
	const struct detect_layout layout = layout_of(disk);

	for (size_t i = 0; i < layout.count; i++)
		if (layout.volumes[i].partition == partition)
			return layout.volumes[i];
	fail_msg("partition %u is gone", partition);
	abort();
}

static struct disk *sample_make(const struct sample *sample)
{
	struct disk *disk = HEAP_NEW(HOST_HEAP, struct disk);
	char script[] = "/tmp/keel-script-XXXXXX", commands[64];
	int fd = mkstemp(script);
	unsigned start;

	disk->size_bytes = (size_t)sample->disk_sectors * sample->sector_bytes;
	MUST(write(fd, sample->script, strlen(sample->script)));
	close(fd);
	text_format(commands, sizeof(commands), "I\n%s\nw\n", script);
	fdisk(disk, sample->sector_bytes, commands);
	unlink(script);
	for (const char *line = sample->script; (line = strchr(line, '\n') + 1) && *line;) {
		start = (unsigned)strtoul(line, NULL, 10);
		if (start && strchr(line, '\n')[-1] != 'E')
			mem_copy(disk->bytes + (size_t)start * sample->sector_bytes, "hsqs", 4);
	}
	require_sound(disk, sample->sector_bytes);
	disk->size_bytes = (size_t)sample->enlarged_sectors * sample->sector_bytes;
	return disk;
}

static struct write *add_write(struct writer *writer, size_t at)
{
	assert_in_range(writer->count, 0, MAX_UNFLUSHED - 1);
	writer->unflushed[writer->count].at = at;
	return &writer->unflushed[writer->count++];
}

static int record_write(struct block_device *device, uint64_t at, size_t bytes, const void *data,
			struct keel_error *err)
{
	struct writer *writer = CONTAINER_OF(device, struct writer, memory.device);
	const uint8_t *from = data;

	assert_true(at + bytes <= device->size_bytes);
	for (size_t len; bytes; at += len, from += len, bytes -= len) {
		size_t sector = at / SECTOR * SECTOR;

		len = MIN(bytes, sector + SECTOR - at);
		if (mem_compare(writer->seen->bytes + at, from, len) == 0)
			continue;
		mem_copy(writer->seen->bytes + at, from, len);
		mem_copy(add_write(writer, sector)->data, writer->seen->bytes + sector, SECTOR);
	}
	return KEEL_OK;
}

/* The writes whose bits are set. Those past a size that is lost are lost with it. */
static void keep_writes(const struct writer *writer, unsigned kept, struct disk *disk)
{
	for (size_t i = 0; i < writer->count; i++) {
		const struct write *write = &writer->unflushed[i];

		if (kept >> i & 1 && write->at == NEW_SIZE)
			disk->size_bytes = writer->seen->size_bytes;
		else if (kept >> i & 1 && write->at < disk->size_bytes)
			mem_copy(disk->bytes + write->at, write->data, SECTOR);
	}
}

static void judge(struct run *run, struct disk *state);

static int crash_and_flush(struct block_device *device, struct keel_error *err)
{
	struct writer *writer = CONTAINER_OF(device, struct writer, memory.device);

	for (unsigned kept = 1; writer->run && kept < 1U << writer->count; kept++) {
		CLEANUP(disk_free) struct disk *state = disk_copy(writer->durable);

		keep_writes(writer, kept, state);
		judge(writer->run, state);
	}
	keep_writes(writer, UINT32_MAX, writer->durable);
	writer->count = 0;
	return KEEL_OK;
}

static void apply(const struct growth_plan *plan, struct disk *disk, struct run *crashing)
{
	static const struct block_ops ops = { .read = memory_read,
					      .write = record_write,
					      .flush = crash_and_flush };
	CLEANUP(disk_free) struct disk *durable = disk_copy(disk);
	struct writer writer = { device_on(disk), crashing, disk, .durable = durable };
	struct block_device *device = &writer.memory.device;

	device->ops = &ops;
	for (const struct disk_edit *edit = plan->edits; edit < plan->edits + plan->count; edit++) {
		if (edit->kind != DISK_GROW) {
			assert_ok(detect_apply_edit(&(struct detect_disk){ .device = device }, edit,
						    NULL));
			continue;
		}
		assert_in_range(edit->at, disk->size_bytes, MAX_DISK_BYTES);
		device->size_bytes = device->block_count = disk->size_bytes = edit->at;
		add_write(&writer, NEW_SIZE);
	}
	assert_int_equal(writer.count, 0);
}

/* DISKGROW-1 */
static void require_outside_partitions(const struct growth_plan *plan, struct disk *disk)
{
	const struct detect_layout layout = layout_of(disk);

	for (const struct detect_volume *volume = layout.volumes;
	     volume < layout.volumes + layout.count; volume++)
		assert_false(growth_plan_touches(
			plan, (struct disk_range){ volume->offset_bytes,
						   volume->offset_bytes + volume->size_bytes }));
}

static struct growth_plan plan_growth(struct disk *disk, const struct sample *sample)
{
	const struct disk_request request = { volume_of(disk, sample->partition).offset_bytes,
					      .volume_bytes = (uint64_t)sample->wanted_sectors *
							      sample->sector_bytes };
	struct memory_device memory = device_on(disk);
	struct growth_plan plan;
	struct keel_error err;

	REQUIRE(detect_plan_growth(&(struct detect_disk){ .device = &memory.device },
				   &(struct detect_image){ .device = &memory.device }, &request,
				   &plan, &err) == KEEL_OK,
		"%s", err.message);
	require_outside_partitions(&plan, disk);
	return plan;
}

/* It must flush first: after a kill, it reads writes that a power cut could still undo. */
static enum disk_recovery recover(struct disk *disk, struct run *crashing)
{
	struct memory_device memory = device_on(disk);
	struct growth_plan plan;

	assert_ok(detect_plan_recovery(&memory.device, &plan, NULL));
	assert_true(!plan.count || plan.edits[0].kind == DISK_FLUSH);
	require_outside_partitions(&plan, disk);
	apply(&plan, disk, crashing);
	return plan.recovery;
}

/* DISKGROW-2 */
static void require_readable(const struct run *run, struct disk *state)
{
	const struct detect_volume volume = volume_of(state, run->sample->partition);
	const char *said;
	char sectors[32];

	assert_int_equal(layout_of(state).count, layout_of(run->old).count);
	assert_int_equal(volume.offset_bytes, run->offset_bytes);
	assert_true(volume.size_bytes == run->old_bytes || volume.size_bytes == run->new_bytes);
	assert_false(volume.is_cut_off);
	if (run->is_recovering)
		return;
	said = fdisk(state, run->sample->sector_bytes, "p\nq\n");
	text_format(
		sectors, sizeof(sectors), " %ju ",
		(uintmax_t)((volume.offset_bytes + volume.size_bytes) / run->sample->sector_bytes -
			    1));
	REQUIRE(!strstr(said, "primary GPT table is corrupt") && strstr(said, sectors), "%s", said);
}

/* DISKGROW-3. Growing again must then give the same bytes as a run that was not interrupted. */
static void judge(struct run *run, struct disk *state)
{
	bool was_recovering = run->is_recovering;
	enum disk_recovery found;
	struct growth_plan plan;

	run->states++;
	require_readable(run, state);
	run->is_recovering = true;
	/* The quick run crashes only some of the recoveries. */
	found = recover(state,
			!was_recovering && (run_is_long() || run->states % 4 == 0) ? run : NULL);
	run->is_recovering = was_recovering;
	run->finished += found == DISK_GROWTH_FINISHED;
	run->dropped += found == DISK_GROWTH_DROPPED;
	if (volume_of(state, run->sample->partition).table == TABLE_GPT)
		assert_true(
			disk_equal(state, found == DISK_GROWTH_FINISHED ? run->new : run->old) ||
			(!found && disk_equal(state, run->new)));
	else
		require_sound(state, run->sample->sector_bytes);
	plan = plan_growth(state, run->sample);
	apply(&plan, state, NULL);
	assert_true(disk_equal(state, run->new));
}

static size_t count_gpt_headers(const struct disk *disk)
{
	size_t count = 0;

	for (size_t at = 0; at < disk->size_bytes; at += SECTOR)
		count += span_starts_with(span_of(disk->bytes + at, SECTOR), "EFI PART");
	return count;
}

static void test_every_crash_state_is_readable_and_is_recovered(void **state)
{
	for (const struct sample *sample = samples; sample < samples + ARRAY_LEN(samples);
	     sample++) {
		CLEANUP(disk_free) struct disk *old = sample_make(sample);
		CLEANUP(disk_free) struct disk *new = disk_copy(old), *crashed = disk_copy(old);
		const struct detect_volume volume = volume_of(old, sample->partition);
		const struct growth_plan plan = plan_growth(old, sample);
		struct run run = { sample,
				   old,
				   new,
				   volume.offset_bytes,
				   volume.size_bytes,
				   .new_bytes = (uint64_t)sample->expected_sectors *
						sample->sector_bytes };

		assert_int_equal(recover(new, NULL), DISK_NOTHING_PENDING);
		apply(&plan, new, NULL);
		require_sound(new, sample->sector_bytes);
		assert_int_equal(volume_of(new, sample->partition).size_bytes, run.new_bytes);
		assert_int_equal(count_gpt_headers(new), count_gpt_headers(old));
		if (volume.table == TABLE_GPT && sample != samples && !run_is_long())
			continue;
		apply(&plan, crashed, &run);
		print_message("%s: %zu states, %zu finished, %zu dropped\n", sample->name,
			      run.states, run.finished, run.dropped);
		assert_true(volume.table == TABLE_GPT ? run.finished > 5 : run.states > 0);
	}
}

/* The disk after so many of the plan's flushes. NULL if that is all of them. */
static struct disk *stop_after(const struct disk *old, struct growth_plan plan, size_t flushes)
{
	struct disk *disk;
	size_t count = 0;

	while (flushes)
		flushes -= plan.edits[count++].kind == DISK_FLUSH;
	if (count == plan.count)
		return NULL;
	plan.count = count;
	disk = disk_copy(old);
	apply(&plan, disk, NULL);
	return disk;
}

/* GPTGROW-2. fdisk keeps the intent, and leaves the entries wherever it finds them. */
static void test_a_table_that_another_program_has_changed_keeps_its_partitions(void **state)
{
	CLEANUP(disk_free) struct disk *old = sample_make(samples);
	const struct growth_plan plan = plan_growth(old, samples);
	size_t flushes = 1;

	for (struct disk *disk; (disk = stop_after(old, plan, flushes));
	     flushes++, disk_free(&disk)) {
		fdisk(disk, SECTOR, "d\n2\nn\n3\n100\n107\nw\n");
		assert_int_equal(recover(disk, NULL), DISK_GROWTH_DROPPED);
		assert_int_equal(recover(disk, NULL), DISK_NOTHING_PENDING);
		assert_int_equal(layout_of(disk).count, 2);
		assert_int_equal(volume_of(disk, 3).size_bytes, 8 * SECTOR);
		assert_int_equal(load_le64(disk->bytes + SECTOR + GPT_ARRAY_SECTOR_AT), 2);
		require_sound(disk, SECTOR);
	}
	assert_int_equal(flushes, 6);
}

/* GPTGROW-1. Linux may have used the larger partition since the crash. */
static void test_recovery_after_the_commit_leaves_the_old_backups_place_alone(void **state)
{
	CLEANUP(disk_free) struct disk *old = sample_make(samples);
	CLEANUP(disk_free) struct disk *disk = stop_after(old, plan_growth(old, samples), 4);
	const size_t at = old->size_bytes - 33 * SECTOR;

	assert_int_equal(volume_of(disk, 2).size_bytes, 400 * SECTOR);
	assert_true(span_is_zeros(span_of(disk->bytes + at, 33 * SECTOR)));
	mem_copy(disk->bytes + at, old->bytes + at, 33 * SECTOR);
	assert_int_equal(recover(disk, NULL), DISK_GROWTH_FINISHED);
	assert_memory_equal(disk->bytes + at, old->bytes + at, 33 * SECTOR);
}

static int make_file(void **state)
{
	char search[4096];

	text_format(search, sizeof(search), "%s:/usr/sbin:/sbin", getenv("PATH"));
	return setenv("PATH", search, 1) || close(mkstemp(path));
}

static int remove_file(void **state)
{
	return unlink(path);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_crash_state_is_readable_and_is_recovered),
		cmocka_unit_test(
			test_a_table_that_another_program_has_changed_keeps_its_partitions),
		cmocka_unit_test(test_recovery_after_the_commit_leaves_the_old_backups_place_alone),
	};

	return cmocka_run_group_tests(tests, make_file, remove_file);
}
