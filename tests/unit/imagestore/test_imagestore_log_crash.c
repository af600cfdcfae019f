/*
 * test_imagestore_log_crash.c - power cuts under a transaction in a volume that has no journal, and
 * so commits through the block log.
 *
 * Even before recovery, a reader sees the old tree or the new in every crash state, and the new
 * once the commit has returned. A state that is not marked dirty needs no repair. Recovery keeps
 * that tree, also when it is cut short itself, and leaves fsck nothing to say.
 */
#include "unit/imagestore/random_transaction.h"
#include "unit/servers/ext/recording_device.h"
#include "unit/servers/fat/fixture.h"

enum { CUT_RECOVERY_EVERY = 7 };

struct volume_kind {
	filesystem_mount_fn *server;
	void (*format)(struct image *image, uint64_t seed);
	bool (*is_clean)(const struct image *image);
	void (*check)(const struct image *image); /* by fsck, and that nothing of keel's is left */
};

/* Digests of a tree without its .keel, whose entries count among the links of a file. */
struct view {
	uint64_t exact, without_link_counts;
	bool has_workspace;
};

struct trial {
	const struct volume_kind *kind;
	struct view old, new;
	const struct view *seen; /* which of those the current crash state is */
	size_t committed_at; /* flushes when the commit returned */
	size_t states, old_states, new_states, dirty_states, recovery_states, with_workspace;
};

static struct view view_of(const struct trial *trial, struct image *image)
{
	CLEANUP(snapshot_free) struct snapshot tree = { 0 };
	struct rig rig = { .mount = trial->kind->server };
	struct view view = { 0 };

	image->device.read_only = true;
	rig_mount(&rig, &image->device);
	rig_snapshot(&rig, &tree);
	rig_unmount(&rig);
	image->device.read_only = false;
	for (size_t i = 0; i < tree.lines.count; i++) {
		const char *line = tree.lines.at[i], *links = strstr(line, " links=");

		if (span_starts_with(span_str(line), "/.keel")) {
			view.has_workspace = true;
			continue;
		}
		view.exact += hash_bytes(0, span_str(line));
		view.without_link_counts +=
			hash_bytes(hash_bytes(0, span_of(line, (size_t)(links - line))),
				   span_str(strchr(links + 1, ' ')));
	}
	return view;
}

static bool shows(struct view found, const struct view *tree)
{
	return found.has_workspace ? found.without_link_counts == tree->without_link_counts
				   : found.exact == tree->exact;
}

static void expect_recovered(struct trial *trial, struct image *image)
{
	struct view found = view_of(trial, image);

	assert_int_equal(found.exact, trial->seen->exact);
	assert_false(found.has_workspace);
	trial->kind->check(image);
}

static void visit_recovery(void *context, struct image *crashed, size_t flushes)
{
	struct trial *trial = context;

	assert_true(shows(view_of(trial, crashed), trial->seen));
	inprocess_recover(&crashed->device);
	expect_recovered(trial, crashed);
	trial->recovery_states++;
}

static bool writes_zeros_and_one_sector(const struct recorder *recorder)
{
	const struct recorded_write *other = NULL;

	for (size_t i = 0; i < recorder->writes.count; i++) {
		const struct recorded_write *write = &recorder->writes.at[i];

		if (span_is_zeros(span_of(recorder->data.ptr + write->data_at, write->bytes)))
			continue;
		if (write->bytes > 512 || (other && other->offset != write->offset))
			return false;
		other = write;
	}
	return true;
}

static void visit(void *context, struct image *crashed, size_t flushes)
{
	CLEANUP(recorder_free) struct recorder recovery = { .before.fd = -1 };
	struct trial *trial = context;
	struct view found = view_of(trial, crashed);
	bool is_clean = trial->kind->is_clean(crashed), is_new = shows(found, &trial->new);

	REQUIRE(is_new || (shows(found, &trial->old) && flushes < trial->committed_at),
		"state %zu, after %zu flushes, is neither tree or has lost the commit",
		trial->states, flushes);
	trial->seen = is_new ? &trial->new : &trial->old;
	trial->old_states += !is_new;
	trial->new_states += is_new;
	trial->dirty_states += !is_clean;
	trial->with_workspace += found.has_workspace;
	assert_false(is_clean && found.has_workspace);

	recorder_start(&recovery, crashed);
	inprocess_recover(&recovery.device);
	expect_recovered(trial, crashed);
	/* So it needed no repair: all that recovery did was to erase free space and the anchor. */
	assert_true(!is_clean || writes_zeros_and_one_sector(&recovery));
	if (trial->states++ % CUT_RECOVERY_EVERY == CUT_RECOVERY_EVERY - 1)
		recorder_explore(&recovery, effort(1, 3), trial->states, visit_recovery, trial);
}

static void crash_transaction(struct trial *trial, uint64_t seed)
{
	CLEANUP(recorder_free) struct recorder recorder = { .before.fd = -1 };
	CLEANUP(image_free) struct image image;
	bool is_slow = seed % 3 == 1;
	struct inprocess inprocess;

	trial->kind->format(&image, seed);
	inprocess_mount(&inprocess, &image.device, seed);
	random_transaction(&inprocess, &seed, 30);
	inprocess_unmount(&inprocess);
	trial->old = view_of(trial, &image);

	recorder_start(&recorder, &image);
	inprocess_mount(&inprocess, &recorder.device, seed);
	inprocess.calls_per_tick = is_slow ? 8 : 0;
	random_transaction(&inprocess, &seed, 12);
	trial->committed_at = recorder.flushes;
	inprocess_unmount(&inprocess);
	trial->new = view_of(trial, &image);
	assert_int_not_equal(trial->old.without_link_counts, trial->new.without_link_counts);
	recorder_explore(&recorder, effort(4, 24), seed, visit, trial);
}

static struct trial crash_transactions(const struct volume_kind *kind)
{
	struct trial trial = { .kind = kind };

	inprocess_server = kind->server;
	for (uint64_t seed = 0; seed < 2 || trial.states < effort(0, 10000); seed++)
		crash_transaction(&trial, seed);
	print_message(
		"%zu states, %zu of them dirty and %zu with .keel: %zu old and %zu new; %zu more in recovery\n",
		trial.states, trial.dirty_states, trial.with_workspace, trial.old_states,
		trial.new_states, trial.recovery_states);
	assert_true(trial.old_states && trial.new_states && trial.recovery_states);
	return trial;
}

static void check_ext(const struct image *image)
{
	image_check(image);
	assert_false(image_has_anchor(image));
}

static void format_ext2(struct image *image, uint64_t seed)
{
	image_format(image, 2 * MIB,
		     seed % 3 == 2 ? "-t ext2 -b 4096 -N 256" : "-t ext2 -b 1024 -N 256");
}

static void format_ext4(struct image *image, uint64_t seed)
{
	image_format(image, 2 * MIB,
		     seed % 3 == 2 ? "-t ext4 -O ^has_journal -b 4096 -N 256"
				   : "-t ext4 -O ^has_journal -b 1024 -g 512 -N 256");
}

static void test_ext2(void **state)
{
	static const struct volume_kind kind = { NULL, format_ext2, image_is_marked_clean,
						 check_ext };

	assert_true(crash_transactions(&kind).with_workspace);
}

static void test_ext4_without_a_journal(void **state)
{
	static const struct volume_kind kind = { NULL, format_ext4, image_is_marked_clean,
						 check_ext };

	assert_true(crash_transactions(&kind).with_workspace);
}

static void format_fat(struct image *image, uint64_t seed)
{
	const struct recipe recipes[] = { fat12, fat32, fat16, fat12, fat16 };

	fat_format(image, recipes[seed % ARRAY_LEN(recipes)]);
}

static bool fat_is_clean(const struct image *image)
{
	uint8_t state;

	image_read(image, layout_of(image).state_at, &state, 1);
	return !(state & 1);
}

static void test_fat(void **state)
{
	static const struct volume_kind kind = { fat_mount, format_fat, fat_is_clean,
						 expect_fsck_silent };

	assert_int_equal(crash_transactions(&kind).with_workspace, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_ext2),
		cmocka_unit_test(test_ext4_without_a_journal),
		cmocka_unit_test(test_fat),
	};

	return cmocka_run_group_tests(tests, fat_setup, images_teardown);
}
