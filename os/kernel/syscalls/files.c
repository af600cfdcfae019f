/*
 * files.c - the system calls open, read, write, stat and readdir, over the VFS. Each checks the
 * caller's output buffer before it does anything.
 */
#include "kernel/syscalls/syscalls.h"
#include "vfs/vfs.h"

#define SAME(a, b) ((int)(a) == (int)(b))

_Static_assert(SAME(RIGHT_READ, VFS_READ) && SAME(RIGHT_WRITE, VFS_WRITE) &&
		       SAME(RIGHT_CROSS, VFS_CROSS) && SAME(OPEN_NOFOLLOW, VFS_NOFOLLOW) &&
		       SAME(OPEN_CREATE, VFS_CREATE) && SAME(OPEN_EXCLUSIVE, VFS_EXCLUSIVE) &&
		       SAME(OPEN_TRUNCATE, VFS_TRUNCATE) && SAME(OPEN_AS_ROOT, VFS_AS_ROOT),
	       "rights and flags go to the VFS as they are");

int call_open(struct call *call, struct keel_error *err)
{
	struct vfs_opening opening = { (uint32_t)call->arg[3],
				       (uint32_t)call->arg[4],
				       { .mask = KEEL_ATTR_MODE, .mode = (uint32_t)call->arg[5] } };
	struct capability opened = {
		.kind = opening.flags & OPEN_AS_ROOT ? KIND_FILESYSTEM : KIND_FILE_DESCRIPTOR,
		.rights = opening.rights,
		.parent = call->capability,
	};

	TRY(user_path(call_span(call, 1), call->subject, err));
	TRY(vfs_open(current->files, call->capability->file, call->subject, &opening, &opened.file,
		     err));
	return capability_add(current, opened, call->subject, &call->result, err);
}

int call_read(struct call *call, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf data = buf_on(HEAP);
	struct sys_span into = call_span(call, 1);

	TRY(user_check(into, SYS_TRANSFER_BYTES, true, err));
	if (into.bytes && !buf_extend(&data, into.bytes))
		return FAIL_MEMORY(err);
	TRY(vfs_read(current->files, call->capability->file, data.ptr, data.len, &call->result,
		     err));
	return user_write(into.address, span_of(data.ptr, call->result), err);
}

int call_write(struct call *call, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf data = buf_on(HEAP);

	TRY(user_fetch(call_span(call, 1), SYS_TRANSFER_BYTES, &data, err));
	return vfs_write(current->files, call->capability->file, data.ptr, data.len, &call->result,
			 err);
}

/* As many whole items as fit. */
static int copy_out_items(struct call *call, struct span items, struct sys_span into,
			  struct keel_error *err)
{
	struct span rest = items;
	struct fs_item item;

	while (fs_item_next(&rest, &item) && items.len - rest.len <= into.bytes)
		call->result = items.len - rest.len;
	if (items.len && !call->result)
		return FAIL(err, KEEL_ELIMIT, "the buffer is too small for one entry");
	return user_write(into.address, span_of(items.ptr, call->result), err);
}

int call_stat(struct call *call, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf item = buf_on(HEAP);
	struct fs_call stat = { .request = { .op = FS_STAT, .with = FS_WITH_TARGET },
				.out = &item };
	struct sys_span into = call_span(call, 4);

	TRY(user_path(call_span(call, 1), call->subject, err));
	TRY(user_check(into, SYS_TRANSFER_BYTES, true, err));
	TRY(vfs_call_at(current->files, call->capability->file, call->subject, NULL,
			call->arg[3] & OPEN_NOFOLLOW, &stat, err));
	return copy_out_items(call, buf_span(&item), into, err);
}

int call_readdir(struct call *call, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf items = buf_on(HEAP);
	struct sys_span into = call_span(call, 1);
	struct fs_call list = { .request = { .op = FS_READDIR,
					     .with = FS_WITH_TARGET,
					     .offset = call->arg[3],
					     .limit = into.bytes / sizeof(struct fs_entry) + 1 },
				.out = &items };

	TRY(user_check(into, SYS_TRANSFER_BYTES, true, err));
	TRY(vfs_call(current->files, call->capability->file, &list, err));
	return copy_out_items(call, buf_span(&items), into, err);
}
