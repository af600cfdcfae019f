/* test_fat_names.c - long names, aliases, case, what is refused, and directories that fill up. */
#include <stdio.h>

#include "base/bytes.h"
#include "servers/fat/dirent.h"
#include "unit/servers/fat/leftovers.h"

#define ROOT (rig.fs->root)

static void test_names_are_stored_as_mtools_stores_them(void **state)
{
	static const char *const names[] = {
		"UPPER.TXT",
		"lower.txt",
		"BASE.ext",
		"base.EXT2",
		"Mixed.txt",
		"longfilename.txt",
		"longfilename.txt2",
		"a b.c",
		"plus+and[more].x",
		".hidden",
		"two.dots.tar",
		"thirteen.char",
		"noext",
		"exactly twenty-six letters",
	};
	CLEANUP(image_free) struct image theirs;
	uint8_t want[64][SLOT_BYTES], got[64][SLOT_BYTES];
	struct image image;
	struct rig rig;
	char path[64];

	fat_format(&theirs, fat12);
	fat_begin(&rig, &image, fat12);
	put_host_file("empty", span_str(""));
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		snprintf(path, sizeof(path), "::%s", names[i]);
		MTOOL(&theirs, "mcopy", "empty", path);
		rig_create(&rig, ROOT, KEEL_FILE, "%s", names[i]);
	}
	DO(&rig, fsync, ROOT);
	image_read(&theirs, layout_of(&theirs).root_at, want, sizeof(want));
	image_read(&image, layout_of(&image).root_at, got, sizeof(got));
	for (size_t i = 0; i < ARRAY_LEN(want); i++)
		REQUIRE(!memcmp(want[i], got[i],
				slot_is_entry(want[i]) ? ENTRY_CASE + 1 : SLOT_BYTES),
			"slot %zu is \"%.11s\", and not \"%.11s\"", i, got[i], want[i]);
	fat_end(&rig, &image);
}

static void test_a_name_beyond_the_basic_plane_takes_a_surrogate_pair(void **state)
{
	CLEANUP(image_free) struct image image;
	char longest[KEEL_NAME_MAX + 1] = "";
	struct rig rig;

	fat_begin(&rig, &image, fat12);
	rig_create(&rig, ROOT, KEEL_FILE, "😀");
	rig_create(&rig, ROOT, KEEL_FILE, "twelve units😀 across two slots");
	rig_create(&rig, ROOT, KEEL_FILE, "%s", (char *)memset(longest, 'x', KEEL_NAME_MAX));
	rig_unmount(&rig);
	assert_int_equal(image_find(&image, "\x41\x3d\xd8"), layout_of(&image).root_at);
	expect_fsck_silent(&image);
	rig_mount(&rig, &image.device);
	assert_true(span_starts_with(span_str(names_in(&rig, ROOT)),
				     "😀/twelve units😀 across two slots/xxx"));
	rig_find(&rig, longest);
	rig_unmount(&rig);
}

static void test_what_fat_cannot_hold_is_refused_by_name(void **state)
{
	static const struct {
		const char *name;
		uint32_t kind;
		int status;
		const char *words;
	} cases[] = {
		{ "a:b", KEEL_FILE, KEEL_EINVAL, "':'" },
		{ "a\\b", KEEL_DIRECTORY, KEEL_EINVAL, "'\\'" },
		{ "tab\t", KEEL_FILE, KEEL_EINVAL, "control" },
		{ "\xff", KEEL_FILE, KEEL_EINVAL, "UTF-8" },
		{ "\xed\xa0\x80", KEEL_FILE, KEEL_EINVAL, "UTF-8" },
		{ "été.", KEEL_FILE, KEEL_EINVAL, "dot" },
		{ "été ", KEEL_FILE, KEEL_EINVAL, "space" },
		{ "ÉTÉ", KEEL_FILE, KEEL_EEXIST, "" },
		{ "link", KEEL_SYMLINK, KEEL_EPERM, "symlink" },
		{ "null", KEEL_CHAR_DEVICE, KEEL_EPERM, "device" },
	};
	struct image image;
	struct rig rig;
	fs_node file;

	fat_begin(&rig, &image, fat12);
	file = rig_put(&rig, ROOT, "été", span_str("x"));
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_status(try_create(&rig, ROOT, cases[i].kind, cases[i].name),
			      cases[i].status);
		assert_non_null(strstr(rig.err.message, cases[i].words));
	}
	assert_status(CALL(&rig, rename, ROOT, span_str("été"), ROOT, span_str("a?"), 0),
		      KEEL_EINVAL);
	assert_status(CALL(&rig, link, file, ROOT, span_str("second")), KEEL_EPERM);
	assert_status(CALL(&rig, truncate, file, (uint64_t)1 << 32), KEEL_ELIMIT);
	assert_status(CALL(&rig, write, file, UINT32_MAX, span_str("x")), KEEL_ELIMIT);
	assert_status(CALL(&rig, truncate, file, UINT32_MAX), KEEL_ENOSPC);
	DO(&rig, set_attrs, file, &(struct attrs){ KEEL_ATTR_MODE | ATTR_OWNER, 04700, .uid = 5 });
	assert_int_equal(rig_find(&rig, "été").stat.mode, 0644);
	assert_string_equal(names_in(&rig, ROOT), "été/");
	expect_data(&rig, file, span_str("x"));
	fat_end(&rig, &image);
}

static void test_a_name_that_is_another_entrys_alias_gets_its_own_file(void **state)
{
	struct fs_entry entry;
	struct image image;
	struct rig rig;

	fat_begin(&rig, &image, fat12);
	rig_put(&rig, ROOT, "longfilename.txt", span_str("long"));
	assert_status(CALL(&rig, lookup, ROOT, span_str("LONGFI~1.TXT"), &entry), KEEL_ENOENT);
	rig_put(&rig, ROOT, "LONGFI~1.TXT", span_str("short"));
	rig_unmount(&rig);
	assert_string_equal(mtype(&image, "::LONGFI~1.TXT"), "short");
	assert_string_equal(mtype(&image, "::longfilename.txt"), "long");

	image.device.read_only = true;
	rig_mount(&rig, &image.device);
	expect_data(&rig, rig_find(&rig, "longfi~2.txt").node, span_str("long"));
	fat_end(&rig, &image);
}

static void test_a_removed_entrys_node_is_never_another_files(void **state)
{
	struct fs_entry old, new;
	struct image image;
	struct rig rig;

	fat_begin(&rig, &image, fat12);
	rig_put(&rig, ROOT, "file", span_str("old"));
	old = rig_find(&rig, "file");
	DO(&rig, unlink, ROOT, span_str("FILE"));
	rig_put(&rig, ROOT, "file", span_str("new"));
	new = rig_find(&rig, "file");
	assert_true(old.stat.inode != new.stat.inode || old.stat.generation != new.stat.generation);
	assert_status(CALL(&rig, write, old.node, 0, span_str("bad")), KEEL_ENOENT);
	expect_data(&rig, new.node, span_str("new"));
	fat_end(&rig, &image);
}

static void fill_root(struct rig *rig)
{
	for (uint32_t i = 0; i < rig_describe(rig).traits.root_slots; i++)
		rig_create(rig, rig->fs->root, KEEL_FILE, "%u", i);
}

static bool take_eight(void *context, struct span name, const struct fs_entry *entry, uint64_t next)
{
	uint64_t *count_and_cursor = context;

	if (count_and_cursor[0] == 8)
		return false;
	count_and_cursor[0]++;
	count_and_cursor[1] = next;
	return true;
}

static bool expect_name(void *context, struct span name, const struct fs_entry *entry,
			uint64_t next)
{
	assert_true(span_is(name, context));
	return false;
}

static void test_a_full_root_is_refused_and_its_holes_are_merged(void **state)
{
	uint64_t count_and_cursor[2] = { 0 };
	struct image image;
	struct rig rig;
	fs_node last;

	fat_begin(&rig, &image, (struct recipe){ 720, "-r 64 -n LABEL" });
	assert_int_equal(rig_describe(&rig).traits.root_slots, 63);
	fill_root(&rig);
	assert_status(try_create(&rig, ROOT, KEEL_DIRECTORY, "more"), KEEL_ENOSPC);
	assert_non_null(strstr(rig.err.message, "root directory is full"));
	last = rig_find(&rig, "62").node;
	DO(&rig, unlink, ROOT, span_str("1"));
	DO(&rig, unlink, ROOT, span_str("3"));
	DO(&rig, readdir, ROOT, 0, take_eight, count_and_cursor);
	rig_create(&rig, ROOT, KEEL_FILE, "Two slots");
	DO(&rig, readdir, ROOT, count_and_cursor[1], expect_name, "10");
	DO(&rig, write, last, 0, span_str("moved"));
	expect_data(&rig, rig_find(&rig, "62").node, span_str("moved"));
	fat_end(&rig, &image);
}

static fs_node begin_transaction(struct rig *rig)
{
	assert_ok(rig->fs->ops->defer_commit(rig->fs, &rig->err));
	return rig_create(rig, rig->fs->root, KEEL_DIRECTORY, ".keel");
}

static void test_a_full_root_overflows_while_commits_are_deferred(void **state)
{
	struct image image;
	fs_node private;
	struct rig rig;

	fat_begin(&rig, &image, fat12);
	fill_root(&rig);
	private = begin_transaction(&rig);
	rig_put(&rig, private, "STAGED", span_str("new"));
	DO(&rig, rename, private, span_str("STAGED"), ROOT, span_str("5"), FS_RENAME_EXCHANGE);
	DO(&rig, unlink, private, span_str("STAGED"));
	rig_put(&rig, ROOT, "added", span_str("added"));
	DO(&rig, unlink, ROOT, span_str("6"));
	DO(&rig, rmdir, ROOT, span_str(".keel"));
	assert_ok(rig.fs->ops->resume_commits(rig.fs, &rig.err));
	DO(&rig, fsync, ROOT);
	assert_true(image_find(&image, "EEL~1") < 0 && image_find(&image, "TAGED") < 0);
	assert_string_equal(mtype(&image, "::5"), "new");
	assert_string_equal(mtype(&image, "::added"), "added");

	begin_transaction(&rig);
	DO(&rig, truncate, rig_find(&rig, "5").node, 0);
	rig_put(&rig, ROOT, "one too many", noise(0, 20000));
	DO(&rig, rmdir, ROOT, span_str(".keel"));
	assert_status(rig.fs->ops->resume_commits(rig.fs, &rig.err), KEEL_ENOSPC);
	assert_non_null(strstr(rig.err.message, "root directory is full"));
	assert_non_null(strstr(rig.err.message, "one too many"));
	expect_data(&rig, rig_find(&rig, "5").node, span_str("new"));
	DO(&rig, unlink, ROOT, span_str("7"));
	rig_unmount(&rig);
	assert_int_equal(find_leftover(&image), -1);
	expect_tools_agree(&image);
	image_free(&image);
}

static void test_an_unmount_drops_a_deferred_commit(void **state)
{
	struct image image;
	struct rig rig;

	fat_begin(&rig, &image, fat32);
	rig_put(&rig, ROOT, "before", span_str("x"));
	rig_put(&rig, begin_transaction(&rig), "staged", noise(0, 5000));
	for (int i = 0; i < 10; i++)
		rig.fs->ops->tick(rig.fs);
	assert_status(CALL(&rig, fsync, ROOT), KEEL_EBUSY);
	rig_unmount(&rig);
	rig_mount(&rig, &image.device);
	assert_string_equal(names_in(&rig, ROOT), "before/");
	fat_end(&rig, &image);
}

static void test_a_directory_takes_65536_slots_and_no_more(void **state)
{
	enum { COUNT = (65536 - 2) / 3 };
	CLEANUP(image_free) struct image image;
	struct rig rig;
	fs_node dir;

	fat_begin(&rig, &image, (struct recipe){ 9000, "-F 16 -s 4" });
	dir = rig_create(&rig, ROOT, KEEL_DIRECTORY, "dir");
	for (int i = 0; i < COUNT; i++)
		rig_create(&rig, dir, KEEL_FILE, "one long prefix %05d.text", i);
	assert_status(try_create(&rig, dir, KEEL_FILE, "one long prefix more.text"), KEEL_ENOSPC);
	assert_non_null(strstr(rig.err.message, "65536 slots"));
	rig_create(&rig, dir, KEEL_FILE, "Two slots");
	rig_unmount(&rig);
	assert_in_range(rig.meter.peak_bytes, 0, 24 * MIB);
	rig_mount(&rig, &image.device);
	rig_find(&rig, "DIR/One Long Prefix 20000.text");
	rig_unmount(&rig);
	if (run_is_long()) /* it compares every pair of names */
		expect_fsck_silent(&image);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_names_are_stored_as_mtools_stores_them),
		cmocka_unit_test(test_a_name_beyond_the_basic_plane_takes_a_surrogate_pair),
		cmocka_unit_test(test_what_fat_cannot_hold_is_refused_by_name),
		cmocka_unit_test(test_a_name_that_is_another_entrys_alias_gets_its_own_file),
		cmocka_unit_test(test_a_removed_entrys_node_is_never_another_files),
		cmocka_unit_test(test_a_full_root_is_refused_and_its_holes_are_merged),
		cmocka_unit_test(test_a_full_root_overflows_while_commits_are_deferred),
		cmocka_unit_test(test_an_unmount_drops_a_deferred_commit),
		cmocka_unit_test(test_a_directory_takes_65536_slots_and_no_more),
	};

	return cmocka_run_group_tests(tests, fat_setup, images_teardown);
}
