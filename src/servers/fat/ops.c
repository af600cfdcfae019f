/* ops.c - FAT's table of struct filesystem_ops. Each operation that writes runs as one change. */
#include "servers/fat/ops.h"

#include "base/text.h"
#include "servers/fat/alloc.h"
#include "servers/fat/commit.h"
#include "servers/fat/file.h"
#include "servers/fat/namei.h"
#include "servers/fat/table.h"
#include "servers/fat/timestamp.h"

enum { COMMIT_MS = 5000 }; /* the longest that a change waits to become durable */
enum { CACHE_BYTES = 24 << 20, MAX_BLOCK_BYTES = 64 << 10, SMALLEST_SPLIT_BYTES = 1024 };

/* Between requests nothing points into the caches, except for a group's undo. */
static struct volume *enter(struct filesystem *fs, struct keel_error *err)
{
	struct volume *vol = CONTAINER_OF(fs, struct volume, fs);

	vol->err = err;
	if (vol->cached_bytes > CACHE_BYTES && !vol->grouped) {
		fat_dirs_trim(vol);
		fat_files_trim(vol, false);
		vol->cached_bytes = 0;
	}
	return vol;
}

static int get_file(struct volume *vol, fs_node node, struct inode *out)
{
	TRY(fat_inode_get(vol, node, out));
	return inode_is_dir(out) ? FAIL_PLAIN(vol->err, KEEL_EISDIR) : KEEL_OK;
}

static int op_stat(struct filesystem *fs, fs_node node, struct fs_entry *out,
		   struct keel_error *err)
{
	struct volume *vol = enter(fs, err);
	struct inode inode;

	TRY(fat_inode_get(vol, node, &inode));
	fat_inode_describe(vol, &inode, out);
	return KEEL_OK;
}

static int op_lookup(struct filesystem *fs, fs_node dir, struct span name, struct fs_entry *out,
		     struct keel_error *err)
{
	struct volume *vol = enter(fs, err);
	struct inode inode;

	TRY(fat_lookup(vol, (struct dentry){ dir, name }, &inode));
	fat_inode_describe(vol, &inode, out);
	return KEEL_OK;
}

static int op_readdir(struct filesystem *fs, fs_node dir, uint64_t cursor, fs_emit_fn *emit,
		      void *context, struct keel_error *err)
{
	return fat_readdir(enter(fs, err), dir, cursor, emit, context);
}

static int op_read(struct filesystem *fs, fs_node node, uint64_t offset, void *data, size_t bytes,
		   size_t *got, struct keel_error *err)
{
	struct volume *vol = enter(fs, err);
	struct inode inode;
	uint64_t size_bytes;

	TRY(get_file(vol, node, &inode));
	size_bytes = entry_size(inode.entry);
	*got = offset < size_bytes ? (size_t)MIN(bytes, size_bytes - offset) : 0;
	return *got ? fat_file_read(vol, &inode, offset, data, *got) : KEEL_OK;
}

static int op_next_data(struct filesystem *fs, fs_node node, uint64_t offset, uint64_t *start,
			uint64_t *end, struct keel_error *err)
{
	struct inode inode;

	TRY(get_file(enter(fs, err), node, &inode));
	*end = entry_size(inode.entry);
	*start = MIN(offset, *end);
	return KEEL_OK;
}

static int op_readlink(struct filesystem *fs, fs_node node, struct buf *out, struct keel_error *err)
{
	struct inode inode;

	TRY(fat_inode_get(enter(fs, err), node, &inode));
	return kind_check_symlink(inode_is_dir(&inode) ? KEEL_DIRECTORY : KEEL_FILE, err);
}

static int op_get_xattrs(struct filesystem *fs, fs_node node, struct buf *out,
			 struct keel_error *err)
{
	struct inode inode;

	return fat_inode_get(enter(fs, err), node, &inode);
}

static void op_usage(struct filesystem *fs, struct fs_usage *out)
{
	struct volume *vol = enter(fs, NULL);
	uint64_t cluster_bytes = vol->layout.cluster_bytes;

	if (!vol->knows_free_entries)
		vol->knows_free_entries = fat_table_estimate_free(vol) == KEEL_OK;
	*out = (struct fs_usage){
		.block_bytes = (uint32_t)MIN(cluster_bytes, MAX_BLOCK_BYTES),
		.total_bytes = (vol->layout.cluster_end - FIRST_CLUSTER) * cluster_bytes,
		.free_bytes = vol->writable ? fat_writable_bytes(vol)
					    : vol->live.free_entries * cluster_bytes,
	};
}

/* The root's capacity, less the slots that hold no name of an entry and are never reused. */
static uint32_t root_slots_for_names(struct volume *vol)
{
	uint32_t count = 0;
	struct dir *root;

	if (fat_dir_get(vol, vol->layout.root_cluster, &root) < 0)
		return 0;
	for (uint32_t slot = 0; slot < root->end; slot++) {
		const uint8_t *bytes = root->slots[slot];

		count += !slot_is_free(bytes) && !slot_is_long_name(bytes) && !slot_is_entry(bytes);
	}
	return fat_dir_capacity(vol, root) - count;
}

static void op_describe(struct filesystem *fs, struct fs_description *out)
{
	struct volume *vol = enter(fs, NULL);
	const struct layout *layout = &vol->layout;

	*out = (struct fs_description){
		.defers_commits = true,
		.log_state = (uint8_t)block_log_state(vol->log),
		.needs_sweep = block_log_found_anchor(vol->log),
		.traits = { .flags = FS_TRAIT_WRITABLE | FS_TRAIT_IGNORES_CASE |
				     FS_TRAIT_DOS_NAMES | FS_TRAIT_TRANSIENT_INODES |
				     FS_TRAIT_LOCAL_TIMES | FS_TRAIT_TIMELESS_ROOT,
			    .times = fat_time_range(vol->rt),
			    .max_file_bytes = MAX_FILE_BYTES,
			    .root_slots = root_slots_for_names(vol),
			    .dir_slots = MAX_DIR_SLOTS - 2 },
	};
	text_format(out->format, sizeof(out->format), "FAT%u", layout->bits);
	text_format(out->features, sizeof(out->features), "sector=%u cluster=%u fats=%u%s%s",
		    layout->sector_bytes, layout->cluster_bytes, layout->fat_count,
		    layout->is_mirrored ? "" : " unmirrored", vol->is_dirty ? " dirty" : "");
	text_format(out->read_only, sizeof(out->read_only), "%s", vol->read_only);
}

static int op_unmount(struct filesystem *fs, struct keel_error *err)
{
	return fat_unmount(enter(fs, err));
}

static int op_open(struct filesystem *fs, fs_node node, struct keel_error *err)
{
	return fat_inode_open(enter(fs, err), node);
}

static int op_close(struct filesystem *fs, fs_node node, struct keel_error *err)
{
	struct volume *vol = enter(fs, err);

	if (!vol->writable || vol->aborted.code)
		return KEEL_OK;
	RETURN_CHANGE(vol, fat_inode_close(vol, node));
}

static int op_create(struct filesystem *fs, fs_node dir, struct span name,
		     const struct fs_new_node *node, struct fs_entry *out, struct keel_error *err)
{
	struct volume *vol = enter(fs, err);

	RETURN_CHANGE(vol, fat_create(vol, (struct dentry){ dir, name }, node, out));
}

static int write_to(struct volume *vol, fs_node node, uint64_t offset, struct span data)
{
	struct inode inode;

	TRY(get_file(vol, node, &inode));
	return fat_file_write(vol, &inode, offset, data);
}

static int write_at_once(struct volume *vol, fs_node node, uint64_t offset, struct span data)
{
	RETURN_CHANGE(vol, write_to(vol, node, offset, data));
}

/* A nearly full volume cannot log a large overwrite. That is then committed a part at a time. */
static int op_write(struct filesystem *fs, fs_node node, uint64_t offset, struct span data,
		    struct keel_error *err)
{
	struct volume *vol = enter(fs, err);
	size_t part_bytes = data.len;

	do {
		struct span part = span_of(data.ptr, MIN(part_bytes, data.len));
		int rc = write_at_once(vol, node, offset, part);

		if (rc == KEEL_ENOSPC && vol->log_was_full && !vol->grouped && !vol->deferred &&
		    part.len > SMALLEST_SPLIT_BYTES) {
			part_bytes = part.len / 2;
			continue;
		}
		TRY(rc);
		offset += part.len;
		data = span_after(data, part.len);
	} while (data.len);
	return KEEL_OK;
}

static int resize(struct volume *vol, fs_node node, uint64_t size_bytes)
{
	struct inode inode;

	TRY(get_file(vol, node, &inode));
	return fat_file_truncate(vol, &inode, size_bytes);
}

static int op_truncate(struct filesystem *fs, fs_node node, uint64_t size_bytes,
		       struct keel_error *err)
{
	struct volume *vol = enter(fs, err);

	RETURN_CHANGE(vol, resize(vol, node, size_bytes));
}

static int reserve(struct volume *vol, fs_node node, enum fs_fallocate how, uint64_t end)
{
	struct inode inode;

	TRY(get_file(vol, node, &inode));
	if (fs_fallocate_zeroes(how))
		return FAIL(vol->err, KEEL_ENOTSUP, "FAT cannot zero a range or punch a hole");
	if (end <= entry_size(inode.entry))
		return KEEL_OK;
	if (!fs_fallocate_grows(how))
		return FAIL(vol->err, KEEL_ENOTSUP, "FAT cannot keep space past the end of a file");
	return fat_file_truncate(vol, &inode, end);
}

static int op_fallocate(struct filesystem *fs, fs_node node, enum fs_fallocate how, uint64_t offset,
			uint64_t bytes, struct keel_error *err)
{
	struct volume *vol = enter(fs, err);

	RETURN_CHANGE(vol, reserve(vol, node, how, offset + bytes));
}

static int set_attrs(struct volume *vol, fs_node node, const struct attrs *attrs)
{
	struct inode inode;

	TRY(fat_inode_get(vol, node, &inode));
	TRY(fat_attrs_apply(vol, &inode, attrs));
	return fat_inode_store(vol, &inode);
}

static int op_set_attrs(struct filesystem *fs, fs_node node, const struct attrs *attrs,
			struct keel_error *err)
{
	struct volume *vol = enter(fs, err);

	RETURN_CHANGE(vol, set_attrs(vol, node, attrs));
}

static int set_atime(struct volume *vol, fs_node node, struct keel_time time)
{
	struct inode inode;

	TRY(fat_inode_get(vol, node, &inode));
	fat_inode_set_atime(vol, &inode, time);
	return fat_inode_store(vol, &inode);
}

static int op_set_atime(struct filesystem *fs, fs_node node, struct keel_time time,
			struct keel_error *err)
{
	struct volume *vol = enter(fs, err);

	RETURN_CHANGE(vol, set_atime(vol, node, time));
}

static int op_link(struct filesystem *fs, fs_node node, fs_node dir, struct span name,
		   struct keel_error *err)
{
	return FAIL(err, KEEL_EPERM, "FAT cannot hold a hard link");
}

static int op_unlink(struct filesystem *fs, fs_node dir, struct span name, struct keel_error *err)
{
	struct volume *vol = enter(fs, err);

	RETURN_CHANGE(vol, fat_remove(vol, (struct dentry){ dir, name }, false));
}

static int op_rmdir(struct filesystem *fs, fs_node dir, struct span name, struct keel_error *err)
{
	struct volume *vol = enter(fs, err);

	RETURN_CHANGE(vol, fat_remove(vol, (struct dentry){ dir, name }, true));
}

static int op_rename(struct filesystem *fs, fs_node from_dir, struct span from_name, fs_node to_dir,
		     struct span to_name, enum fs_rename how, struct keel_error *err)
{
	struct volume *vol = enter(fs, err);
	struct dentry from = { from_dir, from_name }, to = { to_dir, to_name };

	RETURN_CHANGE(vol, fat_rename(vol, from, to, how));
}

static int op_fsync(struct filesystem *fs, fs_node node, struct keel_error *err)
{
	return fat_sync(enter(fs, err));
}

static int op_group_begin(struct filesystem *fs, struct keel_error *err)
{
	return fat_group_begin(enter(fs, err));
}

static int op_group_end(struct filesystem *fs, bool keep, struct keel_error *err)
{
	return fat_group_end(enter(fs, err), keep);
}

static int op_defer_commit(struct filesystem *fs, struct keel_error *err)
{
	return fat_defer_commit(enter(fs, err));
}

static int op_resume_commits(struct filesystem *fs, struct keel_error *err)
{
	return fat_resume_commits(enter(fs, err));
}

static void op_tick(struct filesystem *fs)
{
	struct keel_error err;
	struct volume *vol = enter(fs, &err);

	/* A failure aborts the volume, which the next write reports. */
	if (!vol->deferred && ++vol->ticks >= COMMIT_MS / FILESYSTEM_TICK_MS)
		IGNORE(fat_sync(vol));
	vol->err = NULL;
}

const struct filesystem_ops fat_ops = {
	.stat = op_stat,
	.lookup = op_lookup,
	.readdir = op_readdir,
	.read = op_read,
	.next_data = op_next_data,
	.readlink = op_readlink,
	.get_xattrs = op_get_xattrs,
	.usage = op_usage,
	.describe = op_describe,
	.unmount = op_unmount,
	.open = op_open,
	.close = op_close,
	.create = op_create,
	.write = op_write,
	.truncate = op_truncate,
	.set_attrs = op_set_attrs,
	.link = op_link,
	.unlink = op_unlink,
	.rmdir = op_rmdir,
	.rename = op_rename,
	.fsync = op_fsync,
	.set_atime = op_set_atime,
	.fallocate = op_fallocate,
	.group_begin = op_group_begin,
	.group_end = op_group_end,
	.defer_commit = op_defer_commit,
	.resume_commits = op_resume_commits,
	.tick = op_tick,
};
