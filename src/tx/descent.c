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

int descent_enter(struct descent *walk, struct identity id, const void *tag, struct keel_error *err)
{
	struct descent_level *level = HEAP_NEW(walk->site->heap, struct descent_level);
	int rc;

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
}
