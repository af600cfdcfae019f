/* resolver.c - the loop that walks a path and splices symlink targets into it. */
#include "base/resolver.h"

#include "base/entry.h"

/* Like path_next(), but leaves the slash after the name at the front of `*rest`. */
static bool next_component(struct span *rest, struct path_component *out)
{
	struct span after = *rest, next;

	if (!path_next(&after, &out->name))
		return false;
	span_take(rest, (size_t)(out->name.ptr - rest->ptr) + out->name.len, &next);
	out->slash_follows = rest->len > 0;
	out->last = !path_next(&after, &next);
	return true;
}

static int start_at_root_if_absolute(struct resolver *resolver, struct span *path,
				     struct keel_error *err)
{
	return span_starts_with(*path, "/") ? resolver->ops->to_root(resolver, path, err) : KEEL_OK;
}

/* Make `*rest` the target followed by the old `*rest`, in `pending`. */
static int prepend_target(struct buf *pending, struct span target, struct span *rest,
			  struct keel_error *err)
{
	/* `*rest` may lie in `pending`, so move it to the front before that is reallocated. */
	buf_reset(pending);
	if (rest->len && buf_extend(pending, rest->len))
		mem_move(pending->ptr, rest->ptr, rest->len);
	if (target.len && buf_extend(pending, target.len)) {
		mem_move(pending->ptr + target.len, pending->ptr, rest->len);
		mem_copy(pending->ptr, target.ptr, target.len);
	}
	if (pending->failed)
		return pending->heap ? FAIL_MEMORY(err) : FAIL_PLAIN(err, KEEL_ENAMETOOLONG);
	*rest = buf_span(pending);
	return KEEL_OK;
}

static int follow_symlink(struct resolver *resolver, struct span *rest, struct keel_error *err)
{
	struct span target;

	TRY(resolver->ops->readlink(resolver, &target, err));
	TRY(start_at_root_if_absolute(resolver, &target, err));
	return prepend_target(&resolver->pending, target, rest, err);
}

int resolver_walk(struct resolver *resolver, struct span path, struct keel_error *err)
{
	size_t callers_bytes = SIZE_MAX; /* how much of the end of `path` no target put there */
	struct path_component component;
	unsigned symlinks = 0;

	TRY(start_at_root_if_absolute(resolver, &path, err));
	while (next_component(&path, &component)) {
		bool follow = false;

		if (span_is(component.name, "..")) {
			TRY(resolver->ops->to_parent(resolver, err));
			continue;
		}
		component.in_target = path.len >= callers_bytes;
		TRY(resolver->ops->lookup(resolver, &component, &follow, err));
		if (!follow)
			continue;
		if (++symlinks > MAX_SYMLINKS)
			return FAIL_PLAIN(err, KEEL_ELOOP);
		callers_bytes = MIN(callers_bytes, path.len);
		TRY(follow_symlink(resolver, &path, err));
	}
	return KEEL_OK;
}
