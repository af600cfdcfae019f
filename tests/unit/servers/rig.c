/* rig.c - a read-only server in this process, on a heap and a device that count and fail. */
#include "unit/servers/rig.h"

#include "base/entry.h"
#include "block/decoder.h"
#include "linux/sys/runtime.h"
#include "support/unit.h"

filesystem_mount_fn RIG_MOUNT;

static size_t unpacked;

__typeof__(block_decode) real_unpack __asm__("__real_block_decode");
__typeof__(block_decode) counted_unpack __asm__("__wrap_block_decode");

int counted_unpack(struct block_decoder *decoder, enum block_compression compression,
		   struct span in, uint8_t *to, size_t room, size_t *got)
{
	unpacked++;
	return real_unpack(decoder, compression, in, to, room, got);
}

size_t rig_unpacked(void)
{
	return unpacked;
}

static void *counted_resize(const struct heap *heap, void *ptr, size_t bytes)
{
	return meter_resize(&CONTAINER_OF(heap, struct rig, rt.heap)->meter, ptr, bytes);
}

/* A read that fails has already spoiled the buffer, as a real one may have. */
static int counted_read(struct block_device *device, uint64_t first, size_t count, void *data,
			struct keel_error *err)
{
	struct rig *rig = CONTAINER_OF(device, struct rig, device);
	size_t at = first * device->block_bytes, bytes = count * device->block_bytes;

	REQUIRE(count && first < device->block_count && count <= device->block_count - first,
		"the server read outside its device");
	mem_zero(data, bytes);
	if (++rig->reads == rig->fail_read)
		return FAIL_PLAIN(err, KEEL_EIO);
	mem_copy(data, rig->image.ptr + at, MIN(bytes, rig->image.len - at));
	return KEEL_OK;
}

static uint64_t fixed_random(const struct runtime *rt)
{
	return 1;
}

int rig_mount(struct rig *rig)
{
	static const struct block_ops ops = { .read = counted_read };
	uint32_t sector_bytes = rig->sector_bytes ? rig->sector_bytes : 512;
	int rc;

	rig->rt = (struct runtime){ .heap = { counted_resize }, .random = fixed_random };
	rig->device = (struct block_device){
		.ops = &ops,
		.block_bytes = sector_bytes,
		.block_count = (rig->image.len + sector_bytes - 1) / sector_bytes,
		.size_bytes = rig->image.len,
		.read_only = true,
	};
	rc = RIG_MOUNT(&rig->rt, &rig->device, &rig->fs, &rig->err);
	if (rc < 0)
		assert_int_equal(rig->meter.live_bytes, 0);
	return rc;
}

void rig_unmount(struct rig *rig)
{
	assert_ok(rig->fs->ops->unmount(rig->fs, &rig->err));
	assert_int_equal(rig->meter.live_bytes, 0);
}

struct fs_entry rig_find(struct rig *rig, const char *path)
{
	struct fs_entry entry = { .node = rig->fs->root };
	struct span rest = span_str(path), name;

	while (path_next(&rest, &name))
		REQUIRE(CALL(rig, lookup, entry.node, name, &entry) == KEEL_OK, "%s: %s", path,
			rig->err.message);
	return entry;
}

static bool take_entry(void *context, struct span name, const struct fs_entry *entry, uint64_t next)
{
	struct named_entry named = { .entry = *entry, .next = next };
	struct listing *listing = context;

	REQUIRE(name_is_valid(name), "the server listed \"%.*s\"", SPAN_ARG(name));
	if (!listing->room)
		return false;
	listing->room--;
	mem_copy(named.name, name.ptr, name.len);
	REQUIRE(VEC_PUSH(HOST_HEAP, &listing->entries, named), "out of memory");
	return true;
}

int rig_list(struct rig *rig, fs_node dir, uint64_t cursor, size_t room, struct listing *out)
{
	out->room = room;
	return CALL(rig, readdir, dir, cursor, take_entry, out);
}

void listing_free(struct listing *listing)
{
	VEC_FREE(HOST_HEAP, &listing->entries);
}
