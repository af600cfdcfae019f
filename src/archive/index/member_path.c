/* member_path.c - makes one pass over the components of a member's path. */
#include "archive/index/member_path.h"

#include <string.h>

/* Unlike path_next(), this yields "." too, since GNU tar counts it when stripping. */
static bool next_component(struct span *path, struct span *name)
{
	const uint8_t *slash;

	while (span_starts_with(*path, "/"))
		span_take(path, 1, name);
	if (!path->len)
		return false;
	slash = memchr(path->ptr, '/', path->len);
	return span_take(path, slash ? (size_t)(slash - path->ptr) : path->len, name);
}

int member_path_parse(struct span text, uint32_t strip, const char *what, struct member_path *out,
		      struct keel_error *err)
{
	const uint8_t *start = NULL;
	uint64_t count = 0;
	struct span name;

	*out = (struct member_path){ 0 };
	if (text.len && memchr(text.ptr, 0, text.len))
		return FAIL(err, KEEL_ECORRUPT, "%s holds a NUL", what);
	while (next_component(&text, &name)) {
		if (span_is(name, ".."))
			return FAIL(err, KEEL_ECORRUPT, "%s holds '..'", what);
		if (++count <= strip)
			continue;
		out->ends_in_dot = span_is(name, ".");
		if (out->ends_in_dot)
			continue;
		if (!start) {
			start = name.ptr;
			out->next_strip = (uint32_t)count;
		}
		out->dir = span_of(start, (size_t)(name.ptr - start));
		out->name = name;
	}
	out->is_stripped = strip && count <= strip;
	return KEEL_OK;
}
