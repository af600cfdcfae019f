/*
 * heartbeat.h - a block device that tells keel while I/O on another one is getting done.
 *
 * One request to a writer can erase most of a volume, which on a slow disk takes longer than keel
 * waits for a reply. HELPER_HEARTBEAT keeps it waiting, and stops if the disk hangs.
 */
#ifndef LINUX_SERVER_HEARTBEAT_H
#define LINUX_SERVER_HEARTBEAT_H

#include "base/runtime.h"
#include "proto/block.h"

struct heartbeat {
	struct block_device device;
	struct block_device *parent;
	const struct runtime *rt;
	uint64_t last_ms;
};

/* Borrows `rt` and `parent`. */
void heartbeat_init(struct heartbeat *self, const struct runtime *rt, struct block_device *parent);

#endif
