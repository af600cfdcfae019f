/*
 * test_dirstore_attrs.c - the directory store sets and reads owners, modes, times and xattrs, and
 * predicts which of them it may set.
 */
#include <sched.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "base/xattrs.h"
#include "linux/sys/fd.h"
#include "linux/sys/runtime.h"
#include "unit/linux/dirstore/store_calls.h"

/* In the kernel's format: user::r-x, user:7:rwx, group::r-x, mask::rwx, other::r-x. */
static const char acl[] = "\2\0\0\0"
			  "\1\0\5\0\377\377\377\377"
			  "\2\0\7\0\7\0\0\0"
			  "\4\0\5\0\377\377\377\377"
			  "\20\0\7\0\377\377\377\377"
			  "\40\0\5\0\377\377\377\377";
#define ACL span_of(acl, sizeof(acl) - 1)
#define ACL_MODE 0575

/* cap_net_raw=ep */
static const char capability[20] = "\1\0\0\2\0\40";

static const struct keel_time past = { 1234567890, 123456789 };

/* The set of one or two xattrs, given in order. It lasts until the next call. */
static struct span set_of(const char *name, struct span value, const char *name2,
			  struct span value2)
{
	static uint8_t storage[256];
	struct buf set = buf_fixed(storage, sizeof(storage));

	assert_ok(xattrs_add(&set, span_str(name), value, NULL));
	if (name2)
		assert_ok(xattrs_add(&set, span_str(name2), value2, NULL));
	return buf_span(&set);
}

static void assert_xattrs(const char *name, struct span want)
{
	struct buf got = buf_on(HOST_HEAP);
	struct keel_xattr xattr;
	size_t count = 0;

	assert_ok(CALL(get_xattrs, at(name), &got, NULL));
	for (struct span rest = buf_span(&got); xattrs_next(&rest, &xattr);)
		REQUIRE(strcmp(xattr.name, XATTR_LABEL) == 0 ||
				(count++, xattrs_hold(want, &xattr)),
			"%s has the wrong %s", name, xattr.name);
	buf_free(&got);
	while (xattrs_next(&want, &xattr))
		count--;
	assert_int_equal(count, 0);
}

static void need_user_xattrs(void)
{
	if (!CALL(may_set_xattr, KEEL_FILE, "user.a")) {
		assert_int_equal(setxattr(ROOT, "user.a", "", 0, 0), -1);
		skip_because("optional: this filesystem keeps no user xattrs");
	}
}

static void create_every_kind(uint32_t mode, bool with_acls)
{
	for (uint32_t kind = KEEL_FILE; kind <= KEEL_SOCKET; kind++) {
		char path[64];
		const char *name = path + strlen(ROOT "/");
		struct store_item item;
		struct stat stat;

		snprintf(path, sizeof(path), ROOT "/%s-%o", keel_kind_name(kind), mode);
		item = item_of(name, kind, mode);
		item.attrs.mask |= KEEL_ATTR_MTIME;
		item.attrs.mtime = past;
		assert_ok(create(&item));

		stat = stat_of(path);
		assert_int_equal(identify(name).kind, kind);
		assert_int_equal(item.inode, stat.st_ino);
		assert_int_equal(stat.st_mode & 07777, kind == KEEL_SYMLINK ? 0777 : mode);
		assert_int_equal(stat.st_gid, getegid());
		assert_int_equal(stat.st_mtim.tv_sec, past.sec);
		assert_int_equal(stat.st_mtim.tv_nsec, past.nsec);
		assert_int_equal(lgetxattr(path, XATTR_ACL_ACCESS, NULL, 0), -1);
		assert_int_equal(lgetxattr(path, XATTR_ACL_DEFAULT, NULL, 0), -1);
	}
}

static void test_the_umask_does_not_affect_new_entries(void **state)
{
	umask(0777);
	assert_int_equal(open_store(ROOT)->umask, 0777);
	create_every_kind(0, false);
	create_every_kind(0666, false);
	create_every_kind(07751, false);
}

static void test_their_directory_does_not_affect_new_entries(void **state)
{
	open_store(ROOT);
	if (getuid() == 0)
		MUST(chown(ROOT, (uid_t)-1, EXTRA_GROUP));
	MUST(chmod(ROOT, 02755));
	MUST(setxattr(ROOT, XATTR_ACL_DEFAULT, ACL.ptr, ACL.len, 0));
	create_every_kind(0, true);
	create_every_kind(0555, true);
	create_every_kind(0777, true);
}

static void test_attributes_are_set_where_proc_is_not_mounted(void **state)
{
	struct attrs attrs = { .mask = KEEL_ATTR_XATTRS };

	mount_here("tmpfs", "tmpfs", "/proc", "mode=555");
	umask(0077);
	assert_int_equal(open_store(ROOT)->umask, 0077);
	create_every_kind(0664, false);

	attrs.xattrs = set_of(XATTR_ACL_ACCESS, ACL, NULL, ACL);
	assert_ok(set_attrs("file-664", attrs, NULL));
	assert_xattrs("file-664", attrs.xattrs);
	MUST(chmod(ROOT, 0777));
	assert_status(set_attrs("fifo-664", attrs, NULL), KEEL_ENOTSUP);
	MUST(chmod(ROOT, 0755));
	assert_ok(set_attrs("fifo-664", attrs, NULL));
	assert_xattrs("fifo-664", attrs.xattrs);
}

static void test_a_read_only_file_gets_its_acl_and_user_xattrs(void **state)
{
	struct store_item item;
	char value[8] = "";

	open_store(ROOT);
	need_user_xattrs();
	item = item_of("f", KEEL_FILE, ACL_MODE);
	item.attrs.mask |= KEEL_ATTR_XATTRS;
	item.attrs.xattrs = set_of(XATTR_ACL_ACCESS, ACL, "user.z", span_str("last"));
	assert_ok(create(&item));
	assert_xattrs("f", item.attrs.xattrs);
	assert_int_equal(stat_of(ROOT "/f").st_mode & 07777, ACL_MODE);
	MUST(getxattr(ROOT "/f", "user.z", value, sizeof(value) - 1));
	assert_string_equal(value, "last");
}

static void test_set_attrs_replaces_the_whole_set_of_xattrs(void **state)
{
	static const char *const names[] = { "f", "d", NULL };
	struct attrs attrs = { .mask = KEEL_ATTR_XATTRS };

	make_tree(ROOT, "d/ f=x");
	open_store(ROOT);
	need_user_xattrs();
	MUST(chmod(ROOT "/f", 0400));
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		attrs.xattrs = set_of("user.a", span_str("1"), "user.b", span_str("2"));
		assert_ok(set_attrs(names[i], attrs, NULL));
		attrs.xattrs = set_of("user.b", span_str("3"), "user.c", span_str(""));
		assert_ok(set_attrs(names[i], attrs, NULL));
		assert_xattrs(names[i], attrs.xattrs);
	}
	assert_int_equal(stat_of(ROOT "/f").st_mode & 07777, 0400);
	assert_int_equal(getxattr(ROOT "/f", "user.a", NULL, 0), -1);
}

static void test_set_attrs_changes_a_symlink_and_not_its_target(void **state)
{
	const struct attrs attrs = { .mask = KEEL_ATTR_MTIME | KEEL_ATTR_MODE, .mtime = past };

	make_tree(".", "root/l>../victim victim=x");
	open_store(ROOT);
	assert_ok(set_attrs("l", attrs, NULL));
	assert_ok(CALL(flush_entry, at("l"), NULL));
	assert_ok(CALL(barrier, BARRIER_WAVE, NULL));
	assert_int_equal(stat_of(ROOT "/l").st_mtime, past.sec);
	assert_int_not_equal(stat_of("victim").st_mtime, past.sec);
	assert_int_equal(stat_of("victim").st_mode & 07777, 0644);
}

static void test_what_takes_privilege_is_done_refused_or_counted(void **state)
{
	struct store_item file, device;

	assert_int_equal(open_store(ROOT)->privileged, env.is_root);
	assert_int_equal(CALL(may, STORE_MAY_OWN, 12), env.is_root);
	assert_int_equal(CALL(may, STORE_MAY_GROUP, 34), env.is_root);
	assert_int_equal(CALL(may, STORE_MAY_GROUP, EXTRA_GROUP), getuid() == 0);
	assert_int_equal(CALL(may, STORE_MAY_MKNOD, 0), env.is_root);
	assert_int_equal(CALL(may_set_xattr, KEEL_FILE, XATTR_CAPABILITY), env.is_root);
	assert_false(CALL(may_set_xattr, KEEL_SYMLINK, "user.a"));

	file = item_of("f", KEEL_FILE, 06755);
	file.attrs = (struct attrs){
		ATTR_ALL, 06755, 12,
		34,	  past,	 set_of(XATTR_CAPABILITY, span_of(capability, 20), NULL, ACL)
	};
	device = item_of("c", KEEL_CHAR_DEVICE, 0600);
	device.dev_major = 259;
	device.dev_minor = 70000;
	if (env.is_root) {
		assert_ok(create(&file));
		assert_ok(create(&device));
		assert_xattrs("f", file.attrs.xattrs);
		assert_int_equal(stat_of(ROOT "/f").st_mode & 07777, 06755);
		assert_int_equal(stat_of(ROOT "/f").st_uid, 12);
		assert_int_equal(stat_of(ROOT "/c").st_rdev, makedev(259, 70000));
		return;
	}
	assert_status(create(&file), KEEL_EPERM);
	assert_status(create(&device), KEEL_EPERM);
	MUST(unlink(ROOT "/f"));
	file.flags = device.flags = STORE_ITEM_LENIENT;
	assert_ok(create(&file));
	assert_ok(create(&device));
	assert_int_equal(file.lost, STORE_LOST_OWNER | STORE_LOST_XATTR);
	assert_int_equal(device.lost, STORE_LOST_DEVICE);
	assert_int_equal(stat_of(ROOT "/f").st_mode & 07777, 0755);
	assert_tree(ROOT, "f=data");
}

static void test_only_a_new_owner_costs_the_set_id_bits(void **state)
{
	struct attrs attrs = { .mask = ATTR_OWNER, .mode = 06755 };

	enter_root();
	make_tree(ROOT, "f=x");
	MUST(chmod(ROOT "/f", 06755));
	open_store(ROOT);
	assert_ok(set_attrs("f", attrs, NULL));
	assert_int_equal(identify("f").mode, 06755);
	attrs.uid = 1;
	attrs.mask |= KEEL_ATTR_MODE;
	assert_ok(set_attrs("f", attrs, NULL));
	assert_int_equal(identify("f").mode, 06755);
	attrs.uid = 2;
	attrs.mask = ATTR_OWNER;
	assert_ok(set_attrs("f", attrs, NULL));
	assert_int_equal(identify("f").mode, 0755);
}

static bool write_text(const char *path, const char *text)
{
	CLEANUP(fd_drop) int fd = open(path, O_WRONLY);

	return write(fd, text, strlen(text)) > 0;
}

/* An exit status, from a namespace that maps root and no other ID. */
static int predict_in_user_namespace(void)
{
	if (unshare(CLONE_NEWUSER) < 0 || !write_text("/proc/self/setgroups", "deny") ||
	    !write_text("/proc/self/uid_map", "0 0 1") ||
	    !write_text("/proc/self/gid_map", "0 0 1"))
		return 77;
	if (dirstore_open(ROOT, NULL, env.flags, &env.store, NULL) < 0)
		return 2;
	return !env.store->privileged || CALL(may, STORE_MAY_OWN, 12) ||
	       CALL(may, STORE_MAY_GROUP, 34) || CALL(may, STORE_MAY_MKNOD, 0) ||
	       CALL(may_set_xattr, KEEL_FILE, "trusted.a");
}

static void test_root_in_a_user_namespace_is_not_promised_too_much(void **state)
{
	int status;
	pid_t child;

	enter_root();
	child = fork();
	MUST(child);
	if (!child)
		_exit(predict_in_user_namespace());
	MUST(waitpid(child, &status, 0));
	if (WEXITSTATUS(status) == 77)
		skip_because("optional: needs user namespaces");
	assert_int_equal(status, 0);
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_umask_does_not_affect_new_entries),
		cmocka_unit_test(test_their_directory_does_not_affect_new_entries),
		cmocka_unit_test(test_a_read_only_file_gets_its_acl_and_user_xattrs),
		cmocka_unit_test(test_set_attrs_replaces_the_whole_set_of_xattrs),
		cmocka_unit_test(test_set_attrs_changes_a_symlink_and_not_its_target),
		cmocka_unit_test(test_what_takes_privilege_is_done_refused_or_counted),
		cmocka_unit_test(test_only_a_new_owner_costs_the_set_id_bits),
	};
	static const struct CMUnitTest once[] = {
		cmocka_unit_test(test_attributes_are_set_where_proc_is_not_mounted),
		cmocka_unit_test(test_root_in_a_user_namespace_is_not_promised_too_much),
	};

	return FS_MATRIX_RUN(ON_ALL, tests) | FS_MATRIX_RUN(ON_EXT4, once);
}
