/*
 * file_ops.c - finds a path's mount and chooses its struct file_ops. Also has the path and listing
 * helpers that the commands share.
 */
#include "shell/file_ops.h"

#include "base/entry.h"
#include "base/sort.h"
#include "base/text.h"

bool path_take_prefix(struct span *path, const char *prefix)
{
	struct span rest = *path, wanted = span_str(prefix), name, ours;

	while (path_next(&wanted, &name))
		if (!path_next(&rest, &ours) || !span_equal(name, ours))
			return false;
	*path = rest;
	return true;
}

struct span path_last_name(const char *path)
{
	struct span rest = span_str(path);
	size_t start;

	while (rest.len && path[rest.len - 1] == '/')
		rest.len--;
	for (start = rest.len; start && path[start - 1] != '/';)
		start--;
	return span_of(path + start, rest.len - start);
}

bool path_drop_slashes(char *path)
{
	size_t whole = str_len(path), len = whole;

	while (len > 1 && path[len - 1] == '/')
		path[--len] = 0;
	return len < whole;
}

static struct path_ref locate(const struct shell *shell, const char *path)
{
	struct path_ref ref = { &file_ops_syscall, shell, shell->mounts, path, path };

	for (const struct mount *mount = shell->mounts; mount < shell->mounts + SHELL_MOUNTS;
	     mount++) {
		struct span rest = span_str(path);

		if (mount->handle && path_take_prefix(&rest, mount->path)) {
			ref.mount = mount;
			ref.inside = path + str_len(path) - rest.len;
		}
	}
	while (*ref.inside == '/')
		ref.inside++;
	if (shell->tx && ref.mount == shell->tx_mount)
		ref.ops = &file_ops_tx;
	return ref;
}

int path_ref_init(const struct shell *shell, const char *path, bool writing, struct path_ref *out,
		  struct keel_error *err)
{
	*out = locate(shell, path);
	if (!*path)
		return FAIL(err, KEEL_ENOENT, "the path is empty");
	if (!writing || !shell->in_transaction || out->ops == &file_ops_tx)
		return KEEL_OK;
	if (!shell->tx)
		return FAIL(err, KEEL_ECANCELED, "the transaction has failed; end it with 'abort'");
	return set_error_path(
		FAIL(err, KEEL_EXDEV, "is outside the transaction on %s", shell->tx_mount->path),
		path, err);
}

int set_error_path(int rc, const char *path, struct keel_error *err)
{
	if (rc < 0)
		err->path[0] = 0;
	return error_at(err, rc, path);
}

void listing_free(struct listing *listing)
{
	for (size_t i = 0; i < listing->entries.count; i++)
		heap_free(HEAP, listing->entries.at[i].name);
	VEC_FREE(HEAP, &listing->entries);
}

struct list_context {
	struct listing *out;
	const char *mount_name; /* of the mount on this directory, or "" */
	struct keel_error *err;
};

static int add_entry(struct list_context *list_context, const char *name,
		     const struct keel_stat *stat)
{
	struct entry entry = { heap_alloc(HEAP, str_len(name) + 1), *stat };

	if (!entry.name || !VEC_PUSH(HEAP, &list_context->out->entries, entry)) {
		heap_free(HEAP, entry.name);
		return FAIL_MEMORY(list_context->err);
	}
	mem_copy(entry.name, name, str_len(name) + 1);
	return KEEL_OK;
}

static int collect_entry(void *context, const char *name, const struct keel_stat *stat)
{
	struct list_context *list_context = context;

	return str_compare(name, list_context->mount_name) ? add_entry(list_context, name, stat)
							   : KEEL_OK;
}

static int by_name(const void *a, const void *b)
{
	return str_compare(((const struct entry *)a)->name, ((const struct entry *)b)->name);
}

int list_sorted(struct path_ref dir, struct listing *out, struct keel_error *err)
{
	const struct mount *data = &dir.shell->mounts[MOUNT_DATA];
	struct list_context list_context = { out, "", err };
	struct span rest = span_str(dir.path), name;

	if (data->handle && !path_next(&rest, &name)) {
		struct keel_stat stat = { .kind = KEEL_DIRECTORY };
		char target[KEEL_TARGET_MAX + 1];

		/* A mount whose server has failed is still there. */
		file_ops_syscall.stat(locate(dir.shell, data->path), false, &stat, target, NULL);
		list_context.mount_name = data->path + 1;
		TRY(add_entry(&list_context, list_context.mount_name, &stat));
	}
	TRY(dir.ops->list(dir, collect_entry, &list_context, err));
	sort(out->entries.at, out->entries.count, sizeof(struct entry), by_name);
	return KEEL_OK;
}

int path_join(const char *dir, struct span name, char out[SYS_PATH_BYTES + 1],
	      struct keel_error *err)
{
	size_t len = str_len(dir);

	if (len + 1 + name.len > SYS_PATH_BYTES)
		return set_error_path(FAIL_PLAIN(err, KEEL_ENAMETOOLONG), dir, err);
	text_format(out, SYS_PATH_BYTES + 1, "%s%s%.*s", dir, len && dir[len - 1] != '/' ? "/" : "",
		    SPAN_ARG(name));
	return KEEL_OK;
}

uint8_t *chunk_buffer(void)
{
	static uint8_t chunk[CHUNK_BYTES];

	return chunk;
}
