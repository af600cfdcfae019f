/*
 * encode_result.c - encodes the result of a struct fs_call as a server would. docs/protocol.md has
 * the byte layouts.
 */
#include "vfs/encode_result.h"

#include "proto/wire.h"

void vfs_encode_result(const struct fs_call *call, struct buf *reply)
{
	enum fs_result result = fs_op_info(call->request.op)->result;

	switch (result) {
	case FS_RESULT_NONE:
		break;
	case FS_RESULT_COUNT:
		buf_u64(reply, call->read.bytes);
		break;
	case FS_RESULT_RANGE:
		buf_u64(reply, call->range.start);
		buf_u64(reply, call->range.end);
		break;
	case FS_RESULT_MAPPING:
		fs_mapping_encode(&call->mapping, reply);
		break;
	case FS_RESULT_GROWTH:
		fs_growth_encode(&call->growth, reply);
		break;
	case FS_RESULT_USAGE:
		fs_usage_encode(&call->usage, reply);
		break;
	case FS_RESULT_DESCRIPTION:
		fs_description_encode(call->description, reply);
		break;
	case FS_RESULT_ITEM:
	case FS_RESULT_LISTING:
	case FS_RESULT_TARGET:
	case FS_RESULT_XATTRS:
		wire_put_span(reply, buf_span(call->out));
		if (result == FS_RESULT_LISTING)
			buf_u8(reply, call->listing.more);
	}
}
