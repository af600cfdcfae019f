/* item.c - allocates items, steps through their tree, and builds their paths from their names. */
#include "jobs/diff/item.h"

#include <string.h>

#include "linux/sys/runtime.h"

static const struct shared_attrs no_attrs;
static const struct item_extra no_extra;

void item_heap_free(struct item_heap *heap)
{
	table_free(&heap->groups, HOST_HEAP);
	table_free(&heap->attrs, HOST_HEAP);
	arena_free(&heap->arena);
}

struct item *item_new(struct item_heap *heap, struct item *parent, struct span name)
{
	struct item *item = arena_alloc(&heap->arena, sizeof(*item) + name.len + 1);

	if (!item)
		return NULL;
	heap->item_count += parent != NULL;
	item->parent = parent;
	item->depth = parent ? parent->depth + 1 : 0;
	item->attrs = &no_attrs;
	item->extra = (struct item_extra *)&no_extra;
	mem_copy(item->name, name.ptr, name.len);
	return item;
}

int item_own_extra(struct item_heap *heap, struct item *item, struct keel_error *err)
{
	struct item_extra *own;

	if (item->extra != &no_extra)
		return KEEL_OK;
	own = ARENA_NEW(&heap->arena, struct item_extra);
	if (!own)
		return FAIL_MEMORY(err);
	item->extra = own;
	return KEEL_OK;
}

struct item *item_next(const struct item *item)
{
	return item->child ? item->child : item_after(item);
}

struct item *item_after(const struct item *item)
{
	while (item && !item->sibling)
		item = item->parent;
	return item ? item->sibling : NULL;
}

/* Whether the item's name is a component. The root's is its path in the destination. */
static bool is_named(const struct item *item, enum item_path which)
{
	return item && (item->parent || (which == PATH_IN_DEST && item->name[0]));
}

static const struct item *above(const struct item *item, enum item_path which)
{
	return which == PATH_IN_SOURCE ? item_source_parent(item) : item->parent;
}

int item_path(const struct item *item, enum item_path which, struct arena *arena, const char **out,
	      struct keel_error *err)
{
	size_t end = 0;
	char *path;

	for (const struct item *at = item; is_named(at, which); at = above(at, which))
		end += strlen(at->name) + (at != item);
	path = arena_alloc(arena, end + 1);
	if (!path)
		return FAIL_MEMORY(err);
	for (const struct item *at = item; is_named(at, which); at = above(at, which)) {
		size_t len = strlen(at->name);

		if (at != item)
			path[--end] = '/';
		end -= len;
		mem_copy(path + end, at->name, len);
	}
	*out = path;
	return KEEL_OK;
}

void item_name_in_error(const struct item *item, struct keel_error *err)
{
	for (; item; item = item->parent)
		error_under(err, span_str(item->name));
}
