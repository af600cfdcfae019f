/*
 * ops.c - the overlay's table of struct filesystem_ops; mounting; and the short operations, such as
 * stat, lookup, readdir and the listing of changes.
 */
#include "base/text.h"
#include "servers/overlay/state.h"

static int overlay_stat(struct filesystem *fs, fs_node node, struct fs_entry *out,
			struct keel_error *err)
{
	struct inode *inode;

	TRY(overlay_inode_get(overlay_of(fs), node, &inode, err));
	overlay_inode_describe(inode, out);
	return KEEL_OK;
}

static int overlay_lookup(struct filesystem *fs, fs_node node, struct span text,
			  struct fs_entry *out, struct keel_error *err)
{
	struct inode *dir;
	struct name *name;

	TRY(overlay_get_dir(overlay_of(fs), node, &dir, err));
	name = overlay_name_resolve(overlay_of(fs), dir, text);
	if (!name || !name->inode)
		return FAIL_PLAIN(err, KEEL_ENOENT);
	overlay_inode_describe(name->inode, out);
	return KEEL_OK;
}

static int overlay_readdir(struct filesystem *fs, fs_node node, uint64_t cursor, fs_emit_fn *emit,
			   void *context, struct keel_error *err)
{
	struct fs_entry entry;
	struct inode *dir;

	TRY(overlay_get_dir(overlay_of(fs), node, &dir, err));
	for (struct name *name; (name = overlay_name_after(dir->dir.present, cursor));) {
		cursor = name->cursor;
		overlay_inode_describe(name->inode, &entry);
		if (!emit(context, name_text(name), &entry, cursor))
			break;
	}
	return KEEL_OK;
}

/*
 * Describe `name` as a change, or return false if it is unchanged. A directory that was made or
 * moved here has no lower entries, so it needs no whiteouts.
 */
static bool describe_change(const struct inode *dir, const struct name *name, struct fs_entry *out)
{
	if (!name->inode) {
		*out = (struct fs_entry){ .stat.kind = KEEL_FILE };
		out->stat.flags = FS_CHANGE_REMOVED | KEEL_STAT_NO_XATTRS;
		return !dir->dir.detached;
	}
	overlay_inode_describe(name->inode, out);
	if (is_directory(name->inode) && name->replaced && name->in_layers && !dir->dir.detached)
		out->stat.flags |= FS_CHANGE_OPAQUE;
	return name->inode->changed;
}

/* Whiteouts come first, as OCI advises. The top bit of a cursor says that they are over. */
static int overlay_changes(struct filesystem *fs, fs_node node, uint64_t cursor, fs_emit_fn *emit,
			   void *context, struct keel_error *err)
{
	const uint64_t present = (uint64_t)1 << 63;
	struct fs_entry entry;
	struct inode *dir;

	TRY(overlay_get_dir(overlay_of(fs), node, &dir, err));
	TRY(overlay_mark_changes(overlay_of(fs), err));
	for (;;) {
		uint64_t part = cursor & present;
		struct name *name = overlay_name_after(part ? dir->dir.present : dir->dir.removed,
						       cursor - part);

		if (!name && part)
			return KEEL_OK;
		cursor = name ? part | name->cursor : present;
		if (name && describe_change(dir, name, &entry) &&
		    !emit(context, name_text(name), &entry, cursor))
			return KEEL_OK;
	}
}

static int overlay_readlink(struct filesystem *fs, fs_node node, struct buf *out,
			    struct keel_error *err)
{
	struct inode *inode;

	TRY(overlay_inode_get(overlay_of(fs), node, &inode, err));
	TRY(kind_check_symlink(inode->stat.kind, err));
	buf_put(out, span_of(inode->target, inode->target_bytes));
	return out->failed ? FAIL_MEMORY(err) : KEEL_OK;
}

static int overlay_get_xattrs(struct filesystem *fs, fs_node node, struct buf *out,
			      struct keel_error *err)
{
	struct inode *inode;

	TRY(overlay_inode_get(overlay_of(fs), node, &inode, err));
	buf_put(out, span_of(inode->xattrs, inode->xattrs_bytes));
	return out->failed ? FAIL_MEMORY(err) : KEEL_OK;
}

static int overlay_set_attrs(struct filesystem *fs, fs_node node, const struct attrs *attrs,
			     struct keel_error *err)
{
	struct inode *inode;

	TRY(overlay_inode_get(overlay_of(fs), node, &inode, err));
	return overlay_attrs_apply(overlay_of(fs), inode, attrs, err);
}

/* A saved layer holds no access times, so this is no reason to put the inode in one. */
static int overlay_set_atime(struct filesystem *fs, fs_node node, struct keel_time time,
			     struct keel_error *err)
{
	struct overlay *ov = overlay_of(fs);
	struct inode *inode;

	TRY(overlay_inode_get(ov, node, &inode, err));
	inode->stat.atime = time;
	inode->stat.ctime = ov->rt->now(ov->rt);
	return KEEL_OK;
}

static int overlay_open(struct filesystem *fs, fs_node node, struct keel_error *err)
{
	struct inode *inode;

	TRY(overlay_inode_get(overlay_of(fs), node, &inode, err));
	inode->opens++;
	return KEEL_OK;
}

static int overlay_close(struct filesystem *fs, fs_node node, struct keel_error *err)
{
	struct inode *inode;

	TRY(overlay_inode_get(overlay_of(fs), node, &inode, err));
	if (!inode->opens)
		return FAIL(err, KEEL_EBADF, "the file is not open");
	inode->opens--;
	overlay_release(overlay_of(fs), inode);
	return KEEL_OK;
}

/* Nothing here outlives the server, so there is nothing to wait for. */
static int overlay_fsync(struct filesystem *fs, fs_node node, struct keel_error *err)
{
	struct inode *inode;

	return overlay_inode_get(overlay_of(fs), node, &inode, err);
}

static void overlay_usage(struct filesystem *fs, struct fs_usage *out)
{
	const struct quota *budget = &overlay_of(fs)->budget;
	const size_t entry_bytes = sizeof(struct inode) + sizeof(struct name) + KEEL_NAME_MAX;

	out->block_bytes = OVERLAY_BLOCK_BYTES;
	out->total_bytes = budget->limit_bytes;
	out->free_bytes = budget->limit_bytes - budget->used_bytes;
	out->total_inodes = out->total_bytes / entry_bytes;
	out->free_inodes = out->free_bytes / entry_bytes;
}

static void overlay_describe(struct filesystem *fs, struct fs_description *out)
{
	text_format(out->format, sizeof(out->format), "overlay");
	text_format(out->features, sizeof(out->features), "layers=%u", overlay_of(fs)->layer_count);
	out->created = overlay_of(fs)->created;
	out->traits = (struct fs_traits){ .flags = FS_TRAIT_WRITABLE | FS_TRAITS_POSIX,
					  .times = FS_TIMES_ANY };
	if (overlay_of(fs)->ignores_case)
		out->traits.flags |= FS_TRAIT_IGNORES_CASE;
}

static int overlay_unmount(struct filesystem *fs, struct keel_error *err)
{
	struct overlay *ov = overlay_of(fs);

	overlay_release_all(ov);
	ASSERT(!ov->budget.used_bytes && !ov->index.used_bytes);
	heap_free(ov->heap, ov);
	return KEEL_OK;
}

static const struct filesystem_ops overlay_ops = {
	.stat = overlay_stat,
	.lookup = overlay_lookup,
	.readdir = overlay_readdir,
	.read = overlay_read,
	.next_data = overlay_next_data,
	.readlink = overlay_readlink,
	.get_xattrs = overlay_get_xattrs,
	.usage = overlay_usage,
	.describe = overlay_describe,
	.unmount = overlay_unmount,
	.open = overlay_open,
	.close = overlay_close,
	.create = overlay_create,
	.write = overlay_write,
	.truncate = overlay_truncate,
	.set_attrs = overlay_set_attrs,
	.set_atime = overlay_set_atime,
	.fallocate = overlay_fallocate,
	.link = overlay_link,
	.unlink = overlay_unlink,
	.rmdir = overlay_rmdir,
	.rename = overlay_rename,
	.fsync = overlay_fsync,
	.locate = overlay_locate,
	.changes = overlay_changes,
};

static bool is_oci(const struct overlay_options *options, uint32_t layer)
{
	return options->oci_layers >> (layer - 1) & 1;
}

static bool is_resumed(const struct overlay_options *options, uint32_t layer)
{
	return options->resumes_top && layer == options->layer_count;
}

/* The lowest layers are merged as they are used, up to the first that has to be applied whole. */
static int stack_layers(struct overlay *ov, const struct overlay_options *options,
			struct keel_error *err)
{
	uint32_t layer = 2;

	while (layer <= ov->layer_count && !is_oci(options, layer) && !is_resumed(options, layer))
		layer++;
	TRY(overlay_load_root(ov, layer - 1, err));
	for (; layer <= ov->layer_count; layer++)
		TRY(overlay_apply_layer(ov, layer, is_oci(options, layer),
					is_resumed(options, layer), err));
	return KEEL_OK;
}

int overlay_mount(const struct runtime *rt, const struct overlay_options *options,
		  struct filesystem **out, struct keel_error *err)
{
	struct overlay *ov;
	int rc;

	if (options->layer_count < 1 || options->layer_count > FS_MAX_LAYERS)
		return FAIL(err, KEEL_ELIMIT, "an overlay has 1 to %d layers", FS_MAX_LAYERS);
	ov = HEAP_NEW(&rt->heap, struct overlay);
	if (!ov)
		return FAIL_MEMORY(err);
	*ov = (struct overlay){
		.fs = { .ops = &overlay_ops, .root = 1 },
		.rt = rt,
		.heap = &rt->heap,
		.layers = options->layers,
		.layer_count = (uint32_t)options->layer_count,
		.budget.limit_bytes = options->budget_bytes,
		.index.limit_bytes = options->index_bytes,
		.ignores_case = options->ignores_case,
		.seed = rt->random(rt),
		.created = rt->now(rt),
	};
	rc = stack_layers(ov, options, err);
	if (rc < 0) {
		overlay_unmount(&ov->fs, err);
		return rc;
	}
	*out = &ov->fs;
	return KEEL_OK;
}
