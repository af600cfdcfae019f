/*
 * snapshot.h - describes a tree as one line of text for each path, so that trees from different
 * readers can be compared.
 *
 * It leaves out the root itself, lost+found, and what depends on how a tree is stored: inode
 * numbers, holes, and the sizes and link counts of directories.
 */
#ifndef TESTS_SERVERS_EXT_SNAPSHOT_H
#define TESTS_SERVERS_EXT_SNAPSHOT_H

#include "base/vec.h"
#include "servers/filesystem.h"

enum { CHUNK_BYTES = 1024 };

struct snapshot {
	VEC(char *) lines;
	bool contents_only; /* names, kinds, data and targets */
};

struct entry_info {
	struct keel_stat stat;
	uint64_t digest; /* of a file's data, or of a symlink's target */
	struct span xattrs;
};

/* A file's digest is the sum of these, over data that starts on a chunk. Zeros add nothing. */
uint64_t digest_data(uint64_t offset, struct span data);

void snapshot_add(struct snapshot *snapshot, const char *path, const struct entry_info *info);
void snapshot_of_host(struct snapshot *snapshot, const char *root);

/* Of what is under `dir`. An encrypted directory counts as empty. */
int snapshot_of_server(struct snapshot *snapshot, struct filesystem *fs, fs_node dir,
		       struct keel_error *err);

uint64_t snapshot_digest(const struct snapshot *snapshot);
void snapshot_require_equal(struct snapshot *want, struct snapshot *got, const char *what);
void snapshot_free(struct snapshot *snapshot);

#endif
