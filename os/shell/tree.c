/* tree.c - choosing the way to a path, and what both ways share. */
#include "shell/tree.h"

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

static struct place locate(const struct shell *shell, const char *path)
{
	struct place place = { &tree_direct, shell, shell->mounts, path, path };

	for (const struct mount *mount = shell->mounts; mount < shell->mounts + SHELL_MOUNTS;
	     mount++) {
		struct span rest = span_str(path);

		if (mount->handle && path_take_prefix(&rest, mount->path)) {
			place.mount = mount;
			place.inside = path + str_len(path) - rest.len;
		}
	}
	while (*place.inside == '/')
		place.inside++;
	if (shell->tx && place.mount == shell->tx_mount)
		place.ops = &tree_staged;
	return place;
}

int tree_place(const struct shell *shell, const char *path, bool writing, struct place *out,
	       struct keel_error *err)
{
	*out = locate(shell, path);
	if (!*path)
		return FAIL(err, KEEL_ENOENT, "the path is empty");
	if (!writing || !shell->in_transaction || out->ops == &tree_staged)
		return KEEL_OK;
	if (!shell->tx)
		return FAIL(err, KEEL_ECANCELED, "the transaction has failed; end it with 'abort'");
	return tree_error_path(
		FAIL(err, KEEL_EXDEV, "is outside the transaction on %s", shell->tx_mount->path),
		path, err);
}

int tree_error_path(int rc, const char *path, struct keel_error *err)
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

struct gathering {
	struct listing *out;
	const char *mount_name; /* of the mount on this directory, or "" */
	struct keel_error *err;
};

static int add_entry(struct gathering *gathering, const char *name, const struct keel_stat *stat)
{
	struct entry entry = { heap_alloc(HEAP, str_len(name) + 1), *stat };

	if (!entry.name || !VEC_PUSH(HEAP, &gathering->out->entries, entry)) {
		heap_free(HEAP, entry.name);
		return FAIL_MEMORY(gathering->err);
	}
	mem_copy(entry.name, name, str_len(name) + 1);
	return KEEL_OK;
}

static int gather(void *context, const char *name, const struct keel_stat *stat)
{
	struct gathering *gathering = context;

	return str_compare(name, gathering->mount_name) ? add_entry(gathering, name, stat)
							: KEEL_OK;
}

static int by_name(const void *a, const void *b)
{
	return str_compare(((const struct entry *)a)->name, ((const struct entry *)b)->name);
}

int tree_list(struct place dir, struct listing *out, struct keel_error *err)
{
	const struct mount *data = &dir.shell->mounts[MOUNT_DATA];
	struct gathering gathering = { out, "", err };
	struct span rest = span_str(dir.path), name;

	if (data->handle && !path_next(&rest, &name)) {
		struct keel_stat stat = { .kind = KEEL_DIRECTORY };
		char target[KEEL_TARGET_MAX + 1];

		/* A mount whose server has failed is still there. */
		tree_direct.stat(locate(dir.shell, data->path), false, &stat, target, NULL);
		gathering.mount_name = data->path + 1;
		TRY(add_entry(&gathering, gathering.mount_name, &stat));
	}
	TRY(dir.ops->list(dir, gather, &gathering, err));
	sort(out->entries.at, out->entries.count, sizeof(struct entry), by_name);
	return KEEL_OK;
}

int tree_join(const char *dir, struct span name, char out[SYS_PATH_BYTES + 1],
	      struct keel_error *err)
{
	size_t len = str_len(dir);

	if (len + 1 + name.len > SYS_PATH_BYTES)
		return tree_error_path(FAIL_PLAIN(err, KEEL_ENAMETOOLONG), dir, err);
	text_format(out, SYS_PATH_BYTES + 1, "%s%s%.*s", dir, len && dir[len - 1] != '/' ? "/" : "",
		    SPAN_ARG(name));
	return KEEL_OK;
}

uint8_t *tree_chunk(void)
{
	static uint8_t chunk[TREE_CHUNK_BYTES];

	return chunk;
}
