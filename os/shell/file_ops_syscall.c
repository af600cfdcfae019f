/*
 * file_ops_syscall.c - the shell's file operations outside a transaction. They are system calls,
 * and take effect at once.
 */
#include "base/text.h"
#include "shell/file_ops.h"

#define ITEM_BYTES ((size_t)16 << 10)

static int syscall_stat(struct path_ref ref, bool follow, struct keel_stat *out,
			char target[KEEL_TARGET_MAX + 1], struct keel_error *err)
{
	uint8_t storage[ITEM_BYTES];
	struct buf encoded = buf_fixed(storage, sizeof(storage));
	struct fs_item item;

	TRY(sys_stat(ref.shell->root, ref.path, follow ? 0 : OPEN_NOFOLLOW, &encoded, err));
	ASSERT(fs_item_next(&(struct span){ encoded.ptr, encoded.len }, &item));
	*out = item.entry.stat;
	text_format(target, KEEL_TARGET_MAX + 1, "%.*s", SPAN_ARG(item.target));
	return KEEL_OK;
}

static int syscall_list(struct path_ref ref, keel_entry_fn *visit, void *context,
			struct keel_error *err)
{
	struct buf items = buf_fixed(chunk_buffer(), CHUNK_BYTES);
	CLEANUP(sys_drop) sys_handle dir = 0;
	uint64_t cursor = 0;

	TRY(sys_open(ref.shell->root, ref.path, RIGHT_READ, 0, 0, &dir, err));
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

static int syscall_read(struct path_ref ref, chunk_fn *take, void *context, struct keel_error *err)
{
	CLEANUP(sys_drop) sys_handle file = 0;
	size_t got;

	TRY(sys_open(ref.shell->root, ref.path, RIGHT_READ, 0, 0, &file, err));
	do {
		TRY(sys_read(file, chunk_buffer(), CHUNK_BYTES, &got, err));
		TRY(take(context, span_of(chunk_buffer(), got), err));
	} while (got == CHUNK_BYTES);
	return KEEL_OK;
}

static int syscall_finish(struct output *output, int rc, struct keel_error *err)
{
	int closed = sys_close(output->file, rc < 0 ? NULL : err);

	return rc < 0 ? rc : closed;
}

static int syscall_start(struct path_ref ref, uint32_t mode, bool append, struct output *out,
			 struct keel_error *err)
{
	struct fs_call stat = { .request.op = FS_STAT };
	int rc;

	*out = (struct output){ .ops = &file_ops_syscall };
	TRY(sys_open(ref.shell->root, ref.path, RIGHTS_DATA,
		     OPEN_CREATE | (append ? 0 : OPEN_TRUNCATE), mode == DEFAULT_MODE ? 0644 : mode,
		     &out->file, err));
	rc = append ? files_call(out->file, &stat, err) : KEEL_OK;
	out->offset = stat.entry.stat.size_bytes;
	return rc < 0 ? syscall_finish(out, rc, err) : KEEL_OK;
}

/* The descriptor's own position serves unless we append. */
static int syscall_put(void *context, struct span chunk, struct keel_error *err)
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

static int syscall_make(struct path_ref ref, const struct keel_stat *model, const char *target,
			struct keel_error *err)
{
	struct fs_call create = { .request.op = FS_CREATE };

	create.request.made =
		(struct fs_new_node){ model->kind,
				      model->dev_major,
				      model->dev_minor,
				      span_str(target),
				      { .mask = KEEL_ATTR_MODE, .mode = model->mode } };
	return files_call_at(ref.shell->root, ref.path, NULL, 0, &create, err);
}

static int syscall_remove(struct path_ref ref, uint32_t kind, struct keel_error *err)
{
	struct fs_call remove = { .request.op = kind == KEEL_DIRECTORY ? FS_RMDIR : FS_UNLINK };

	return files_call_at(ref.shell->root, ref.path, NULL, 0, &remove, err);
}

static int syscall_rename(struct path_ref from, struct path_ref to, struct keel_error *err)
{
	struct fs_call rename = { .request = { .op = FS_RENAME, .how = FS_RENAME_REPLACE } };

	return files_call_at(from.shell->root, from.path, to.path, 0, &rename, err);
}

const struct file_ops file_ops_syscall = {
	.stat = syscall_stat,
	.list = syscall_list,
	.read = syscall_read,
	.start = syscall_start,
	.put = syscall_put,
	.finish = syscall_finish,
	.make = syscall_make,
	.remove = syscall_remove,
	.rename = syscall_rename,
};
