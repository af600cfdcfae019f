/* direct.c - the tree as the mounts have it, through system calls. */
#include "base/text.h"
#include "shell/tree.h"

#define ITEM_BYTES ((size_t)16 << 10)

static int direct_stat(struct place place, bool follow, struct keel_stat *out,
		       char target[KEEL_TARGET_MAX + 1], struct keel_error *err)
{
	uint8_t storage[ITEM_BYTES];
	struct buf encoded = buf_fixed(storage, sizeof(storage));
	struct fs_item item;

	TRY(sys_stat(place.shell->root, place.path, follow ? 0 : OPEN_NOFOLLOW, &encoded, err));
	ASSERT(fs_item_next(&(struct span){ encoded.ptr, encoded.len }, &item));
	*out = item.entry.stat;
	text_format(target, KEEL_TARGET_MAX + 1, "%.*s", SPAN_ARG(item.target));
	return KEEL_OK;
}

static int direct_list(struct place place, keel_entry_fn *visit, void *context,
		       struct keel_error *err)
{
	struct buf items = buf_fixed(tree_chunk(), TREE_CHUNK_BYTES);
	CLEANUP(sys_drop) sys_handle dir = 0;
	uint64_t cursor = 0;

	TRY(sys_open(place.shell->root, place.path, RIGHT_READ, 0, 0, &dir, err));
	do {
		char name[KEEL_NAME_MAX + 1];
		struct fs_item item;

		TRY(sys_readdir(dir, cursor, &items, err));
		for (struct span rest = buf_span(&items); fs_item_next(&rest, &item);
		     cursor = item.next) {
			text_format(name, sizeof(name), "%.*s", SPAN_ARG(item.name));
			TRY(visit(context, name, &item.entry.stat));
		}
	} while (items.len);
	return KEEL_OK;
}

static int direct_read(struct place place, chunk_fn *take, void *context, struct keel_error *err)
{
	CLEANUP(sys_drop) sys_handle file = 0;
	size_t got;

	TRY(sys_open(place.shell->root, place.path, RIGHT_READ, 0, 0, &file, err));
	do {
		TRY(sys_read(file, tree_chunk(), TREE_CHUNK_BYTES, &got, err));
		TRY(take(context, span_of(tree_chunk(), got), err));
	} while (got == TREE_CHUNK_BYTES);
	return KEEL_OK;
}

static int direct_finish(struct output *output, int rc, struct keel_error *err)
{
	int closed = sys_close(output->file, rc < 0 ? NULL : err);

	return rc < 0 ? rc : closed;
}

static int direct_start(struct place place, uint32_t mode, bool append, struct output *out,
			struct keel_error *err)
{
	struct fs_call stat = { .request.op = FS_STAT };
	int rc;

	*out = (struct output){ .ops = &tree_direct };
	TRY(sys_open(place.shell->root, place.path, RIGHTS_DATA,
		     OPEN_CREATE | (append ? 0 : OPEN_TRUNCATE),
		     mode == TREE_USUAL_MODE ? 0644 : mode, &out->file, err));
	rc = append ? files_call(out->file, &stat, err) : KEEL_OK;
	out->offset = stat.entry.stat.size_bytes;
	return rc < 0 ? direct_finish(out, rc, err) : KEEL_OK;
}

/* The descriptor's own position serves unless we append. */
static int direct_put(void *context, struct span chunk, struct keel_error *err)
{
	struct output *output = context;
	struct fs_call write = {
		.request = { .op = FS_WRITE, .offset = output->offset, .data_bytes = chunk.len },
		.from = chunk.ptr
	};

	if (!output->offset)
		return sys_write(output->file, chunk, err);
	output->offset += chunk.len;
	return files_call(output->file, &write, err);
}

static int direct_make(struct place place, const struct keel_stat *model, const char *target,
		       struct keel_error *err)
{
	struct fs_call create = { .request.op = FS_CREATE };

	create.request.made =
		(struct fs_new_node){ model->kind,
				      model->dev_major,
				      model->dev_minor,
				      span_str(target),
				      { .mask = KEEL_ATTR_MODE, .mode = model->mode } };
	return files_call_at(place.shell->root, place.path, NULL, 0, &create, err);
}

static int direct_remove(struct place place, uint32_t kind, struct keel_error *err)
{
	struct fs_call remove = { .request.op = kind == KEEL_DIRECTORY ? FS_RMDIR : FS_UNLINK };

	return files_call_at(place.shell->root, place.path, NULL, 0, &remove, err);
}

static int direct_rename(struct place from, struct place to, struct keel_error *err)
{
	struct fs_call rename = { .request = { .op = FS_RENAME, .how = FS_RENAME_REPLACE } };

	return files_call_at(from.shell->root, from.path, to.path, 0, &rename, err);
}

const struct tree_ops tree_direct = {
	.stat = direct_stat,
	.list = direct_list,
	.read = direct_read,
	.start = direct_start,
	.put = direct_put,
	.finish = direct_finish,
	.make = direct_make,
	.remove = direct_remove,
	.rename = direct_rename,
};
