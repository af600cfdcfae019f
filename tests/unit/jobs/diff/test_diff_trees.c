/* test_diff_trees.c - comparing two read-only trees, without a transaction, against an oracle. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/attrs.h"
#include "jobs/diff/dest_tree.h"
#include "jobs/diff/diff.h"
#include "linux/sys/runtime.h"
#include "support/long_run.h"
#include "unit/jobs/diff/model.h"

#define TEXT_BYTES 4096

static struct tree *open_tree(const char *text, struct location *location)
{
	const struct keel_image_options options = { .version = 1, .helper = HELPER_PATH };
	struct tree *tree;

	assert_ok(location_parse(text, false, location, NULL));
	assert_ok(location_open(location, true, &options, &tree, NULL));
	return tree;
}

/* One word for each change: "+path", "-path" or "!path", or "~path" and which attributes differ. */
static void describe(char *text, const char *path, uint32_t action, uint32_t flags)
{
	size_t len = strlen(text);

	if (action == ITEM_UNCHANGED && !(flags & ITEM_OTHER_ATTRS))
		return;
	if (action != ITEM_UNCHANGED)
		flags &= ITEM_LINK;
	snprintf(text + len, TEXT_BYTES - len, "%s%c%s%s%s%s%s%s", len ? " " : "", "~+!?-"[action],
		 path, flags & ITEM_OTHER_OWNER ? ":owner" : "",
		 flags & ITEM_OTHER_MODE ? ":mode" : "", flags & ITEM_OTHER_MTIME ? ":time" : "",
		 flags & ITEM_OTHER_XATTRS ? ":xattrs" : "", flags & ITEM_LINK ? ":link" : "");
}

/* The changes below the root. The text lasts until the next call. */
static const char *compare(const char *source, const char *dest, struct diff_request request,
			   bool is_changes)
{
	static char text[TEXT_BYTES];
	struct location source_location, dest_location;
	CLEANUP(tree_drop) struct tree *new = open_tree(source, &source_location);
	CLEANUP(tree_drop) struct tree *changes = is_changes ? changes_open(source) : NULL;
	CLEANUP(tree_drop) struct tree *old = open_tree(dest, &dest_location);
	CLEANUP(dest_tree_free)
	struct dest_tree dest_tree = dest_tree_on(old, &dest_location, request.limits);
	CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
	CLEANUP(diff_free) struct tree_diff diff = { 0 };
	struct keel_error err;

	request.source = changes ? changes : new;
	request.source_location = &source_location;
	request.dest = &dest_tree.dest;
	assert_ok(diff_init(&diff, &request, &err));
	text[0] = 0;
	if (diff_run(&diff, &err) < 0) {
		snprintf(text, sizeof(text), "%s %.100s", keel_status_name(err.code), err.path);
		return text;
	}
	for (const struct item *item = diff.root->child; item; item = item_next(item)) {
		const char *path;

		assert_ok(item_path(item, PATH_IN_DEST, &arena, &path, NULL));
		describe(text, path, item->action, item->flags);
	}
	return text;
}

static uint32_t expected_action(const struct entry *old, const struct entry *new)
{
	if (!old->kind || !new->kind)
		return new->kind ? KEEL_CHANGE_CREATE : old->kind ? KEEL_CHANGE_DELETE : 0;
	return old->kind == new->kind && old->contents == new->contents ? 0 : KEEL_CHANGE_REPLACE;
}

/* Describe the slots below `dir`, depth first. */
/* NOLINTNEXTLINE(misc-no-recursion): once for each level */
static void expect(char *text, const struct model *before, const struct model *after, size_t dir)
{
	for (size_t i = 3 * dir + 1; i <= 3 * dir + 3 && i < SLOTS; i++) {
		const struct entry *old = &before->at[i], *new = &after->at[i];
		uint32_t flags = (old->mode != new->mode ? ITEM_OTHER_MODE : 0) |
				 (old->mtime != new->mtime ? ITEM_OTHER_MTIME : 0) |
				 (old->xattr != new->xattr ? ITEM_OTHER_XATTRS : 0);

		describe(text, slot_path("", i), expected_action(old, new), old->kind ? flags : 0);
		expect(text, before, after, i);
	}
}

/* Write a random pair to "new" and "old", and put the oracle's answer in `want`. */
static void draw_pair(uint64_t seed, bool deletes, bool is_changes, char *want)
{
	const struct model old = model_draw(&seed, NULL, false);
	const struct model new = model_draw(&seed, &old, is_changes);
	const struct model result = model_apply(&old, &new, deletes && !is_changes);

	model_write(&old, "old");
	model_write(&new, "new");
	want[0] = 0;
	expect(want, &old, &result, 0);
}

static void check(uint64_t seed, const char *source, const char *dest, bool is_changes,
		  const char *want)
{
	const struct diff_request request = { .finds_deleted = seed % 2, .attrs = ATTR_ALL };
	const char *got = compare(source, dest, request, is_changes);

	REQUIRE(strcmp(got, want) == 0, "seed %ju, %s and %s:\n got: %s\nwant: %s", (uintmax_t)seed,
		source, dest, got, want);
}

static void check_directories(bool is_changes)
{
	char want[TEXT_BYTES];

	for (uint64_t seed = 0; seed < (run_is_long() ? 5000 : 150); seed++) {
		draw_pair(seed, seed % 2, is_changes, want);
		check(seed, "new", "old", is_changes, want);
	}
}

static void test_random_directories_differ_as_the_oracle_says(void **state)
{
	check_directories(false);
}

static void test_random_changes_delete_only_by_whiteouts_and_opaque_directories(void **state)
{
	check_directories(true);
}

/* The ext image's own directory is never reported as deleted. */
static void test_either_side_may_be_an_image(void **state)
{
	char want[TEXT_BYTES];

	for (uint64_t seed = 0; seed < (run_is_long() ? 100 : 6); seed++) {
		draw_pair(seed, seed % 2, false, want);
		MUST_RUN("mksquashfs", "new", "new.sqfs", "-noappend", "-processors", "1");
		MUST_RUN("mksquashfs", "old", "old.sqfs", "-noappend", "-processors", "1");
		MUST_RUN("mke2fs", "-Fq", "-t", "ext4", "-d", "old", "old.ext", "16M");
		check(seed, "new.sqfs:/", "old", false, want);
		check(seed, "new", "old.sqfs:/", false, want);
		check(seed, "new.sqfs:/", "old.ext:/", false, want);
	}
}

/* Run `script` in a shell, with "new" and "old" empty. */
static void prepare(const char *script)
{
	MUST_RUN("sh", "-c", "rm -rf new old && mkdir new old");
	MUST_RUN("sh", "-ec", script);
}

static void test_names_that_share_an_inode_are_linked_and_others_parted(void **state)
{
	prepare("echo x >new/a; ln new/a new/b; echo x >new/c; echo x >new/d;"
		"echo x >old/a; echo x >old/b; echo x >old/c; ln old/c old/d");
	assert_string_equal(compare("new", "old", (struct diff_request){ 0 }, false), "!b:link !d");
}

static void test_excluded_entries_stay_with_their_directories(void **state)
{
	const struct diff_request request = { .finds_deleted = true,
					      .excludes = (const char *const[]){ "*.log" },
					      .exclude_count = 1 };

	prepare("touch new/a.log; mkfifo new/b.log new/d; mkdir old/d; "
		"touch old/b.log old/d/c.log old/d/e");
	assert_string_equal(compare("new", "old", request, true), "-d/e");
	MUST(unlink("new/d"));
	assert_string_equal(compare("new", "old", request, false), "-d/e");
}

/* DIFF-1. A sync refuses each of these. */
static void test_no_difference_is_refused(void **state)
{
	const struct diff_request request = { .attrs = KEEL_ATTR_MODE };

	prepare("mkdir -m 700 old/d old/f; touch old/f/x new/f; ln -s d old/l; "
		"mkdir -m 777 new/d new/l");
	assert_string_equal(compare("new", "old", request, false), "~d:mode !f -f/x !l");
}

static void test_trusting_times_reads_no_file_of_equal_size_and_time(void **state)
{
	prepare("echo x >new/f; echo y >old/f; touch -r new/f old/f");
	assert_string_equal(compare("new", "old", (struct diff_request){ 0 }, false), "!f");
	assert_string_equal(
		compare("new", "old", (struct diff_request){ .trusts_times = true }, false), "");
}

static void test_the_limits_hold_for_the_destination_too(void **state)
{
	const struct diff_request request = { .finds_deleted = true, .limits.depth = 2 };
	char want[64];

	prepare("mkdir -p old/a/b/c");
	snprintf(want, sizeof(want), "%s old/a/b/c", keel_status_name(KEEL_ELIMIT));
	assert_string_equal(compare("new", "old", request, false), want);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_random_directories_differ_as_the_oracle_says),
		cmocka_unit_test(
			test_random_changes_delete_only_by_whiteouts_and_opaque_directories),
		cmocka_unit_test(test_either_side_may_be_an_image),
		cmocka_unit_test(test_names_that_share_an_inode_are_linked_and_others_parted),
		cmocka_unit_test(test_excluded_entries_stay_with_their_directories),
		cmocka_unit_test(test_no_difference_is_refused),
		cmocka_unit_test(test_trusting_times_reads_no_file_of_equal_size_and_time),
		cmocka_unit_test(test_the_limits_hold_for_the_destination_too),
	};

	return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
