/*
 * fixture.c - mounts the ext server in this process, and compares its tree with what e2fsck and
 * Linux see.
 */
#include "unit/servers/ext/fixture.h"

#include <stdio.h>

#include "base/bytes.h"
#include "base/entry.h"
#include "servers/ext/ext.h"

static struct rig *rig_of(const struct runtime *rt)
{
	return CONTAINER_OF(rt, struct rig, rt);
}

static void *resize(const struct heap *heap, void *ptr, size_t bytes)
{
	return meter_resize(&CONTAINER_OF(heap, struct rig, rt.heap)->meter, ptr, bytes);
}

static struct keel_time now(const struct runtime *rt)
{
	return rig_of(rt)->now;
}

static uint64_t next_random(const struct runtime *rt)
{
	return draw(&rig_of(rt)->seed, UINT64_MAX);
}

int rig_try_mount(struct rig *rig, struct block_device *device)
{
	int rc;

	rig->rt = (struct runtime){ .heap = { resize }, .now = now, .random = next_random };
	if (!rig->now.sec)
		rig->now.sec = 1700000000;
	rig->rt.has_epoch = rig->has_epoch;
	rig->rt.epoch = rig->now.sec;
	rc = (rig->mount ? rig->mount : ext_mount)(&rig->rt, device, &rig->fs, &rig->err);
	if (rc < 0)
		assert_int_equal(rig->meter.live_bytes, 0);
	return rc;
}

int rig_try_unmount(struct rig *rig)
{
	int rc = rig->fs->ops->unmount(rig->fs, &rig->err);

	assert_int_equal(rig->meter.live_bytes, 0);
	return rc;
}

void rig_mount(struct rig *rig, struct block_device *device)
{
	REQUIRE(rig_try_mount(rig, device) == KEEL_OK, "mount: %s", rig->err.message);
}

void rig_unmount(struct rig *rig)
{
	REQUIRE(rig_try_unmount(rig) == KEEL_OK, "unmount: %s", rig->err.message);
}

void rig_begin(struct rig *rig, struct image *image, uint64_t bytes, const char *mke2fs_options)
{
	*rig = (struct rig){ 0 };
	image_format(image, bytes, mke2fs_options);
	rig_mount(rig, &image->device);
}

void rig_end(struct rig *rig, struct image *image)
{
	rig_unmount(rig);
	expect_all_agree(image);
	image_free(image);
}

struct fs_entry rig_find(struct rig *rig, const char *path)
{
	struct span rest = span_str(path), name;
	struct fs_entry entry;

	DO(rig, stat, rig->fs->root, &entry);
	while (path_next(&rest, &name))
		DO(rig, lookup, entry.node, name, &entry);
	return entry;
}

struct fs_usage rig_usage(struct rig *rig)
{
	struct fs_usage usage;

	rig->fs->ops->usage(rig->fs, &usage);
	return usage;
}

struct fs_description rig_describe(struct rig *rig)
{
	struct fs_description description;

	rig->fs->ops->describe(rig->fs, &description);
	return description;
}

fs_node rig_create(struct rig *rig, fs_node dir, uint32_t kind, const char *format, ...)
{
	char name[KEEL_NAME_MAX + 1];
	struct fs_entry entry;
	va_list args;

	va_start(args, format);
	vsnprintf(name, sizeof(name), format, args);
	va_end(args);
	DO(rig, create, dir, span_str(name), &(struct fs_new_node){ .kind = kind }, &entry);
	return entry.node;
}

fs_node rig_create_striped(struct rig *rig, const char *name, uint64_t stride, size_t stripes)
{
	fs_node file = rig_create(rig, rig->fs->root, KEEL_FILE, "%s", name);

	for (size_t i = 0; i < stripes; i++)
		DO(rig, write, file, i * stride, noise(i, CHUNK_BYTES));
	return file;
}

struct first {
	char name[KEEL_NAME_MAX + 1];
	struct fs_entry entry;
};

static bool take_first(void *context, struct span name, const struct fs_entry *entry, uint64_t next)
{
	struct first *first = context;

	if (span_equal(name, span_str("lost+found")))
		return true;
	mem_copy(first->name, name.ptr, name.len);
	first->entry = *entry;
	return false;
}

int rig_empty(struct rig *rig, fs_node dir)
{
	fs_node path[16] = { dir };

	for (size_t depth = 1; depth;) {
		struct first first = { 0 };
		fs_node at = path[depth - 1];
		int rc;

		TRY(CALL(rig, readdir, at, 0, take_first, &first));
		if (!first.name[0]) {
			depth--;
			continue;
		}
		rc = first.entry.stat.kind == KEEL_DIRECTORY
			     ? CALL(rig, rmdir, at, span_str(first.name))
			     : CALL(rig, unlink, at, span_str(first.name));
		if (rc == KEEL_ENOTEMPTY && depth < ARRAY_LEN(path))
			path[depth++] = first.entry.node;
		else
			TRY(rc);
	}
	return KEEL_OK;
}

struct span noise(uint64_t seed, size_t bytes)
{
	static uint8_t data[4 * MIB];

	REQUIRE(bytes <= sizeof(data), "too much noise");
	for (size_t at = 0; at < bytes; at += 8)
		store_le64(data + at, draw(&seed, UINT64_MAX) | 0x0101010101010101);
	return span_of(data, bytes);
}

void rig_snapshot(struct rig *rig, struct snapshot *snapshot)
{
	REQUIRE(snapshot_of_server(snapshot, rig->fs, rig->fs->root, &rig->err) == KEEL_OK,
		"%s: %s", rig->err.path, rig->err.message);
}

void rig_expect(struct rig *rig, struct snapshot *want)
{
	CLEANUP(snapshot_free) struct snapshot got = { .contents_only = want->contents_only };

	rig_snapshot(rig, &got);
	snapshot_require_equal(want, &got, "keel, while mounted");
}

void snapshot_of_image(struct snapshot *snapshot, struct image *image)
{
	bool read_only = image->device.read_only;
	struct rig rig = { 0 };

	image->device.read_only = true;
	rig_mount(&rig, &image->device);
	rig_snapshot(&rig, snapshot);
	rig_unmount(&rig);
	image->device.read_only = read_only;
}

void expect_from_keel(struct image *image, struct snapshot *want)
{
	CLEANUP(snapshot_free) struct snapshot got = { .contents_only = want->contents_only };

	snapshot_of_image(&got, image);
	snapshot_require_equal(want, &got, "keel");
}

void expect_from_linux(const struct image *image, struct snapshot *want)
{
	CLEANUP(snapshot_free) struct snapshot got = { .contents_only = want->contents_only };

	if (!linux_can_mount())
		return;
	linux_mount(image, "");
	snapshot_of_host(&got, LINUX_MOUNT);
	linux_unmount();
	snapshot_require_equal(want, &got, "Linux");
}

void expect_from_all(struct image *image, struct snapshot *want)
{
	image_check(image);
	expect_from_keel(image, want);
	expect_from_linux(image, want);
}

void expect_all_agree(struct image *image)
{
	CLEANUP(snapshot_free) struct snapshot want = { 0 };

	image_check(image);
	snapshot_of_image(&want, image);
	expect_from_linux(image, &want);
}
