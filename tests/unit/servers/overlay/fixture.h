/* fixture.h - overlays in this process, over the servers of unit/vfs/fixture.h, and calls to any
 * server. */
#ifndef TESTS_SERVERS_OVERLAY_FIXTURE_H
#define TESTS_SERVERS_OVERLAY_FIXTURE_H

#include "servers/overlay/overlay.h"
#include "unit/servers/squashfs/source_tree.h"
#include "unit/vfs/fixture.h"

#define PLENTY ((uint64_t)1 << 30)
#define ROOT ((fs_node)1)

struct rig {
	struct runtime rt; /* the overlays' own, so that its failures hit nothing else */
	long countdown; /* the allocation, or call to a layer, that takes this to 0 fails */
	bool hostile; /* call() has each of those fail in turn, before it lets a request through */
	unsigned long failures;
	uint64_t oci_layers; /* for the overlays that are mounted from now on */

	struct fs_client links[2 * FS_MAX_LAYERS];
	size_t link_count;
	struct fs_client *server; /* the one that call() calls: at first, the latest overlay */
};

extern struct rig rig;

/* Those of unit/vfs/fixture.h and of unit/servers/squashfs/source_tree.h together. */
int rig_setup(void **state);
int rig_teardown(void **state);

#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)

/* `usual`, or much more under KEEL_LONG. */
unsigned rig_rounds(unsigned usual);

/* `layers` are the lowest first. `out` may be NULL. */
int mount_overlay(struct volume *const *layers, size_t count, uint64_t budget_bytes,
		  uint64_t index_bytes, struct volume **out);

/* These leave any failure in `stack.err`. */
int call(struct fs_call *call);
int ask(struct fs_request request);
int find(const char *path, struct fs_entry *out);
int on_path(enum fs_op op, const char *path);
int make(const char *path, struct fs_new_node made);
int rename_path(const char *from, const char *to);
int write_at(fs_node node, uint64_t offset, struct span data);

struct fs_entry must_find(const char *path);
uint64_t used_bytes(void);

/* The names that FS_READDIR or FS_CHANGES gives, with "-" before one removed and "!" if opaque. */
const char *names_in(enum fs_op op, const char *path);

#endif
