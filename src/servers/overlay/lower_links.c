/*
 * lower_links.c - finds the inode of a lower layer to which an OCI layer has a hard link.
 *
 * This runs once the rest of the layer has been applied. The layer must have left the target, and
 * the way to it, as they were: the link then means the same wherever it came among its members.
 */
#include "base/resolver.h"
#include "servers/overlay/state.h"

struct search {
	struct resolver resolver;
	struct overlay *ov;
	uint32_t layer;
	struct inode *at, *symlink;
};

static void search_free(struct search *search)
{
	buf_free(&search->resolver.pending);
}

static struct search *search_of(struct resolver *resolver)
{
	return CONTAINER_OF(resolver, struct search, resolver);
}

static int search_lookup(struct resolver *resolver, const struct path_component *component,
			 bool *follow, struct keel_error *err)
{
	struct search *search = search_of(resolver);
	struct name *name;

	if (!is_directory(search->at))
		return KEEL_ENOENT;
	TRY(overlay_load(search->ov, search->at, err));
	name = overlay_name_find(search->ov, search->at, component->name);
	if (!name || !name->inode || (name->layer == search->layer && !is_directory(name->inode)))
		return KEEL_ENOENT;
	*follow = name->inode->stat.kind == KEEL_SYMLINK && !component->last;
	*(*follow ? &search->symlink : &search->at) = name->inode;
	return KEEL_OK;
}

static int search_readlink(struct resolver *resolver, struct span *target, struct keel_error *err)
{
	*target = inode_target(search_of(resolver)->symlink);
	return KEEL_OK;
}

static int search_to_parent(struct resolver *resolver, struct keel_error *err)
{
	struct search *search = search_of(resolver);

	if (!is_directory(search->at))
		return KEEL_ENOENT;
	search->at = search->at->dir.parent ? search->at->dir.parent : search->at;
	return KEEL_OK;
}

static int search_to_root(struct resolver *resolver, struct span *path, struct keel_error *err)
{
	search_of(resolver)->at = search_of(resolver)->ov->root;
	return KEEL_OK;
}

int overlay_find_link_target(struct overlay *ov, uint32_t layer, const struct name *link,
			     struct inode **out, struct keel_error *err)
{
	static const struct resolver_ops ops = { search_lookup, search_readlink, search_to_parent,
						 search_to_root };
	CLEANUP(search_free)
	struct search search = { { &ops, buf_on(ov->heap) }, ov, layer, .at = ov->root };
	int rc = resolver_walk(&search.resolver, inode_target(link->inode), err);

	if (rc == KEEL_ENOENT || rc == KEEL_ELOOP || (rc == KEEL_OK && is_directory(search.at)))
		return FAIL(err, KEEL_EREFUSED,
			    "layer %u has %.*s as a hard link to no file that it keeps from the "
			    "layers below: '%.*s'",
			    layer, SPAN_ARG(name_text(link)), SPAN_ARG(inode_target(link->inode)));
	*out = search.at;
	return rc;
}
