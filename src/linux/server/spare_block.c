/*
 * spare_block.c - reads and writes the spare file, and asks keel to give it a name.
 *
 * It writes with pwritev(), since the jail bounds every pwrite() to the volume.
 */
#include "linux/server/spare_block.h"

#include <errno.h>
#include <sys/uio.h>
#include <unistd.h>

#include "block/log/log.h"
#include "linux/sys/errno.h"
#include "linux/sys/inode.h"

_Static_assert(SPARE_MAX_BYTES >= LOG_MAX_PENDING_BYTES / 16 * 17, "every record fits");

static int fail_to_store(struct keel_error *err, int errnum)
{
	int rc = fail_errno(err, errnum, "writing the log beside the image");

	return rc == KEEL_ENOSPC ? error_reason(err, rc, KEEL_REASON_HOST_DISK_FULL) : rc;
}

static int spare_read(struct block_device *device, uint64_t at, size_t bytes, void *data,
		      struct keel_error *err)
{
	size_t got;

	TRY(inode_read(HELPER_SPARE_FD, at, data, bytes, &got, err));
	mem_zero((uint8_t *)data + got, bytes - got);
	return KEEL_OK;
}

static int spare_write(struct block_device *device, uint64_t at, size_t bytes, const void *data,
		       struct keel_error *err)
{
	for (size_t done = 0; done < bytes;) {
		struct iovec rest = { (uint8_t *)data + done, bytes - done };
		ssize_t put = pwritev(HELPER_SPARE_FD, &rest, 1, (off_t)(at + done));

		if (put <= 0)
			return fail_to_store(err, put ? errno : EIO);
		done += (size_t)put;
	}
	return KEEL_OK;
}

static int spare_flush(struct block_device *device, struct keel_error *err)
{
	return fdatasync(HELPER_SPARE_FD) < 0 ? fail_to_store(err, errno) : KEEL_OK;
}

static const struct block_ops spare_ops = { .read = spare_read,
					    .write = spare_write,
					    .flush = spare_flush };

static void ask_for_name(struct block_spare *spare)
{
	struct spare_block *self = CONTAINER_OF(spare, struct spare_block, spare);
	struct ipc_message message = { .code = HELPER_LINK_SPARE };

	self->port->ops->reply(self->port, &message);
	if (self->port->ops->receive(self->port, IPC_FOREVER, &message) == IPC_MESSAGE &&
	    message.handle)
		spare->device = &self->device;
}

void spare_block_attach(struct spare_block *self, struct channel *channel,
			struct block_device *volume)
{
	enum spare_state state = channel->grant.spare;

	if (state == SPARE_NONE)
		return;
	*self = (struct spare_block){
		.spare = { .device = state == SPARE_NAMED ? &self->device : NULL,
			   .request = state == SPARE_NAMED ? NULL : ask_for_name },
		.device = { .ops = &spare_ops,
			    .block_bytes = 1,
			    .block_count = SPARE_MAX_BYTES,
			    .size_bytes = SPARE_MAX_BYTES,
			    .read_only = volume->read_only },
		.port = &channel->port,
	};
	self->spare.is_assured = channel->grant.is_draft;
	volume->spare = &self->spare;
}
