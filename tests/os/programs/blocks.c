/* blocks.c - guest scenarios for the block server's protocol and its checks, on the RAM disk. */
#include "runtime/block_client.h"
#include "scenario.h"

#define BLOCK 512

static int ask(enum block_op op, uint64_t first, uint64_t count, uint64_t offset)
{
	struct ipc_message message = { op, first, count, offset };

	TRY(sys_call(sys_find("disk").handle, &message, IPC_FOREVER, &error));
	CHECK(message.code == (message.handle ? BLOCK_ERROR : BLOCK_OK));
	return -(int)message.handle;
}

/* With only one of the two capabilities, or with neither. */
static void refused(void)
{
	for (enum block_op op = BLOCK_READ; op <= BLOCK_DESCRIBE; op++)
		EXPECT(ask(op, 0, 1, 0), KEEL_EACCES);
}

static void other_region(void)
{
	OK(SYS(SYS_NEW_REGION, NULL, &error, granted("system"), PAGE));
	refused();
}

static void revoked_region(void)
{
	OK(ask(BLOCK_READ, 0, 1, 0));
	OK(sys_revoke(granted("blocks"), &error));
	refused();
}

static void read_write(void)
{
	uint64_t count, room;
	struct disk disk;

	OK(disk_open(&disk, &error));
	count = disk.device.block_count;
	room = disk.region.bytes;
	CHECK(disk.device.block_bytes == BLOCK && !disk.device.read_only);
	mem_copy(disk.region.ptr + 100, "last block", 10);
	OK(ask(BLOCK_WRITE, count - 1, 1, 100));
	OK(ask(BLOCK_FLUSH, 0, 0, 0));
	OK(ask(BLOCK_READ, count - 1, 1, room - BLOCK));
	CHECK(mem_compare(disk.region.ptr + room - BLOCK, "last block", 10) == 0);

	EXPECT(ask(BLOCK_READ, count, 1, 0), KEEL_EINVAL);
	EXPECT(ask(BLOCK_WRITE, count - 1, 2, 0), KEEL_EINVAL);
	EXPECT(ask(BLOCK_READ, 1, UINT64_MAX, 0), KEEL_EINVAL);
	EXPECT(ask(BLOCK_READ, 0, (uint64_t)1 << 55, 0), KEEL_EINVAL);
	EXPECT(ask(BLOCK_READ, 0, 1, room - BLOCK + 1), KEEL_EINVAL);
	EXPECT(ask(BLOCK_WRITE, 0, 1, -(uint64_t)BLOCK), KEEL_EINVAL);
	EXPECT(ask(BLOCK_DESCRIBE + 1, 0, 0, 0), KEEL_EINVAL);
	EXPECT(sys_receive(disk.endpoint, 0, &(struct ipc_message){ 0 }, NULL, &error),
	       KEEL_EACCES);
}

/* After read_write(). */
static void read_only(void)
{
	uint8_t block[BLOCK] = { 0 };
	struct block_device *device;
	struct disk disk;

	OK(disk_open(&disk, &error));
	device = &disk.device;
	CHECK(device->read_only);
	EXPECT(device->ops->write(device, device->block_count - 1, 1, block, &error), KEEL_EROFS);
	OK(device->ops->read(device, device->block_count - 1, 1, block, &error));
	CHECK(mem_compare(block, "last block", 10) == 0);
}

/* Reading a block writes to the region. */
static void constant_region(void)
{
	EXPECT(ask(BLOCK_READ, 0, 1, 0), KEEL_EACCES);
}

const struct scenario scenarios[] = {
	{ "refused", refused },
	{ "other-region", other_region },
	{ "revoked-region", revoked_region },
	{ "read-write", read_write },
	{ "read-only", read_only },
	{ "constant-region", constant_region },
	{ 0 },
};
