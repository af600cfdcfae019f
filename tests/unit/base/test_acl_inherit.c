/* test_acl_inherit.c - the group, mode and ACLs that acl_inherit() gives a new entry. */
#include "base/acl.h"
#include "support/unit.h"

enum { OUR_GID = 100, DIR_GID = 200, UMASK = 027 };

/* user::rwx user:1000:rwx group::r-x mask::rwx other::r-- */
static const char extended[] = "\2\0\0\0"
			       "\x01\0\7\0\xff\xff\xff\xff"
			       "\x02\0\7\0\xe8\3\0\0"
			       "\x04\0\5\0\xff\xff\xff\xff"
			       "\x10\0\7\0\xff\xff\xff\xff"
			       "\x20\0\4\0\xff\xff\xff\xff";

enum default_acl { NO_ACL, MINIMAL_ACL, EXTENDED_ACL };

static const struct example {
	const char *name;
	uint32_t dir_mode;
	enum default_acl acl;
	uint32_t kind, mode;
	uint32_t want_mode, want_gid;
	bool want_access, want_default;
} examples[] = {
	{ "the umask applies", 0755, NO_ACL, KEEL_FILE, 0666, 0640, OUR_GID, false, false },
	{ "a file gets the group", 02755, NO_ACL, KEEL_FILE, 0666, 0640, DIR_GID, false, false },
	{ "a directory becomes setgid", 02755, NO_ACL, KEEL_DIRECTORY, 0777, 02750, DIR_GID, false,
	  false },
	{ "a minimal ACL replaces the umask", 0755, MINIMAL_ACL, KEEL_FILE, 0666, 0664, OUR_GID,
	  false, false },
	{ "a directory keeps a minimal ACL", 0755, MINIMAL_ACL, KEEL_DIRECTORY, 0777, 0775, OUR_GID,
	  false, true },
	{ "a file gets an access ACL", 0755, EXTENDED_ACL, KEEL_FILE, 0646, 0644, OUR_GID, true,
	  false },
	{ "a directory gets both ACLs", 02755, EXTENDED_ACL, KEEL_DIRECTORY, 0755, 02754, DIR_GID,
	  true, true },
	{ "an ACL leaves the special bits", 0755, EXTENDED_ACL, KEEL_FILE, 05777, 05774, OUR_GID,
	  true, false },
	{ "a symlink gets only the group", 02755, EXTENDED_ACL, KEEL_SYMLINK, 0777, 0777, DIR_GID,
	  false, false },
};

static void check_example(const struct example *example)
{
	uint8_t minimal[ACL_MINIMAL_BYTES], dir_storage[256], storage[256];
	const struct span acl = example->acl == EXTENDED_ACL
					? span_of(extended, sizeof(extended) - 1)
					: acl_of_mode(0775, minimal);
	struct buf dir_xattrs = buf_fixed(dir_storage, sizeof(dir_storage));
	struct buf xattrs = buf_fixed(storage, sizeof(storage));
	struct attrs attrs = { .mode = example->mode, .gid = OUR_GID };
	struct inherited from = { example->dir_mode & MODE_SETGID, .gid = DIR_GID };
	struct keel_xattr got;

	if (example->acl != NO_ACL)
		assert_int_equal(xattrs_add(&dir_xattrs, span_str(XATTR_ACL_DEFAULT), acl, NULL),
				 KEEL_OK);
	from.xattrs = buf_span(&dir_xattrs);
	assert_int_equal(acl_inherit(&from, example->kind, UMASK, &attrs, &xattrs, NULL), KEEL_OK);

	if (attrs.mode != example->want_mode || attrs.gid != example->want_gid)
		fail_msg("%s: mode %o, group %u", example->name, attrs.mode, attrs.gid);
	assert_int_equal(xattrs_find(buf_span(&xattrs), XATTR_ACL_ACCESS, &got),
			 example->want_access);
	if (example->want_access)
		assert_int_equal(acl_mode(xattr_value(&got)), attrs.mode & 0777);
	assert_int_equal(xattrs_find(buf_span(&xattrs), XATTR_ACL_DEFAULT, &got),
			 example->want_default);
	if (example->want_default)
		assert_true(span_equal(xattr_value(&got), acl));
}

static void test_a_new_entry_inherits_as_on_linux(void **state)
{
	for (size_t i = 0; i < ARRAY_LEN(examples); i++)
		check_example(&examples[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_new_entry_inherits_as_on_linux),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
