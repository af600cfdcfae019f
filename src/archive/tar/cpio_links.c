/* cpio_links.c - a hash table of the files in a cpio archive that have several names. */
#include "archive/tar/cpio_links.h"

#include "linux/sys/runtime.h"

enum { MAX_TABLE_MIB = 128 };

struct group {
	struct cpio_inode inode; /* `links` counts the names that are still to come */
	struct span first_path;
	uint32_t kind;
	uint64_t size_bytes;
};

struct cpio_links cpio_links_new(void)
{
	return (struct cpio_links){ .arena = arena_on(HOST_HEAP),
				    .seed = host_runtime.random(&host_runtime) };
}

void cpio_links_free(struct cpio_links *links)
{
	table_free(&links->groups, HOST_HEAP);
	arena_free(&links->arena);
}

static bool has_inode(const void *item, const void *key)
{
	const struct group *group = item;
	const struct cpio_inode *inode = key;

	return group->inode.device == inode->device && group->inode.number == inode->number;
}

/* The older formats cut inode numbers to 16 or 18 bits, so two files can share one. */
static bool can_join(const struct group *group, const struct member *member)
{
	return group->inode.links && group->kind == member->kind &&
	       (!group->size_bytes || !member->size_bytes ||
		group->size_bytes == member->size_bytes);
}

static void join(struct group *group, struct member *member)
{
	group->inode.links--;
	member->link_path = group->first_path;
	group->size_bytes = MAX(group->size_bytes, member->size_bytes);
}

static int begin(struct cpio_links *links, struct group *group, struct cpio_inode inode,
		 const struct member *member, struct keel_error *err)
{
	const char *path = arena_copy(&links->arena, member->path);

	if (!path)
		return FAIL_MEMORY(err);
	if (links->arena.total_bytes > (size_t)MAX_TABLE_MIB << 20)
		return FAIL(err, KEEL_ELIMIT, "the names of hard links pass the limit of %d MiB",
			    MAX_TABLE_MIB);
	inode.links--;
	*group = (struct group){ inode, span_of(path, member->path.len), member->kind,
				 member->size_bytes };
	return KEEL_OK;
}

int cpio_links_match(struct cpio_links *links, struct cpio_inode inode, struct member *member,
		     struct keel_error *err)
{
	const uint64_t hash = hash_u64(hash_u64(links->seed, inode.device), inode.number);
	struct group *group;

	/* Neither GNU cpio nor Linux links symlinks. */
	if (inode.links < 2 || member->kind == KEEL_DIRECTORY || member->kind == KEEL_SYMLINK)
		return KEEL_OK;
	group = table_find(&links->groups, hash, has_inode, &inode);
	if (group && can_join(group, member)) {
		join(group, member);
		return KEEL_OK;
	}
	if (!group) {
		group = ARENA_NEW(&links->arena, struct group);
		if (!group || !table_add(&links->groups, HOST_HEAP, hash, group))
			return FAIL_MEMORY(err);
	}
	return begin(links, group, inode, member, err);
}
