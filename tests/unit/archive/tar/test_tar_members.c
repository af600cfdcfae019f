/* test_tar_members.c - what a member's headers say: names, numbers, sparse maps, xattrs and ACLs.
 */
#include <string.h>

#include "unit/archive/tar/fixture.h"

enum { BLOCK = 512, MARKER = 1024 };

#define ACCESS "system.posix_acl_access"

struct row {
	const char *records;
	int status;
	const char *want; /* the lines, or words of the error */
};

/* Each row is a pax header, for a member "f" of this type. */
static void check_rows(const struct row *rows, size_t count, char type, struct span data)
{
	for (const struct row *row = rows; row < rows + count; row++) {
		BUF(tar);

		put_pax(&tar, 'x', row->records);
		put_tar(&tar, type, "f", data);
		put_zeros(&tar, MARKER);
		if (row->status)
			expect_failure(buf_span(&tar), row->status, row->want);
		else
			expect_members(buf_span(&tar), row->want);
	}
}

/* End the archive, and read it. */
static struct member last_member(struct buf *tar)
{
	struct reading reading = { 0 };

	put_zeros(tar, MARKER);
	assert_ok(read_bytes(&reading, buf_span(tar)));
	tar->len -= MARKER;
	return reading.last;
}

static void test_names_are_bytes(void **state)
{
	static const struct row rows[] = {
		{ "path=caf\xc3\xa9", KEEL_OK, "caf\xc3\xa9" },
		{ "path=cafe\xcc\x81", KEEL_OK, "cafe\xcc\x81" },
		{ "path=\xff\xfe", KEEL_OK, "\xff\xfe" },
		{ "hdrcharset=BINARY|path=\xe9|uname=\xe9", KEEL_OK, "\xe9" },
		{ "path=._f", KEEL_OK, "._f" },
		{ "path=a=b\nc", KEEL_OK, "a=b\nc" },
		{ "path=a|path=b", KEEL_OK, "b" },
		{ "path=d/", KEEL_OK, "d/(directory)" },
		{ "path=", KEEL_ECORRUPT, "empty name" },
	};

	check_rows(rows, ARRAY_LEN(rows), '0', BYTES(""));
}

static void test_pax_beats_a_long_name_in_either_order(void **state)
{
	BUF(tar);

	put_tar(&tar, 'L', "", BYTES("long\0"));
	put_pax(&tar, 'x', "path=pax1|linkpath=pax");
	put_tar(&tar, 'K', "", BYTES("long\0"));
	put_tar(&tar, '2', "f", BYTES(""));
	put_pax(&tar, 'x', "path=pax2");
	put_tar(&tar, 'L', "", BYTES("long\0"));
	put_tar(&tar, '0', "f", BYTES(""));
	/* Of two headers of one type, the first is forgotten. */
	put_pax(&tar, 'x', "path=first");
	put_pax(&tar, 'x', "uid=1");
	put_tar(&tar, 'L', "", BYTES("first\0"));
	put_tar(&tar, 'L', "", BYTES("second\0ignored"));
	put_tar(&tar, '0', "cut short at a/", BYTES("x"));
	put_zeros(&tar, MARKER);
	expect_members(buf_span(&tar), "pax1->pax pax2 second=x");
}

static void test_a_pax_size_is_for_the_next_member_and_beats_its_own(void **state)
{
	BUF(tar);

	put_pax(&tar, 'x', "size=1");
	put_tar(&tar, 'L', "", BYTES("long\0"));
	put_tar_header(&tar, '0', "f", 0);
	put_tar(&tar, '0', "smuggled", BYTES(""));
	put_pax(&tar, 'x', "size=0");
	put_tar_header(&tar, '0', "empty", BLOCK);
	put_tar(&tar, '0', "seen", BYTES(""));
	put_zeros(&tar, MARKER);
	expect_members(buf_span(&tar), "long=s empty seen");
}

static void test_only_files_and_dumpdirs_have_data(void **state)
{
	BUF(tar);

	put_tar(&tar, 'V', "label", BYTES(""));
	for (const char *type = "123456"; *type; type++) {
		put_tar_header(&tar, *type, "n", 5);
		patch_tar_header(&tar, 157, BYTES("t"));
	}
	put_tar_header(&tar, '\0', "old/", 5);
	put_tar(&tar, 'D', "dump/", BYTES("Yfile\0\0"));
	put_tar(&tar, '7', "contiguous", BYTES("c"));
	put_tar(&tar, 'Z', "unknown", BYTES("z"));
	put_zeros(&tar, MARKER);
	expect_members(buf_span(&tar), "n=>t n->t n(char) n(block) n(directory) n(fifo) "
				       "old/(directory) dump/(directory) contiguous=c unknown=z");
}

static void test_a_later_volume_is_refused(void **state)
{
	BUF(tar);

	put_tar(&tar, 'M', "f", BYTES("rest"));
	expect_failure(buf_span(&tar), KEEL_ECORRUPT, "multi-volume");
	buf_reset(&tar);
	put_pax(&tar, 'g', "GNU.volume.filename=f|GNU.volume.offset=512");
	expect_failure(buf_span(&tar), KEEL_ECORRUPT, "multi-volume");
}

static void test_a_global_header_lasts_until_the_next(void **state)
{
	struct member member;
	BUF(tar);

	put_pax(&tar, 'g', "comment=0123abc|uid=1|gid=2|mtime=3");
	put_tar(&tar, '0', "a", BYTES(""));
	put_pax(&tar, 'x', "gid=4");
	put_tar(&tar, '0', "b", BYTES(""));
	member = last_member(&tar);
	assert_true(member.uid == 1 && member.gid == 4 && member.mtime.sec == 3);

	put_pax(&tar, 'g', "gid=5");
	put_tar(&tar, '0', "c", BYTES(""));
	member = last_member(&tar);
	assert_true(member.uid == 7 && member.gid == 5 && member.mtime.sec == 9);

	put_pax(&tar, 'g', "size=1");
	expect_failure(buf_span(&tar), KEEL_ECORRUPT, "global pax header");
}

static void test_an_empty_global_path_withdraws_the_earlier_one(void **state)
{
	BUF(tar);

	put_pax(&tar, 'g', "path=global");
	put_tar(&tar, '0', "a", BYTES(""));
	put_pax(&tar, 'g', "path=");
	put_tar(&tar, '0', "b", BYTES(""));
	put_zeros(&tar, MARKER);
	expect_members(buf_span(&tar), "global b");
}

static void test_xattrs_that_are_left_out_are_reported(void **state)
{
	BUF(tar);

	put_pax(&tar, 'x', "SCHILY.acl.access=user:unknown:r--");
	put_tar(&tar, '0', "a", BYTES(""));
	assert_true(last_member(&tar).has_unread_xattrs);
	put_pax(&tar, 'x', "SCHILY.acl.access=user:ann:r--");
	put_tar(&tar, '0', "b", BYTES(""));
	assert_false(last_member(&tar).has_unread_xattrs);
	put_pax(&tar, 'g', "SCHILY.xattr.user.a=1");
	put_tar(&tar, '0', "c", BYTES(""));
	assert_true(last_member(&tar).has_unread_xattrs);
}

static void test_sloppy_numbers_are_read_as_by_gnu_tar(void **state)
{
	static const size_t starts[] = { 100, 108, 116, 124, 136 };
	struct member member;
	BUF(tar);

	put_tar_header(&tar, '0', "a", 3);
	for (size_t i = 0; i < ARRAY_LEN(starts); i++)
		patch_tar_header(&tar, starts[i], BYTES("\0"));
	patch_tar_header(&tar, 329, BYTES("dos"));
	put_padded(&tar, BYTES("one"));
	member = last_member(&tar);
	assert_true(member.mode == 0640 && member.uid == 7 && member.gid == 8);
	assert_true(member.size_bytes == 3 && member.mtime.sec == 9);
}

static void test_times(void **state)
{
	static const struct {
		const char *record;
		struct keel_time want;
	} cases[] = {
		{ "mtime=1.5", { 1, 500000000 } },
		{ "mtime=1.0000000019", { 1, 1 } },
		{ "mtime=-1", { -1, 0 } },
		{ "mtime=-1.25", { -2, 750000000 } },
		{ "mtime=-0.0000000001", { -1, 999999999 } },
		{ "mtime=-0.9999999991", { -1, 0 } },
		{ "mtime=9223372036854775807", { INT64_MAX, 0 } },
		{ "mtime=999xxx9324.4", { 999, 0 } },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct keel_time got;
		BUF(tar);

		put_pax(&tar, 'x', cases[i].record);
		put_tar(&tar, '0', "f", BYTES(""));
		got = last_member(&tar).mtime;
		assert_int_equal(got.sec, cases[i].want.sec);
		assert_int_equal(got.nsec, cases[i].want.nsec);
	}
}

static void test_base_256_and_a_signed_checksum(void **state)
{
	struct member member;
	BUF(tar);

	put_tar_header(&tar, '0', "\xff", 0);
	patch_tar_header(&tar, 108, BYTES("\x80\0\0\0\xff\xff\xff\xfe"));
	patch_tar_header(&tar, 136, BYTES("\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\0"));
	member = last_member(&tar);
	assert_true(member.uid == UINT32_MAX - 1 && member.mtime.sec == -256);

	/* Two bytes above 127 lower a signed sum by 01000. */
	buf_reset(&tar);
	put_tar_header(&tar, '0', "\xf0\xf0 signed", 0);
	assert_in_range(tar.ptr[148 + 2], '1', '7');
	tar.ptr[148 + 2]--;
	assert_int_equal(last_member(&tar).uid, 7);
}

static void test_bad_records_are_errors(void **state)
{
	static const struct row rows[] = {
		{ "uid=root", KEEL_ECORRUPT, "invalid uid" },
		{ "uid=", KEEL_ECORRUPT, "invalid uid" },
		{ "gid=4294967296", KEEL_ECORRUPT, "invalid gid" },
		{ "size=-1", KEEL_ECORRUPT, "invalid size" },
		{ "size=9223372036854775808", KEEL_ECORRUPT, "invalid size" },
		{ "mtime=99999999999999999999", KEEL_ECORRUPT, "invalid mtime" },
		{ "no equals sign", KEEL_ECORRUPT, "malformed record" },
	};
	static const char *const raw[] = {
		"0 a=b\n", "1 a=b\n", "5 a=b\n", "7 a=b\n", "a=b\n", "1"
	};

	check_rows(rows, ARRAY_LEN(rows), '0', BYTES(""));
	for (size_t i = 0; i < ARRAY_LEN(raw); i++) {
		BUF(tar);

		put_tar(&tar, 'x', "", span_str(raw[i]));
		put_tar(&tar, '0', "f", BYTES(""));
		expect_failure(buf_span(&tar), KEEL_ECORRUPT, "malformed record");
	}
}

static void test_sparse_maps_in_records(void **state)
{
#define SIZE "GNU.sparse.size=9|GNU.sparse.numblocks=2|"
	static const struct row rows[] = {
		{ SIZE "GNU.sparse.offset=1|GNU.sparse.numbytes=1|"
		       "GNU.sparse.offset=7|GNU.sparse.numbytes=2",
		  KEEL_OK, "f@1+1@7+2/9=abc" },
		{ SIZE "GNU.sparse.name=real|path=fake|GNU.sparse.map=0,3,9,0", KEEL_OK,
		  "real@0+3/9=abc" },
		{ "GNU.sparse.size=3|GNU.sparse.numblocks=1|GNU.sparse.map=0,3", KEEL_OK,
		  "f@0+3/3=abc" },
		{ SIZE "GNU.sparse.map=0,9", KEEL_ECORRUPT, "does not match" },
		{ SIZE "GNU.sparse.map=0,1,5,1", KEEL_ECORRUPT, "does not match" },
		{ SIZE "GNU.sparse.map=0,2,5,2", KEEL_ECORRUPT, "does not match" },
		{ SIZE "GNU.sparse.map=5,1,0,2", KEEL_ECORRUPT, "does not match" },
		{ SIZE "GNU.sparse.map=0,2,1,1", KEEL_ECORRUPT, "does not match" },
		{ SIZE "GNU.sparse.map=0,1,8,2", KEEL_ECORRUPT, "does not match" },
		{ SIZE "GNU.sparse.map=0,x", KEEL_ECORRUPT, "damaged header" },
		{ "GNU.sparse.size=x", KEEL_ECORRUPT, "invalid GNU.sparse.size" },
	};
	static const struct row without_data[] = {
		{ SIZE "GNU.sparse.map=9,0", KEEL_OK, "f/9" },
		{ SIZE "GNU.sparse.map=0,0", KEEL_OK, "f/9" },
		{ "GNU.sparse.size=9|GNU.sparse.numblocks=0", KEEL_OK, "f/9" },
		{ "GNU.sparse.size=0|GNU.sparse.map=0,0", KEEL_OK, "f/0" },
	};

	check_rows(rows, ARRAY_LEN(rows), '0', BYTES("abc"));
	check_rows(without_data, ARRAY_LEN(without_data), '0', BYTES(""));
}

static void test_endless_sparse_maps_meet_a_limit(void **state)
{
	struct reading reading;
	BUF(start);
	BUF(unit);

	put_pax(&start, 'x', "GNU.sparse.major=1|GNU.sparse.minor=0|GNU.sparse.realsize=9");
	put_tar_header(&start, '0', "f", 1 << 30);
	buf_put(&start, BYTES("600001\n"));
	assert_status(read_endless(&reading, buf_span(&start), BYTES("0\n")), KEEL_ELIMIT);

	/* The old form, in which a byte of each block says that another follows. */
	buf_reset(&start);
	put_tar_header(&start, 'S', "f", 0);
	patch_tar_header(&start, 257, BYTES("ustar  \0"));
	patch_tar_header(&start, 386, BYTES("00000000000 00000000000"));
	patch_tar_header(&start, 482, BYTES("\00100000000011"));
	put_zeros(&unit, BLOCK);
	unit.ptr[504] = 1;
	assert_status(read_endless(&reading, buf_span(&start), buf_span(&unit)), KEEL_ELIMIT);
}

static void test_xattrs(void **state)
{
	static const struct row rows[] = {
		{ "SCHILY.xattr.user.b=2|SCHILY.xattr.user.a=", KEEL_OK, "f{user.a=}{user.b=2}" },
		{ "SCHILY.xattr.user.a=1|SCHILY.xattr.user.a=2", KEEL_OK, "f{user.a=2}" },
		{ "SCHILY.xattr.user.%3D%25%41%zz%2=1", KEEL_OK, "f{user.=%%41%zz%2=1}" },
		{ "LIBARCHIVE.xattr.user.a=YQ|LIBARCHIVE.xattr.user.b=YWI=", KEEL_OK,
		  "f{user.a=a}{user.b=ab}" },
		{ "LIBARCHIVE.xattr.user.%C3%A9=MQ|SCHILY.xattr.user.%C3%A9=1", KEEL_OK,
		  "f{user.\xc3\xa9=1}" },
		{ "RHT.security.selinux=u:r:t", KEEL_OK, "f{security.selinux=u:r:t\\x00}" },
		{ "SCHILY.xattr.com.apple.quarantine=1|SCHILY.acl.ace=owner@:rwx::allow", KEEL_OK,
		  "f" },
		{ "LIBARCHIVE.xattr.user.a=!", KEEL_ECORRUPT, "not base64" },
	};

	check_rows(rows, ARRAY_LEN(rows), '0', BYTES(""));
}

static void test_acls(void **state)
{
#define ACL "SCHILY.acl.access="
	static const struct row rows[] = {
		{ ACL "user::rw-\nuser:12:r--\ngroup::r--\nmask::rw-\nother::---\n", KEEL_OK,
		  "f{" ACCESS "=u6u12:4g4m6o0}" },
		{ ACL "o::r,g:b:w:9,u:a:x:4000000000,u:c:-:3,m::rwx,g::-,u::r", KEEL_OK,
		  "f{" ACCESS "=u4u3:0u4000000000:1g0g9:2m7o4}" },
		{ ACL "user:5:rwx\t#effective:r--", KEEL_OK, "f{" ACCESS "=u6u5:7g4m4o0}" },
		{ ACL "user:ann:r--,group:staff:-w-,group:root:--x,mask:rwx", KEEL_OK,
		  "f{" ACCESS "=u6u7:4g4g0:1g8:2m7o0}" },
		{ ACL "user::rw-,group::r--,other::---", KEEL_OK, "f" },
		{ ACL, KEEL_OK, "f" },
		{ "SCHILY.acl.default=user::rwx", KEEL_OK, "f" },
		{ ACL "user:staff:r--", KEEL_OK, "f{" ACCESS "=u6g4m4o0}" },
		{ ACL "group:4294967296:r--,u:5:w", KEEL_OK, "f{" ACCESS "=u6u5:2g4m4o0}" },
		{ ACL "user:a:r--:4294967296", KEEL_ECORRUPT, "malformed" },
		{ ACL "user:4294967295:r--", KEEL_ECORRUPT, "malformed" },
		{ ACL "user:1:rwq", KEEL_ECORRUPT, "malformed" },
		{ ACL "nobody::r", KEEL_ECORRUPT, "malformed" },
		{ ACL "user:1:r,user:1:w", KEEL_ECORRUPT, "two entries" },
		{ "SCHILY.xattr." ACCESS "=garbage", KEEL_ECORRUPT, "malformed" },
	};
	static const struct row directory = {
		"SCHILY.acl.default=default:user::rwx,default:group::r-x,default:other::---",
		KEEL_OK, "f(directory){system.posix_acl_default=u7g5o0}"
	};

	check_rows(rows, ARRAY_LEN(rows), '0', BYTES(""));
	check_rows(&directory, 1, '5', BYTES(""));
}

static void test_a_binary_acl_beats_text_and_sets_the_mode(void **state)
{
	BUF(tar);

	put_tar(&tar, 'x', "",
		BYTES("61 SCHILY.xattr." ACCESS "=\2\0\0\0\2\0\4\0\5\0\0\0\x10\0\7\0\0\0\0\0\n"
		      "34 SCHILY.acl.access=user:bob:r--\n"));
	put_tar(&tar, '0', "f", BYTES(""));
	assert_int_equal(last_member(&tar).mode, 0670);
	put_zeros(&tar, MARKER);
	expect_members(buf_span(&tar), "f{" ACCESS "=u6u5:4g4m7o0}");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_names_are_bytes),
		cmocka_unit_test(test_pax_beats_a_long_name_in_either_order),
		cmocka_unit_test(test_a_pax_size_is_for_the_next_member_and_beats_its_own),
		cmocka_unit_test(test_only_files_and_dumpdirs_have_data),
		cmocka_unit_test(test_a_later_volume_is_refused),
		cmocka_unit_test(test_a_global_header_lasts_until_the_next),
		cmocka_unit_test(test_an_empty_global_path_withdraws_the_earlier_one),
		cmocka_unit_test(test_xattrs_that_are_left_out_are_reported),
		cmocka_unit_test(test_sloppy_numbers_are_read_as_by_gnu_tar),
		cmocka_unit_test(test_times),
		cmocka_unit_test(test_base_256_and_a_signed_checksum),
		cmocka_unit_test(test_bad_records_are_errors),
		cmocka_unit_test(test_sparse_maps_in_records),
		cmocka_unit_test(test_endless_sparse_maps_meet_a_limit),
		cmocka_unit_test(test_xattrs),
		cmocka_unit_test(test_acls),
		cmocka_unit_test(test_a_binary_acl_beats_text_and_sets_the_mode),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
