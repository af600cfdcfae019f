/*
 * test_imagestore_attrs.c - tests that a transaction in an ext volume treats ACLs and unknown
 * xattrs as it does on the host.
 */
#include "base/xattrs.h"
#include "linux/sys/runtime.h"
#include "unit/imagestore/inprocess_store.h"
#include "unit/servers/ext/sample_tree.h"

static void commit_attrs(struct inprocess *inprocess, const struct keel_attrs *attrs)
{
	struct keel_tx *tx = inprocess_begin(inprocess);
	struct keel_error err;

	REQUIRE(keel_tx_set_attrs(tx, "f", attrs, NULL, &err) == KEEL_OK &&
			keel_tx_commit(tx, &err) == KEEL_OK,
		"%s", err.message);
	keel_tx_free(tx);
}

static void commit_xattr(struct inprocess *inprocess, struct keel_xattr xattr)
{
	commit_attrs(inprocess, &(struct keel_attrs){ .mask = KEEL_ATTR_XATTRS,
						      .xattrs = &xattr,
						      .xattr_count = 1 });
}

static void expect_xattr(struct inprocess *inprocess, struct keel_xattr xattr)
{
	CLEANUP(buf_free) struct buf set = buf_on(HOST_HEAP);

	DO(&inprocess->rig, get_xattrs, rig_find(&inprocess->rig, "f").node, &set);
	REQUIRE(xattrs_hold(buf_span(&set), &xattr), "%s is missing or wrong", xattr.name);
}

/* One empty file, "f", which `script` may add to. */
static void begin(struct inprocess *inprocess, struct image *image, const char *script)
{
	image_format(image, 3 * MIB, "-t ext4 -b 1024");
	image_debug(image, "write /dev/null f\n%s", script);
	inprocess_mount(inprocess, &image->device, 1);
}

static void end(struct inprocess *inprocess, struct image *image)
{
	inprocess_unmount(inprocess);
	image_check(image);
	image_free(image);
}

static void test_a_new_mode_reaches_the_acl(void **state)
{
	struct sample_acl before = sample_acl(7, 0750), after = sample_acl(7, 0604);
	struct inprocess inprocess;
	struct image image;

	begin(&inprocess, &image, "");
	commit_xattr(&inprocess, (struct keel_xattr){ XATTR_ACL_ACCESS, &before, sizeof(before) });
	commit_attrs(&inprocess, &(struct keel_attrs){ .mask = KEEL_ATTR_MODE, .mode = 0604 });
	expect_xattr(&inprocess, (struct keel_xattr){ XATTR_ACL_ACCESS, &after, sizeof(after) });
	end(&inprocess, &image);
}

static void test_a_default_acl_on_a_file_is_refused_before_the_commit(void **state)
{
	struct sample_acl acl = sample_acl(7, 0750);
	const struct keel_xattr xattr = { XATTR_ACL_DEFAULT, &acl, sizeof(acl) };
	const struct keel_attrs attrs = { KEEL_ATTR_XATTRS, .xattrs = &xattr, .xattr_count = 1 };
	struct inprocess inprocess;
	struct image image;
	struct keel_tx *tx;

	begin(&inprocess, &image, "");
	tx = inprocess_begin(&inprocess);
	assert_status(keel_tx_set_attrs(tx, "f", &attrs, NULL, NULL), KEEL_EPERM);
	assert_ok(keel_tx_mkdir(tx, "d", &attrs, NULL));
	assert_ok(keel_tx_commit(tx, NULL));
	keel_tx_free(tx);
	end(&inprocess, &image);
}

/* mke2fs -d copies such names from other filesystems. */
static void test_an_xattr_that_linux_would_not_show_survives_other_changes(void **state)
{
	static const char *const names[] = { "btrfs.compression", "gnu.translator",
					     "system.nfs4_acl", "system.richacl" };
	struct sample_acl acl = sample_acl(7, 0750);
	struct keel_xattr kept[ARRAY_LEN(names) + 1];
	struct inprocess inprocess;
	struct image image;

	begin(&inprocess, &image,
	      "ea_set f btrfs.compression v\nea_set f gnu.translator v\n"
	      "ea_set f system.nfs4_acl v\nea_set f system.richacl v");
	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		kept[i] = (struct keel_xattr){ names[i], "v", 1 };
	kept[ARRAY_LEN(names)] = (struct keel_xattr){ XATTR_ACL_ACCESS, &acl, sizeof(acl) };
	commit_attrs(&inprocess, &(struct keel_attrs){ .mask = KEEL_ATTR_XATTRS,
						       .xattrs = kept,
						       .xattr_count = ARRAY_LEN(kept) });
	commit_attrs(&inprocess, &(struct keel_attrs){ .mask = KEEL_ATTR_MODE, .mode = 0604 });
	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		expect_xattr(&inprocess, kept[i]);
	end(&inprocess, &image);
}

/* No tool writes a prefix that it does not know, so the entry's number is changed in place. */
static void renumber_xattr(struct image *image, const char *name, uint8_t prefix)
{
	enum { PREFIX_BEFORE_NAME = 15 };
	static uint8_t bytes[3 * MIB];
	const uint8_t *found;

	image_read(image, 0, bytes, sizeof(bytes));
	found = memmem(bytes, sizeof(bytes), name, strlen(name));
	assert_non_null(found);
	image_write(image, (uint64_t)(found - bytes) - PREFIX_BEFORE_NAME, span_of(&prefix, 1));
}

/* 5 is Lustre's. With inodes of 128 bytes, every xattr is in a block. */
static void test_an_xattr_whose_prefix_has_no_name_outlasts_every_set(void **state)
{
	static const struct {
		const char *options;
		uint8_t prefix;
	} cases[] = { { "-t ext3 -I 256", 5 }, { "-t ext3 -I 128", 5 }, { "-t ext3 -I 256", 200 } };
	const struct keel_xattr other = { "user.other", "w", 1 };
	struct inprocess inprocess;
	struct image image;

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		image_format(&image, 3 * MIB, cases[i].options);
		image_debug(&image, "write /dev/null f\nea_set f user.nameless kept");
		renumber_xattr(&image, "nameless", cases[i].prefix);
		inprocess_mount(&inprocess, &image.device, 1);
		commit_xattr(&inprocess, other);
		expect_xattr(&inprocess, other);
		commit_attrs(&inprocess, &(struct keel_attrs){ .mask = KEEL_ATTR_XATTRS });
		inprocess_unmount(&inprocess);
		assert_non_null(
			strstr(image_debug(&image, "ea_list f"), "nameless (4) = \"kept\""));
		assert_null(strstr(image_debug(&image, "ea_list f"), other.name));
		image_check(&image);
		image_free(&image);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_new_mode_reaches_the_acl),
		cmocka_unit_test(test_a_default_acl_on_a_file_is_refused_before_the_commit),
		cmocka_unit_test(test_an_xattr_that_linux_would_not_show_survives_other_changes),
		cmocka_unit_test(test_an_xattr_whose_prefix_has_no_name_outlasts_every_set),
	};

	return cmocka_run_group_tests(tests, images_setup, images_teardown);
}
