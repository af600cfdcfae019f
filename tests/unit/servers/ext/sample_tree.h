/* sample_tree.h - a tree with every kind of entry and attribute, made with Linux's system calls. */
#ifndef TESTS_SERVERS_EXT_SAMPLE_TREE_H
#define TESTS_SERVERS_EXT_SAMPLE_TREE_H

#include "base/span.h"

enum sample_flags {
	SAMPLE_HOLES = 1 << 0, /* up to past 4 GiB */
	SAMPLE_FINE_TIMES = 1 << 1, /* nanoseconds, and years before 1970 and after 2038 */
	SAMPLE_PREALLOCATED = 1 << 2,
};

/* Fill a directory, which is made if need be. Owners and devices are there only for root. */
void sample_build(const char *root, unsigned wide_entries, unsigned flags);

/* Write to a file, which is made if need be. */
PRINTF(3, 4) void sample_write(uint64_t offset, struct span data, const char *path_format, ...);

/* As Linux shows it to programs: the ACL of `mode`, which also names the user `uid`. */
struct sample_acl {
	uint8_t bytes[44];
};

struct sample_acl sample_acl(uint32_t uid, uint32_t mode);

#endif
