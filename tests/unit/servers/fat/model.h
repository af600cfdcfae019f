/* model.h - random operations on a mounted volume, and the tree that they must lead to. */
#ifndef TESTS_SERVERS_FAT_MODEL_H
#define TESTS_SERVERS_FAT_MODEL_H

#include "unit/servers/fat/fixture.h"

enum { MODEL_ITEMS = 48 };

struct item {
	bool is_used, is_dir, is_open;
	int parent; /* -1 for the root, and for what has no name */
	const char *name;
	fs_node node;
	uint64_t inode;
	uint8_t *data;
	size_t size_bytes;
};

struct model {
	struct rig *rig;
	uint64_t seed, random;
	size_t max_write_bytes;
	int excuse; /* a failure that any operation may have, as well as KEEL_ENOSPC */
	size_t excused, syncs;
	bool may_defer; /* the top is no small root, whose overflow would drop the commit */
	bool is_grouped;
	struct item items[MODEL_ITEMS];
};

/* `top` is an empty directory. */
void model_start(struct model *model, struct rig *rig, fs_node top, uint64_t seed);
void model_free(struct model *model);

/* One operation; or several in a group, or in a deferred commit. */
void model_step(struct model *model);

/* Of the tree, as if `top` had this path. */
void model_snapshot(const struct model *model, const char *top, struct snapshot *out);

/* Compare with the server: the tree, and each node, including those of files with no name. */
void model_verify(struct model *model);

#endif
