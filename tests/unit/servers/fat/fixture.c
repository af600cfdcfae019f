/* fixture.c - makes FAT volumes, and compares keel's view of one with fsck.fat's and mcopy's. */
#include "unit/servers/fat/fixture.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "base/bytes.h"

const struct recipe fat12 = { 720, "-F 12 -s 1 -r 64" };
const struct recipe fat16 = { 2200, "-F 16 -s 1" };
const struct recipe fat32 = { 34000, "-F 32 -s 1" };

int fat_setup(void **state)
{
	int rc = images_setup(state);

	setenv("LC_ALL", "C.UTF-8", 1);
	setenv("TZ", "UTC", 1);
	setenv("MTOOLS_SKIP_CHECK", "1", 1);
	return rc;
}

void fat_format(struct image *image, struct recipe recipe)
{
	image_create(image, recipe.kibibytes << 10);
	REQUIRE(run_tool("mkfs.fat --invariant %s %s", recipe.options, image->path) == 0,
		"mkfs.fat %s: %s", recipe.options, tool_output());
}

struct layout layout_of(const struct image *image)
{
	uint8_t boot[SECTOR_BYTES];
	struct layout layout;

	image_read(image, 0, boot, sizeof(boot));
	assert_ok(fat_boot_parse(boot, &layout, NULL));
	return layout;
}

void fat_begin(struct rig *rig, struct image *image, struct recipe recipe)
{
	*rig = FAT_RIG;
	fat_format(image, recipe);
	rig_mount(rig, &image->device);
}

void fat_end(struct rig *rig, struct image *image)
{
	rig_unmount(rig);
	expect_tools_agree(image);
	image_free(image);
}

const char *mtype(const struct image *image, const char *path)
{
	MTOOL(image, "mtype", path);
	return tool_output();
}

void put_host_file(const char *path, struct span data)
{
	FILE *file = fopen(path, "we");

	REQUIRE(file, "%s: %s", path, strerror(errno));
	assert_int_equal(data.len ? fwrite(data.ptr, 1, data.len, file) : 0, data.len);
	MUST(fclose(file));
}

/* fsck.fat does not compare the bytes after the last entry. */
static void expect_no_anchor(const struct image *image)
{
	struct layout layout = layout_of(image);
	uint8_t first[SECTOR_BYTES], last[SECTOR_BYTES];

	image_read(image, fat_copy_at(&layout, 1) - SECTOR_BYTES, first, SECTOR_BYTES);
	image_read(image, layout.root_at - SECTOR_BYTES, last, SECTOR_BYTES);
	assert_memory_equal(first, last, SECTOR_BYTES);
}

void expect_fsck_silent(const struct image *image)
{
	int status = run_tool("fsck.fat -n %s", image->path);
	size_t lines = 0;

	for (const char *at = tool_output(); (at = strchr(at, '\n')); at++)
		lines++;
	/* Its version and a summary. */
	REQUIRE(status == 0 && lines == 2, "fsck.fat gave %d:\n%.3000s", status, tool_output());
	expect_no_anchor(image);
}

int read_with_keel(struct image *image, struct snapshot *out, struct keel_error *err)
{
	struct rig rig = FAT_RIG;
	int rc;

	*out = (struct snapshot){ .contents_only = true };
	image->device.read_only = true;
	rc = rig_try_mount(&rig, &image->device);
	*err = rig.err;
	if (rc == KEEL_OK) {
		rc = snapshot_of_server(out, rig.fs, rig.fs->root, err);
		rig_unmount(&rig);
	}
	image->device.read_only = false;
	return rc;
}

uint64_t digest_by_keel(struct image *image)
{
	CLEANUP(snapshot_free) struct snapshot snapshot;
	struct keel_error err;

	REQUIRE(read_with_keel(image, &snapshot, &err) == KEEL_OK, "%s", err.message);
	return snapshot_digest(&snapshot);
}

uint64_t rig_digest(struct rig *rig)
{
	CLEANUP(snapshot_free) struct snapshot snapshot = { .contents_only = true };

	rig_snapshot(rig, &snapshot);
	return snapshot_digest(&snapshot);
}

void read_with_mtools(const struct image *image, struct snapshot *out)
{
	*out = (struct snapshot){ .contents_only = true };
	MUST(mkdir("copied", 0755));
	MTOOL(image, "mcopy", "-s", "::/", "copied");
	snapshot_of_host(out, "copied");
	MUST_RUN("rm", "-r", "copied");
}

void expect_tools_agree(struct image *image)
{
	CLEANUP(snapshot_free) struct snapshot theirs = { 0 };
	CLEANUP(snapshot_free) struct snapshot ours = { 0 };
	struct keel_error err;

	expect_fsck_silent(image);
	read_with_mtools(image, &theirs);
	REQUIRE(read_with_keel(image, &ours, &err) == KEEL_OK, "%s", err.message);
	snapshot_require_equal(&theirs, &ours, "mcopy and keel");
}

fs_node rig_put(struct rig *rig, fs_node dir, const char *name, struct span data)
{
	fs_node file = rig_create(rig, dir, KEEL_FILE, "%s", name);

	DO(rig, write, file, 0, data);
	return file;
}

void expect_data(struct rig *rig, fs_node node, struct span want)
{
	uint8_t *data = malloc(want.len + 1);
	size_t got;

	DO(rig, read, node, 0, data, want.len + 1, &got);
	assert_int_equal(got, want.len);
	REQUIRE(mem_compare(data, want.ptr, got) == 0, "the data differs");
	free(data);
}

int try_create(struct rig *rig, fs_node dir, uint32_t kind, const char *name)
{
	struct fs_entry entry;

	return CALL(rig, create, dir, span_str(name), &(struct fs_new_node){ .kind = kind },
		    &entry);
}

static bool add_name(void *context, struct span name, const struct fs_entry *entry, uint64_t next)
{
	buf_put(context, name);
	buf_u8(context, '/');
	return true;
}

const char *names_in(struct rig *rig, fs_node dir)
{
	static char text[4096];
	struct buf names = buf_fixed(text, sizeof(text));

	DO(rig, readdir, dir, 0, add_name, &names);
	REQUIRE(buf_str(&names), "too many names");
	return text;
}

int64_t image_find(const struct image *image, const char *bytes)
{
	static uint8_t start[2 * MIB];
	size_t len = MIN(sizeof(start), image->device.size_bytes);
	const uint8_t *found;

	image_read(image, 0, start, len);
	found = memmem(start, len, bytes, strlen(bytes));
	return found ? found - start : -1;
}

void set_fat_entry(const struct image *image, uint32_t cluster, uint32_t value)
{
	struct layout layout = layout_of(image);
	uint8_t bytes[4];

	store_le32(bytes, value);
	for (uint32_t copy = 0; copy < layout.fat_count; copy++)
		image_write(image, fat_copy_at(&layout, copy) + (uint64_t)cluster * layout.bits / 8,
			    span_of(bytes, layout.bits / 8));
}
