/* model.c - implements the reference model with unsorted arrays and linear search. */
#include "unit/servers/ext/model.h"

#include <stdio.h>

#include "linux/sys/runtime.h"
#include "unit/servers/ext/mem_image.h"

#define PUSH(vec, item) REQUIRE(VEC_PUSH(HOST_HEAP, vec, item), "out of memory")

static bool is_dir(const struct model_inode *inode)
{
	return inode->stat.kind == KEEL_DIRECTORY;
}

void model_set_attrs(struct model_inode *inode, const struct attrs *attrs)
{
	if (attrs->mask & KEEL_ATTR_MODE)
		inode->stat.mode = attrs->mode;
	if (attrs->mask & KEEL_ATTR_UID)
		inode->stat.uid = attrs->uid;
	if (attrs->mask & KEEL_ATTR_GID)
		inode->stat.gid = attrs->gid;
	if (attrs->mask & KEEL_ATTR_MTIME)
		inode->stat.mtime = attrs->mtime;
	if (attrs->mask & KEEL_ATTR_XATTRS) {
		buf_reset(&inode->xattrs);
		buf_put(&inode->xattrs, attrs->xattrs);
	}
}

struct model_inode *model_create(struct model *model, fs_node node,
				 const struct fs_new_node *new_node)
{
	struct model_inode *inode = HEAP_NEW(HOST_HEAP, struct model_inode);
	uint32_t kind = new_node->kind;

	REQUIRE(inode, "out of memory");
	inode->node = node;
	inode->xattrs = buf_on(HOST_HEAP);
	inode->target_digest = digest_data(0, new_node->target);
	inode->stat = (struct keel_stat){
		.kind = kind,
		.mode = kind == KEEL_SYMLINK	 ? 0777
			: kind == KEEL_DIRECTORY ? 0755
						 : 0644,
		.dev_major = new_node->dev_major,
		.dev_minor = new_node->dev_minor,
		.size_bytes = new_node->target.len,
		.mtime = model->now,
	};
	model_set_attrs(inode, &new_node->attrs);
	PUSH(&model->inodes, inode);
	return inode;
}

void model_init(struct model *model, fs_node root)
{
	*model = (struct model){ 0 };
	model_create(model, root, &(struct fs_new_node){ .kind = KEEL_DIRECTORY })->stat.links = 1;
}

static void inode_free(struct model_inode *inode)
{
	for (size_t i = 0; i < inode->chunks.count; i++)
		free(inode->chunks.at[i]);
	VEC_FREE(HOST_HEAP, &inode->chunks);
	buf_free(&inode->xattrs);
	free(inode);
}

void model_free(struct model *model)
{
	for (size_t i = 0; i < model->inodes.count; i++)
		inode_free(model->inodes.at[i]);
	VEC_FREE(HOST_HEAP, &model->inodes);
	VEC_FREE(HOST_HEAP, &model->names);
}

static void collect(struct model *model, struct model_inode *inode)
{
	size_t at = 0;

	if (inode->stat.links || inode->opens)
		return;
	while (model->inodes.at[at] != inode)
		at++;
	model->inodes.at[at] = model->inodes.at[--model->inodes.count];
	inode_free(inode);
}

void model_close(struct model *model, struct model_inode *inode)
{
	inode->opens--;
	collect(model, inode);
}

static struct model_name *find(const struct model *model, const struct model_name *name)
{
	for (size_t i = 0; i < model->names.count; i++)
		if (model->names.at[i].dir == name->dir &&
		    !strcmp(model->names.at[i].text, name->text))
			return &model->names.at[i];
	return NULL;
}

/* NULL for the root. */
static const struct model_name *name_of(const struct model *model, const struct model_inode *dir)
{
	for (size_t i = 0; i < model->names.count; i++)
		if (model->names.at[i].inode == dir)
			return &model->names.at[i];
	return NULL;
}

void model_resolve(const struct model *model, struct model_name *name)
{
	const struct model_name *found = find(model, name);

	name->inode = found ? found->inode : NULL;
}

int model_may_add(const struct model_name *name)
{
	if (!name->dir->stat.links)
		return KEEL_ENOENT;
	return name->inode ? KEEL_EEXIST : KEEL_OK;
}

int model_may_remove(const struct model *model, const struct model_name *name, bool directory)
{
	if (!name->inode)
		return KEEL_ENOENT;
	if (is_dir(name->inode) != directory)
		return directory ? KEEL_ENOTDIR : KEEL_EISDIR;
	for (size_t i = 0; i < model->names.count; i++)
		if (model->names.at[i].dir == name->inode)
			return KEEL_ENOTEMPTY;
	return KEEL_OK;
}

static bool is_within(const struct model *model, const struct model_name *name,
		      const struct model_inode *dir)
{
	while (name && name->dir != dir)
		name = name_of(model, name->dir);
	return name;
}

int model_may_rename(const struct model *model, const struct model_name *from,
		     const struct model_name *to, enum fs_rename how)
{
	if (!from->inode || !to->dir->stat.links || (how == FS_RENAME_EXCHANGE && !to->inode))
		return KEEL_ENOENT;
	if (to->inode && how == FS_RENAME_NOREPLACE)
		return KEEL_EEXIST;
	if (from->inode == to->inode)
		return KEEL_OK;
	if (is_within(model, to, from->inode) ||
	    (how == FS_RENAME_EXCHANGE && is_within(model, from, to->inode)))
		return KEEL_EINVAL;
	if (how == FS_RENAME_EXCHANGE || !to->inode)
		return KEEL_OK;
	return model_may_remove(model, to, is_dir(from->inode));
}

void model_link(struct model *model, const struct model_name *name, struct model_inode *inode)
{
	struct model_name added = *name;

	added.inode = inode;
	PUSH(&model->names, added);
	inode->stat.links++;
	name->dir->stat.mtime = model->now;
}

void model_remove(struct model *model, const struct model_name *name)
{
	struct model_name *found = find(model, name);

	REQUIRE(found, "the model lacks %s", name->text);
	*found = model->names.at[--model->names.count];
	name->dir->stat.mtime = model->now;
	name->inode->stat.links--;
	collect(model, name->inode);
}

void model_rename(struct model *model, const struct model_name *from, const struct model_name *to,
		  enum fs_rename how)
{
	if (from->inode == to->inode)
		return;
	from->dir->stat.mtime = to->dir->stat.mtime = model->now;
	if (how == FS_RENAME_EXCHANGE) {
		find(model, from)->inode = to->inode;
		find(model, to)->inode = from->inode;
		return;
	}
	if (to->inode)
		model_remove(model, to);
	model_link(model, to, from->inode);
	model_remove(model, from);
}

static struct chunk *chunk_at(struct model_inode *inode, uint64_t offset)
{
	struct chunk *chunk;

	for (size_t i = inode->chunks.count; i-- > 0;)
		if (inode->chunks.at[i]->offset == offset)
			return inode->chunks.at[i];
	chunk = HEAP_NEW(HOST_HEAP, struct chunk);
	REQUIRE(chunk, "out of memory");
	chunk->offset = offset;
	PUSH(&inode->chunks, chunk);
	return chunk;
}

void model_write(struct model *model, struct model_inode *inode, uint64_t offset, struct span data)
{
	for (struct span piece = { 0 }; data.len; offset += piece.len) {
		size_t skip = offset % CHUNK_BYTES;

		span_take(&data, MIN(data.len, CHUNK_BYTES - skip), &piece);
		memcpy(chunk_at(inode, offset - skip)->bytes + skip, piece.ptr, piece.len);
		inode->stat.size_bytes = MAX(inode->stat.size_bytes, offset + piece.len);
		inode->stat.mtime = model->now;
	}
}

void model_read(const struct model_inode *inode, uint64_t offset, uint8_t *data, size_t bytes)
{
	for (size_t i = 0; i < inode->chunks.count; i++) {
		const struct chunk *chunk = inode->chunks.at[i];
		uint64_t from = MAX(offset, chunk->offset);
		uint64_t to = MIN(offset + bytes, chunk->offset + CHUNK_BYTES);

		if (from < to)
			memcpy(data + (from - offset), chunk->bytes + (from - chunk->offset),
			       to - from);
	}
}

void model_truncate(struct model *model, struct model_inode *inode, uint64_t size_bytes)
{
	for (size_t i = inode->chunks.count; i-- > 0;) {
		struct chunk *chunk = inode->chunks.at[i];
		uint64_t kept = size_bytes - chunk->offset;

		if (chunk->offset >= size_bytes) {
			inode->chunks.at[i] = inode->chunks.at[--inode->chunks.count];
			free(chunk);
		} else if (kept < CHUNK_BYTES) {
			memset(chunk->bytes + kept, 0, CHUNK_BYTES - kept);
		}
	}
	inode->stat.size_bytes = size_bytes;
	inode->stat.mtime = model->now;
}

void model_fallocate(struct model *model, struct model_inode *inode, enum fs_fallocate how,
		     uint64_t offset, uint64_t end)
{
	for (size_t i = 0; how >= FS_FALLOCATE_ZERO && i < inode->chunks.count; i++) {
		struct chunk *chunk = inode->chunks.at[i];
		uint64_t from = MAX(offset, chunk->offset);
		uint64_t to = MIN(end, chunk->offset + CHUNK_BYTES);

		if (from < to)
			memset(chunk->bytes + (from - chunk->offset), 0, to - from);
	}
	if (how == FS_FALLOCATE_RESERVE || how == FS_FALLOCATE_ZERO)
		inode->stat.size_bytes = MAX(inode->stat.size_bytes, end);
	inode->stat.mtime = model->now;
}

static char *path_of(const struct model *model, const struct model_name *name)
{
	char *path = NULL, *below;

	for (; name; name = name_of(model, name->dir)) {
		below = path;
		MUST(asprintf(&path, "/%s%s", name->text, below ? below : ""));
		free(below);
	}
	return path;
}

void model_snapshot(const struct model *model, struct snapshot *snapshot)
{
	for (size_t i = 0; i < model->names.count; i++) {
		const struct model_inode *inode = model->names.at[i].inode;
		struct entry_info info = { inode->stat, inode->target_digest,
					   buf_span(&inode->xattrs) };
		char *path = path_of(model, &model->names.at[i]);

		for (size_t j = 0; j < inode->chunks.count; j++) {
			const struct chunk *chunk = inode->chunks.at[j];
			size_t bytes = MIN(CHUNK_BYTES, inode->stat.size_bytes - chunk->offset);

			info.digest += digest_data(chunk->offset, span_of(chunk->bytes, bytes));
		}
		snapshot_add(snapshot, path, &info);
		free(path);
	}
}
