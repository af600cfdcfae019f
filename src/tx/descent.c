/* descent.c - a walk that holds one listing for each level, and no descriptor of its own. */
#include "tx/descent.h"

struct descent_level {
	struct descent_level *up;
	struct dir dir;
	struct buf listing;
	struct span rest;
	const void *tag;
};

static int listing_add(void *context, const char *name, uint32_t kind)
{
	struct buf *listing = context;

	buf_u8(listing, (uint8_t)kind);
	buf_put(listing, span_of(name, str_len(name) + 1));
	return KEEL_OK;
}

int listing_read(struct site *site, struct dir *dir, struct buf *out, struct keel_error *err)
{
	store_handle handle;

	TRY(dir_get(site, dir, &handle, err));
	TRY(STORE(site, list, handle, listing_add, out, err));
	return out->failed ? FAIL_MEMORY(err) : KEEL_OK;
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

static void descent_pop(struct descent *walk)
{
	struct descent_level *level = walk->level;

	walk->level = level->up;
	dir_drop(walk->site, &level->dir);
	buf_free(&level->listing);
	heap_free(walk->site->heap, level);
}

static bool is_same_number(const void *item, const void *key)
{
	return *(const uint64_t *)item == *(const uint64_t *)key;
}

static int see_once(struct descent *walk, uint64_t inode, struct keel_error *err)
{
	uint64_t hash = hash_u64((uintptr_t)walk->site, inode), *kept;

	if (!inode)
		return KEEL_OK;
	if (table_find(&walk->seen, hash, is_same_number, &inode))
		return FAIL(err, KEEL_ECORRUPT, "this directory has more than one name");
	kept = ARENA_NEW(&walk->numbers, uint64_t);
	if (!kept || !table_add(&walk->seen, walk->site->heap, hash, kept))
		return FAIL_MEMORY(err);
	*kept = inode;
	return KEEL_OK;
}

int descent_enter(struct descent *walk, struct identity id, const void *tag, struct keel_error *err)
{
	struct descent_level *level;
	int rc;

	for (const struct dir *above = walk->dir; above && !walk->level; above = above->parent)
		TRY(see_once(walk, above->id.inode, err));
	TRY(see_once(walk, id.inode, err));
	level = HEAP_NEW(walk->site->heap, struct descent_level);
	if (!level)
		return FAIL_MEMORY(err);
	*level = (struct descent_level){
		.up = walk->level,
		.dir = { .parent = walk->dir, .name = walk->name, .id = id },
		.listing = buf_on(walk->site->heap),
		.tag = tag,
	};
	walk->level = level;

	rc = listing_read(walk->site, &level->dir, &level->listing, err);
	level->rest = buf_span(&level->listing);
	if (rc < 0)
		descent_pop(walk);
	return rc;
}

bool descent_next(struct descent *walk)
{
	struct descent_level *level = walk->level;

	if (!level)
		return false;
	walk->dir = &level->dir;
	walk->name = listing_next(&level->rest, &walk->kind);
	walk->leaving = !walk->name;
	if (walk->leaving) {
		walk->dir = level->dir.parent;
		walk->name = level->dir.name;
		walk->kind = KEEL_DIRECTORY;
		descent_pop(walk);
	}
	walk->tag = walk->level ? walk->level->tag : NULL;
	return true;
}

void descent_end(struct descent *walk)
{
	while (walk->level)
		descent_pop(walk);
	table_free(&walk->seen, walk->site->heap);
	arena_free(&walk->numbers);
}
