/* request.c - the table of operations, and the encoding and checking of their fields. */
#include "proto/request.h"

#include "base/entry.h"
#include "base/error.h"
#include "base/xattrs.h"
#include "proto/wire.h"

enum {
	READ = FS_RIGHT_READ,
	WRITE = FS_RIGHT_WRITE,

	NAME = FS_FIELD_NAME,
	OTHER = FS_FIELD_OTHER,
	MOVE = FS_FIELD_MOVE,
	WITH = FS_FIELD_WITH,
	OFFSET = FS_FIELD_OFFSET,
	LIMIT = FS_FIELD_LIMIT,
	DATA = FS_FIELD_DATA,
	KIND = FS_FIELD_KIND,
	ATTRS = FS_FIELD_ATTRS,
	SPACE = FS_FIELD_SPACE,
	TIME = FS_FIELD_TIME,
};

static const struct fs_op_info operations[FS_OPS] = {
	[FS_ROOT] = { "root", 0, 0, FS_RESULT_ITEM },
	[FS_STAT] = { "stat", READ, WITH, FS_RESULT_ITEM },
	[FS_LOOKUP] = { "lookup", READ, NAME | WITH, FS_RESULT_ITEM },
	[FS_READDIR] = { "readdir", READ, WITH | OFFSET | LIMIT, FS_RESULT_LISTING },
	[FS_OPEN] = { "open", 0, 0, FS_RESULT_NONE },
	[FS_CLOSE] = { "close", 0, 0, FS_RESULT_NONE },
	[FS_READ] = { "read", READ, OFFSET | DATA, FS_RESULT_COUNT },
	[FS_NEXT_DATA] = { "next_data", READ, OFFSET, FS_RESULT_RANGE },
	[FS_READLINK] = { "readlink", READ, 0, FS_RESULT_TARGET },
	[FS_GET_XATTRS] = { "get_xattrs", READ, 0, FS_RESULT_XATTRS },
	[FS_STATFS] = { "statfs", READ, 0, FS_RESULT_USAGE },
	[FS_DESCRIBE] = { "describe", READ, 0, FS_RESULT_DESCRIPTION },
	[FS_CREATE] = { "create", WRITE, NAME | DATA | KIND | ATTRS, FS_RESULT_ITEM },
	[FS_WRITE] = { "write", WRITE, OFFSET | DATA, FS_RESULT_NONE },
	[FS_TRUNCATE] = { "truncate", WRITE, OFFSET, FS_RESULT_NONE },
	[FS_SET_ATTRS] = { "set_attrs", WRITE, ATTRS, FS_RESULT_NONE },
	[FS_LINK] = { "link", WRITE, NAME | OTHER, FS_RESULT_NONE },
	[FS_UNLINK] = { "unlink", WRITE, NAME, FS_RESULT_NONE },
	[FS_RMDIR] = { "rmdir", WRITE, NAME, FS_RESULT_NONE },
	[FS_RENAME] = { "rename", WRITE, NAME | OTHER | MOVE, FS_RESULT_NONE },
	[FS_FSYNC] = { "fsync", 0, 0, FS_RESULT_NONE },
	[FS_UNMOUNT] = { "unmount", 0, 0, FS_RESULT_NONE },
	[FS_LOCATE] = { "locate", READ, OFFSET | LIMIT, FS_RESULT_MAPPING },
	[FS_CHANGES] = { "changes", READ, WITH | OFFSET | LIMIT, FS_RESULT_LISTING },
	[FS_FALLOCATE] = { "fallocate", WRITE, OFFSET | SPACE, FS_RESULT_NONE },
	[FS_SET_ATIME] = { "set_atime", WRITE, TIME, FS_RESULT_NONE },
	[FS_DEFER_COMMIT] = { "defer_commit", WRITE, 0, FS_RESULT_NONE },
	[FS_RESUME_COMMITS] = { "resume_commits", WRITE, 0, FS_RESULT_NONE },
	[FS_CHECK_GROW] = { "check_grow", READ, OFFSET, FS_RESULT_GROWTH },
	[FS_GROW] = { "grow", WRITE, OFFSET, FS_RESULT_GROWTH },
};

const struct fs_op_info *fs_op_info(uint64_t op)
{
	return op >= FS_ROOT && op < FS_OPS ? &operations[op] : NULL;
}

bool fs_request_is_write(const struct fs_request *request)
{
	return operations[request->op].rights & WRITE;
}

const char *fs_request_name(const struct fs_request *request)
{
	if (request->op != FS_CREATE || request->made.kind == KEEL_FILE)
		return operations[request->op].name;
	if (request->made.kind == KEEL_DIRECTORY)
		return "mkdir";
	return request->made.kind == KEEL_SYMLINK ? "symlink" : "mknod";
}

static int check_name(struct span name, struct keel_error *err)
{
	if (name.len > KEEL_NAME_MAX)
		return FAIL_PLAIN(err, KEEL_ENAMETOOLONG);
	return name_is_valid(name) ? KEEL_OK : FAIL(err, KEEL_EINVAL, "not a valid name");
}

static int check_kind(const struct fs_request *request, struct keel_error *err)
{
	const struct fs_new_node *made = &request->made;

	if (!kind_is_valid(made->kind))
		return FAIL(err, KEEL_EINVAL, "unknown kind of entry");
	if (made->kind == KEEL_SYMLINK ? !target_is_valid(made->target) : made->target.len > 0)
		return FAIL(err, KEEL_EINVAL, "not a valid symlink target");
	if (made->kind != KEEL_FILE && request->data_bytes)
		return FAIL(err, KEEL_EINVAL, "only a regular file has contents");
	return KEEL_OK;
}

static bool attrs_are_valid(const struct attrs *attrs)
{
	return !(attrs->mask & ~(uint32_t)ATTR_ALL) &&
	       (!(attrs->mask & KEEL_ATTR_MODE) || attrs->mode <= MODE_ALL) &&
	       (!(attrs->mask & KEEL_ATTR_MTIME) || time_is_valid(attrs->mtime)) &&
	       (!(attrs->mask & KEEL_ATTR_XATTRS) || xattrs_are_valid(attrs->xattrs));
}

static bool range_is_valid(const struct fs_request *request, uint32_t fields)
{
	bool is_cursor = operations[request->op].result == FS_RESULT_LISTING;
	uint64_t offset = fields & OFFSET && !is_cursor ? request->offset : 0;
	uint64_t bytes = fields & DATA ? request->data_bytes : 0;

	if (fields & SPACE)
		bytes = request->space_bytes;
	return offset <= INT64_MAX && bytes <= INT64_MAX - offset;
}

int fs_request_check(const struct fs_request *request, struct keel_error *err)
{
	const struct fs_op_info *info = fs_op_info(request->op);

	if (!info)
		return FAIL(err, KEEL_EINVAL, "unknown operation");
	if (info->fields & NAME)
		TRY(check_name(request->name, err));
	if (info->fields & MOVE)
		TRY(check_name(request->other_name, err));
	if (info->fields & KIND)
		TRY(check_kind(request, err));
	if ((info->fields & MOVE && request->how > FS_RENAME_EXCHANGE) ||
	    (info->fields & SPACE && request->how > FS_FALLOCATE_PUNCH) ||
	    (info->fields & WITH && request->with > (FS_WITH_TARGET | FS_WITH_XATTRS)))
		return FAIL(err, KEEL_EINVAL, "unknown flags");
	if (info->fields & ATTRS && !attrs_are_valid(&request->made.attrs))
		return FAIL(err, KEEL_EINVAL, "invalid attributes");
	if (info->fields & TIME && !time_is_valid(request->time))
		return FAIL(err, KEEL_EINVAL, "the time has too many nanoseconds");
	if (info->fields & SPACE && !request->space_bytes)
		return FAIL(err, KEEL_EINVAL, "the range is empty");
	if (!range_is_valid(request, info->fields))
		return FAIL(err, KEEL_EINVAL, "past the largest file offset");
	return KEEL_OK;
}

static void encode_attrs(const struct attrs *attrs, struct buf *out)
{
	buf_u32(out, attrs->mask);
	buf_u32(out, attrs->mode);
	buf_u32(out, attrs->uid);
	buf_u32(out, attrs->gid);
	wire_put_time(out, attrs->mtime);
	if (attrs->mask & KEEL_ATTR_XATTRS)
		wire_put_span(out, attrs->xattrs);
}

static void decode_attrs(struct cursor *in, struct attrs *out)
{
	out->mask = cursor_u32(in);
	out->mode = cursor_u32(in);
	out->uid = cursor_u32(in);
	out->gid = cursor_u32(in);
	out->mtime = wire_time(in);
	if (out->mask & KEEL_ATTR_XATTRS)
		out->xattrs = wire_span(in);
}

void fs_request_encode(const struct fs_request *request, struct buf *out)
{
	uint32_t fields = operations[request->op].fields;

	if (fields & NAME)
		wire_put_span(out, request->name);
	if (fields & OTHER)
		buf_u64(out, request->other);
	if (fields & MOVE) {
		wire_put_span(out, request->other_name);
		buf_u32(out, request->how);
	}
	if (fields & WITH)
		buf_u32(out, request->with);
	if (fields & OFFSET)
		buf_u64(out, request->offset);
	if (fields & LIMIT)
		buf_u64(out, request->limit);
	if (fields & DATA) {
		buf_u64(out, request->data_offset);
		buf_u64(out, request->data_bytes);
	}
	if (fields & KIND) {
		buf_u32(out, request->made.kind);
		buf_u32(out, request->made.dev_major);
		buf_u32(out, request->made.dev_minor);
		wire_put_span(out, request->made.target);
	}
	if (fields & ATTRS)
		encode_attrs(&request->made.attrs, out);
	if (fields & SPACE) {
		buf_u64(out, request->space_bytes);
		buf_u32(out, request->how);
	}
	if (fields & TIME)
		wire_put_time(out, request->time);
}

bool fs_request_decode(struct cursor *in, uint64_t op, fs_node node, struct fs_request *out)
{
	const struct fs_op_info *info = fs_op_info(op);

	if (!info)
		return false;
	*out = (struct fs_request){ .op = (enum fs_op)op, .node = node };
	if (info->fields & NAME)
		out->name = wire_span(in);
	if (info->fields & OTHER)
		out->other = cursor_u64(in);
	if (info->fields & MOVE) {
		out->other_name = wire_span(in);
		out->how = cursor_u32(in);
	}
	if (info->fields & WITH)
		out->with = cursor_u32(in);
	if (info->fields & OFFSET)
		out->offset = cursor_u64(in);
	if (info->fields & LIMIT)
		out->limit = cursor_u64(in);
	if (info->fields & DATA) {
		out->data_offset = cursor_u64(in);
		out->data_bytes = cursor_u64(in);
	}
	if (info->fields & KIND) {
		out->made.kind = cursor_u32(in);
		out->made.dev_major = cursor_u32(in);
		out->made.dev_minor = cursor_u32(in);
		out->made.target = wire_span(in);
	}
	if (info->fields & ATTRS)
		decode_attrs(in, &out->made.attrs);
	if (info->fields & SPACE) {
		out->space_bytes = cursor_u64(in);
		out->how = cursor_u32(in);
	}
	if (info->fields & TIME)
		out->time = wire_time(in);
	return !in->overrun;
}
