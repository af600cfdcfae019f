/*
 * ops.c - serves a finished index as a read-only filesystem.
 *
 * A node is the number of the entry that holds the inode, counted from `first_node`. A directory's
 * cursor is the number of the entry that was listed last. Both come from the client, and are
 * checked.
 */
#include "archive/index/state.h"
#include "base/xattrs.h"

enum { BLOCK_BYTES = 4096 };

static struct index *index_of(struct filesystem *fs)
{
	return CONTAINER_OF(fs, struct index, fs);
}

static int get_inode(const struct index *index, fs_node node, entry_id *out, struct keel_error *err)
{
	uint64_t id = node - index->options.first_node;

	if (id >= index->entries.count || !index_entry(index, (entry_id)id)->links)
		return FAIL(err, KEEL_ENOENT, "the archive has no inode %ju", (uintmax_t)node);
	*out = (entry_id)id;
	return KEEL_OK;
}

static int get_directory(const struct index *index, fs_node node, entry_id *out,
			 struct keel_error *err)
{
	TRY(get_inode(index, node, out, err));
	return entry_is_directory(index_entry(index, *out)) ? KEEL_OK
							    : FAIL_PLAIN(err, KEEL_ENOTDIR);
}

static int get_file(const struct index *index, fs_node node, const struct entry **out,
		    struct keel_error *err)
{
	entry_id id;

	TRY(get_inode(index, node, &id, err));
	*out = index_entry(index, id);
	return kind_check_file((*out)->kind, err);
}

static const struct attr_set *attrs_of_inode(const struct index *index, const struct entry *inode)
{
	return index->attr_sets.by_number.at[inode->attrs];
}

static bool is_opaque(const struct index *index, const struct entry *inode)
{
	return index->options.mode == INDEX_ONE_LAYER && inode->flags & ENTRY_OPAQUE;
}

static uint32_t stat_flags_of(const struct index *index, const struct entry *inode)
{
	const struct attr_set *attrs = attrs_of_inode(index, inode);
	bool has_xattrs = attrs->xattrs.len || is_opaque(index, inode);

	return attrs->stat_flags | (has_xattrs ? 0U : KEEL_STAT_NO_XATTRS) |
	       (inode->flags & ENTRY_SPARSE ? KEEL_STAT_SPARSE : 0U);
}

static struct fs_entry describe_entry(const struct index *index, entry_id id)
{
	const struct entry *inode = index_inode(index, id);
	const struct attr_set *attrs = attrs_of_inode(index, inode);
	const struct keel_time mtime = { inode->mtime_sec, inode->mtime_nsec };
	fs_node node = index->options.first_node + entry_inode(&index->entries, id);
	struct fs_entry out = {
		.node = node,
		.stat = { .kind = inode->kind,
			  .mode = attrs->mode,
			  .uid = attrs->uid,
			  .gid = attrs->gid,
			  .links = inode->links,
			  .flags = stat_flags_of(index, inode),
			  .inode = node,
			  .size_bytes = entry_file_bytes(inode),
			  .allocated_bytes = entry_stored_bytes(inode),
			  .atime = mtime,
			  .mtime = mtime,
			  .ctime = mtime },
	};

	if (id == ROOT_ENTRY && index->has_lower_links)
		out.stat.flags |= KEEL_STAT_LOWER_LINK;
	if (inode->kind == KEEL_FILE)
		out.order = inode->file.position;
	if (inode->kind == KEEL_SYMLINK)
		out.stat.size_bytes = inode->target.len;
	if (kind_is_device(inode->kind)) {
		out.stat.dev_major = inode->device.major;
		out.stat.dev_minor = inode->device.minor;
	}
	return out;
}

static int op_stat(struct filesystem *fs, fs_node node, struct fs_entry *out,
		   struct keel_error *err)
{
	entry_id id;

	TRY(get_inode(index_of(fs), node, &id, err));
	*out = describe_entry(index_of(fs), id);
	return KEEL_OK;
}

static int op_lookup(struct filesystem *fs, fs_node dir, struct span name, struct fs_entry *out,
		     struct keel_error *err)
{
	const struct index *index = index_of(fs);
	entry_id id;

	TRY(get_directory(index, dir, &id, err));
	id = entries_find(&index->entries, id, name);
	if (!id)
		return FAIL_PLAIN(err, KEEL_ENOENT);
	*out = describe_entry(index, id);
	return KEEL_OK;
}

/* The first entry of a directory after `cursor`, or NO_ENTRY. */
static int seek_directory(const struct index *index, fs_node node, uint64_t cursor, entry_id *out,
			  struct keel_error *err)
{
	const struct entry *last;
	entry_id dir;

	TRY(get_directory(index, node, &dir, err));
	if (!cursor) {
		*out = index_entry(index, dir)->dir.first_child;
		return KEEL_OK;
	}
	last = cursor < index->entries.count ? index_entry(index, (entry_id)cursor) : NULL;
	if (!last || last->parent != dir || last->flags & ENTRY_REMOVED)
		return FAIL(err, KEEL_EINVAL, "not a position in this directory");
	*out = last->next_sibling;
	return KEEL_OK;
}

static uint32_t change_marks_of(const struct entry *entry)
{
	return (entry->flags & ENTRY_WHITEOUT ? FS_CHANGE_REMOVED : 0U) |
	       (entry->flags & ENTRY_OPAQUE ? FS_CHANGE_OPAQUE : 0U);
}

static void emit_from(const struct index *index, entry_id first, bool as_changes, fs_emit_fn *emit,
		      void *context)
{
	for (entry_id id = first; id; id = index_entry(index, id)->next_sibling) {
		const struct entry *entry = index_entry(index, id);
		struct fs_entry described = describe_entry(index, id);

		if (as_changes)
			described.stat.flags |= change_marks_of(entry);
		if (!emit(context, entry_name(&index->entries, entry), &described, id))
			break;
	}
}

static int op_readdir(struct filesystem *fs, fs_node dir, uint64_t cursor, fs_emit_fn *emit,
		      void *context, struct keel_error *err)
{
	entry_id first;

	TRY(seek_directory(index_of(fs), dir, cursor, &first, err));
	emit_from(index_of(fs), first, false, emit, context);
	return KEEL_OK;
}

static int op_changes(struct filesystem *fs, fs_node dir, uint64_t cursor, fs_emit_fn *emit,
		      void *context, struct keel_error *err)
{
	entry_id first;

	if (index_of(fs)->options.mode != INDEX_ONE_LAYER)
		return FAIL(err, KEEL_ENOTSUP, "this archive was not opened as a layer");
	TRY(seek_directory(index_of(fs), dir, cursor, &first, err));
	emit_from(index_of(fs), first, true, emit, context);
	return KEEL_OK;
}

/* As sparse_map_seek(), for any regular file. */
static struct data_range seek_data(const struct entry *file, uint64_t offset)
{
	if (file->flags & ENTRY_SPARSE)
		return sparse_map_seek(file->file.map, offset);
	offset = MIN(offset, file->file.size_bytes);
	return (struct data_range){ offset, file->file.size_bytes, offset };
}

static int op_read(struct filesystem *fs, fs_node node, uint64_t offset, void *data, size_t bytes,
		   size_t *got, struct keel_error *err)
{
	const struct index *index = index_of(fs);
	const struct entry *file;
	uint8_t *out = data;
	uint64_t end;

	TRY(get_file(index, node, &file, err));
	offset = MIN(offset, entry_file_bytes(file));
	*got = (size_t)MIN(bytes, entry_file_bytes(file) - offset);
	for (end = offset + *got; offset < end;) {
		struct data_range range = seek_data(file, offset);
		bool in_hole = range.start > offset;
		size_t part = (size_t)(MIN(in_hole ? range.start : range.end, end) - offset);

		if (in_hole)
			mem_zero(out, part);
		else
			TRY(index->data->read(index->data, file->file.position, range.stored_offset,
					      out, part, err));
		out += part;
		offset += part;
	}
	return KEEL_OK;
}

static int op_next_data(struct filesystem *fs, fs_node node, uint64_t offset, uint64_t *start,
			uint64_t *end, struct keel_error *err)
{
	const struct entry *file;
	struct data_range range;

	TRY(get_file(index_of(fs), node, &file, err));
	range = seek_data(file, offset);
	*start = MAX(range.start, offset);
	*end = MAX(range.end, offset);
	return KEEL_OK;
}

static int op_readlink(struct filesystem *fs, fs_node node, struct buf *out, struct keel_error *err)
{
	const struct index *index = index_of(fs);
	entry_id id;

	TRY(get_inode(index, node, &id, err));
	TRY(kind_check_symlink(index_entry(index, id)->kind, err));
	buf_put(out, index_entry(index, id)->target);
	return out->failed ? FAIL_MEMORY(err) : KEEL_OK;
}

/*
 * An opaque directory gets overlayfs's xattr. On a layer's root that xattr is the only sign that
 * all of the tree below goes, so there nothing but a marker may give it.
 */
static int op_get_xattrs(struct filesystem *fs, fs_node node, struct buf *out,
			 struct keel_error *err)
{
	const struct index *index = index_of(fs);
	bool is_layer_root = node == fs->root && index->options.mode == INDEX_ONE_LAYER;
	const struct entry *inode;
	entry_id id;

	TRY(get_inode(index, node, &id, err));
	inode = index_entry(index, id);
	if (!is_opaque(index, inode) && !is_layer_root) {
		buf_put(out, attrs_of_inode(index, inode)->xattrs);
		return out->failed ? FAIL_MEMORY(err) : KEEL_OK;
	}
	TRY(xattrs_add_except(out, attrs_of_inode(index, inode)->xattrs, XATTR_OPAQUE, err));
	if (is_opaque(index, inode))
		TRY(xattrs_add(out, span_str(XATTR_OPAQUE), span_str("y"), err));
	return xattrs_sort(out, err);
}

static void op_usage(struct filesystem *fs, struct fs_usage *out)
{
	*out = index_of(fs)->usage;
}

static void op_describe(struct filesystem *fs, struct fs_description *out)
{
	*out = index_of(fs)->description;
}

static int op_unmount(struct filesystem *fs, struct keel_error *err)
{
	struct index *index = index_of(fs);

	index_drop(&index);
	return KEEL_OK;
}

static const struct filesystem_ops index_ops = {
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
	.changes = op_changes,
};

static struct fs_usage measure_usage(const struct index *index)
{
	struct fs_usage usage = { .block_bytes = BLOCK_BYTES };

	for (entry_id id = 0; id < index->entries.count; id++) {
		const struct entry *inode = index_entry(index, id);

		if (!inode->links)
			continue;
		usage.total_inodes++;
		usage.total_bytes = add_saturating(usage.total_bytes, entry_stored_bytes(inode));
	}
	return usage;
}

int index_mount(struct index *index, struct index_data *data,
		const struct fs_description *description, struct filesystem **out,
		struct keel_error *err)
{
	const struct entry *root = index_entry(index, ROOT_ENTRY);

	index_end_layer(index);
	if (index->has_stripped && !root->dir.child_count && !is_opaque(index, root))
		return FAIL(err, KEEL_EINVAL,
			    "no entry of the archive is left once %u component%s stripped",
			    index->options.strip_components,
			    index->options.strip_components == 1 ? " is" : "s are");
	entries_sort_children(&index->entries);
	index->data = data;
	index->description = *description;
	index->usage = measure_usage(index);
	index->fs = (struct filesystem){ &index_ops, index->options.first_node };
	*out = &index->fs;
	return KEEL_OK;
}
