/* source_tree.h - trees on the host, and the images that mksquashfs makes of them. */
#ifndef TESTS_SERVERS_SQUASHFS_SOURCE_TREE_H
#define TESTS_SERVERS_SQUASHFS_SOURCE_TREE_H

#include "base/buf.h"
#include "support/random.h"

/* A cmocka set-up that enters a new directory with an empty "tree" in it, and its teardown. */
int source_setup(void **state);
int source_setup_in_memory(void **state); /* where reading a hole costs least */
int source_teardown(void **state);

#define SOURCE_TEST(test) cmocka_unit_test_setup_teardown(test, source_setup, source_teardown)

/* Create a file of text that compresses, and that depends only on the seed and size. */
PRINTF(3, 4) void source_file(uint64_t seed, size_t bytes, const char *path_format, ...);

/* Fill "tree" with something of everything that needs no privilege. */
void source_sample(size_t block_bytes, unsigned wide_entries);

/* Pack "tree" with options that are separated by spaces. The caller frees the image. */
struct buf source_pack(const char *options);

struct buf source_load(const char *path);

#endif
