/* test_dirstore_threads.c - many threads call into one transaction. */
#include <pthread.h>

#include "base/text.h"
#include "unit/linux/dirstore/fs_matrix.h"

/* Enough directories to turn over the engine's cache of them, and files for a syncfs(). */
enum { THREADS = 4, ROUNDS = 40 };

struct worker {
	pthread_t thread;
	unsigned number;
	int status;
	struct keel_error err;
};

struct round {
	char old[32], made[32], moved[32];
};

static struct round round_of(unsigned worker, unsigned number)
{
	struct round round;

	snprintf(round.old, sizeof(round.old), "old-%u-%u", worker, number);
	snprintf(round.made, sizeof(round.made), "new/made-%u-%u", worker, number);
	snprintf(round.moved, sizeof(round.moved), "new/moved-%u-%u", worker, number);
	return round;
}

struct path {
	char text[64];
};

static struct path path_of(const char *dir, const char *name)
{
	struct path path;

	text_format(path.text, sizeof(path.text), "%s/%s", dir, name);
	return path;
}

#define IN(dir, name) path_of(dir, name).text

static int stream(const char *path, const char *data, size_t bytes, struct keel_error *err)
{
	struct keel_writer *writer;
	int rc;

	TRY(keel_tx_open_writer(env.tx, path, NULL, &writer, err));
	rc = keel_writer_write(writer, 0, data, bytes, err);
	if (rc == KEEL_OK)
		return keel_writer_finish(writer, bytes, err);
	keel_writer_abandon(writer);
	return rc;
}

static int ignore_entry(void *context, const char *name, const struct keel_stat *stat)
{
	return KEEL_OK;
}

static int run_round(struct round round, struct keel_error *err)
{
	const struct keel_attrs attrs = { .mask = KEEL_ATTR_MODE, .mode = 0750 };
	struct keel_tx *tx = env.tx;
	char data[8];
	size_t got;

	TRY(keel_tx_read(tx, IN(round.old, "f"), 0, data, sizeof(data), &got, err));
	TRY(keel_tx_mkdir(tx, round.made, NULL, err));
	TRY(stream(IN(round.made, "copy"), data, got, err));
	TRY(keel_tx_link(tx, IN(round.made, "copy"), IN(round.made, "link"), err));
	TRY(keel_tx_symlink(tx, IN(round.made, "s"), "copy", NULL, err));
	TRY(keel_tx_write(tx, IN(round.old, "f"), "new", 3, NULL, err));
	TRY(keel_tx_set_attrs(tx, round.old, &attrs, NULL, err));
	TRY(keel_tx_list(tx, "new", ignore_entry, NULL, err));
	TRY(keel_tx_rename(tx, round.old, IN(round.made, "d"), err));
	return keel_tx_rename(tx, round.made, round.moved, err);
}

static void *work(void *context)
{
	struct worker *worker = context;

	for (unsigned i = 0; i < ROUNDS && worker->status == KEEL_OK; i++)
		worker->status = run_round(round_of(worker->number, i), &worker->err);
	return NULL;
}

static void test_every_thread_gets_all_of_its_changes(void **state)
{
	struct worker workers[THREADS] = { 0 };

	for (unsigned i = 0; i < THREADS * ROUNDS; i++) {
		const struct path dir = path_of(ROOT, round_of(i / ROUNDS, i % ROUNDS).old);

		MUST(mkdir(dir.text, 0755));
		make_tree(dir.text, "f=old");
	}
	assert_ok(keel_tx_mkdir(begin(ROOT, 0), "new", NULL, NULL));
	for (unsigned i = 0; i < THREADS; i++) {
		workers[i].number = i;
		assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
	}
	for (unsigned i = 0; i < THREADS; i++)
		pthread_join(workers[i].thread, NULL);
	for (unsigned i = 0; i < THREADS; i++)
		REQUIRE(workers[i].status == KEEL_OK, "%s: %s", workers[i].err.path,
			workers[i].err.message);
	commit(KEEL_OK);

	for (unsigned i = 0; i < THREADS * ROUNDS; i++) {
		const struct path dir = path_of(ROOT, round_of(i / ROUNDS, i % ROUNDS).moved);

		assert_tree(dir.text, "copy=old d/ d/f=new link=old s>copy");
		assert_int_equal(stat_of(IN(dir.text, "d")).st_mode & 07777, 0750);
	}
	assert_true(RUN("rm", "-r", ROOT "/new"));
	assert_tree(ROOT, "");
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_thread_gets_all_of_its_changes),
	};

	return FS_MATRIX_RUN(ON_HOST | ON_EXT4, tests);
}
