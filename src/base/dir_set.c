/* dir_set.c - a hash table of directory identities, which are copied into an arena. */
#include "base/dir_set.h"

static bool id_matches(const void *kept, const void *wanted)
{
	const struct span *id = wanted;

	return mem_compare(kept, id->ptr, id->len) == 0;
}

int dir_set_add(struct dir_set *set, struct span id, struct keel_error *err)
{
	uint64_t hash = hash_bytes(set->seed, id);
	void *kept;

	if (table_find(&set->table, hash, id_matches, &id))
		return FAIL(err, KEEL_ECORRUPT, "this directory has more than one name");
	kept = arena_alloc(&set->ids, id.len);
	if (!kept || !table_add(&set->table, set->ids.heap, hash, kept))
		return FAIL_MEMORY(err);
	mem_copy(kept, id.ptr, id.len);
	return KEEL_OK;
}

void dir_set_free(struct dir_set *set)
{
	table_free(&set->table, set->ids.heap);
	arena_free(&set->ids);
}
