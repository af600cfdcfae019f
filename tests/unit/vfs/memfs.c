/*
 * memfs.c - implements every operation of struct filesystem_ops over fixed arrays, by linear
 * search.
 */
#include "unit/vfs/memfs.h"

#include <string.h>

#include "linux/sys/runtime.h"
#include "support/unit.h"

static struct memfs *self(struct filesystem *fs)
{
	return CONTAINER_OF(fs, struct memfs, fs);
}

static struct span keep(struct filesystem *fs, struct span bytes)
{
	return span_of(arena_copy(&self(fs)->arena, bytes), bytes.len);
}

/* `kind` is 0 for any. */
static int get(struct filesystem *fs, fs_node node, uint32_t kind, struct memfs_inode **out,
	       struct keel_error *err)
{
	if (node >= MEMFS_SLOTS || !self(fs)->now.inodes[node].stat.kind)
		return FAIL_PLAIN(err, KEEL_EBADF);
	*out = &self(fs)->now.inodes[node];
	if (!kind || (*out)->stat.kind == kind)
		return KEEL_OK;
	return kind == KEEL_DIRECTORY ? FAIL_PLAIN(err, KEEL_ENOTDIR)
				      : FAIL_PLAIN(err, KEEL_EFILETYPE);
}

static int find(struct filesystem *fs, fs_node dir, struct span name, struct memfs_name **out,
		struct keel_error *err)
{
	struct memfs_state *state = &self(fs)->now;
	struct memfs_inode *inode;

	TRY(get(fs, dir, KEEL_DIRECTORY, &inode, err));
	for (*out = state->names; *out < state->names + state->name_count; ++*out)
		if ((*out)->dir == dir && span_equal((*out)->name, name))
			return KEEL_OK;
	return FAIL_PLAIN(err, KEEL_ENOENT);
}

static int mem_stat(struct filesystem *fs, fs_node node, struct fs_entry *out,
		    struct keel_error *err)
{
	struct memfs_inode *inode;

	TRY(get(fs, node, 0, &inode, err));
	*out = (struct fs_entry){ node, inode->stat, node };
	out->stat.inode = node;
	out->stat.size_bytes = inode->data.len;
	return KEEL_OK;
}

static int mem_lookup(struct filesystem *fs, fs_node dir, struct span name, struct fs_entry *out,
		      struct keel_error *err)
{
	struct memfs_name *found;

	TRY(find(fs, dir, name, &found, err));
	return mem_stat(fs, found->node, out, err);
}

static int mem_readdir(struct filesystem *fs, fs_node dir, uint64_t cursor, fs_emit_fn *emit,
		       void *context, struct keel_error *err)
{
	struct memfs_state *state = &self(fs)->now;
	struct memfs_inode *inode;
	struct fs_entry entry;

	TRY(get(fs, dir, KEEL_DIRECTORY, &inode, err));
	for (; cursor < state->name_count; cursor++) {
		if (state->names[cursor].dir != dir)
			continue;
		TRY(mem_stat(fs, state->names[cursor].node, &entry, err));
		if (!emit(context, state->names[cursor].name, &entry, cursor + 1))
			break;
	}
	return KEEL_OK;
}

static int mem_read(struct filesystem *fs, fs_node node, uint64_t offset, void *data, size_t bytes,
		    size_t *got, struct keel_error *err)
{
	struct memfs_inode *inode;

	TRY(get(fs, node, KEEL_FILE, &inode, err));
	*got = offset < inode->data.len ? MIN(bytes, inode->data.len - offset) : 0;
	if (*got)
		memcpy(data, inode->data.ptr + offset, *got);
	return KEEL_OK;
}

static int mem_next_data(struct filesystem *fs, fs_node node, uint64_t offset, uint64_t *start,
			 uint64_t *end, struct keel_error *err)
{
	struct memfs_inode *inode;

	TRY(get(fs, node, KEEL_FILE, &inode, err));
	*start = offset;
	*end = MAX(offset, inode->data.len);
	return KEEL_OK;
}

static int mem_readlink(struct filesystem *fs, fs_node node, struct buf *out,
			struct keel_error *err)
{
	struct memfs_inode *inode;

	TRY(get(fs, node, KEEL_SYMLINK, &inode, err));
	buf_put(out, inode->data);
	return KEEL_OK;
}

static int mem_get_xattrs(struct filesystem *fs, fs_node node, struct buf *out,
			  struct keel_error *err)
{
	struct memfs_inode *inode;

	TRY(get(fs, node, 0, &inode, err));
	buf_put(out, inode->xattrs);
	return KEEL_OK;
}

static void mem_usage(struct filesystem *fs, struct fs_usage *out)
{
	*out = (struct fs_usage){ .block_bytes = 4096, .total_inodes = MEMFS_SLOTS };
}

static void mem_describe(struct filesystem *fs, struct fs_description *out)
{
	*out = (struct fs_description){ "memfs", "small slow", .created = { 7, 8 },
					.traits.flags = FS_TRAIT_WRITABLE | FS_TRAITS_POSIX };
}

static int mem_unmount(struct filesystem *fs, struct keel_error *err)
{
	self(fs)->unmounts++;
	return KEEL_OK;
}

static int mem_open(struct filesystem *fs, fs_node node, struct keel_error *err)
{
	struct memfs_inode *inode;

	TRY(get(fs, node, 0, &inode, err));
	inode->opens++;
	return KEEL_OK;
}

static int release(struct memfs_inode *inode)
{
	if (!inode->opens && !inode->stat.links)
		*inode = (struct memfs_inode){ 0 };
	return KEEL_OK;
}

static int mem_close(struct filesystem *fs, fs_node node, struct keel_error *err)
{
	struct memfs_inode *inode;

	TRY(get(fs, node, 0, &inode, err));
	if (!inode->opens)
		return FAIL_PLAIN(err, KEEL_EBADF);
	inode->opens--;
	return release(inode);
}

static int mem_set_attrs(struct filesystem *fs, fs_node node, const struct attrs *attrs,
			 struct keel_error *err)
{
	struct memfs_inode *inode;

	TRY(get(fs, node, 0, &inode, err));
	inode->stat.mode = attrs->mask & KEEL_ATTR_MODE ? attrs->mode : inode->stat.mode;
	inode->stat.uid = attrs->mask & KEEL_ATTR_UID ? attrs->uid : inode->stat.uid;
	inode->stat.gid = attrs->mask & KEEL_ATTR_GID ? attrs->gid : inode->stat.gid;
	inode->stat.mtime = attrs->mask & KEEL_ATTR_MTIME ? attrs->mtime : inode->stat.mtime;
	inode->xattrs = attrs->mask & KEEL_ATTR_XATTRS ? keep(fs, attrs->xattrs) : inode->xattrs;
	return KEEL_OK;
}

static int add_name(struct filesystem *fs, fs_node node, fs_node dir, struct span name,
		    struct keel_error *err)
{
	struct memfs_state *state = &self(fs)->now;
	struct memfs_name *slot;
	int rc = find(fs, dir, name, &slot, err);

	if (rc != KEEL_ENOENT)
		return rc < 0 ? rc : FAIL_PLAIN(err, KEEL_EEXIST);
	for (slot = state->names; slot->dir; slot++)
		if (slot == &state->names[MEMFS_SLOTS - 1])
			return FAIL_PLAIN(err, KEEL_ENOSPC);
	state->name_count = MAX(state->name_count, (size_t)(slot - state->names) + 1);
	*slot = (struct memfs_name){ dir, node, keep(fs, name) };
	state->inodes[node].stat.links++;
	return KEEL_OK;
}

static int mem_link(struct filesystem *fs, fs_node node, fs_node dir, struct span name,
		    struct keel_error *err)
{
	struct memfs_inode *inode;

	TRY(get(fs, node, 0, &inode, err));
	return add_name(fs, node, dir, name, err);
}

static int mem_create(struct filesystem *fs, fs_node dir, struct span name,
		      const struct fs_new_node *made, struct fs_entry *out, struct keel_error *err)
{
	struct memfs_inode *inodes = self(fs)->now.inodes;
	fs_node node = MEMFS_ROOT;

	while (inodes[node].stat.kind)
		if (++node == MEMFS_SLOTS)
			return FAIL_PLAIN(err, KEEL_ENOSPC);
	TRY(add_name(fs, node, dir, name, err));
	inodes[node].stat.kind = made->kind;
	inodes[node].stat.dev_major = made->dev_major;
	inodes[node].stat.dev_minor = made->dev_minor;
	inodes[node].data = keep(fs, made->target);
	TRY(mem_set_attrs(fs, node, &made->attrs, err));
	return mem_stat(fs, node, out, err);
}

/* Give a file a new size, and `data` at `offset`. Its time becomes 1. */
static int rewrite(struct filesystem *fs, struct memfs_inode *inode, uint64_t size_bytes,
		   uint64_t offset, struct span data, struct keel_error *err)
{
	uint8_t *bytes = NULL;

	if (size_bytes <= self(fs)->largest_file_bytes)
		bytes = arena_alloc(&self(fs)->arena, size_bytes);
	if (!bytes)
		return FAIL_PLAIN(err, KEEL_ENOSPC);
	mem_copy(bytes, inode->data.ptr, MIN(size_bytes, inode->data.len));
	mem_copy(bytes + offset, data.ptr, data.len);
	inode->data = span_of(bytes, size_bytes);
	inode->stat.mtime = (struct keel_time){ 1, 0 };
	return KEEL_OK;
}

static int mem_write(struct filesystem *fs, fs_node node, uint64_t offset, struct span data,
		     struct keel_error *err)
{
	struct memfs_inode *inode;

	TRY(get(fs, node, KEEL_FILE, &inode, err));
	return rewrite(fs, inode, MAX(inode->data.len, offset + data.len), offset, data, err);
}

static int mem_truncate(struct filesystem *fs, fs_node node, uint64_t size_bytes,
			struct keel_error *err)
{
	struct memfs_inode *inode;

	TRY(get(fs, node, KEEL_FILE, &inode, err));
	return rewrite(fs, inode, size_bytes, 0, (struct span){ 0 }, err);
}

static int remove_name(struct filesystem *fs, fs_node dir, struct span name, bool directory,
		       struct keel_error *err)
{
	struct memfs_state *state = &self(fs)->now;
	struct memfs_inode *inode;
	struct memfs_name *found;

	TRY(find(fs, dir, name, &found, err));
	TRY(get(fs, found->node, directory ? KEEL_DIRECTORY : 0, &inode, err));
	if (!directory && inode->stat.kind == KEEL_DIRECTORY)
		return FAIL_PLAIN(err, KEEL_EISDIR);
	for (size_t i = 0; i < state->name_count; i++)
		if (state->names[i].dir == found->node)
			return FAIL_PLAIN(err, KEEL_ENOTEMPTY);
	*found = (struct memfs_name){ 0 };
	inode->stat.links--;
	return release(inode);
}

static int mem_unlink(struct filesystem *fs, fs_node dir, struct span name, struct keel_error *err)
{
	return remove_name(fs, dir, name, false, err);
}

static int mem_rmdir(struct filesystem *fs, fs_node dir, struct span name, struct keel_error *err)
{
	return remove_name(fs, dir, name, true, err);
}

static int mem_rename(struct filesystem *fs, fs_node from_dir, struct span from_name,
		      fs_node to_dir, struct span to_name, enum fs_rename how,
		      struct keel_error *err)
{
	struct memfs_name *from, *to;
	fs_node node;
	int rc;

	TRY(find(fs, from_dir, from_name, &from, err));
	node = from->node;
	rc = find(fs, to_dir, to_name, &to, err);
	if (rc < 0 && (rc != KEEL_ENOENT || how == FS_RENAME_EXCHANGE))
		return rc;
	if (rc == KEEL_OK && how == FS_RENAME_NOREPLACE)
		return FAIL_PLAIN(err, KEEL_EEXIST);
	if (rc == KEEL_OK && (how == FS_RENAME_EXCHANGE || to == from)) {
		from->node = to->node;
		to->node = node;
		return KEEL_OK;
	}
	if (rc == KEEL_OK)
		TRY(mem_unlink(fs, to_dir, to_name, err));
	*from = (struct memfs_name){ to_dir, node, keep(fs, to_name) };
	return KEEL_OK;
}

static int mem_fsync(struct filesystem *fs, fs_node node, struct keel_error *err)
{
	self(fs)->fsyncs++;
	return KEEL_OK;
}

static int mem_group_begin(struct filesystem *fs, struct keel_error *err)
{
	self(fs)->before_group = self(fs)->now;
	return KEEL_OK;
}

static int mem_group_end(struct filesystem *fs, bool keep_it, struct keel_error *err)
{
	if (!keep_it)
		self(fs)->now = self(fs)->before_group;
	return KEEL_OK;
}

static void mem_tick(struct filesystem *fs)
{
	self(fs)->ticks++;
}

struct memfs *memfs_new(void)
{
	struct memfs *memfs = calloc(1, sizeof(*memfs));

	REQUIRE(memfs, "out of memory");
	memfs->ops = (struct filesystem_ops){
		.stat = mem_stat,
		.lookup = mem_lookup,
		.readdir = mem_readdir,
		.read = mem_read,
		.next_data = mem_next_data,
		.readlink = mem_readlink,
		.get_xattrs = mem_get_xattrs,
		.usage = mem_usage,
		.describe = mem_describe,
		.unmount = mem_unmount,
		.open = mem_open,
		.close = mem_close,
		.create = mem_create,
		.write = mem_write,
		.truncate = mem_truncate,
		.set_attrs = mem_set_attrs,
		.link = mem_link,
		.unlink = mem_unlink,
		.rmdir = mem_rmdir,
		.rename = mem_rename,
		.fsync = mem_fsync,
		.group_begin = mem_group_begin,
		.group_end = mem_group_end,
		.tick = mem_tick,
	};
	memfs->fs = (struct filesystem){ &memfs->ops, MEMFS_ROOT };
	memfs->arena = arena_on(HOST_HEAP);
	memfs->largest_file_bytes = 1 << 20;
	memfs->now.inodes[MEMFS_ROOT].stat =
		(struct keel_stat){ .kind = KEEL_DIRECTORY, .mode = 0755, .links = 1 };
	return memfs;
}

void memfs_free(struct memfs *memfs)
{
	arena_free(&memfs->arena);
	free(memfs);
}
