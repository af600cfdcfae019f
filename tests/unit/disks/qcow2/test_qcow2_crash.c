/*
 * test_qcow2_crash.c - power cuts, kills and failed calls while a qcow2 image is written.
 *
 * Just before each flush of the file, crash states are made from the writes since the last one. In
 * each, every sector of the disk must be old or new, `qemu-img check` may find only leaks, and the
 * next writer must free those, and erase all that no table leads to. That writer is crashed too.
 */
#include "disks/qcow2/image.h"
#include "unit/disks/qcow2/leftovers.h"
#include "unit/disks/qcow2/samples.h"

enum { STATES_PER_FLUSH = 8 };

struct write {
	uint64_t at;
	struct blob data;
	bool truncates; /* to `at` bytes */
};

/* What is sure to be there, and what may be. */
struct history {
	struct blob durable;
	VEC(struct write) unflushed;
};

struct run {
	const struct sample *sample;
	struct history disk;
	uint64_t seed;
	size_t grown_bytes; /* if the disk is being grown, and not written */
	unsigned judged_by_qemu; /* one state in this many */
	size_t states, leaky_states;
};

struct writer {
	struct rig rig;
	struct history file;
	struct run *run;
	size_t states_per_flush;
	bool is_recovering;
};

static void history_add(struct history *history, uint64_t at, struct span data)
{
	assert_true(VEC_PUSH(HOST_HEAP, &history->unflushed,
			     (struct write){ at, .data = blob_copy(data) }));
}

static void history_truncate(struct history *history, uint64_t size_bytes)
{
	assert_true(VEC_PUSH(HOST_HEAP, &history->unflushed,
			     (struct write){ size_bytes, .truncates = true }));
}

static void history_flush(struct history *history)
{
	for (size_t i = 0; i < history->unflushed.count; i++) {
		struct write *write = &history->unflushed.at[i];

		if (write->truncates)
			history->durable.len = MIN(history->durable.len, write->at);
		else
			blob_write(&history->durable, write->at, blob_span(write->data));
		blob_free(&write->data);
	}
	VEC_FREE(HOST_HEAP, &history->unflushed);
}

static void history_free(struct history *history)
{
	history_flush(history);
	blob_free(&history->durable);
}

static bool sector_is_allowed(const struct history *disk, size_t at, const uint8_t *sector)
{
	for (size_t i = 0; i < disk->unflushed.count; i++) {
		const struct write *write = &disk->unflushed.at[i];

		if (at >= write->at && at - write->at < write->data.len &&
		    mem_compare(sector, write->data.ptr + (at - write->at), SECTOR) == 0)
			return true;
	}
	return false;
}

static void require_old_or_new(const struct history *history, struct blob disk)
{
	for (size_t at = 0; at < disk.len; at += SECTOR)
		REQUIRE(mem_compare(disk.ptr + at, history->durable.ptr + at, SECTOR) == 0 ||
				sector_is_allowed(history, at, disk.ptr + at),
			"the sector at %zu is neither old nor new", at);
}

static void require_old_or_grown(const struct run *run, struct blob disk)
{
	const struct blob old = run->sample->disk;

	assert_true(disk.len == old.len || disk.len == run->grown_bytes);
	assert_memory_equal(disk.ptr, old.ptr, old.len);
	assert_true(span_is_zeros(span_after(blob_span(disk), old.len)));
}

/* A kill keeps a prefix of the writes. A power cut keeps any of them, or any of their sectors. */
static struct blob crash(const struct history *file, uint64_t *seed)
{
	enum { KILLED, REORDERED, TORN, ONE_LOST, ONE_KEPT, KINDS };
	const uint64_t kind = draw(seed, KINDS), chosen = draw(seed, MAX(file->unflushed.count, 1));
	struct blob state = blob_copy(blob_span(file->durable));

	for (size_t i = 0; i < file->unflushed.count; i++) {
		const struct write *write = &file->unflushed.at[i];
		const bool is_kept[KINDS] = { i <= chosen, draw(seed, 2), true, i != chosen,
					      i == chosen };

		if (write->truncates && is_kept[kind])
			state.len = MIN(state.len, write->at);
		for (size_t done = 0, len; is_kept[kind] && done < write->data.len; done += len) {
			len = MIN(SECTOR - (write->at + done) % SECTOR, write->data.len - done);
			if (kind != TORN || draw(seed, 2))
				blob_write(&state, write->at + done,
					   span_of(write->data.ptr + done, len));
		}
	}
	return state;
}

static void writer_start(struct writer *writer, struct run *run, struct span file, bool recovers);
static void writer_finish(struct writer *writer);

static void judge(struct run *run, struct span state, bool was_recovering)
{
	CLEANUP(blob_free) struct blob disk = decode_image(state);
	bool asks_qemu = ++run->states % run->judged_by_qemu == 0;
	bool is_dirty = state.ptr[HEADER_INCOMPATIBLE + 7] & INCOMPATIBLE_DIRTY &&
			run->sample->recipe.flags & DIRTY;
	bool has_bitmaps = run->sample->recipe.flags & BITMAP && state.ptr[HEADER_AUTOCLEAR + 7];
	struct writer next;

	if (run->grown_bytes)
		require_old_or_grown(run, disk);
	else
		require_old_or_new(&run->disk, disk);
	if (has_bitmaps)
		assert_memory_equal(disk.ptr, run->sample->disk.ptr, disk.len);
	if (asks_qemu && !is_dirty) {
		int verdict = qemu_check(state);

		REQUIRE(verdict == CHECK_CLEAN || verdict == CHECK_LEAKS, "%s", tool_output());
	}
	writer_start(&next, run, state, true);
	if (was_recovering || draw(&run->seed, 4))
		next.rig.on_flush = NULL;
	REQUIRE(rig_open(&next.rig) == KEEL_OK, "%s", next.rig.err.message);
	run->leaky_states += next.rig.writes != 0;
	if (!has_bitmaps && (asks_qemu || run->states % 4 == 0))
		require_no_leftovers(blob_span(next.rig.bytes), blob_span(run->sample->file));
	if (asks_qemu && run->states % 4 == 0)
		require_qemu_agrees(run->sample, blob_span(next.rig.bytes), blob_span(disk));
	writer_finish(&next);
}

static void on_write(struct rig *rig, uint64_t at, struct span data)
{
	history_add(&CONTAINER_OF(rig, struct writer, rig)->file, at, data);
}

static void on_truncate(struct rig *rig, uint64_t size_bytes)
{
	history_truncate(&CONTAINER_OF(rig, struct writer, rig)->file, size_bytes);
}

/* The next writer sees the killed one's last writes, but a power cut can still undo them. */
static void kill_and_recover(const struct writer *killed)
{
	const struct history *file = &killed->file;
	struct writer next;

	writer_start(&next, killed->run, blob_span(killed->rig.bytes), true);
	blob_free(&next.file.durable);
	next.file.durable = blob_copy(blob_span(file->durable));
	for (size_t i = 0; i < file->unflushed.count; i++)
		if (file->unflushed.at[i].truncates)
			history_truncate(&next.file, file->unflushed.at[i].at);
		else
			history_add(&next.file, file->unflushed.at[i].at,
				    blob_span(file->unflushed.at[i].data));
	next.states_per_flush = STATES_PER_FLUSH / 2;
	assert_ok(rig_open(&next.rig));
	writer_finish(&next);
}

static void on_flush(struct rig *rig)
{
	struct writer *writer = CONTAINER_OF(rig, struct writer, rig);
	struct run *run = writer->run;
	size_t count = MIN(writer->states_per_flush, 2 * writer->file.unflushed.count);

	if (count && !writer->is_recovering)
		kill_and_recover(writer);
	while (count--) {
		CLEANUP(blob_free) struct blob state = crash(&writer->file, &run->seed);

		judge(run, blob_span(state), writer->is_recovering);
	}
	history_flush(&writer->file);
}

static void writer_start(struct writer *writer, struct run *run, struct span file, bool recovers)
{
	*writer = (struct writer){ .file.durable = blob_copy(file),
				   .run = run,
				   .states_per_flush = recovers ? 1 : STATES_PER_FLUSH,
				   .is_recovering = recovers };
	rig_init(&writer->rig, file, true);
	writer->rig.on_write = on_write;
	writer->rig.on_truncate = on_truncate;
	writer->rig.on_flush = on_flush;
}

static void writer_finish(struct writer *writer)
{
	if (writer->rig.on_flush)
		writer->rig.on_flush(&writer->rig);
	rig_free(&writer->rig);
	history_free(&writer->file);
}

/* Erasing is durable with the flush. Only a lower refcount may be lost. */
static void require_only_refcounts_unflushed(const struct history *file)
{
	const uint8_t *bytes = file->durable.ptr;
	const uint8_t *table = bytes + load_be64(bytes + HEADER_REFCOUNT_TABLE);
	const uint32_t bits = load_be32(bytes + HEADER_CLUSTER_BITS);
	const size_t table_bytes = (size_t)load_be32(bytes + HEADER_REFCOUNT_CLUSTERS) << bits;

	for (size_t i = 0; i < file->unflushed.count; i++) {
		size_t at = 0;

		while (at < table_bytes &&
		       load_be64(table + at) >> bits != file->unflushed.at[i].at >> bits)
			at += ENTRY_BYTES;
		assert_true(at < table_bytes);
	}
}

static void run_workload(struct run *run, unsigned flushes)
{
	const struct sample *sample = run->sample;
	bool must_grow = sample->recipe.flags & DENSE && !(sample->recipe.flags & DIRTY);
	struct writer writer;

	run->disk.durable = blob_copy(blob_span(sample->disk));
	writer_start(&writer, run, blob_span(sample->file), false);
	assert_ok(rig_open(&writer.rig));
	while (flushes--) {
		for (uint64_t n = 1 + draw(&run->seed, 6) + (must_grow ? 36 : 0); n--;) {
			struct change change = random_change(&run->seed, &sample->recipe, SECTOR);

			history_add(&run->disk, change.at, change.data);
			assert_ok(change_make(&writer.rig, change));
		}
		assert_ok(rig_flush(&writer.rig));
		history_flush(&run->disk);
		require_no_leftovers(blob_span(writer.rig.bytes), blob_span(sample->file));
		require_only_refcounts_unflushed(&writer.file);
	}
	if (must_grow)
		assert_true(load_be32(writer.rig.bytes.ptr + HEADER_REFCOUNT_CLUSTERS) >
			    load_be32(sample->file.ptr + HEADER_REFCOUNT_CLUSTERS));
	writer_finish(&writer);
	history_free(&run->disk);
}

static void test_a_crash_leaves_old_or_new_sectors_and_at_most_leaks(void **state)
{
	static const struct recipe recipes[] = {
		{ "refcount_bits=64", 512, 256 * KIB, COMPRESSED | SNAPSHOT | BITMAP },
		{ "extended_l2=on,refcount_bits=4", 16 * KIB, 512 * KIB, SNAPSHOT },
		{ "refcount_bits=64", 512, 3072 * KIB, DENSE },
		{ "compat=1.1", KIB, 64 * KIB, COMPRESSED },
		/* Only in the long run: */
		{ "compat=0.10", 4 * KIB, 512 * KIB, COMPRESSED | SNAPSHOT },
		{ "compression_type=zstd", 8 * KIB, 512 * KIB, COMPRESSED },
		{ "extended_l2=on,preallocation=metadata", 16 * KIB, 512 * KIB, BITMAP },
		{ "refcount_bits=1", 512, 512 * KIB, 0 },
		{ "refcount_bits=64,lazy_refcounts=on", 512, 3072 * KIB, DENSE | DIRTY },
	};
	const bool is_long = run_is_long();
	size_t states = 0, leaky_states = 0;

	for (size_t i = 0; i < (is_long ? ARRAY_LEN(recipes) : 4); i++) {
		CLEANUP(sample_free) struct sample sample = sample_make(recipes[i]);

		for (uint64_t seed = 1; seed <= (is_long ? 2 : 1); seed++) {
			struct run run = { &sample, .seed = seed,
					   .judged_by_qemu = is_long ? 1 : 36 };

			print_message("recipe %zu, seed %ju\n", i, (uintmax_t)seed);
			run_workload(&run, is_long ? 8 : 3);
			states += run.states;
			leaky_states += run.leaky_states;
		}
	}
	print_message("%zu states, %zu with leaks\n", states, leaky_states);
	assert_true(leaky_states > states / 10);
}

/* Going back to the snapshot maps the machine's state just past the end of the disk. */
static struct sample sample_to_grow(struct recipe recipe)
{
	struct sample sample = sample_make(recipe);

	if (!(recipe.flags & SNAPSHOT))
		return sample;
	save_file(SAMPLE_FILE, blob_span(sample.file));
	MUST_RUN("qemu-img", "snapshot", "-a", "1", SAMPLE_FILE);
	blob_free(&sample.file);
	blob_free(&sample.disk);
	sample.file = load_file(SAMPLE_FILE);
	sample.disk = blob_copy(blob_span(sample.snapshot));
	return sample;
}

static void test_a_crash_in_growing_leaves_either_size_and_zeros_past_the_old_end(void **state)
{
	static const struct {
		struct recipe recipe;
		size_t grown_bytes;
		bool moves_l1;
	} cases[] = {
		{ { "compat=1.1", 512, 64 * KIB, BITMAP }, 512 * KIB, false },
		{ { "refcount_bits=64", 512, 64 * KIB, COMPRESSED | SNAPSHOT }, 4200 * KIB, true },
		/* Only in the long run. The last one's L1 table needs several refcount blocks. */
		{ { "compat=0.10", 512, 64 * KIB, 0 }, 4200 * KIB, true },
		{ { "extended_l2=on", 16 * KIB, 512 * KIB, SNAPSHOT }, 17000 * KIB, false },
		{ { "refcount_bits=64", 512, 64 * KIB, 0 }, 270000 * KIB, true },
	};

	for (size_t i = 0; i < (run_is_long() ? ARRAY_LEN(cases) : 2); i++) {
		CLEANUP(sample_free) struct sample sample = sample_to_grow(cases[i].recipe);
		struct run run = { &sample, .seed = 1, .grown_bytes = cases[i].grown_bytes,
				   .judged_by_qemu = run_is_long() ? 1 : 12 };
		CLEANUP(blob_free) struct blob disk = { 0 };
		struct writer writer;

		writer_start(&writer, &run, blob_span(sample.file), false);
		writer.states_per_flush = run_is_long() ? STATES_PER_FLUSH : STATES_PER_FLUSH / 2;
		assert_ok(rig_open(&writer.rig));
		assert_ok(writer.rig.disk->grow(writer.rig.disk, run.grown_bytes, NULL));
		disk = decode_image(blob_span(writer.rig.bytes));
		assert_int_equal(disk.len, run.grown_bytes);
		require_old_or_grown(&run, disk);
		require_qemu_agrees(&sample, blob_span(writer.rig.bytes), blob_span(disk));
		assert_int_equal(load_be64(writer.rig.bytes.ptr + HEADER_L1) !=
					 load_be64(sample.file.ptr + HEADER_L1),
				 cases[i].moves_l1);
		require_only_refcounts_unflushed(&writer.file);
		writer_finish(&writer);
		print_message("case %zu: %zu states, %zu with leaks\n", i, run.states,
			      run.leaky_states);
	}
}

/* It goes on after a failure, as a careless caller would. Returns the first. */
static int write_carelessly(struct rig *rig, const struct recipe *recipe, struct history *disk)
{
	int first = rig_open(rig), rc;
	uint64_t seed = 3;

	for (int i = 1; rig->disk && i <= 6; i++) {
		struct change change = random_change(&seed, recipe, SECTOR);

		history_add(disk, change.at, change.data);
		rc = change_make(rig, change);
		first = first < 0 ? first : rc;
		if (i % 3)
			continue;
		rc = rig_flush(rig);
		first = first < 0 ? first : rc;
		if (rc < 0)
			assert_status(change_make(rig, change), rc); /* QCOW-5 */
	}
	return first;
}

/* False if there were too few calls or allocations for one to fail. */
static bool fail_once(const struct sample *sample, size_t nth, int status)
{
	struct run run = { sample, .disk.durable = blob_copy(blob_span(sample->disk)),
			   .judged_by_qemu = run_is_long() || nth % 64 == 0 ? 1 : UINT32_MAX };
	CLEANUP(rig_free) struct rig rig, again;
	bool has_failed;
	int rc;

	rig_init(&rig, blob_span(sample->file), true);
	*(status == KEEL_EIO ? &rig.failing_call : &rig.meter.fail_allocation) = nth;
	rc = write_carelessly(&rig, &sample->recipe, &run.disk);
	has_failed = (status == KEEL_EIO ? rig.calls : rig.meter.allocations) >= nth;
	assert_status(rc, has_failed ? status : KEEL_OK);
	judge(&run, blob_span(rig.bytes), true);

	/* After a flush that succeeds, even a failed write has leaked nothing. */
	rig_init(&again, blob_span(rig.bytes), true);
	assert_ok(rig_open(&again));
	if (rig.disk && rig_flush(&rig) == KEEL_OK)
		assert_int_equal(again.writes, 0);
	history_free(&run.disk);
	return has_failed;
}

static void test_each_call_and_each_allocation_can_fail(void **state)
{
	CLEANUP(sample_free)
	struct sample sample =
		sample_make((struct recipe){ "refcount_bits=64,compression_type=zstd", 2 * KIB,
					     256 * KIB, COMPRESSED | SNAPSHOT | BITMAP });
	size_t calls = 1, allocations = 1;

	while (fail_once(&sample, calls, KEEL_EIO))
		calls++;
	while (fail_once(&sample, allocations, KEEL_ENOMEM))
		allocations++;
	assert_true(calls > 30 && allocations > 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_crash_leaves_old_or_new_sectors_and_at_most_leaks),
		cmocka_unit_test(
			test_a_crash_in_growing_leaves_either_size_and_zeros_past_the_old_end),
		cmocka_unit_test(test_each_call_and_each_allocation_can_fail),
	};

	return cmocka_run_group_tests(tests, samples_enter, samples_leave);
}
