/* test_imagestore_fat.c - the calls of keel/tx.h on a FAT volume, judged by mtools and fsck.fat. */
#include "base/text.h"
#include "unit/imagestore/inprocess_store.h"
#include "unit/servers/fat/fixture.h"

#define TX_OK(call) REQUIRE((call) == KEEL_OK, "%s", err.message)

static struct keel_error err;

struct volume {
	struct image image;
	struct inprocess inprocess;
	struct keel_tx *tx;
};

static int write_text(struct volume *volume, const char *path, const char *text)
{
	return keel_tx_write(volume->tx, path, text, str_len(text), NULL, &err);
}

static void commit(struct volume *volume)
{
	TX_OK(keel_tx_commit(volume->tx, &err));
	keel_tx_free(volume->tx);
	volume->tx = inprocess_begin(&volume->inprocess);
}

/* A transaction on a volume that holds "Long name.txt". */
static void begin(struct volume *volume)
{
	inprocess_server = fat_mount;
	fat_format(&volume->image, fat12);
	inprocess_mount(&volume->inprocess, &volume->image.device, 1);
	volume->tx = inprocess_begin(&volume->inprocess);
	TX_OK(write_text(volume, "Long name.txt", "old"));
	commit(volume);
}

static void end(struct volume *volume, const char *names, const char *text)
{
	struct rig *rig = &volume->inprocess.rig;

	keel_tx_free(volume->tx);
	assert_string_equal(names_in(rig, rig_find(rig, "").node), names);
	inprocess_unmount(&volume->inprocess);
	expect_tools_agree(&volume->image);
	assert_string_equal(mtype(&volume->image, "::long name.txt"), text);
	image_free(&volume->image);
}

static void test_a_path_finds_its_entry_in_any_case(void **state)
{
	struct keel_stat stat;
	struct volume volume;
	char data[8];
	size_t got;

	begin(&volume);
	TX_OK(write_text(&volume, "LONG NAME.TXT", "newer"));
	TX_OK(keel_tx_read(volume.tx, "long NAME.txt", 0, data, sizeof(data), &got, &err));
	assert_true(span_is(span_of(data, got), "newer"));
	assert_int_equal(keel_tx_mkdir(volume.tx, "long name.TXT", NULL, &err), KEEL_EEXIST);
	assert_int_equal(keel_tx_stat(volume.tx, "LONGNA~1.TXT", &stat, &err), KEEL_ENOENT);
	commit(&volume);
	end(&volume, "Long name.txt/", "newer");
}

static void test_a_rename_can_change_only_the_case(void **state)
{
	struct volume volume;

	begin(&volume);
	TX_OK(keel_tx_rename(volume.tx, "long name.txt", "LONG name.txt", &err));
	commit(&volume);
	end(&volume, "LONG name.txt/", "old");
}

static void test_what_cannot_be_held_is_refused_and_the_rest_commits(void **state)
{
	const struct keel_attrs dropped = { KEEL_ATTR_MODE | KEEL_ATTR_UID | KEEL_ATTR_MTIME,
					    .mode = 04700, .uid = 5 };
	struct volume volume;

	begin(&volume);
	assert_int_equal(keel_tx_symlink(volume.tx, "s", "x", NULL, &err), KEEL_ENOTSUP);
	assert_int_equal(keel_tx_mknod(volume.tx, "p", KEEL_FIFO, 0, 0, NULL, &err), KEEL_ENOTSUP);
	assert_int_equal(keel_tx_link(volume.tx, "Long name.txt", "l", &err), KEEL_ENOTSUP);
	assert_int_equal(write_text(&volume, "a:b", ""), KEEL_ENOTSUP);
	assert_string_equal(err.path, "a:b");
	TX_OK(keel_tx_write(volume.tx, "Long name.txt", "new", 3, &dropped, &err));
	commit(&volume);
	end(&volume, "Long name.txt/", "new");
}

static void test_a_commit_that_overfills_the_root_changes_nothing(void **state)
{
	struct volume volume;
	char name[8];

	begin(&volume);
	TX_OK(write_text(&volume, "Long name.txt", "new"));
	for (unsigned i = 0; i < 63; i++) {
		text_format(name, sizeof(name), "f%u", i);
		TX_OK(write_text(&volume, name, ""));
	}
	assert_int_equal(keel_tx_commit(volume.tx, &err), KEEL_ELIMIT);
	assert_string_equal(err.path, "f62");
	end(&volume, "Long name.txt/", "old");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_path_finds_its_entry_in_any_case),
		cmocka_unit_test(test_a_rename_can_change_only_the_case),
		cmocka_unit_test(test_what_cannot_be_held_is_refused_and_the_rest_commits),
		cmocka_unit_test(test_a_commit_that_overfills_the_root_changes_nothing),
	};

	return cmocka_run_group_tests(tests, fat_setup, images_teardown);
}
