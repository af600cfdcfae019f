/*
 * merge_layers.c - reads a directory from each layer and merges the entries as overlayfs does, with
 * whiteouts and opaque directories.
 *
 * LAYER-1  Every entry that a layer lists either uses some of the index quota, or matches a name
 *          from a higher layer, which each layer may do only once. So no listing is endless.
 * LAYER-2  A directory is never shared between two names, whatever number its layer gives it.
 * LAYER-3  An entry is merged whole or not at all, and its struct source keeps the readdir cursor,
 *          so a load that failed can resume.
 * LAYER-4  A layer's directory is read under one name only, so neither a cycle nor nested hard
 *          links to directories can multiply the tree.
 * LAYER-5  A few entries cannot fill the index with one large target or set of xattrs.
 */
#include "base/xattrs.h"
#include "servers/overlay/state.h"

enum { METADATA_BASE_BYTES = 64 << 20, METADATA_BYTES_PER_ENTRY = 1024 };

#define WITH_ALL (FS_WITH_TARGET | FS_WITH_XATTRS)

/*
 * A layer's error, such as ENOENT, is about one of its own nodes and would mislead our caller, so
 * it becomes KEEL_EIO. The statuses from KEEL_ECORRUPT on match no errno, and are passed on.
 */
int overlay_call_layer(struct overlay *ov, uint32_t layer, struct fs_call *call,
		       struct keel_error *err)
{
	size_t done;
	int rc = fs_client_run(&ov->layers[layer - 1], call, 1, FS_RUN_ALL, &done, err);

	if (rc == KEEL_OK)
		return KEEL_OK;
	error_prefix(err, "layer %u", layer);
	if (rc == KEEL_ENOMEM || rc == KEEL_ENOTSUP || rc <= KEEL_ECORRUPT)
		return rc;
	return error_recast(err, KEEL_EIO);
}

/* The length of the prefix of one of overlayfs's own xattrs; 0 for any other. */
static size_t mark_prefix(const char *name)
{
	static const char prefixes[][20] = { "trusted.overlay.", "user.overlay." };

	for (size_t i = 0; i < ARRAY_LEN(prefixes); i++)
		if (span_starts_with(span_str(name), prefixes[i]))
			return str_len(prefixes[i]);
	return 0;
}

struct marks overlay_marks_of(const struct fs_item *item)
{
	const struct keel_stat *stat = &item->entry.stat;
	struct marks marks = { 0 };
	struct keel_xattr xattr;

	marks.whiteout = stat->kind == KEEL_CHAR_DEVICE && !stat->dev_major && !stat->dev_minor;
	for (struct span set = item->xattrs; xattrs_next(&set, &xattr);) {
		const char *mark = xattr.name + mark_prefix(xattr.name);

		if (mark == xattr.name)
			continue;
		if (str_compare(mark, "opaque") == 0)
			marks.opaque |= span_is(xattr_value(&xattr), "y");
		else if (str_compare(mark, "whiteout") == 0)
			marks.whiteout |= stat->kind == KEEL_FILE && !stat->size_bytes;
		else if (str_compare(mark, "redirect") == 0 || str_compare(mark, "metacopy") == 0)
			marks.redirected = true;
	}
	return marks;
}

int overlay_refuse_redirect(const struct inode *inode, struct keel_error *err)
{
	if (!inode->redirected)
		return KEEL_OK;
	return FAIL(err, KEEL_ENOTSUP,
		    "a layer was made with overlayfs's redirect_dir or metacopy, which keel lacks");
}

static int import_xattrs(struct overlay *ov, struct inode *inode, struct span set,
			 struct keel_error *err)
{
	CLEANUP(buf_free) struct buf kept = buf_on(ov->heap);
	struct keel_xattr xattr;

	while (xattrs_next(&set, &xattr))
		if (!mark_prefix(xattr.name))
			TRY(xattrs_add(&kept, span_str(xattr.name), xattr_value(&xattr), err));
	return overlay_xattrs_store(ov, inode, &ov->index, buf_span(&kept), err);
}

/* As in overlayfs, a directory from several layers does not count its links, and reports 1. */
static int add_source(struct overlay *ov, struct inode *dir, struct origin origin,
		      struct keel_error *err)
{
	struct source **last = &dir->dir.sources;
	int rc;

	while (*last)
		last = &(*last)->below;
	*last = overlay_alloc(ov, &ov->index, sizeof(**last), &rc, err);
	if (!*last)
		return rc;
	(*last)->origin = origin;
	if (last != &dir->dir.sources)
		dir->stat.links = 1;
	return KEEL_OK;
}

/* LAYER-5 */
static int count_metadata(struct overlay *ov, uint32_t layer, const struct fs_item *item,
			  struct keel_error *err)
{
	uint64_t bytes = ov->metadata_bytes + item->target.len + item->xattrs.len;

	if (bytes > METADATA_BASE_BYTES + (ov->entries_taken + 1) * METADATA_BYTES_PER_ENTRY)
		return FAIL(err, KEEL_ELIMIT,
			    "layer %u has too many bytes of xattrs and symlink targets", layer);
	ov->metadata_bytes = bytes;
	ov->entries_taken++;
	return KEEL_OK;
}

int overlay_import_xattrs(struct overlay *ov, struct inode *inode, uint32_t layer,
			  const struct fs_item *item, struct keel_error *err)
{
	TRY(count_metadata(ov, layer, item, err));
	return import_xattrs(ov, inode, item->xattrs, err);
}

static int import_new_inode(struct overlay *ov, uint32_t layer, const struct fs_item *item,
			    struct inode **out, struct keel_error *err)
{
	const struct keel_stat *stat = &item->entry.stat;
	struct origin origin = { layer, item->entry.node };
	struct inode *inode;
	int rc;

	TRY(count_metadata(ov, layer, item, err));
	TRY(overlay_inode_new(ov, stat, origin, item->target, &inode, err));
	rc = import_xattrs(ov, inode, item->xattrs, err);
	if (rc == KEEL_OK && is_directory(inode))
		rc = add_source(ov, inode, origin, err);
	if (rc < 0) {
		overlay_release(ov, inode);
		return rc;
	}
	inode->order = item->entry.order;
	inode->stat.links = MAX(stat->links, 1);
	if (stat->kind == KEEL_FILE)
		inode->file.lower_bytes = stat->size_bytes;
	*out = inode;
	return KEEL_OK;
}

int overlay_import(struct overlay *ov, uint32_t layer, const struct fs_item *item,
		   struct inode **out, struct keel_error *err)
{
	const struct keel_stat *stat = &item->entry.stat;

	if (stat->kind == KEEL_DIRECTORY || stat->links <= 1) /* LAYER-2 */
		return import_new_inode(ov, layer, item, out, err);
	*out = overlay_shared_find(ov, layer, stat->inode);
	if (*out)
		return KEEL_OK;
	TRY(import_new_inode(ov, layer, item, out, err));
	overlay_shared_add(ov, *out, stat->inode);
	return KEEL_OK;
}

static int merge_new_name(struct overlay *ov, struct inode *dir, uint32_t layer,
			  const struct fs_item *item, struct keel_error *err)
{
	struct marks marks = overlay_marks_of(item);
	struct inode *inode;
	struct name *name;
	int rc;

	TRY(overlay_name_add(ov, dir, item->name, layer, &name, err));
	if (marks.whiteout)
		return KEEL_OK;
	rc = overlay_import(ov, layer, item, &inode, err);
	if (rc < 0) {
		overlay_name_free_if_unused(ov, dir, name);
		return rc;
	}
	overlay_name_set_inode(dir, name, inode);
	name->in_layers = true;
	name->merging = is_directory(inode) && !marks.opaque;
	/* A layer may have more names for an inode than its link count says. */
	inode->stat.links = MAX(inode->stat.links, inode->names);
	inode->redirected |= marks.redirected && !marks.opaque;
	if (is_directory(inode))
		inode->dir.depth = dir->dir.depth + 1;
	return KEEL_OK;
}

static int merge_entry(struct overlay *ov, struct inode *dir, uint32_t layer,
		       const struct fs_item *item, struct keel_error *err)
{
	struct name *name = overlay_name_find(ov, dir, item->name);
	struct marks marks;

	if (!name)
		return merge_new_name(ov, dir, layer, item, err);
	if (name->layer <= layer) /* LAYER-1 */
		return FAIL(err, KEEL_ECORRUPT, "layer %u lists %.*s twice", layer,
			    SPAN_ARG(item->name));
	marks = overlay_marks_of(item);
	name->merging &= item->entry.stat.kind == KEEL_DIRECTORY;
	if (name->merging) {
		TRY(add_source(ov, name->inode, (struct origin){ layer, item->entry.node }, err));
		name->inode->redirected |= marks.redirected && !marks.opaque;
		name->merging = !marks.opaque;
	}
	name->layer = layer;
	return KEEL_OK;
}

static int load_page(struct overlay *ov, struct inode *dir, struct source *source,
		     struct keel_error *err)
{
	CLEANUP(buf_free) struct buf page = buf_on(ov->heap);
	struct fs_call call = { .request = { .op = FS_READDIR,
					     .node = source->origin.node,
					     .with = WITH_ALL,
					     .offset = source->cursor },
				.out = &page };
	struct fs_item item;

	TRY(overlay_call_layer(ov, source->origin.layer, &call, err));
	for (struct span rest = buf_span(&page); fs_item_next(&rest, &item);) {
		TRY(merge_entry(ov, dir, source->origin.layer, &item, err));
		source->cursor = item.next; /* LAYER-3 */
	}
	source->finished = !call.listing.more;
	return KEEL_OK;
}

static int by_origin(struct treap *item, const void *key)
{
	const struct origin *a = &CONTAINER_OF(item, struct source, by_origin)->origin, *b = key;

	return a->layer == b->layer ? COMPARE(a->node, b->node) : COMPARE(a->layer, b->layer);
}

/* LAYER-4 */
static int enter_source(struct overlay *ov, struct source *source, struct keel_error *err)
{
	struct treap *found;

	if (source->entered)
		return KEEL_OK;
	found = treap_seek(ov->entered, by_origin, &source->origin);
	if (found && by_origin(found, &source->origin) == 0)
		return FAIL(err, KEEL_ECORRUPT,
			    "a directory of layer %u has a second name: it holds a cycle, "
			    "or a hard link to a directory",
			    source->origin.layer);
	source->entered = true;
	source->by_origin.priority = overlay_priority(ov);
	treap_add(&ov->entered, by_origin, &source->origin, &source->by_origin);
	return KEEL_OK;
}

int overlay_enter_once(struct overlay *ov, struct inode *dir, struct origin origin,
		       struct keel_error *err)
{
	int rc;
	struct source *source = overlay_alloc(ov, &ov->index, sizeof(*source), &rc, err);

	if (!source)
		return rc;
	*source = (struct source){ dir->dir.sources, origin, .finished = true };
	dir->dir.sources = source;
	return enter_source(ov, source, err);
}

void overlay_sources_free(struct overlay *ov, struct inode *dir)
{
	for (struct source *source; (source = dir->dir.sources);) {
		dir->dir.sources = source->below;
		if (source->entered)
			treap_remove(&ov->entered, by_origin, &source->origin);
		overlay_free(ov, &ov->index, source, sizeof(*source));
	}
}

/* The layers' own whiteouts have done their work once the lowest layer has been read. */
static void drop_whiteouts(struct overlay *ov, struct inode *dir)
{
	uint64_t cursor = 0;

	for (struct name *name; (name = overlay_name_after(dir->dir.removed, cursor));) {
		cursor = name->cursor;
		overlay_name_free_if_unused(ov, dir, name);
	}
}

int overlay_load(struct overlay *ov, struct inode *dir, struct keel_error *err)
{
	if (dir->dir.loaded)
		return KEEL_OK;
	/* Only a node that was guessed gets here early, while it may still gain sources. */
	if (dir->dir.parent && !dir->dir.parent->dir.loaded)
		return FAIL_PLAIN(err, KEEL_ENOENT);
	TRY(overlay_refuse_redirect(dir, err));
	if (dir->dir.depth > OVERLAY_MAX_DEPTH)
		return FAIL(err, KEEL_ELIMIT, "layer %u nests directories more than %d deep",
			    dir->origin.layer, OVERLAY_MAX_DEPTH);
	for (struct source *source = dir->dir.sources; source; source = source->below) {
		TRY(enter_source(ov, source, err));
		while (!source->finished)
			TRY(load_page(ov, dir, source, err));
	}
	drop_whiteouts(ov, dir);
	dir->dir.loaded = true;
	if (dir->changed)
		ov->changes_marked = false; /* overlay_mark_changes() may have failed to read it */
	return KEEL_OK;
}

int overlay_get_dir(struct overlay *ov, fs_node node, struct inode **out, struct keel_error *err)
{
	TRY(overlay_inode_get(ov, node, out, err));
	if (!is_directory(*out))
		return FAIL_PLAIN(err, KEEL_ENOTDIR);
	return overlay_load(ov, *out, err);
}

int overlay_layer_root(struct overlay *ov, uint32_t layer, struct buf *xattrs, struct fs_item *out,
		       struct keel_error *err)
{
	struct fs_call call = { .request.op = FS_ROOT };

	TRY(overlay_call_layer(ov, layer, &call, err));
	*out = (struct fs_item){ .entry = call.entry };
	if (!xattrs)
		return KEEL_OK;
	call.request = (struct fs_request){ .op = FS_GET_XATTRS, .node = out->entry.node };
	call.out = xattrs;
	TRY(overlay_call_layer(ov, layer, &call, err));
	out->xattrs = buf_span(xattrs);
	return KEEL_OK;
}

/* The top layer gives the root its attributes. As in overlayfs, no root is opaque. */
static int add_root(struct overlay *ov, uint32_t layer, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf xattrs = buf_on(ov->heap);
	struct fs_item item;

	TRY(overlay_layer_root(ov, layer, ov->root ? NULL : &xattrs, &item, err));
	if (item.entry.stat.flags & KEEL_STAT_LOWER_LINK)
		return FAIL(
			err, KEEL_ECORRUPT,
			"layer %u has a hard link to a file that it lacks, and no layer is below it",
			layer);
	if (ov->root)
		return add_source(ov, ov->root, (struct origin){ layer, item.entry.node }, err);
	return import_new_inode(ov, layer, &item, &ov->root, err);
}

int overlay_load_root(struct overlay *ov, uint32_t top_layer, struct keel_error *err)
{
	for (uint32_t layer = top_layer; layer > 0; layer--)
		TRY(add_root(ov, layer, err));
	return KEEL_OK;
}
