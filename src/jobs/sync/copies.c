/* copies.c - two hash tables of the same copies: one by the source's inode, and one by path. */
#include "jobs/sync/copies.h"

#include <string.h>

#include "jobs/sync/internal.h"

struct source_inode {
	const struct image *image;
	uint64_t device, inode;
};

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

static const char *find(const struct copies *copies, struct source_inode source)
{
	const struct copy *copy =
		table_find(&copies->by_inode, inode_hash(copies, source), is_copy_of, &source);

	return copy ? copy->path : NULL;
}

static int add(struct copies *copies, struct source_inode source, const char *path,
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

static void forget(struct copies *copies, const char *path)
{
	struct copy *copy = table_find(&copies->by_path, path_hash(copies, path), is_at, path);

	if (copy)
		copy->is_forgotten = true;
}

static struct source_inode source_inode_of(const struct image *image, const struct item *item)
{
	return (struct source_inode){ image, item->extra->group->device,
				      item->extra->group->inode };
}

int copies_offer(struct copies *copies, const struct image *image, struct tree_diff *diff,
		 struct keel_error *err)
{
	/* A copy that this source may overwrite is no use to link to. */
	FOR_EACH_ITEM(item, diff) {
		CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
		const char *path;

		if (!item->old_kind || item->flags & ITEM_KEEP)
			continue;
		TRY(item_path(item, PATH_IN_DEST, &arena, &path, err));
		forget(copies, path);
	}
	FOR_EACH_ITEM(item, diff)
		if (item->extra->group)
			item->extra->group->existing_copy =
				find(copies, source_inode_of(image, item));
	return KEEL_OK;
}

/* Linux refuses a link to another user's inode, so one of those that has stayed is left out. */
int copies_record(struct copies *copies, const struct image *image, const struct tree_diff *diff,
		  struct keel_error *err)
{
	FOR_EACH_ITEM(item, diff) {
		CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
		const char *path;

		if (!item->extra->group || item->extra->group->holder != item ||
		    item->flags & ITEM_SKIPPED || (item->may_stay && item->flags & ITEM_FOREIGN))
			continue;
		TRY(item_path(item, PATH_IN_DEST, &arena, &path, err));
		TRY(add(copies, source_inode_of(image, item), path, err));
	}
	return KEEL_OK;
}
