/* copied_links.c - two hash tables of the same entries: by the source's inode, and by path. */
#include "jobs/sync/copied_links.h"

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

struct copied_links copied_links_new(void)
{
	return (struct copied_links){ arena_on(HOST_HEAP),
				      .seed = host_runtime.random(&host_runtime) };
}

void copied_links_free(struct copied_links *copied_links)
{
	table_free(&copied_links->by_inode, HOST_HEAP);
	table_free(&copied_links->by_path, HOST_HEAP);
	arena_free(&copied_links->arena);
}

static uint64_t inode_hash(const struct copied_links *copied_links, struct source_inode source)
{
	return hash_u64(hash_u64(copied_links->seed, source.device), source.inode);
}

static uint64_t path_hash(const struct copied_links *copied_links, const char *path)
{
	return hash_bytes(copied_links->seed, span_str(path));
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

static const char *find(const struct copied_links *copied_links, struct source_inode source)
{
	const struct copy *copy = table_find(&copied_links->by_inode,
					     inode_hash(copied_links, source), is_copy_of, &source);

	return copy ? copy->path : NULL;
}

static int add(struct copied_links *copied_links, struct source_inode source, const char *path,
	       struct keel_error *err)
{
	struct copy *copy = ARENA_NEW(&copied_links->arena, struct copy);

	if (!copy)
		return FAIL_MEMORY(err);
	*copy = (struct copy){ source, .path = arena_copy(&copied_links->arena, span_str(path)) };
	if (!copy->path ||
	    !table_add(&copied_links->by_inode, HOST_HEAP, inode_hash(copied_links, source),
		       copy) ||
	    !table_add(&copied_links->by_path, HOST_HEAP, path_hash(copied_links, path), copy))
		return FAIL_MEMORY(err);
	return KEEL_OK;
}

static void forget(struct copied_links *copied_links, const char *path)
{
	struct copy *copy =
		table_find(&copied_links->by_path, path_hash(copied_links, path), is_at, path);

	if (copy)
		copy->is_forgotten = true;
}

static struct source_inode source_inode_of(const struct image *image, const struct item *item)
{
	return (struct source_inode){ image, item->extra->group->device,
				      item->extra->group->inode };
}

int copied_links_offer(struct copied_links *copied_links, const struct image *image,
		       struct tree_diff *diff, struct keel_error *err)
{
	/* A copy that this source may overwrite is no use to link to. */
	FOR_EACH_ITEM(item, diff) {
		CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
		const char *path;

		if (!item->old_kind || item->flags & ITEM_KEEP)
			continue;
		TRY(item_path(item, PATH_IN_DEST, &arena, &path, err));
		forget(copied_links, path);
	}
	FOR_EACH_ITEM(item, diff)
		if (item->extra->group)
			item->extra->group->existing_copy =
				find(copied_links, source_inode_of(image, item));
	return KEEL_OK;
}

/* Linux refuses a link to another user's inode, so one of those that has stayed is left out. */
int copied_links_record(struct copied_links *copied_links, const struct image *image,
			const struct tree_diff *diff, struct keel_error *err)
{
	FOR_EACH_ITEM(item, diff) {
		CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
		const char *path;

		if (!item->extra->group || item->extra->group->holder != item ||
		    item->flags & ITEM_SKIPPED || (item->may_stay && item->flags & ITEM_NOT_OURS))
			continue;
		TRY(item_path(item, PATH_IN_DEST, &arena, &path, err));
		TRY(add(copied_links, source_inode_of(image, item), path, err));
	}
	return KEEL_OK;
}
