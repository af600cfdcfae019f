/* tag.c - the short forms of an image's name that Docker and podman accept. */
#include "archive/oci/tag.h"

#include <string.h>

#include "base/span.h"

struct image_name {
	struct span repository; /* without Docker Hub's prefixes */
	const char *tag; /* NULL if it has none */
};

static const char *after_prefix(const char *text, const char *prefix)
{
	return span_starts_with(span_str(text), prefix) ? text + strlen(prefix) : text;
}

static struct image_name parse_name(const char *text)
{
	const char *colon;

	text = after_prefix(after_prefix(text, "index.docker.io/"), "docker.io/");
	text = after_prefix(text, "library/");
	colon = strrchr(text, ':');
	if (!colon || strchr(colon, '/')) /* that one comes before a registry's port */
		return (struct image_name){ span_str(text), NULL };
	return (struct image_name){ span_of(text, (size_t)(colon - text)), colon + 1 };
}

/* Whether `tail` is the last components of `path`. */
static bool ends_with_components(struct span path, struct span tail)
{
	return path.len > tail.len && path.ptr[path.len - tail.len - 1] == '/' &&
	       span_equal(span_of(path.ptr + path.len - tail.len, tail.len), tail);
}

static const char *after_name(const char *typed)
{
	const char *at = strrchr(typed, '@');

	return at ? at + 1 : typed;
}

static bool is_digest(const char *typed)
{
	const struct span text = span_str(after_name(typed));

	return span_starts_with(text, "sha256:") || span_starts_with(text, "sha512:");
}

enum tag_fit tag_fit(const char *typed, const char *tag)
{
	const struct image_name wanted = parse_name(typed), offered = parse_name(tag);
	const bool same_tag = strcmp(wanted.tag ? wanted.tag : "latest",
				     offered.tag ? offered.tag : "latest") == 0;

	if (is_digest(typed))
		return TAG_DIFFERS;
	if (same_tag && span_equal(wanted.repository, offered.repository))
		return !wanted.tag == !offered.tag ? TAG_SAME : TAG_IMPLIED;
	if (same_tag && ends_with_components(offered.repository, wanted.repository))
		return TAG_PART;
	return offered.tag && strcmp(typed, offered.tag) == 0 ? TAG_PART : TAG_DIFFERS;
}

bool tag_names_digest(const char *typed, const char *digest)
{
	const char *colon = strchr(digest, ':'), *typed_colon;

	typed = after_name(typed);
	typed_colon = strchr(typed, ':');
	return colon && strlen(typed_colon ? typed_colon + 1 : typed) >= SHORT_DIGEST_DIGITS &&
	       span_starts_with(span_str(typed_colon ? digest : colon + 1), typed);
}
