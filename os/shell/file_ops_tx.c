/*
 * file_ops_tx.c - the shell's file operations inside a transaction, through <keel/tx.h>. Changes
 * are staged until `commit`, and reads see them.
 */
#include "shell/file_ops.h"

/* The engine ignores a final slash or ".". As outside a transaction, they mean a directory. */
static bool ends_in_dot(struct path_ref ref)
{
	return span_equal(path_last_name(ref.inside), span_str("."));
}

static bool means_directory(struct path_ref ref)
{
	size_t len = str_len(ref.inside);

	return ends_in_dot(ref) || (len && ref.inside[len - 1] == '/');
}

/* Check that the path's ending suits an entry of this kind, which is to be created or removed. */
static int check_name(struct path_ref ref, uint32_t kind, struct keel_error *err)
{
	if (ends_in_dot(ref))
		return FAIL(err, KEEL_EINVAL, "the path does not end in a name");
	if (kind != KEEL_DIRECTORY && means_directory(ref))
		return FAIL(err, KEEL_EINVAL, "the name is followed by a slash");
	return KEEL_OK;
}

static int staged_stat(struct path_ref ref, bool follow, struct keel_stat *out,
		       char target[KEEL_TARGET_MAX + 1], struct keel_error *err)
{
	target[0] = 0;
	TRY(keel_tx_stat(ref.shell->tx, ref.inside, out, err));
	if (out->kind == KEEL_DIRECTORY)
		return KEEL_OK;
	if (out->kind != KEEL_SYMLINK)
		return means_directory(ref) ? FAIL_PLAIN(err, KEEL_ENOTDIR) : KEEL_OK;
	if (follow || means_directory(ref))
		return FAIL(err, KEEL_ELOOP, "is a symlink, which a transaction does not follow");
	return keel_tx_readlink(ref.shell->tx, ref.inside, target, err);
}

static int staged_list(struct path_ref ref, keel_entry_fn *visit, void *context,
		       struct keel_error *err)
{
	return keel_tx_list(ref.shell->tx, ref.inside, visit, context, err);
}

static void reader_drop(struct keel_reader **reader)
{
	keel_reader_close(*reader);
}

static int drain(struct keel_reader *reader, chunk_fn *take, void *context, struct keel_error *err)
{
	size_t got = CHUNK_BYTES;

	for (uint64_t offset = 0; got == CHUNK_BYTES; offset += got) {
		TRY(keel_reader_read(reader, offset, chunk_buffer(), CHUNK_BYTES, &got, err));
		TRY(take(context, span_of(chunk_buffer(), got), err));
	}
	return KEEL_OK;
}

static int staged_read(struct path_ref ref, chunk_fn *take, void *context, struct keel_error *err)
{
	CLEANUP(reader_drop) struct keel_reader *reader = NULL;

	TRY(keel_tx_open_reader(ref.shell->tx, ref.inside, 0, &reader, err));
	if (means_directory(ref))
		return FAIL_PLAIN(err, KEEL_ENOTDIR);
	return drain(reader, take, context, err);
}

static int staged_put(void *context, struct span chunk, struct keel_error *err)
{
	struct output *output = context;

	output->offset += chunk.len;
	return keel_writer_write(output->writer, output->offset - chunk.len, chunk.ptr, chunk.len,
				 err);
}

static int staged_finish(struct output *output, int rc, struct keel_error *err)
{
	if (rc == KEEL_OK)
		return keel_writer_finish(output->writer, output->offset, err);
	keel_writer_abandon(output->writer);
	return rc;
}

/* A file is replaced whole, so appending starts with a copy. */
static int staged_start(struct path_ref ref, uint32_t mode, bool append, struct output *out,
			struct keel_error *err)
{
	struct keel_attrs attrs = { .mask = mode == DEFAULT_MODE ? 0 : KEEL_ATTR_MODE,
				    .mode = mode };
	CLEANUP(reader_drop) struct keel_reader *old = NULL;
	int rc;

	TRY(check_name(ref, KEEL_FILE, err));
	rc = append ? keel_tx_open_reader(ref.shell->tx, ref.inside, 0, &old, err) : KEEL_OK;
	if (rc < 0 && rc != KEEL_ENOENT)
		return rc;
	*out = (struct output){ .ops = &file_ops_tx };
	TRY(keel_tx_open_writer(ref.shell->tx, ref.inside, &attrs, &out->writer, err));
	rc = old ? drain(old, staged_put, out, err) : KEEL_OK;
	return rc < 0 ? staged_finish(out, rc, err) : KEEL_OK;
}

static int staged_make(struct path_ref ref, const struct keel_stat *model, const char *target,
		       struct keel_error *err)
{
	struct keel_put put = {
		ref.inside, model->kind,     model->dev_major,	     model->dev_minor,
		target,	    str_len(target), { .mode = model->mode }
	};

	TRY(check_name(ref, model->kind, err));
	put.attrs.mask = model->kind == KEEL_SYMLINK ? 0 : KEEL_ATTR_MODE;
	return keel_tx_put(ref.shell->tx, &put, 1, err);
}

static int staged_remove(struct path_ref ref, uint32_t kind, struct keel_error *err)
{
	TRY(check_name(ref, kind, err));
	return keel_tx_remove(ref.shell->tx, ref.inside, err);
}

/* The engine never overwrites, but nobody can see the moment between its two steps. */
static int staged_rename(struct path_ref from, struct path_ref to, struct keel_error *err)
{
	struct keel_tx *tx = from.shell->tx;
	struct keel_stat moved;
	int rc;

	TRY(keel_tx_stat(tx, from.inside, &moved, err));
	TRY(check_name(to, moved.kind, err));
	rc = keel_tx_rename(tx, from.inside, to.inside, err);
	if (rc != KEEL_EEXIST)
		return rc;
	TRY(keel_tx_remove(tx, to.inside, err));
	return keel_tx_rename(tx, from.inside, to.inside, err);
}

const struct file_ops file_ops_tx = {
	.stat = staged_stat,
	.list = staged_list,
	.read = staged_read,
	.start = staged_start,
	.put = staged_put,
	.finish = staged_finish,
	.make = staged_make,
	.remove = staged_remove,
	.rename = staged_rename,
};
