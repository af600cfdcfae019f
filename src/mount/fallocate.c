/*
 * fallocate.c - the FUSE fallocate handler, which reserves, zeroes or punches out a range of a
 * file. A large request to an overlay is split into several, so that none exceeds the server
 * timeout.
 */
#include <errno.h>
#include <fcntl.h>

#include "mount/handlers.h"

/* An overlay fills or copies all that it reserves. This much stays well within its timeout. */
enum { OVERLAY_STEP_BYTES = 32 << 20 };

static int take_mode(int mode, uint32_t *out)
{
	static const int modes[] = {
		[FS_FALLOCATE_RESERVE] = 0,
		[FS_FALLOCATE_RESERVE_KEEP_SIZE] = FALLOC_FL_KEEP_SIZE,
		[FS_FALLOCATE_ZERO] = FALLOC_FL_ZERO_RANGE,
		[FS_FALLOCATE_ZERO_KEEP_SIZE] = FALLOC_FL_ZERO_RANGE | FALLOC_FL_KEEP_SIZE,
		[FS_FALLOCATE_PUNCH] = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
	};

	for (*out = 0; *out < ARRAY_LEN(modes); ++*out)
		if (modes[*out] == mode)
			return KEEL_OK;
	return KEEL_ENOTSUP;
}

/* So that a request which cannot fit does not first use up all the memory. */
static int check_may_fit(struct inode *file, uint64_t bytes)
{
	struct fs_call calls[] = { inode_call(file, FS_STATFS), inode_call(file, FS_STAT) };

	TRY(backend_run(file->backend, calls, ARRAY_LEN(calls)));
	bytes -= MIN(bytes, calls[1].entry.stat.allocated_bytes);
	return bytes > calls[0].usage.free_bytes ? KEEL_ENOSPC : KEEL_OK;
}

static int allocate(struct inode *file, int mode, uint64_t offset, uint64_t bytes)
{
	struct fs_call call = inode_call(file, FS_FALLOCATE);
	struct fs_request *request = &call.request;
	uint64_t end = offset + bytes, step_bytes = bytes;

	TRY(take_mode(mode, &request->how));
	if (file->backend->layers.count && request->how != FS_FALLOCATE_PUNCH &&
	    bytes > OVERLAY_STEP_BYTES) {
		TRY(check_may_fit(file, bytes));
		step_bytes = OVERLAY_STEP_BYTES;
	}
	for (request->offset = offset; request->offset < end; request->offset += step_bytes) {
		request->space_bytes = MIN(step_bytes, end - request->offset);
		TRY(backend_call(file->backend, &call));
	}
	return KEEL_OK;
}

/*
 * After a failure the kernel keeps the size and the pages that it has cached, though part of the
 * range may have been done.
 */
static void on_fallocate(fuse_req_t req, fuse_ino_t ino, int mode, off_t offset, off_t bytes,
			 struct fuse_file_info *info)
{
	struct fuse_session *session = fs_of(req)->session;
	int rc = allocate(inode_of(req, ino), mode, (uint64_t)offset, (uint64_t)bytes);

	if (rc < 0)
		fuse_lowlevel_notify_inval_inode(session, ino, -1, 0);
	reply_with_limit_errno(req, rc, EFBIG);
	if (rc < 0 && mode & (FALLOC_FL_ZERO_RANGE | FALLOC_FL_PUNCH_HOLE))
		fuse_lowlevel_notify_inval_inode(session, ino, offset, bytes);
}

void handle_fallocate(struct fuse_lowlevel_ops *ops)
{
	ops->fallocate = on_fallocate;
}
