/* copies.c - the copies of inodes with several names, by source inode and by path. */
#include "jobs/sync/copies.h"

#include <string.h>

#include "linux/sys/runtime.h"

struct copy {
	struct source_inode source;
	const char *path;
	bool is_forgotten; /* it stays in both tables, and matches nothing */
};

struct copies copies_new(void)
{
	return (struct copies){ arena_on(HOST_HEAP), .seed = host_runtime.random(&host_runtime) };
}

void copies_free(struct copies *copies)
{
	table_free(&copies->by_inode, HOST_HEAP);
	table_free(&copies->by_path, HOST_HEAP);
	arena_free(&copies->arena);
}

static uint64_t inode_hash(const struct copies *copies, struct source_inode source)
{
	return hash_u64(hash_u64(copies->seed, source.device), source.inode);
}

static uint64_t path_hash(const struct copies *copies, const char *path)
{
	return hash_bytes(copies->seed, span_str(path));
}

static bool is_copy_of(const void *item, const void *wanted)
{
	const struct copy *copy = item;
	const struct source_inode *source = wanted;

	return !copy->is_forgotten && copy->source.image == source->image &&
	       copy->source.device == source->device && copy->source.inode == source->inode;
}

static bool is_at(const void *item, const void *path)
{
	const struct copy *copy = item;

	return !copy->is_forgotten && strcmp(copy->path, path) == 0;
}

const char *copies_find(const struct copies *copies, struct source_inode source)
{
	const struct copy *copy =
		table_find(&copies->by_inode, inode_hash(copies, source), is_copy_of, &source);

	return copy ? copy->path : NULL;
}

int copies_add(struct copies *copies, struct source_inode source, const char *path,
	       struct keel_error *err)
{
	struct copy *copy = ARENA_NEW(&copies->arena, struct copy);

	if (!copy)
		return FAIL_MEMORY(err);
	*copy = (struct copy){ source, .path = arena_copy(&copies->arena, span_str(path)) };
	if (!copy->path ||
	    !table_add(&copies->by_inode, HOST_HEAP, inode_hash(copies, source), copy) ||
	    !table_add(&copies->by_path, HOST_HEAP, path_hash(copies, path), copy))
		return FAIL_MEMORY(err);
	return KEEL_OK;
}

void copies_forget(struct copies *copies, const char *path)
{
	struct copy *copy = table_find(&copies->by_path, path_hash(copies, path), is_at, path);

	if (copy)
		copy->is_forgotten = true;
}
