/* raw_volume.c - passes reads and writes of the one file to the device, and reports its holes. */
#include "servers/raw_volume.h"

#include "base/text.h"
#include "block/byte_io.h"

enum { ROOT_NODE = 1, FILE_NODE };

/* Reading a short hole costs less than a request for the run after it. */
#define SHORT_HOLE_BYTES ((uint64_t)64 << 10)
#define LONG_RUN_BYTES ((uint64_t)1 << 20)

struct raw_volume {
	struct filesystem fs;
	const struct runtime *rt;
	struct block_device *device;
	struct span name;
	bool sequential;
	/* The last search, since the end of a long hole or run is costly to find. */
	struct {
		uint64_t from, start, end;
	} found;
};

static struct raw_volume *volume_of(struct filesystem *fs)
{
	return CONTAINER_OF(fs, struct raw_volume, fs);
}

static int check_kind(fs_node node, fs_node wanted, struct keel_error *err)
{
	if (node == wanted)
		return KEEL_OK;
	return FAIL_PLAIN(err, node == ROOT_NODE   ? KEEL_EISDIR
			       : node == FILE_NODE ? KEEL_ENOTDIR
						   : KEEL_ENOENT);
}

static int raw_stat(struct filesystem *fs, fs_node node, struct fs_entry *out,
		    struct keel_error *err)
{
	*out = (struct fs_entry){ node, .stat = { .inode = node, .links = 1 } };
	if (node == ROOT_NODE) {
		out->stat.kind = KEEL_DIRECTORY;
		out->stat.mode = 0555;
		return KEEL_OK;
	}
	out->stat.kind = KEEL_FILE;
	out->stat.mode = 0444;
	out->stat.flags = KEEL_STAT_SPARSE;
	out->stat.size_bytes = volume_of(fs)->device->size_bytes;
	return check_kind(node, FILE_NODE, err);
}

static int raw_lookup(struct filesystem *fs, fs_node dir, struct span name, struct fs_entry *out,
		      struct keel_error *err)
{
	TRY(check_kind(dir, ROOT_NODE, err));
	if (!span_equal(name, volume_of(fs)->name))
		return FAIL_PLAIN(err, KEEL_ENOENT);
	return raw_stat(fs, FILE_NODE, out, err);
}

static int raw_readdir(struct filesystem *fs, fs_node dir, uint64_t cursor, fs_emit_fn *emit,
		       void *context, struct keel_error *err)
{
	struct fs_entry entry;

	TRY(raw_lookup(fs, dir, volume_of(fs)->name, &entry, err));
	if (!cursor)
		emit(context, volume_of(fs)->name, &entry, 1);
	return KEEL_OK;
}

static int raw_read(struct filesystem *fs, fs_node node, uint64_t offset, void *data, size_t bytes,
		    size_t *got, struct keel_error *err)
{
	struct block_device *device = volume_of(fs)->device;

	TRY(check_kind(node, FILE_NODE, err));
	*got = offset < device->size_bytes ? (size_t)MIN(bytes, device->size_bytes - offset) : 0;
	return block_read_bytes(device, offset, data, *got, err);
}

/* Find the next run, with those that follow it closely. */
static int find_run(struct block_device *device, uint64_t at, uint64_t *start, uint64_t *end,
		    struct keel_error *err)
{
	TRY(block_next_data(device, at, device->size_bytes, start, end, err));
	while (*end - *start < LONG_RUN_BYTES && *end < device->size_bytes) {
		uint64_t limit = MIN(*end + SHORT_HOLE_BYTES, device->size_bytes);
		uint64_t next_start, next_end;

		TRY(block_next_data(device, *end, limit, &next_start, &next_end, err));
		if (next_start == next_end)
			break;
		*end = next_end;
	}
	return KEEL_OK;
}

static int raw_next_data(struct filesystem *fs, fs_node node, uint64_t offset, uint64_t *start,
			 uint64_t *end, struct keel_error *err)
{
	struct raw_volume *volume = volume_of(fs);

	TRY(check_kind(node, FILE_NODE, err));
	if (offset < volume->found.from || offset >= volume->found.end) {
		TRY(find_run(volume->device, offset, start, end, err));
		volume->found.from = offset;
		volume->found.start = *start;
		volume->found.end = *end;
	}
	*end = volume->found.end;
	*start = MIN(MAX(volume->found.start, offset), *end);
	return KEEL_OK;
}

static int raw_write(struct filesystem *fs, fs_node node, uint64_t offset, struct span data,
		     struct keel_error *err)
{
	struct raw_volume *volume = volume_of(fs);

	TRY(check_kind(node, FILE_NODE, err));
	mem_zero(&volume->found, sizeof(volume->found));
	return block_write_bytes(volume->device, offset, data, err);
}

static int raw_fsync(struct filesystem *fs, fs_node node, struct keel_error *err)
{
	struct block_device *device = volume_of(fs)->device;

	return device->read_only ? KEEL_OK : device->ops->flush(device, err);
}

static int raw_readlink(struct filesystem *fs, fs_node node, struct buf *out,
			struct keel_error *err)
{
	return kind_check_symlink(KEEL_FILE, err);
}

static int raw_get_xattrs(struct filesystem *fs, fs_node node, struct buf *out,
			  struct keel_error *err)
{
	return KEEL_OK;
}

static void raw_usage(struct filesystem *fs, struct fs_usage *out)
{
	*out = (struct fs_usage){ BLOCK_MAX_BYTES, .total_bytes = volume_of(fs)->device->size_bytes,
				  .total_inodes = 2 };
}

static void raw_describe(struct filesystem *fs, struct fs_description *out)
{
	text_format(out->format, sizeof(out->format), "raw");
	text_format(out->read_only, sizeof(out->read_only), "it has no names to change");
	out->traits.flags = volume_of(fs)->sequential ? FS_TRAIT_SEQUENTIAL : 0;
}

static int raw_unmount(struct filesystem *fs, struct keel_error *err)
{
	int rc = raw_fsync(fs, FILE_NODE, err);

	heap_free(&volume_of(fs)->rt->heap, volume_of(fs));
	return rc;
}

int raw_volume_mount(const struct runtime *rt, struct block_device *device, const char *name,
		     bool sequential, struct filesystem **out, struct keel_error *err)
{
	static const struct filesystem_ops ops = {
		.stat = raw_stat,
		.lookup = raw_lookup,
		.readdir = raw_readdir,
		.read = raw_read,
		.next_data = raw_next_data,
		.readlink = raw_readlink,
		.get_xattrs = raw_get_xattrs,
		.usage = raw_usage,
		.describe = raw_describe,
		.unmount = raw_unmount,
		.write = raw_write,
		.fsync = raw_fsync,
	};
	struct raw_volume *volume = HEAP_NEW(&rt->heap, struct raw_volume);

	if (!volume)
		return FAIL_MEMORY(err);
	*volume = (struct raw_volume){
		{ &ops, ROOT_NODE }, rt, device, span_str(name), .sequential = sequential
	};
	*out = &volume->fs;
	return KEEL_OK;
}
