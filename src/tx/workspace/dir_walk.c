/*
 * dir_walk.c - a tree walk that keeps a stack with the whole listing of each level.
 *
 * It holds no descriptor of its own, so depth is not limited by them. A damaged image can have a
 * directory cycle or an endless listing, so the walk keeps a hash set of the directories that it
 * has entered, and counts names against the most that the volume can hold.
 */
#include "tx/workspace/dir_walk.h"

struct dir_walk_level {
	struct dir_walk_level *up;
	struct dir dir;
	struct buf listing;
	struct span rest;
	const void *tag;
};

struct listing_reader {
	struct buf *listing;
	uint64_t count, most;
	struct keel_error *err;
};

static int listing_add(void *context, const char *name, uint32_t kind)
{
	struct listing_reader *names = context;

	if (++names->count > names->most && names->most)
		return FAIL(names->err, KEEL_ECORRUPT, "has more entries than the volume can hold");
	buf_u8(names->listing, (uint8_t)kind);
	buf_put(names->listing, span_of(name, str_len(name) + 1));
	return names->listing->failed ? FAIL_MEMORY(names->err) : KEEL_OK;
}

/* `*count` accumulates over the listings of one walk. */
static int gather(struct tx_root *root, struct dir *dir, struct buf *out, uint64_t *count,
		  struct keel_error *err)
{
	struct listing_reader names = { out, *count, root->store->most_names, err };
	store_handle handle;
	int rc;

	TRY(dircache_get(&root->dirs, dir, &handle, err));
	rc = STORE(root, list, handle, listing_add, &names, err);
	*count = names.count;
	return rc;
}

int listing_read(struct tx_root *root, struct dir *dir, struct buf *out, struct keel_error *err)
{
	return gather(root, dir, out, &(uint64_t){ 0 }, err);
}

const char *listing_next(struct span *listing, uint32_t *kind)
{
	struct span head, name;

	if (!span_take(listing, 1, &head) || !span_take(listing, span_find(*listing, 0) + 1, &name))
		return NULL;
	if (kind)
		*kind = head.ptr[0];
	return (const char *)name.ptr;
}

static void dir_walk_pop(struct dir_walk *walk)
{
	struct dir_walk_level *level = walk->level;

	walk->level = level->up;
	dircache_close(&walk->root->dirs, &level->dir);
	buf_free(&level->listing);
	heap_free(walk->root->heap, level);
}

/* The inode number 0 means that it is not known. */
static int check_not_visited(struct dir_walk *walk, uint64_t inode, struct keel_error *err)
{
	return inode ? dir_set_add(&walk->seen, span_of(&inode, sizeof(inode)), err) : KEEL_OK;
}

int dir_walk_enter(struct dir_walk *walk, struct identity id, const void *tag,
		   struct keel_error *err)
{
	struct dir_walk_level *level;
	int rc;

	for (const struct dir *above = walk->dir; above && !walk->level; above = above->parent)
		TRY(check_not_visited(walk, above->id.inode, err));
	TRY(check_not_visited(walk, id.inode, err));
	level = HEAP_NEW(walk->root->heap, struct dir_walk_level);
	if (!level)
		return FAIL_MEMORY(err);
	*level = (struct dir_walk_level){
		.up = walk->level,
		.dir = { .parent = walk->dir, .name = walk->name, .id = id },
		.listing = buf_on(walk->root->heap),
		.tag = tag,
	};
	walk->level = level;

	rc = gather(walk->root, &level->dir, &level->listing, &walk->name_count, err);
	level->rest = buf_span(&level->listing);
	if (rc < 0)
		dir_walk_pop(walk);
	return rc;
}

bool dir_walk_has_more(const struct dir_walk *walk)
{
	return walk->level->rest.len;
}

bool dir_walk_next(struct dir_walk *walk)
{
	struct dir_walk_level *level = walk->level;

	if (!level)
		return false;
	walk->dir = &level->dir;
	walk->name = listing_next(&level->rest, &walk->kind);
	walk->leaving = !walk->name;
	if (walk->leaving) {
		walk->dir = level->dir.parent;
		walk->name = level->dir.name;
		walk->kind = KEEL_DIRECTORY;
		dir_walk_pop(walk);
	}
	walk->tag = walk->level ? walk->level->tag : NULL;
	return true;
}

void dir_walk_end(struct dir_walk *walk)
{
	while (walk->level)
		dir_walk_pop(walk);
	dir_set_free(&walk->seen);
}
