/*
 * handles.c - guest scenarios that use capabilities which are missing, lack a right, or are forged,
 * closed, revoked or stale.
 */
#include "scenario.h"

static int try_open(sys_handle root, const char *path, uint32_t rights, uint32_t flags)
{
	CLEANUP(sys_drop) sys_handle file = 0;

	return sys_open(root, path, rights, flags, 0644, &file, &error);
}

static sys_handle open_file(sys_handle root, const char *path, uint32_t rights)
{
	sys_handle file;

	OK(sys_open(root, path, rights, 0, 0, &file, &error));
	return file;
}

static int try_read(sys_handle file)
{
	uint8_t byte;
	size_t got;

	return sys_read(file, &byte, 1, &got, &error);
}

static void none(void)
{
	struct sys_capability held[SYS_HANDLES];
	size_t count;

	OK(sys_capabilities(0, 0, held, &count, &error));
	CHECK(count == 1 && held[0].kind == KIND_CONSOLE && held[0].rights == RIGHT_WRITE);
	EXPECT(try_open(sys_find("/").handle, "/version", RIGHT_READ, 0), KEEL_EACCES);
	EXPECT(try_open(held[0].handle, "/version", RIGHT_READ, 0), KEEL_EBADF);
	EXPECT(SYS(SYS_READ_LINE, NULL, &error, held[0].handle), KEEL_EACCES);
	EXPECT(sys_kill(0, 1, SIGNAL_KILL, &error), KEEL_EACCES);
	EXPECT(sys_capabilities(0, 1, held, &count, &error), KEEL_EACCES);
	EXPECT(SYS(SYS_SPAWN, NULL, &error, 0), KEEL_EACCES);
	EXPECT(SYS(SYS_AUDIT, NULL, &error, 0), KEEL_EACCES);
	EXPECT(sys_wait(1, 0, &error), KEEL_ENOENT);
	EXPECT(SYS(SYS_COUNT, NULL, &error, 0), KEEL_ENOTSUP);
	EXPECT(SYS(UINT64_MAX, NULL, &error, 0), KEEL_ENOTSUP);
}

static void read_only(void)
{
	struct fs_call unlink = { .request.op = FS_UNLINK },
		       truncate = { .request.op = FS_TRUNCATE };
	sys_handle data = granted("/data"), file = open_file(data, "/kept", RIGHT_READ), wider;
	struct fs_call stat = { .request.op = FS_STAT };
	size_t done;

	OK(try_read(file));
	EXPECT(sys_write(file, span_str("x"), &error), KEEL_EACCES);
	EXPECT(files_call(file, &truncate, &error), KEEL_EACCES);
	EXPECT(try_open(data, "/kept", RIGHT_WRITE, 0), KEEL_EACCES);
	EXPECT(try_open(data, "/kept", RIGHT_READ, OPEN_TRUNCATE), KEEL_EACCES);
	EXPECT(try_open(data, "/new", RIGHT_READ, OPEN_CREATE), KEEL_EACCES);
	EXPECT(files_call_at(data, "/kept", NULL, 0, &unlink, &error), KEEL_EACCES);
	OK(files_call(file, &stat, &error));
	truncate.request.node = stat.entry.node;
	EXPECT(files_submit(data, &truncate, 1, FS_RUN_ALL, &done, &error), KEEL_EACCES);
	EXPECT(sys_derive(data, RIGHTS_DATA, &wider, &error), KEEL_EACCES);
	EXPECT(sys_derive(file, RIGHTS_DATA, &wider, &error), KEEL_EACCES);
}

static void confined(void)
{
	struct fs_call stat = { .request = { .op = FS_STAT, .node = 2 } };
	sys_handle dir = granted("/data/dir");
	size_t done;

	OK(try_open(dir, "/inner", RIGHT_READ, 0));
	OK(try_open(dir, "../../inner", RIGHT_READ, 0));
	EXPECT(try_open(dir, "../kept", RIGHT_READ, 0), KEEL_ENOENT);
	EXPECT(try_open(dir, "escape", RIGHT_READ, 0), KEEL_ENOENT);
	EXPECT(files_submit(dir, &stat, 1, FS_RUN_ALL, &done, &error), KEEL_EBADF);
	EXPECT(try_open(granted("/"), "/data/kept", RIGHT_READ, 0), KEEL_EXDEV);
}

/* Among these are all the handles that the shell and the servers hold. */
static void forged(void)
{
	sys_handle console = granted("console");

	for (sys_handle serial = 0; serial < console / SYS_HANDLES; serial++)
		for (sys_handle slot = serial ? 0 : 1; slot < 8; slot++)
			EXPECT(try_open(serial * SYS_HANDLES + slot, "/version", RIGHT_READ, 0),
			       KEEL_EBADF);
	EXPECT(try_read(UINT64_MAX), KEEL_EBADF);
	EXPECT(sys_close(console + SYS_HANDLES, &error), KEEL_EBADF);
}

static void closed(void)
{
	sys_handle file = open_file(granted("/"), "/version", RIGHT_READ), next;

	OK(sys_close(file, &error));
	next = open_file(granted("/"), "/version", RIGHT_READ);
	CHECK(next % SYS_HANDLES == file % SYS_HANDLES);
	EXPECT(try_read(file), KEEL_EBADF);
	EXPECT(sys_close(file, &error), KEEL_EBADF);
	OK(try_read(next));
}

static void revoked(void)
{
	sys_handle copy, middle, file;

	OK(sys_derive(granted("/"), RIGHT_READ, &copy, &error));
	OK(sys_derive(copy, RIGHT_READ, &middle, &error));
	file = open_file(middle, "/version", RIGHT_READ);
	OK(sys_close(middle, &error));
	OK(try_read(file));
	OK(sys_revoke(copy, &error));
	EXPECT(try_read(file), KEEL_EACCES);
	EXPECT(try_open(copy, "/version", RIGHT_READ, 0), KEEL_EACCES);
	EXPECT(sys_derive(copy, RIGHT_READ, &middle, &error), KEEL_EACCES);
	OK(sys_close(file, &error));
	OK(try_open(granted("/"), "/version", RIGHT_READ, 0));
}

/* Reads until it may not. The shell does the revoking, or the killing. */
static void read_until(int status)
{
	sys_handle data = granted("/data"), file = open_file(data, "/kept", RIGHT_READ);
	int rc;

	print_line(STREAM_OUTPUT, "reading");
	while ((rc = try_read(file)) == KEEL_OK || rc == KEEL_ESERVER)
		sys_yield(20);
	EXPECT(rc, status);
	EXPECT(try_open(data, "/kept", RIGHT_READ, 0), status == KEEL_EBADF ? KEEL_OK : status);
}

static void until_revoked(void)
{
	read_until(KEEL_EACCES);
}

static void until_stale(void)
{
	read_until(KEEL_EBADF);
}

static void too_many(void)
{
	sys_handle root = granted("/"), last = root;
	size_t count = 0;
	int rc;

	while ((rc = sys_derive(last, RIGHT_READ, &last, &error)) == KEEL_OK)
		count++;
	CHECK(rc == KEEL_ELIMIT && count < 16);
	while ((rc = sys_open(root, "/version", RIGHT_READ, 0, 0, &last, &error)) == KEEL_OK)
		count++;
	CHECK(rc == KEEL_ELIMIT && count == SYS_HANDLES - 2);
}

const struct scenario scenarios[] = {
	{ "none", none },
	{ "read-only", read_only },
	{ "confined", confined },
	{ "forged", forged },
	{ "closed", closed },
	{ "revoked", revoked },
	{ "until-revoked", until_revoked },
	{ "until-stale", until_stale },
	{ "too-many", too_many },
	{ 0 },
};
