/*
 * apply_layer.c - applies a whole layer to the tree of the layers below it, as a container's
 * runtime does, when the overlay is mounted.
 *
 * Merging each directory when it is first used cannot do that for an OCI layer. Its lib/x belongs
 * in usr/lib if it only implies lib and a lower layer has lib -> usr/lib, and nothing in usr/lib
 * would show that. Such directories are applied last, so that their paths resolve among the layer's
 * own entries too.
 *
 * APPLY-1  A name that the layer has made or passed through has that layer's number. It is not
 *          removed by the same layer, so a pointer to such a directory stays valid.
 * APPLY-2  A layer lists no more entries than the index could hold, and LAYER-4 holds here too.
 */
#include "base/resolver.h"
#include "servers/overlay/state.h"

/* A directory of the layer that is still to be listed. */
struct visit {
	struct inode *dir; /* where its entries go; NULL if its path leads to no directory */
	fs_node source;
	uint32_t depth;
	/* For one that a symlink in `dir` stands in for: */
	fs_node symlink;
	struct keel_time mtime;
	bool is_opaque;
};

/* A directory that was made only because the layer implies it, and the file that had its name. */
struct implied {
	struct inode *dir, *hidden;
};

/* A name that is to be a hard link to an inode of a lower layer. */
struct lower_link {
	struct inode *dir;
	struct name *name;
};

struct apply {
	struct overlay *ov;
	uint32_t layer;
	bool is_oci, is_changes;
	uint64_t entries_left; /* APPLY-2 */
	VEC(struct visit) direct, through_links;
	VEC(struct implied) implied;
	VEC(struct lower_link) lower_links;
};

/* The resolution of a symlink. */
struct route {
	struct resolver resolver;
	struct apply *apply;
	const struct visit *visit;
	struct inode *at, *symlink;
};

static void apply_free(struct apply *apply)
{
	VEC_FREE(apply->ov->heap, &apply->direct);
	VEC_FREE(apply->ov->heap, &apply->through_links);
	VEC_FREE(apply->ov->heap, &apply->implied);
	VEC_FREE(apply->ov->heap, &apply->lower_links);
}

static void route_free(struct route *route)
{
	buf_free(&route->resolver.pending);
}

static bool is_implied(const struct apply *apply, const struct fs_item *item)
{
	return apply->is_oci && item->entry.stat.kind == KEEL_DIRECTORY &&
	       item->entry.stat.flags & KEEL_STAT_IMPLIED;
}

static bool is_lower_link(const struct apply *apply, const struct fs_item *item)
{
	return apply->is_oci && item->entry.stat.kind == KEEL_SYMLINK &&
	       item->entry.stat.flags & KEEL_STAT_LOWER_LINK;
}

static bool is_symlink(const struct inode *inode)
{
	return inode->stat.kind == KEEL_SYMLINK && !inode->is_lower_link;
}

/* `inode`, which may be NULL, has lost a name. A directory is empty. */
static void drop_link(struct overlay *ov, struct inode *inode)
{
	if (!inode)
		return;
	inode->stat.links = is_directory(inode) ? 0 : inode->stat.links - 1;
	overlay_release(ov, inode);
}

/* Among the overlay's changes, a lower name that is removed stays as a whiteout. */
static void remove_name(const struct apply *apply, struct inode *dir, struct name *name)
{
	struct inode *inode = name->inode;

	overlay_name_set_inode(dir, name, NULL);
	name->in_layers &= apply->is_changes;
	overlay_name_free_if_unused(apply->ov, dir, name);
	drop_link(apply->ov, inode);
}

/* Remove all that the lower layers have put below `top`, the deepest first. */
static void remove_lower(const struct apply *apply, struct inode *top)
{
	struct inode *dir = top;
	uint64_t cursor = 0;

	for (;;) {
		struct name *name = overlay_name_after(dir->dir.present, cursor);

		if (name && is_directory(name->inode)) {
			dir = name->inode;
			cursor = 0;
			continue;
		}
		if (!name && dir == top)
			return;
		if (!name) {
			name = dir->dir.name;
			dir = dir->dir.parent;
		}
		cursor = name->cursor;
		if (name->layer != apply->layer)
			remove_name(apply, dir, name);
	}
}

static void make_opaque(const struct apply *apply, struct inode *dir)
{
	remove_lower(apply, dir);
	if (apply->is_changes && dir->dir.name)
		dir->dir.name->replaced = dir->dir.name->in_layers = true;
}

/* Read what the lower layers have in `dir`, which this one is about to change (APPLY-1). */
static int claim(const struct apply *apply, struct inode *dir, struct keel_error *err)
{
	TRY(overlay_load(apply->ov, dir, err));
	if (dir->dir.name)
		dir->dir.name->layer = apply->layer;
	dir->stat.links = 1;
	dir->changed |= apply->is_changes;
	return KEEL_OK;
}

static int find_or_add(const struct apply *apply, struct inode *dir, struct span text,
		       struct name **out, struct keel_error *err)
{
	*out = overlay_name_find(apply->ov, dir, text);
	return *out ? KEEL_OK : overlay_name_add(apply->ov, dir, text, apply->layer, out, err);
}

/* Give `name` to the layer's `item`. The caller drops the link of the inode that had it. */
static int put(const struct apply *apply, struct inode *dir, struct name *name,
	       const struct fs_item *item, struct keel_error *err)
{
	struct inode *inode;

	TRY(overlay_import(apply->ov, apply->layer, item, &inode, err));
	overlay_name_set_inode(dir, name, inode);
	name->layer = apply->layer;
	name->replaced = apply->is_changes && name->in_layers;
	name->in_layers |= !apply->is_changes;
	inode->stat.links = MAX(inode->stat.links, inode->names);
	inode->changed = apply->is_changes;
	inode->is_lower_link = is_lower_link(apply, item);
	if (is_directory(inode)) {
		inode->dir.depth = dir->dir.depth + 1;
		inode->dir.loaded = true;
	}
	return KEEL_OK;
}

static int put_implied(struct apply *apply, struct inode *dir, struct name *name,
		       const struct fs_item *item, struct keel_error *err)
{
	struct inode *hidden = name->inode;

	TRY(put(apply, dir, name, item, err));
	name->inode->is_implied = true;
	if (!VEC_PUSH(apply->ov->heap, &apply->implied, ((struct implied){ name->inode, hidden })))
		return FAIL_MEMORY(err);
	return KEEL_OK;
}

/* A directory that only leads to whiteouts is not made after all. */
static void drop_empty_implied(struct apply *apply)
{
	while (apply->implied.count) {
		struct implied made = apply->implied.at[--apply->implied.count];
		struct inode *parent = made.dir->dir.parent;
		struct name *name = made.dir->dir.name;

		if (!made.dir->is_implied || made.dir->dir.present) {
			drop_link(apply->ov, made.hidden);
		} else if (made.hidden) {
			overlay_name_set_inode(parent, name, made.hidden);
			name->replaced = false;
			drop_link(apply->ov, made.dir);
		} else {
			remove_name(apply, parent, name);
		}
	}
}

static int take_attrs(const struct apply *apply, struct inode *dir, const struct fs_item *item,
		      struct keel_error *err)
{
	const struct keel_stat *stat = &item->entry.stat;

	dir->is_implied = false;
	dir->stat.mode = stat->mode;
	dir->stat.uid = stat->uid;
	dir->stat.gid = stat->gid;
	dir->stat.atime = stat->atime;
	dir->stat.mtime = stat->mtime;
	dir->stat.ctime = stat->ctime;
	return overlay_import_xattrs(apply->ov, dir, apply->layer, item, err);
}

static int push(struct apply *apply, struct visit visit, struct keel_error *err)
{
	const struct heap *heap = apply->ov->heap;

	if (visit.depth > OVERLAY_MAX_DEPTH)
		return FAIL(err, KEEL_ELIMIT, "layer %u nests directories more than %d deep",
			    apply->layer, OVERLAY_MAX_DEPTH);
	if (visit.symlink ? VEC_PUSH(heap, &apply->through_links, visit)
			  : VEC_PUSH(heap, &apply->direct, visit))
		return KEEL_OK;
	return FAIL_MEMORY(err);
}

/* Have the layer's directory `visit.source` listed into `dir`. */
static int enter(struct apply *apply, struct inode *dir, struct visit visit, struct keel_error *err)
{
	TRY(claim(apply, dir, err));
	if (visit.is_opaque)
		make_opaque(apply, dir);
	visit.dir = dir;
	visit.symlink = 0;
	return push(apply, visit, err);
}

/* A whiteout removes only what the lower layers have. */
static void apply_whiteout(const struct apply *apply, struct inode *dir, struct name *name)
{
	if (name->inode && is_directory(name->inode))
		make_opaque(apply, name->inode);
	name->in_layers |= apply->is_changes;
	if (!name->inode || name->layer != apply->layer)
		remove_name(apply, dir, name);
}

/*
 * Symlinks can bring two of the layer's entries to one name, and then the later one stays. An
 * archive numbers its nodes in the order of its members, but a hard link has an earlier one.
 */
static int is_superseded(const struct apply *apply, const struct name *name,
			 const struct fs_item *item, bool *out, struct keel_error *err)
{
	const struct inode *old = name->inode;
	const struct keel_stat *stat = &item->entry.stat;

	*out = false;
	if (!old || name->layer != apply->layer)
		return KEEL_OK;
	*out = old->origin.node > item->entry.node;
	if (apply->is_oci && !is_directory(old) && stat->kind != KEEL_DIRECTORY &&
	    !old->is_shared && stat->links <= 1)
		return KEEL_OK;
	return FAIL(err, KEEL_ECORRUPT, "layer %u has two entries for %.*s", apply->layer,
		    SPAN_ARG(item->name));
}

static int replace(const struct apply *apply, struct inode *dir, struct name *name,
		   const struct fs_item *item, struct keel_error *err)
{
	struct inode *old = name->inode;
	bool superseded;

	TRY(is_superseded(apply, name, item, &superseded, err));
	if (superseded)
		return KEEL_OK;
	if (old && is_directory(old))
		remove_lower(apply, old);
	TRY(put(apply, dir, name, item, err));
	drop_link(apply->ov, old);
	return KEEL_OK;
}

static int apply_directory(struct apply *apply, struct name *name, const struct fs_item *item,
			   struct visit visit, struct keel_error *err)
{
	const struct inode *old = name->inode;
	struct fs_entry symlink;

	if (!is_implied(apply, item)) {
		TRY(old && is_directory(old) ? take_attrs(apply, name->inode, item, err)
					     : replace(apply, visit.dir, name, item, err));
	} else if (old && is_symlink(old)) {
		overlay_inode_describe(old, &symlink);
		visit.symlink = symlink.node;
		return push(apply, visit, err);
	} else if (!old || !is_directory(old)) {
		TRY(put_implied(apply, visit.dir, name, item, err));
	}
	return enter(apply, name->inode, visit, err);
}

/* Where a path leads to no directory, there is nothing to remove, and nothing can be made. */
static int apply_nowhere(struct apply *apply, const struct fs_item *item, struct visit visit,
			 struct keel_error *err)
{
	if (is_implied(apply, item))
		return push(apply, visit, err);
	return FAIL(err, KEEL_ENOTDIR,
		    "layer %u has %.*s below a symlink that leads to no directory", apply->layer,
		    SPAN_ARG(item->name));
}

static int apply_entry(struct apply *apply, const struct visit *parent, const struct fs_item *item,
		       struct keel_error *err)
{
	const struct marks marks = overlay_marks_of(item);
	const struct visit visit = { parent->dir, item->entry.node, parent->depth + 1,
				     .mtime = item->entry.stat.mtime, .is_opaque = marks.opaque };
	bool is_redirected = marks.redirected && !marks.opaque;
	struct name *name;

	if (!parent->dir)
		return marks.whiteout ? KEEL_OK : apply_nowhere(apply, item, visit, err);
	TRY(find_or_add(apply, parent->dir, item->name, &name, err));
	if (marks.whiteout) {
		apply_whiteout(apply, parent->dir, name);
		return KEEL_OK;
	}
	if (item->entry.stat.kind == KEEL_DIRECTORY && !is_redirected)
		return apply_directory(apply, name, item, visit, err);
	TRY(replace(apply, parent->dir, name, item, err));
	name->inode->redirected |= is_redirected;
	if (is_directory(name->inode))
		name->inode->dir.loaded = false; /* so that reading it is refused */
	if (name->inode->is_lower_link && !VEC_PUSH(apply->ov->heap, &apply->lower_links,
						    ((struct lower_link){ parent->dir, name })))
		return FAIL_MEMORY(err);
	return KEEL_OK;
}

static int list(struct apply *apply, const struct visit *visit, struct keel_error *err)
{
	struct overlay *ov = apply->ov;
	CLEANUP(buf_free) struct buf page = buf_on(ov->heap);
	struct fs_call call = { .request = { .op = FS_READDIR,
					     .node = visit->source,
					     .with = FS_WITH_TARGET | FS_WITH_XATTRS },
				.out = &page };
	struct fs_item item;

	TRY(overlay_enter_once(ov, visit->dir ? visit->dir : ov->root,
			       (struct origin){ apply->layer, visit->source }, err));
	do {
		buf_reset(&page);
		TRY(overlay_call_layer(ov, apply->layer, &call, err));
		for (struct span rest = buf_span(&page); fs_item_next(&rest, &item);) {
			if (!apply->entries_left--)
				return FAIL(err, KEEL_ELIMIT, "layer %u has too many entries",
					    apply->layer);
			TRY(apply_entry(apply, visit, &item, err));
		}
		call.request.offset = call.listing.next;
	} while (call.listing.more);
	return KEEL_OK;
}

static int route_lookup(struct resolver *resolver, const struct path_component *component,
			bool *follow, struct keel_error *err)
{
	struct route *route = CONTAINER_OF(resolver, struct route, resolver);
	const struct keel_time mtime = route->visit->mtime;
	const struct fs_item made_up = {
		.entry.stat = { KEEL_DIRECTORY, 0755, .atime = mtime, mtime, mtime },
	};
	struct name *name;

	if (!name_is_valid(component->name))
		return KEEL_ENOTDIR;
	TRY(find_or_add(route->apply, route->at, component->name, &name, err));
	if (!name->inode)
		TRY(put_implied(route->apply, route->at, name, &made_up, err));
	*follow = is_symlink(name->inode);
	if (*follow) {
		route->symlink = name->inode;
		return KEEL_OK;
	}
	route->at = name->inode;
	return is_directory(route->at) ? claim(route->apply, route->at, err) : KEEL_ENOTDIR;
}

static int route_readlink(struct resolver *resolver, struct span *target, struct keel_error *err)
{
	*target = inode_target(CONTAINER_OF(resolver, struct route, resolver)->symlink);
	return KEEL_OK;
}

static int route_to_parent(struct resolver *resolver, struct keel_error *err)
{
	struct route *route = CONTAINER_OF(resolver, struct route, resolver);

	route->at = route->at->dir.parent ? route->at->dir.parent : route->at;
	return KEEL_OK;
}

static int route_to_root(struct resolver *resolver, struct span *path, struct keel_error *err)
{
	struct route *route = CONTAINER_OF(resolver, struct route, resolver);

	route->at = route->apply->ov->root;
	return KEEL_OK;
}

static int follow(struct apply *apply, struct visit visit, struct keel_error *err)
{
	static const struct resolver_ops ops = { route_lookup, route_readlink, route_to_parent,
						 route_to_root };
	CLEANUP(route_free)
	struct route route = { { &ops, buf_on(apply->ov->heap) }, apply, &visit, .at = visit.dir };
	int rc = overlay_inode_get(apply->ov, visit.symlink, &route.symlink, err);

	if (rc == KEEL_OK)
		rc = resolver_walk(&route.resolver, inode_target(route.symlink), err);
	if (rc == KEEL_ENOENT || rc == KEEL_ENOTDIR || rc == KEEL_ELOOP)
		return push(apply, (struct visit){ .source = visit.source, visit.depth }, err);
	return rc < 0 ? rc : enter(apply, route.at, visit, err);
}

/* As in overlayfs, the root of a filesystem is never opaque. That of an OCI layer may be. */
static int apply_root(struct apply *apply, struct keel_error *err)
{
	struct overlay *ov = apply->ov;
	CLEANUP(buf_free) struct buf xattrs = buf_on(ov->heap);
	struct visit visit = { 0 };
	struct fs_item root;

	TRY(overlay_layer_root(ov, apply->layer, &xattrs, &root, err));
	if (!is_implied(apply, &root))
		TRY(take_attrs(apply, ov->root, &root, err));
	visit.source = root.entry.node;
	visit.is_opaque = apply->is_oci && overlay_marks_of(&root).opaque;
	return enter(apply, ov->root, visit, err);
}

/* A later entry of the layer may have taken the name meanwhile. */
static int bind_link(const struct apply *apply, struct lower_link link, struct keel_error *err)
{
	struct inode *stand_in = link.name->inode, *target;

	if (!stand_in || !stand_in->is_lower_link)
		return KEEL_OK;
	TRY(overlay_find_link_target(apply->ov, apply->layer, link.name, &target, err));
	overlay_name_set_inode(link.dir, link.name, target);
	target->stat.links++;
	target->changed |= apply->is_changes;
	drop_link(apply->ov, stand_in);
	return KEEL_OK;
}

int overlay_apply_layer(struct overlay *ov, uint32_t layer, bool is_oci, bool is_changes,
			struct keel_error *err)
{
	CLEANUP(apply_free)
	struct apply apply = { ov, layer, is_oci, is_changes,
			       .entries_left = ov->index.limit_bytes / sizeof(struct name) };

	TRY(apply_root(&apply, err));
	while (apply.direct.count || apply.through_links.count) {
		struct visit visit = apply.direct.count
					     ? apply.direct.at[--apply.direct.count]
					     : apply.through_links.at[--apply.through_links.count];

		TRY(visit.symlink ? follow(&apply, visit, err) : list(&apply, &visit, err));
	}
	for (size_t i = 0; i < apply.lower_links.count; i++)
		TRY(bind_link(&apply, apply.lower_links.at[i], err));
	drop_empty_implied(&apply);
	return KEEL_OK;
}
