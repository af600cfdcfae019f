/*
 * test_imagestore_replies.c - tests that a server with no memory for a longer reply still reports
 * exactly which requests it carried out.
 */
#include <stdio.h>

#include "unit/imagestore/inprocess_store.h"

enum { FILES = 100 };

static void *never_grow(const struct heap *heap, void *ptr, size_t bytes)
{
	if (!bytes)
		free(ptr);
	return NULL;
}

static void create_many(enum fs_run how, int want, size_t want_files)
{
	static const struct heap spent = { never_grow };
	static struct fs_call calls[FILES];
	static char names[FILES][8];
	struct inprocess inprocess;
	struct image image;
	uint64_t inodes;
	size_t done;

	image_format(&image, 3 * MIB, "-t ext4 -b 1024");
	inprocess_mount(&inprocess, &image.device, 1);
	inodes = rig_usage(&inprocess.rig).free_inodes;
	for (size_t i = 0; i < FILES; i++) {
		snprintf(names[i], sizeof(names[i]), "%zu", i);
		calls[i].request =
			(struct fs_request){ FS_CREATE, inprocess.link.root, span_str(names[i]),
					     .made.kind = KEEL_FILE };
	}
	inprocess.server.reply.heap = &spent;
	assert_status(fs_client_run(&inprocess.client, calls, FILES, how, &done, NULL), want);
	assert_int_equal(inodes - rig_usage(&inprocess.rig).free_inodes, want_files);
	inprocess_unmount(&inprocess);
	image_free(&image);
}

static void test_a_batch_is_answered_in_parts(void **state)
{
	create_many(FS_RUN_ALL, KEEL_OK, FILES);
}

static void test_a_group_is_undone(void **state)
{
	create_many(FS_RUN_GROUP, KEEL_ENOMEM, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_batch_is_answered_in_parts),
		cmocka_unit_test(test_a_group_is_undone),
	};

	return cmocka_run_group_tests(tests, images_setup, images_teardown);
}
