/* links.c - finds an inode by its device, number and kind. */
#include "jobs/export/links.h"

#include "linux/sys/runtime.h"

struct links links_new(void)
{
	return (struct links){ .arena = arena_on(HOST_HEAP),
			       .seed = host_runtime.random(&host_runtime) };
}

void links_free(struct links *links)
{
	table_free(&links->table, HOST_HEAP);
	arena_free(&links->arena);
}

static bool is_same_inode(const void *item, const void *key)
{
	const struct linked_inode *linked = item;
	const struct tree_entry *entry = key;

	return linked->device == entry->device && linked->inode == entry->stat.inode &&
	       linked->kind == entry->stat.kind;
}

int links_find(struct links *links, const struct tree_entry *entry, struct linked_inode **out,
	       struct keel_error *err)
{
	uint64_t hash = hash_u64(links->seed, entry->stat.inode);

	*out = table_find(&links->table, hash, is_same_inode, entry);
	if (*out || entry->stat.kind == KEEL_DIRECTORY || entry->stat.links < 2)
		return KEEL_OK;
	*out = ARENA_NEW(&links->arena, struct linked_inode);
	if (!*out)
		return FAIL_MEMORY(err);
	**out = (struct linked_inode){ entry->device, entry->stat.inode, .kind = entry->stat.kind };
	return table_add(&links->table, HOST_HEAP, hash, *out) ? KEEL_OK : FAIL_MEMORY(err);
}
