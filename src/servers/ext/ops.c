/*
 * ops.c - ext's table of struct filesystem_ops. Each operation that writes runs in one handle, or
 * in several if its size is unbounded.
 */
#include "servers/ext/ops.h"

#include "base/text.h"
#include "servers/ext/alloc.h"
#include "servers/ext/dir.h"
#include "servers/ext/fallocate.h"
#include "servers/ext/file.h"
#include "servers/ext/handle.h"
#include "servers/ext/namei.h"
#include "servers/ext/orphan.h"
#include "servers/ext/resize.h"
#include "servers/ext/super.h"
#include "servers/ext/xattr.h"

enum { COMMIT_MS = 5000 }; /* the longest that a change waits to become durable, as on Linux */

static struct volume *enter(struct filesystem *fs, struct keel_error *err)
{
	struct volume *vol = CONTAINER_OF(fs, struct volume, fs);

	vol->err = err;
	return vol;
}

static int get_dir(struct volume *vol, fs_node node, struct inode *out)
{
	TRY(ext_inode_get(vol, node, out));
	return ext_dir_check(vol, out);
}

static int get_file(struct volume *vol, fs_node node, struct inode *out)
{
	TRY(ext_inode_get(vol, node, out));
	return kind_check_file(out->kind, vol->err);
}

static int op_stat(struct filesystem *fs, fs_node node, struct fs_entry *out,
		   struct keel_error *err)
{
	struct volume *vol = enter(fs, err);
	struct inode inode;

	TRY(ext_inode_get(vol, node, &inode));
	ext_inode_describe(vol, &inode, out);
	return KEEL_OK;
}

static int op_lookup(struct filesystem *fs, fs_node dir, struct span name, struct fs_entry *out,
		     struct keel_error *err)
{
	struct volume *vol = enter(fs, err);
	struct inode inode;
	struct slot slot = { 0 };

	TRY(get_dir(vol, dir, &inode));
	if (inode.links)
		TRY(ext_dir_find(vol, &inode, name, &slot));
	if (!slot.inode)
		return FAIL_PLAIN(err, KEEL_ENOENT);
	TRY(ext_inode_follow(vol, slot.inode, &inode));
	ext_inode_describe(vol, &inode, out);
	return KEEL_OK;
}

static int op_readdir(struct filesystem *fs, fs_node dir, uint64_t cursor, fs_emit_fn *emit,
		      void *context, struct keel_error *err)
{
	struct volume *vol = enter(fs, err);
	struct inode inode;

	TRY(get_dir(vol, dir, &inode));
	return ext_dir_list(vol, &inode, cursor, emit, context);
}

static int op_read(struct filesystem *fs, fs_node node, uint64_t offset, void *data, size_t bytes,
		   size_t *got, struct keel_error *err)
{
	struct volume *vol = enter(fs, err);
	struct inode inode;

	TRY(get_file(vol, node, &inode));
	*got = offset < inode.size_bytes ? (size_t)MIN(bytes, inode.size_bytes - offset) : 0;
	return *got ? ext_file_read(vol, &inode, offset, data, *got) : KEEL_OK;
}

static int op_next_data(struct filesystem *fs, fs_node node, uint64_t offset, uint64_t *start,
			uint64_t *end, struct keel_error *err)
{
	struct volume *vol = enter(fs, err);
	struct inode inode;

	TRY(get_file(vol, node, &inode));
	return ext_file_next_data(vol, &inode, offset, start, end);
}

static int op_readlink(struct filesystem *fs, fs_node node, struct buf *out, struct keel_error *err)
{
	struct volume *vol = enter(fs, err);
	struct inode inode;

	TRY(ext_inode_get(vol, node, &inode));
	TRY(kind_check_symlink(inode.kind, err));
	return ext_file_readlink(vol, &inode, out);
}

static int op_get_xattrs(struct filesystem *fs, fs_node node, struct buf *out,
			 struct keel_error *err)
{
	struct volume *vol = enter(fs, err);
	struct inode inode;

	TRY(ext_inode_get(vol, node, &inode));
	return ext_xattrs_get(vol, &inode, out);
}

static void op_usage(struct filesystem *fs, struct fs_usage *out)
{
	const struct volume *vol = enter(fs, NULL);

	*out = (struct fs_usage){
		.block_bytes = vol->block_bytes,
		.total_bytes = vol->block_count * vol->block_bytes,
		.free_bytes = MIN(ext_blocks_free(vol), vol->block_count) * vol->block_bytes,
		.total_inodes = vol->inode_count,
		.free_inodes = MIN(vol->live.free_inodes, vol->inode_count),
	};
}

static void op_describe(struct filesystem *fs, struct fs_description *out)
{
	const struct volume *vol = enter(fs, NULL);

	*out = (struct fs_description){
		.journaled = HAS_COMPAT(vol, HAS_JOURNAL),
		.defers_commits = vol->log,
		.log_state = (uint8_t)(vol->log ? block_log_state(vol->log) : LOG_NONE),
		.needs_sweep = vol->was_interrupted,
		.created.sec = super_u32(vol, SUPER_CREATE_TIME) |
			       (int64_t)vol->super[SUPER_CREATE_TIME_HIGH] << 32,
		.traits = { .flags = FS_TRAIT_WRITABLE | FS_TRAITS_POSIX,
			    .times = vol->inode_bytes == 128 ? FS_TIMES_32 : FS_TIMES_34,
			    .own_dir = "lost+found" },
	};
	ext_features_describe(vol, out);
	text_format(out->read_only, sizeof(out->read_only), "%s", vol->read_only);
}

static int op_unmount(struct filesystem *fs, struct keel_error *err)
{
	return ext_unmount(enter(fs, err));
}

static int op_open(struct filesystem *fs, fs_node node, struct keel_error *err)
{
	return ext_open(enter(fs, err), node);
}

static int op_close(struct filesystem *fs, fs_node node, struct keel_error *err)
{
	return ext_close(enter(fs, err), node);
}

static int op_create(struct filesystem *fs, fs_node dir, struct span name,
		     const struct fs_new_node *node, struct fs_entry *out, struct keel_error *err)
{
	struct volume *vol = enter(fs, err);

	TRY(ext_handle_start(vol, OPERATION_BLOCKS));
	return ext_handle_stop(vol, ext_create(vol, (struct dentry){ dir, name }, node, out));
}

static int write_some(struct volume *vol, fs_node node, uint64_t offset, struct span *data)
{
	struct inode inode;

	TRY(get_file(vol, node, &inode));
	TRY(ext_inode_check_mutable(vol, &inode, offset == inode.size_bytes));
	TRY(ext_file_check_size_limit(vol, &inode, offset, data->len));
	if (!data->len)
		return KEEL_OK;
	TRY(ext_file_write_some(vol, &inode, offset, data));
	inode_touch(vol, &inode);
	return ext_inode_store(vol, &inode);
}

static int write_in_handle(struct volume *vol, fs_node node, uint64_t offset, struct span *data)
{
	TRY(ext_handle_start(vol, data->len / vol->block_bytes + OPERATION_BLOCKS));
	return ext_handle_stop(vol, write_some(vol, node, offset, data));
}

static int op_write(struct filesystem *fs, fs_node node, uint64_t offset, struct span data,
		    struct keel_error *err)
{
	struct volume *vol = enter(fs, err);
	struct span rest = data;

	do {
		uint64_t at = offset + (data.len - rest.len);
		int rc = write_in_handle(vol, node, at, &rest);

		if (rc == KEEL_ENOSPC && !vol->aborted.code)
			rc = ext_initialize_extent(vol, node, at);
		TRY(rc);
	} while (rest.len);
	return KEEL_OK;
}

static int resize(struct volume *vol, fs_node node, uint64_t size_bytes)
{
	struct inode inode;

	TRY(get_file(vol, node, &inode));
	TRY(ext_inode_check_mutable(vol, &inode, false));
	return ext_file_truncate(vol, &inode, size_bytes);
}

static int op_truncate(struct filesystem *fs, fs_node node, uint64_t size_bytes,
		       struct keel_error *err)
{
	struct volume *vol = enter(fs, err);

	TRY(ext_handle_start(vol, 0));
	return ext_orphan_handle_stop(vol, resize(vol, node, size_bytes));
}

static int set_attrs(struct volume *vol, fs_node node, const struct attrs *attrs)
{
	struct inode inode;

	TRY(ext_inode_get(vol, node, &inode));
	TRY(ext_inode_check_mutable(vol, &inode, false));
	TRY(ext_attrs_apply(vol, &inode, attrs));
	return ext_inode_store(vol, &inode);
}

static int op_set_attrs(struct filesystem *fs, fs_node node, const struct attrs *attrs,
			struct keel_error *err)
{
	struct volume *vol = enter(fs, err);

	TRY(ext_handle_start(vol, 1));
	return ext_handle_stop(vol, set_attrs(vol, node, attrs));
}

static int set_atime(struct volume *vol, fs_node node, struct keel_time time)
{
	struct inode inode;

	TRY(ext_inode_get(vol, node, &inode));
	TRY(ext_inode_check_mutable(vol, &inode, false));
	inode.atime = time;
	inode.ctime = vol->rt->now(vol->rt);
	return ext_inode_store(vol, &inode);
}

static int op_set_atime(struct filesystem *fs, fs_node node, struct keel_time time,
			struct keel_error *err)
{
	struct volume *vol = enter(fs, err);

	TRY(ext_handle_start(vol, 0));
	return ext_handle_stop(vol, set_atime(vol, node, time));
}

static int op_fallocate(struct filesystem *fs, fs_node node, enum fs_fallocate how, uint64_t offset,
			uint64_t bytes, struct keel_error *err)
{
	return ext_fallocate(enter(fs, err), node, how, offset, offset + bytes);
}

static int op_link(struct filesystem *fs, fs_node node, fs_node dir, struct span name,
		   struct keel_error *err)
{
	struct volume *vol = enter(fs, err);

	TRY(ext_handle_start(vol, OPERATION_BLOCKS));
	return ext_handle_stop(vol, ext_link(vol, node, (struct dentry){ dir, name }));
}

static int remove_name(struct volume *vol, struct dentry at, bool directory)
{
	TRY(ext_handle_start(vol, 0));
	return ext_orphan_handle_stop(vol, ext_remove(vol, at, directory));
}

static int op_unlink(struct filesystem *fs, fs_node dir, struct span name, struct keel_error *err)
{
	return remove_name(enter(fs, err), (struct dentry){ dir, name }, false);
}

static int op_rmdir(struct filesystem *fs, fs_node dir, struct span name, struct keel_error *err)
{
	return remove_name(enter(fs, err), (struct dentry){ dir, name }, true);
}

static int op_rename(struct filesystem *fs, fs_node from_dir, struct span from_name, fs_node to_dir,
		     struct span to_name, enum fs_rename how, struct keel_error *err)
{
	struct volume *vol = enter(fs, err);
	struct dentry from = { from_dir, from_name }, to = { to_dir, to_name };

	TRY(ext_handle_start(vol, OPERATION_BLOCKS));
	return ext_orphan_handle_stop(vol, ext_rename(vol, from, to, how));
}

static int op_fsync(struct filesystem *fs, fs_node node, struct keel_error *err)
{
	return ext_sync(enter(fs, err));
}

static int op_group_begin(struct filesystem *fs, struct keel_error *err)
{
	return ext_request_group_begin(enter(fs, err));
}

static int op_group_end(struct filesystem *fs, bool keep, struct keel_error *err)
{
	return ext_request_group_end(enter(fs, err), keep);
}

static int op_defer_commit(struct filesystem *fs, struct keel_error *err)
{
	return ext_defer_commit(enter(fs, err));
}

static int op_resume_commits(struct filesystem *fs, struct keel_error *err)
{
	enter(fs, err)->deferral = NOT_DEFERRED;
	return KEEL_OK;
}

static int tell_size(const struct volume *vol, struct fs_growth *out)
{
	uint64_t bytes = vol->block_count * vol->block_bytes;

	*out = (struct fs_growth){ .old_bytes = bytes, .new_bytes = bytes };
	return KEEL_OK;
}

static int op_check_grow(struct filesystem *fs, uint64_t size_bytes, struct fs_growth *out,
			 struct keel_error *err)
{
	struct volume *vol = enter(fs, err);

	return size_bytes ? ext_check_grow(vol, size_bytes, out) : tell_size(vol, out);
}

static int op_grow(struct filesystem *fs, uint64_t size_bytes, struct fs_growth *out,
		   struct keel_error *err)
{
	struct volume *vol = enter(fs, err);

	return size_bytes ? ext_resize_step(vol, size_bytes, out) : tell_size(vol, out);
}

static void op_tick(struct filesystem *fs)
{
	struct keel_error err;
	struct volume *vol = enter(fs, &err);

	/*
	 * A commit changes what is allocated next, so a reproducible build makes none by the clock.
	 * A failure aborts the volume, which the next write reports.
	 */
	if (++vol->ticks >= COMMIT_MS / FILESYSTEM_TICK_MS && vol->deferral == NOT_DEFERRED &&
	    !vol->rt->has_epoch)
		IGNORE(ext_sync(vol));
	vol->err = NULL;
}

const struct filesystem_ops ext_ops = {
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
	.check_grow = op_check_grow,
	.grow = op_grow,
	.tick = op_tick,
};
