/* traits.c - one copy of each distinct set of mode, owner and xattrs. */
#include <string.h>

#include "base/xattrs.h"
#include "jobs/sync/internal.h"

static bool traits_match(const void *item, const void *wanted)
{
	const struct traits *a = item, *b = wanted;

	return a->mode == b->mode && a->uid == b->uid && a->gid == b->gid &&
	       a->has_unread_xattrs == b->has_unread_xattrs && a->unmerged == b->unmerged &&
	       span_equal(a->xattr_bytes, b->xattr_bytes);
}

/* Merged traits were made from a list that has been through this. */
static bool is_dropped(const struct sync *sync, const struct traits *traits, const char *name)
{
	return sync_has(sync, KEEL_SYNC_UNPRIVILEGED) && !traits->unmerged &&
	       strcmp(name, XATTR_CAPABILITY) == 0;
}

static struct traits *traits_new(const struct sync *sync, struct arena *arena,
				 const struct traits *key)
{
	struct traits *traits = ARENA_NEW(arena, struct traits);
	const char *copy = arena_copy(arena, key->xattr_bytes);
	struct keel_xattr xattr, *list;
	size_t count = 0;

	for (struct span rest = key->xattr_bytes; xattrs_next(&rest, &xattr);)
		count++;
	list = arena_alloc(arena, count * sizeof(xattr));
	if (!traits || !copy || !list)
		return NULL;
	*traits = *key;
	traits->xattr_bytes = span_of(copy, key->xattr_bytes.len);
	traits->xattrs = list;
	for (struct span rest = traits->xattr_bytes; xattrs_next(&rest, &xattr);)
		if (strcmp(xattr.name, XATTR_LABEL) != 0 && !is_dropped(sync, key, xattr.name))
			list[traits->xattr_count++] = xattr;
	traits->has_label = xattrs_find(traits->xattr_bytes, XATTR_LABEL, &xattr);
	if (traits->has_label)
		list[traits->xattr_count++] = xattr;
	return traits;
}

int traits_give(const struct sync *sync, struct side *side, const struct traits *key,
		struct item *item, struct keel_error *err)
{
	uint64_t hash = hash_u64(sync->seed, (uintptr_t)key->unmerged);
	struct traits *traits;

	hash = hash_u64(hash_u64(hash, key->mode), (uint64_t)key->uid << 32 | key->gid);
	hash = hash_bytes(hash, key->xattr_bytes);
	traits = table_find(&side->traits, hash, traits_match, key);
	if (!traits) {
		traits = traits_new(sync, &side->arena, key);
		if (!traits || !table_add(&side->traits, HOST_HEAP, hash, traits))
			return FAIL_MEMORY(err);
	}
	item->traits = traits;
	return KEEL_OK;
}
