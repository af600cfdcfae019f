/* attr_sets.c - a hash table of attribute sets by value, and an array of them by number. */
#include "archive/index/attr_sets.h"

struct numbered_set {
	struct attr_set set;
	uint32_t number;
};

static uint64_t hash_of(uint64_t seed, const struct attr_set *set)
{
	uint64_t hash = hash_u64(seed, (uint64_t)set->uid << 32 | set->gid);

	return hash_bytes(hash_u64(hash, (uint64_t)set->mode << 32 | set->stat_flags), set->xattrs);
}

static bool is_same(const void *item, const void *key)
{
	const struct attr_set *a = &((const struct numbered_set *)item)->set, *b = key;

	return a->mode == b->mode && a->uid == b->uid && a->gid == b->gid &&
	       a->stat_flags == b->stat_flags && span_equal(a->xattrs, b->xattrs);
}

/* NULL when out of memory. */
static const struct numbered_set *add(struct attr_sets *sets, const struct attr_set *set,
				      uint64_t hash)
{
	struct numbered_set *copy = arena_alloc(sets->arena, sizeof(*copy) + set->xattrs.len);
	const struct heap *heap = sets->arena->heap;

	if (!copy)
		return NULL;
	*copy = (struct numbered_set){ *set, (uint32_t)sets->by_number.count };
	mem_copy(copy + 1, set->xattrs.ptr, set->xattrs.len);
	copy->set.xattrs = span_of(copy + 1, set->xattrs.len);
	if (!VEC_PUSH(heap, &sets->by_number, &copy->set) ||
	    !table_add(&sets->by_value, heap, hash, copy))
		return NULL;
	return copy;
}

int attr_sets_intern(struct attr_sets *sets, const struct attr_set *set, uint32_t *number,
		     struct keel_error *err)
{
	uint64_t hash = hash_of(sets->seed, set);
	const struct numbered_set *found = table_find(&sets->by_value, hash, is_same, set);

	if (!found)
		found = add(sets, set, hash);
	if (!found)
		return FAIL_MEMORY(err);
	*number = found->number;
	return KEEL_OK;
}

uint64_t attr_sets_memory_bytes(const struct attr_sets *sets)
{
	return (uint64_t)sets->by_value.room * (sizeof(void *) + sizeof(uint32_t)) +
	       (uint64_t)sets->by_number.room * sizeof(void *);
}

void attr_sets_free(struct attr_sets *sets)
{
	table_free(&sets->by_value, sets->arena->heap);
	VEC_FREE(sets->arena->heap, &sets->by_number);
}
