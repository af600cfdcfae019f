/*
 * request.h - the operations of the filesystem protocol, and their requests. docs/protocol.md has
 * the byte layouts.
 *
 * One table says, for each operation, which fields it carries, what it returns and
 * which right it needs. The client, the serve loop and the VFS all go by it.
 */
#ifndef PROTO_REQUEST_H
#define PROTO_REQUEST_H

#include "base/bytes.h"
#include "proto/fs.h"
#include "proto/ipc.h"

/* Requests and replies use this much at the start of a window. File data uses the rest. */
#define FS_CONTROL_BYTES ((size_t)512 << 10)
#define FS_BATCH_REQUESTS 1024

static inline struct ipc_window fs_control_area(struct ipc_window window)
{
	return (struct ipc_window){ window.ptr, FS_CONTROL_BYTES };
}

enum fs_op {
	FS_ROOT = 1,
	FS_STAT,
	FS_LOOKUP,
	FS_READDIR,
	FS_OPEN,
	FS_CLOSE,
	FS_READ,
	FS_NEXT_DATA,
	FS_READLINK,
	FS_GET_XATTRS,
	FS_STATFS,
	FS_DESCRIBE,
	FS_CREATE, /* of any kind, so also mkdir, symlink and mknod */
	FS_WRITE,
	FS_TRUNCATE,
	FS_SET_ATTRS,
	FS_LINK,
	FS_UNLINK,
	FS_RMDIR,
	FS_RENAME,
	FS_FSYNC,
	FS_UNMOUNT,
	FS_LOCATE,
	FS_CHANGES,
	FS_FALLOCATE,
	FS_SET_ATIME,
	FS_DEFER_COMMIT,
	FS_RESUME_COMMITS,
	FS_CHECK_GROW, /* both take the new size of the volume in `offset`; see struct fs_growth */
	FS_GROW,
	FS_OPS,

	/* These two carry other requests. The message's `handle` is the number of those. */
	FS_BATCH = 64,
	FS_GROUP,
};

enum fs_right { FS_RIGHT_READ = 1 << 0, FS_RIGHT_WRITE = 1 << 1 };

/* What to send with an entry, beside its attributes. */
enum fs_with { FS_WITH_TARGET = 1 << 0, FS_WITH_XATTRS = 1 << 1 };

enum fs_field {
	FS_FIELD_NAME = 1 << 0,
	FS_FIELD_OTHER = 1 << 1,
	FS_FIELD_MOVE = 1 << 2,
	FS_FIELD_WITH = 1 << 3,
	FS_FIELD_OFFSET = 1 << 4,
	FS_FIELD_LIMIT = 1 << 5,
	FS_FIELD_DATA = 1 << 6,
	FS_FIELD_KIND = 1 << 7,
	FS_FIELD_ATTRS = 1 << 8,
	FS_FIELD_SPACE = 1 << 9,
	FS_FIELD_TIME = 1 << 10,
};

enum fs_result {
	FS_RESULT_NONE,
	FS_RESULT_ITEM,
	FS_RESULT_LISTING,
	FS_RESULT_COUNT,
	FS_RESULT_RANGE,
	FS_RESULT_TARGET,
	FS_RESULT_XATTRS,
	FS_RESULT_USAGE,
	FS_RESULT_DESCRIPTION,
	FS_RESULT_MAPPING,
	FS_RESULT_GROWTH,
};

struct fs_op_info {
	char name[16];
	uint32_t rights; /* enum fs_right */
	uint32_t fields; /* enum fs_field */
	enum fs_result result;
};

/* NULL unless `op` is at least FS_ROOT and below FS_OPS. */
const struct fs_op_info *fs_op_info(uint64_t op);

/* Fields that the operation does not carry are ignored. */
struct fs_request {
	enum fs_op op;
	fs_node node; /* where there is a name, its directory */
	struct span name;
	fs_node other; /* the inode to link, or the directory to rename into */
	struct span other_name; /* FS_FIELD_MOVE */
	uint32_t how; /* FS_FIELD_MOVE: enum fs_rename. FS_FIELD_SPACE: enum fs_fallocate */
	uint32_t with; /* enum fs_with */
	uint64_t offset; /* in a file; or a directory's cursor, or a new size */
	uint64_t limit; /* the most entries to list, or bytes to locate; 0 for no limit */
	uint64_t data_offset, data_bytes; /* the range of the window that holds the file data */
	struct fs_new_node made; /* FS_FIELD_KIND, and FS_FIELD_ATTRS for its `attrs` */
	uint64_t space_bytes; /* FS_FIELD_SPACE: the length of the range at `offset`; not 0 */
	struct keel_time time;
};

/* Make every check that needs no filesystem, except whether the data lies inside the window. */
MUST_CHECK int fs_request_check(const struct fs_request *request, struct keel_error *err);

/* Whether it needs FS_RIGHT_WRITE. Only such requests may be in an FS_GROUP. */
bool fs_request_is_write(const struct fs_request *request);

/* The operation's name; for FS_CREATE, that of the POSIX call which makes its kind. */
const char *fs_request_name(const struct fs_request *request);

/* Append the fields that follow the operation and node, for a request that has been checked. */
void fs_request_encode(const struct fs_request *request, struct buf *out);

/*
 * Decode the fields without checking their values. `out` points into `in`. False for an unknown
 * operation, or too few bytes.
 */
bool fs_request_decode(struct cursor *in, uint64_t op, fs_node node, struct fs_request *out);

#endif
