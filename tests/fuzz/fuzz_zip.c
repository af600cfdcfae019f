/* fuzz_zip.c - fuzzes opening a zip file, and reading its members. */
#include "archive/zip/zip.h"
#include "fuzz/bounded_walk.h"
#include "fuzz/fuzz.h"
#include "unit/archive/memory_input.h"

int fuzz(struct span input, struct keel_error *err)
{
	const struct index_options options = { .first_node = 1 };
	const struct memory_source memory = memory_source_of(input);
	struct fs_description description = { .format = "zip" };
	CLEANUP(index_drop) struct index *index = NULL;
	CLEANUP(zip_drop) struct zip *zip = NULL;
	struct filesystem *fs;
	uint64_t digest;
	bool is_zip;
	int rc;

	assert_ok(zip_probe(&memory.source, &is_zip, err));
	assert_ok(index_new(&options, &index, err));
	TRY(zip_open(&memory.source, index, &zip, err));
	assert_true(is_zip);
	zip_features(zip, description.features, sizeof(description.features));
	TRY(index_mount(index, zip_data(zip), &description, &fs, err));
	index = NULL;
	rc = bounded_walk(fs, &digest, err);
	assert_ok(fs->ops->unmount(fs, NULL));
	return rc;
}
