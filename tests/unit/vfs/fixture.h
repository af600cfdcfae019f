/* fixture.h - the VFS, the protocol and the serve loop in one process, over memfs. */
#ifndef TESTS_VFS_FIXTURE_H
#define TESTS_VFS_FIXTURE_H

#include <string.h>

#include "servers/serve.h"
#include "support/unit.h"
#include "unit/vfs/memfs.h"
#include "vfs/vfs.h"

#define STACK_DATA_BYTES ((size_t)64 << 10)
#define STACK_HANDLES 64
#define ALL_RIGHTS (VFS_READ | VFS_WRITE | VFS_CROSS)

/* A server, called directly. */
struct volume {
	struct ipc_endpoint endpoint;
	struct memfs *memfs;
	struct server server;
	struct fs_client client;
	struct vfs_mount *mount;

	/* If set, it sees each reply first, and may change it or fail the call. */
	int (*meddle)(struct volume *volume, struct ipc_message *reply, struct keel_error *err);
	unsigned calls;
	bool stopped;
};

struct stack {
	struct runtime rt; /* its clock is `now_ms`, and its heap fails by `heap_countdown` */
	uint64_t now_ms, ms_per_glance;
	long heap_countdown; /* the allocation that takes this to 0 fails */

	struct vfs *vfs;
	struct vfs_user *user; /* process 1 */
	struct volume *top; /* "the top server" */
	vfs_handle root; /* for all of it, with all rights */
	VEC(struct volume *) volumes;
	struct buf log; /* a line for each audit record: process, operation, path, status */
	struct keel_error err;
};

extern struct stack stack;

int stack_setup(void **state);
int stack_teardown(void **state);

#define STACK_TEST(test) cmocka_unit_test_setup_teardown(test, stack_setup, stack_teardown)

/* An empty server, on no mount. */
struct volume *volume_new(const char *name, uint32_t rights);

/* An empty server on a new mount, which `path` leads to unless that is NULL. */
struct volume *volume_mount(const char *name, uint32_t rights, const char *path);

/* Create entries under `stack.root`: "d/" a directory, "d/f=text" a file, "l>target" a symlink. */
void plant(const char *sketch);

/* These use `stack.user`, and leave any failure in `stack.err`. */
int call_at(vfs_handle root, const char *path, struct fs_call *call);
int op_at(vfs_handle root, enum fs_op op, const char *path);
int move(enum fs_op op, const char *path, const char *other, enum fs_rename how);
int open_at(vfs_handle root, const char *path, uint32_t rights, uint32_t flags, vfs_handle *out);
int submit(struct fs_call *calls, size_t count, enum fs_run how, size_t *done);
vfs_handle must_open(const char *path, uint32_t rights, uint32_t flags);
struct fs_entry entry_at(const char *path);

/* A small file's contents, or else the name of the status. Lasts until the next call. */
const char *text_at(vfs_handle root, const char *path);

/* The audit log since it was last asked for. */
const char *new_log(void);

#define assert_text(root, path, want) assert_string_equal(text_at(root, path), want)
#define assert_says(text, words) REQUIRE(strstr(text, words), "\"%s\" lacks \"%s\"", text, words)

#endif
