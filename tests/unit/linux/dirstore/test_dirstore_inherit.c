/*
 * test_dirstore_inherit.c - a transaction's new entries get the same group, mode and ACLs as twins
 * that plain system calls create in place.
 */
#include <sys/xattr.h>

#include "base/xattrs.h"
#include "unit/linux/dirstore/fs_matrix.h"

#define TWIN "twin" /* what ROOT should become, made by system calls */
#define FOREIGN_GROUP 4343 /* a group that the ordinary user is not in */

/* In the kernel's format: user::rwx, user:7:rw-, group::r-x, mask::rwx, other::--x. */
static const char named_acl[] = "\2\0\0\0"
				"\1\0\7\0\377\377\377\377"
				"\2\0\6\0\7\0\0\0"
				"\4\0\5\0\377\377\377\377"
				"\20\0\7\0\377\377\377\377"
				"\40\0\1\0\377\377\377\377";

/* user::rwx, group::rwx, other::r-x. It overrides the umask, and gives no access ACL. */
static const char plain_acl[] = "\2\0\0\0"
				"\1\0\7\0\377\377\377\377"
				"\4\0\7\0\377\377\377\377"
				"\40\0\5\0\377\377\377\377";

#define ACL_OF(text) span_of(text, sizeof(text) - 1)
#define NO_ACL span_of(NULL, 0)

/* Every kind, in the directory itself and in new ones below it. */
static const struct {
	const char *name;
	mode_t type;
} new_entries[] = {
	{ "file", S_IFREG },	 { "fifo", S_IFIFO },	  { "link", S_IFLNK },
	{ "new", S_IFDIR },	 { "new/file", S_IFREG }, { "new/fifo", S_IFIFO },
	{ "new/link", S_IFLNK }, { "new/deep", S_IFDIR }, { "new/deep/file", S_IFREG },
};

struct twins {
	char path[64]; /* from the root */
	char ours[80], theirs[80];
};

static struct twins twins_of(const char *dir, const char *name)
{
	struct twins twins;

	snprintf(twins.path, sizeof(twins.path), "%s/%s", dir, name);
	snprintf(twins.ours, sizeof(twins.ours), ROOT "/%s", twins.path);
	snprintf(twins.theirs, sizeof(twins.theirs), TWIN "/%s", twins.path);
	return twins;
}

static void set_group_mode_acl(const char *path, gid_t gid, mode_t mode, struct span acl)
{
	MUST(chown(path, (uid_t)-1, gid));
	MUST(chmod(path, mode));
	if (acl.len)
		MUST(setxattr(path, XATTR_ACL_DEFAULT, acl.ptr, acl.len, 0));
}

static void set_inheritance(const char *dir, mode_t mode, struct span acl)
{
	const struct twins twins = twins_of(dir, ".");
	gid_t gid = getuid() == 0 ? EXTRA_GROUP : getegid();

	set_group_mode_acl(twins.ours, gid, mode, acl);
	set_group_mode_acl(twins.theirs, gid, mode, acl);
}

static void create_both(struct twins twins, mode_t type)
{
	if (type == S_IFDIR) {
		assert_ok(keel_tx_mkdir(env.tx, twins.path, NULL, NULL));
		MUST(mkdir(twins.theirs, 0777));
	} else if (type == S_IFLNK) {
		assert_ok(keel_tx_symlink(env.tx, twins.path, "x", NULL, NULL));
		MUST(symlink("x", twins.theirs));
	} else {
		assert_ok(type == S_IFREG
				  ? keel_tx_write(env.tx, twins.path, "", 0, NULL, NULL)
				  : keel_tx_mknod(env.tx, twins.path, KEEL_FIFO, 0, 0, NULL, NULL));
		MUST(mknod(twins.theirs, type | 0666, 0));
	}
}

static void assert_same_acl(struct twins twins, const char *name)
{
	char ours[64] = "", theirs[64] = "";

	REQUIRE(lgetxattr(twins.ours, name, ours, sizeof(ours)) ==
				lgetxattr(twins.theirs, name, theirs, sizeof(theirs)) &&
			memcmp(ours, theirs, sizeof(ours)) == 0,
		"%s has the wrong %s", twins.path, name);
}

static void assert_alike(struct twins twins)
{
	const struct stat ours = stat_of(twins.ours), theirs = stat_of(twins.theirs);

	REQUIRE(ours.st_mode == theirs.st_mode && ours.st_uid == theirs.st_uid &&
			ours.st_gid == theirs.st_gid,
		"%s is %o %u:%u, not %o %u:%u", twins.path, ours.st_mode, ours.st_uid, ours.st_gid,
		theirs.st_mode, theirs.st_uid, theirs.st_gid);
	assert_same_acl(twins, XATTR_ACL_ACCESS);
	assert_same_acl(twins, XATTR_ACL_DEFAULT);
}

static void fill_and_compare(const char *dir)
{
	for (size_t i = 0; i < ARRAY_LEN(new_entries); i++)
		create_both(twins_of(dir, new_entries[i].name), new_entries[i].type);
	commit(KEEL_OK);
	assert_alike(twins_of(dir, "."));
	for (size_t i = 0; i < ARRAY_LEN(new_entries); i++)
		assert_alike(twins_of(dir, new_entries[i].name));
}

static void make_twins(const char *spec)
{
	make_tree(".", TWIN "/");
	make_tree(ROOT, spec);
	make_tree(TWIN, spec);
	umask(027);
}

static void test_new_entries_inherit_from_their_directory(void **state)
{
	static const char *const dirs[] = { "umask", "setgid", "plain", "named", "both" };

	make_twins("umask/ setgid/ plain/ named/ both/");
	set_inheritance("umask", 0755, NO_ACL);
	set_inheritance("setgid", 02755, NO_ACL);
	set_inheritance("plain", 0755, ACL_OF(plain_acl));
	set_inheritance("named", 0755, ACL_OF(named_acl));
	set_inheritance("both", 02755, ACL_OF(named_acl));
	for (size_t i = 0; i < ARRAY_LEN(dirs); i++) {
		begin(ROOT, 0);
		fill_and_compare(dirs[i]);
	}
}

/* Everything is staged below the root, and so could inherit from it by accident. */
static void test_the_root_passes_on_to_its_own_entries_alone(void **state)
{
	make_twins("bare/");
	set_inheritance(".", 02755, ACL_OF(named_acl));
	begin(ROOT, 0);
	fill_and_compare("bare");
	begin(ROOT, 0);
	fill_and_compare(".");
}

static void test_a_directory_passes_on_what_the_transaction_gave_it(void **state)
{
	const struct keel_xattr acl = { XATTR_ACL_DEFAULT, named_acl, sizeof(named_acl) - 1 };
	const struct keel_attrs attrs = {
		.mask = KEEL_ATTR_MODE | KEEL_ATTR_GID | KEEL_ATTR_XATTRS,
		.mode = 02755,
		.gid = getuid() == 0 ? EXTRA_GROUP : getegid(),
		.xattrs = &acl,
		.xattr_count = 1,
	};

	make_twins("d/");
	begin(ROOT, 0);
	create_both(twins_of("d", "early"), S_IFREG);
	assert_ok(keel_tx_set_attrs(env.tx, "d", &attrs, NULL, NULL));
	set_group_mode_acl(TWIN "/d", attrs.gid, attrs.mode, ACL_OF(named_acl));
	fill_and_compare("d");
	assert_alike(twins_of("d", "early"));
}

/* Linux gives the directory's group to anyone, but chown() does not. */
static void use_foreign_group(const char *dir)
{
	const struct twins twins = twins_of(dir, ".");

	enter_root();
	set_group_mode_acl(twins.ours, FOREIGN_GROUP, 02755, NO_ACL);
	set_group_mode_acl(twins.theirs, FOREIGN_GROUP, 02755, NO_ACL);
	leave_root();
}

static void test_a_group_that_the_caller_is_not_in_comes_through_the_root(void **state)
{
	static const char *const dirs[] = { ".", "same", "bare" };

	make_twins("same/ bare/");
	use_foreign_group(".");
	use_foreign_group("same");
	for (size_t i = 0; i < ARRAY_LEN(dirs); i++) {
		begin(ROOT, 0);
		fill_and_compare(dirs[i]);
	}
}

static void test_and_is_otherwise_refused(void **state)
{
	make_twins("d/");
	use_foreign_group("d");
	assert_int_equal(keel_tx_write(begin(ROOT, 0), "d/f", "", 0, NULL, NULL),
			 env.is_root ? KEEL_OK : KEEL_EPERM);
	commit(KEEL_OK);
	assert_tree(ROOT, env.is_root ? "d/ d/f=" : "d/");
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_new_entries_inherit_from_their_directory),
		cmocka_unit_test(test_the_root_passes_on_to_its_own_entries_alone),
		cmocka_unit_test(test_a_directory_passes_on_what_the_transaction_gave_it),
		cmocka_unit_test(test_a_group_that_the_caller_is_not_in_comes_through_the_root),
		cmocka_unit_test(test_and_is_otherwise_refused),
	};

	return FS_MATRIX_RUN(ON_ALL, tests);
}
