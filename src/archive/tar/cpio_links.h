/*
 * cpio_links.h - finds the hard links of one cpio archive: members with the same device and inode
 * numbers, and a link count above 1. The data may come with any one of the names, or with each.
 */
#ifndef ARCHIVE_TAR_CPIO_LINKS_H
#define ARCHIVE_TAR_CPIO_LINKS_H

#include "archive/member.h"
#include "base/arena.h"
#include "base/table.h"

struct cpio_inode {
	uint64_t device, number;
	uint32_t links;
};

struct cpio_links {
	struct table groups;
	struct arena arena;
	uint64_t seed;
};

struct cpio_links cpio_links_new(void);
void cpio_links_free(struct cpio_links *links);

/* If `member` is another name of an earlier one, set its `link_path`. */
MUST_CHECK int cpio_links_match(struct cpio_links *links, struct cpio_inode inode,
				struct member *member, struct keel_error *err);

#endif
