/* foreign.h - the filesystems that a search reports although keel has no server for them. */
#ifndef DETECT_FOREIGN_H
#define DETECT_FOREIGN_H

#include "servers/filesystem.h"

/* Btrfs has the superblock that is furthest from the start, at 64 KiB. */
#define FOREIGN_HEAD_BYTES (68 << 10)

struct foreign_format {
	const char *name; /* as blkid has it */
	/* `head` has one of the magics. `out` is zeroed, and its size stays 0 unless all fits. */
	void (*identify)(const uint8_t *head, struct volume_identity *out);
	struct magic magics[3];
	/*
	 * Not 0 for raw flash, which has no superblock. identify() then measures one header or
	 * node, and those that are at most this far apart make one volume.
	 */
	uint32_t max_gap_bytes;
	bool has_equal_blocks; /* each header starts a block, and all have one size */
	/* identify() checks too little, and reads no names. Both are left to the host. */
	bool needs_host;
};

/* NULL past the last. */
const struct foreign_format *foreign_format(size_t index);

/* The first whose magic number is in `head`, which has FOREIGN_HEAD_BYTES; or NULL. */
const struct foreign_format *foreign_format_of(const uint8_t *head);

#endif
