/* tar_block.h - checks a tar's header block, and reads the fields that say where the next is. */
#ifndef ARCHIVE_TAR_TAR_BLOCK_H
#define ARCHIVE_TAR_TAR_BLOCK_H

#include "base/error.h"

enum {
	TAR_BLOCK_BYTES = 512,
	TAR_END_MARKER_BYTES = 2 * TAR_BLOCK_BYTES,
	TAR_RECORD_BYTES = 20 * TAR_BLOCK_BYTES, /* most writers pad an archive to a multiple */
	TAR_TYPE_AT = 156,
};

/* Any type that is not here is a regular file. */
enum tar_type {
	TAR_HARD_LINK = '1',
	TAR_SYMLINK = '2',
	TAR_CHAR_DEVICE = '3',
	TAR_BLOCK_DEVICE = '4',
	TAR_DIRECTORY = '5',
	TAR_FIFO = '6',
	TAR_PAX = 'x',
	TAR_PAX_GLOBAL = 'g',
	TAR_GNU_DUMPDIR = 'D', /* a directory, with a listing as its data */
	TAR_GNU_LONG_LINK = 'K',
	TAR_GNU_LONG_NAME = 'L',
	TAR_GNU_CONTINUATION = 'M',
	TAR_GNU_SPARSE = 'S',
	TAR_GNU_VOLUME_LABEL = 'V',
	TAR_SOLARIS_ACL = 'A',
	TAR_SOLARIS_PAX = 'X',
};

/* Whether its checksum is right, over unsigned bytes or, as some old writers have it, signed. */
bool tar_block_is_header(const uint8_t *block);

/*
 * Rewrite what GNU tar tolerates, and libarchive would misread or refuse: a NUL before a number, as
 * AIX writes, and junk in the device numbers of a member that is no device.
 */
void tar_block_normalize(uint8_t *block);

MUST_CHECK int tar_block_size(const uint8_t *block, uint64_t *out, struct keel_error *err);

/*
 * Check the mode, owner, group and time. Some versions of libarchive read a damaged one as 0, which
 * would give the member to root.
 */
MUST_CHECK int tar_block_check_numbers(const uint8_t *block, struct keel_error *err);

/* Fill `block` with the header of `bytes` of pax records. */
void tar_block_make_pax(uint8_t *block, uint32_t bytes);

#endif
