/*
 * image.c - reads a tree in an image, by requests through the VFS to the filesystem's server.
 *
 * Each reader leases a replica of the server. If it has one to itself, it returns pointers into
 * the window, where the server left the data. If it shares one, it copies the data out.
 */
#include "tree/image.h"

#include <string.h>

#include "base/xattrs.h"
#include "linux/sys/runtime.h"
#include "tree/image_readdir.h"
#include "tree/walk.h"

_Static_assert(TREE_BATCH_PIECES <= FS_BATCH_REQUESTS, "a read is one call");
_Static_assert(TREE_BATCH_BYTES < SESSION_DATA_BYTES + 1, "a read fits in the window");

struct image_tree {
	struct tree tree;
	struct image *image;
	bool borrowed;
	fs_node root;
	const char *audited_root; /* its path in the image; NULL if there is no audit log */
	struct arena arena;
	struct lister lister;
};

struct image_reader {
	struct tree_reader reader;
	struct image_tree *tree;
	struct image_lease lease; /* taken at the first read */
	uint8_t *copy; /* TREE_BATCH_BYTES, if the replica is shared or may be replaced */
	VEC(struct fs_call) calls;
};

static struct image_tree *tree_of(struct tree *tree)
{
	return CONTAINER_OF(tree, struct image_tree, tree);
}

static struct image_reader *reader_of(struct tree_reader *reader)
{
	return CONTAINER_OF(reader, struct image_reader, reader);
}

static const char *audited(const struct image_tree *tree, struct arena *arena, const char *path)
{
	return audit_path(arena, tree->audited_root, span_str(path));
}

static int submit(struct image *image, vfs_handle root, struct fs_call *calls, size_t count,
		  size_t *done, struct keel_error *err)
{
	int rc;

	image_hold_server(image);
	rc = vfs_submit(image->user, root, calls, count, FS_RUN_ALL, done, err);
	rc = image_file_check_unchanged(&image->file, rc, err);
	image_release_server(image);
	return rc;
}

static int submit_one(struct image *image, vfs_handle root, struct fs_call *call,
		      struct keel_error *err)
{
	size_t done;

	return submit(image, root, call, 1, &done, err);
}

static int take_lease(struct image_reader *reader, struct keel_error *err)
{
	struct image *image = reader->tree->image;

	if (reader->lease.root)
		return KEEL_OK;
	return image_file_check_unchanged(&image->file,
					  image_lease_take(image, &reader->lease, err), err);
}

static int plan_reads(struct image_reader *reader, const struct tree_piece *pieces, size_t count,
		      struct arena *paths, struct keel_error *err)
{
	bool borrows = reader->lease.exclusive && !image_may_grow(reader->tree->image);
	size_t total_bytes = 0;

	if (!borrows && !reader->copy)
		reader->copy = heap_alloc(HOST_HEAP, TREE_BATCH_BYTES);
	if (!(borrows || reader->copy) || !VEC_RESERVE(HOST_HEAP, &reader->calls, count))
		return FAIL_MEMORY(err);
	for (size_t i = 0; i < count; total_bytes += pieces[i++].bytes) {
		ASSERT(pieces[i].bytes <= TREE_BATCH_BYTES - total_bytes);
		reader->calls.at[i] = (struct fs_call){
			.request = { .op = FS_READ,
				     .node = pieces[i].file.node,
				     .offset = pieces[i].offset,
				     .data_bytes = pieces[i].bytes },
			.path = audited(reader->tree, paths, pieces[i].file.path),
			.into = reader->copy ? reader->copy + total_bytes : NULL,
		};
	}
	return KEEL_OK;
}

static int reader_read(struct tree_reader *base, struct tree_piece *pieces, size_t count,
		       struct keel_error *err)
{
	CLEANUP(arena_free) struct arena paths = arena_on(HOST_HEAP);
	struct image_reader *reader = reader_of(base);
	size_t done;
	int rc;

	if (!count)
		return KEEL_OK;
	TRY(take_lease(reader, err));
	TRY(plan_reads(reader, pieces, count, &paths, err));
	rc = submit(reader->tree->image, reader->lease.root, reader->calls.at, count, &done, err);
	if (rc < 0)
		return error_at(err, rc, pieces[MIN(done, count - 1)].file.path);
	for (size_t i = 0; i < count; i++) {
		if (reader->calls.at[i].read.bytes != pieces[i].bytes)
			return error_at(err,
					FAIL(err, KEEL_ECORRUPT, "is shorter than its size says"),
					pieces[i].file.path);
		pieces[i].data = reader->calls.at[i].read.data;
	}
	return KEEL_OK;
}

/* A range is widened to whole blocks, so that no server can force a request for each byte. */
static int reader_next_data(struct tree_reader *base, struct tree_ref file, uint64_t offset,
			    uint64_t *start, uint64_t *end, struct keel_error *err)
{
	CLEANUP(arena_free) struct arena paths = arena_on(HOST_HEAP);
	struct image_reader *reader = reader_of(base);
	uint64_t block_bytes = reader->tree->tree.block_bytes;
	struct fs_call call = {
		.request = { .op = FS_NEXT_DATA, .node = file.node, .offset = offset },
		.path = audited(reader->tree, &paths, file.path),
	};

	TRY(take_lease(reader, err));
	TRY(error_at(err, submit_one(reader->tree->image, reader->lease.root, &call, err),
		     file.path));
	*start = call.range.start;
	*end = call.range.end;
	if (*start < *end) {
		*start = MAX(offset, *start - *start % block_bytes);
		*end += -*end % block_bytes;
	}
	return KEEL_OK;
}

static void reader_close(struct tree_reader *base)
{
	struct image_reader *reader = reader_of(base);

	image_lease_return(reader->tree->image, &reader->lease);
	VEC_FREE(HOST_HEAP, &reader->calls);
	heap_free(HOST_HEAP, reader->copy);
	heap_free(HOST_HEAP, reader);
}

static const struct tree_reader_ops reader_ops = { reader_read, reader_next_data, reader_close };

static int tree_open_reader(struct tree *base, struct tree_reader **out, struct keel_error *err)
{
	struct image_reader *reader = HEAP_NEW(HOST_HEAP, struct image_reader);

	if (!reader)
		return FAIL_MEMORY(err);
	reader->reader.ops = &reader_ops;
	reader->tree = tree_of(base);
	*out = &reader->reader;
	return KEEL_OK;
}

static uint32_t with_of(uint32_t flags)
{
	return FS_WITH_TARGET | (flags & TREE_WITH_XATTRS ? FS_WITH_XATTRS : 0);
}

/* No listing holds the root of a tree of changes, so an xattr says whether it is opaque. */
static void mark_opaque_root(struct fs_item *root, uint32_t flags)
{
	if (xattrs_hold(root->xattrs, &(struct keel_xattr){ XATTR_OPAQUE, "y", 1 }))
		root->entry.stat.flags |= FS_CHANGE_OPAQUE;
	if (!(flags & TREE_WITH_XATTRS))
		root->xattrs = (struct span){ 0 };
}

static int tree_root(struct tree *base, uint32_t flags, tree_visit_fn *visit, void *context,
		     struct keel_error *err)
{
	CLEANUP(buf_free) struct buf found = buf_on(HOST_HEAP);
	struct image_tree *tree = tree_of(base);
	uint32_t with = with_of(base->is_changes ? TREE_WITH_XATTRS : flags);
	struct fs_call call = {
		.request = { .op = FS_STAT, .node = tree->root, .with = with },
		.path = tree->audited_root,
		.out = &found,
	};
	struct fs_item item = { 0 };
	struct span checked;

	TRY(submit_one(tree->image, tree->image->root, &call, err));
	checked = buf_span(&found);
	fs_item_next(&checked, &item);
	if (base->is_changes)
		mark_opaque_root(&item, flags);
	return visit_item(&item, visit, context, err);
}

static int tree_list(struct tree *base, struct tree_ref dir, uint32_t flags, tree_visit_fn *visit,
		     void *context, struct keel_error *err)
{
	CLEANUP(arena_free) struct arena paths = arena_on(HOST_HEAP);
	struct image_tree *tree = tree_of(base);
	struct tree_ref in_image = { dir.node, audited(tree, &paths, dir.path) };

	return error_at(err,
			lister_list(&tree->lister, in_image, with_of(flags), visit, context, err),
			dir.path);
}

static void tree_close(struct tree *base)
{
	struct image_tree *tree = tree_of(base);

	lister_free(&tree->lister);
	arena_free(&tree->arena);
	if (!tree->borrowed)
		image_close(tree->image);
	heap_free(HOST_HEAP, tree);
}

static const struct tree_ops tree_ops = { tree_root, tree_list, tree_open_reader, tree_close };

static int find_root(struct image_tree *tree, const char *inside, bool follow,
		     struct keel_error *err)
{
	struct fs_call stat = { .request.op = FS_STAT }, statfs = { .request.op = FS_STATFS };
	const char *path = audit_path(&tree->arena, "/", span_str(inside + strspn(inside, "/")));
	struct image *image = tree->image;

	if (!path)
		return FAIL_MEMORY(err);
	TRY(vfs_call_at(image->user, image->root, path, NULL, follow ? 0 : VFS_NOFOLLOW, &stat,
			err));
	TRY(submit_one(image, image->root, &statfs, err));
	tree->root = stat.entry.node;
	tree->audited_root = image->options.on_audit ? path : NULL;
	tree->tree.block_bytes = statfs.usage.block_bytes;
	tree->tree.traits = image->traits;
	if (tree->root != vfs_mount_root(image->replicas[0].mount))
		fs_traits_below_root(&tree->tree.traits);
	else if (image->archive)
		tree->tree.next_strip = image->archive->summary.next_strip;
	tree->lister = lister_on(image);
	return KEEL_OK;
}

/* Unless `image` is borrowed, it is closed with the tree, or at once on failure. */
static int tree_on(struct image *image, bool borrowed, const char *inside, bool follow,
		   struct tree **out, struct keel_error *err)
{
	struct image_tree *tree = HEAP_NEW(HOST_HEAP, struct image_tree);
	int rc;

	if (!tree) {
		image_close(borrowed ? NULL : image);
		return FAIL_MEMORY(err);
	}
	tree->tree.ops = &tree_ops;
	tree->tree.is_untrusted = true;
	tree->image = image;
	tree->borrowed = borrowed;
	tree->arena = arena_on(HOST_HEAP);
	rc = find_root(tree, inside, follow, err);
	if (rc < 0)
		tree_close(&tree->tree);
	else
		*out = &tree->tree;
	return rc;
}

int tree_image_want(struct tree *base, struct keel_error *err)
{
	struct image *image = tree_of(base)->image;
	const struct walk_limits limits = { image->options.max_entries, image->options.max_depth };
	CLEANUP(walk_free) struct walk walk = walk_on(base, 0, limits);

	do {
		TRY(walk_next(&walk, err));
		if (walk.entry && walk.entry->stat.kind == KEEL_FILE)
			archive_image_want(image->archive, walk.entry->node);
	} while (walk.entry);
	return KEEL_OK;
}

int tree_image_fetch(struct tree *base, struct keel_error *err)
{
	struct image *image = tree_of(base)->image;

	if (!image->archive || !image->archive->dropped_count)
		return KEEL_OK;
	TRY(tree_image_want(base, err));
	return archive_image_fetch_wanted(image->archive, &image->file, &image->options, err);
}

int tree_image_open(const char *file, const char *inside, bool follow,
		    const struct keel_image_options *options, struct tree **out,
		    struct keel_error *err)
{
	const struct archive_plan plan = { .below = inside, .path = inside };
	CLEANUP(tree_drop) struct tree *tree = NULL;
	struct image *image;

	TRY(image_open_planned(file, options, &plan, &image, err));
	TRY(tree_on(image, false, inside, follow, &tree, err));
	TRY(tree_image_fetch(tree, err));
	*out = tree;
	tree = NULL;
	return KEEL_OK;
}

int tree_image_open_names(const char *file, const char *inside, bool follow,
			  const struct keel_image_options *options, struct tree **out,
			  struct keel_error *err)
{
	const struct archive_plan plan = { .reads_no_data = true, .path = inside };
	struct image *image;

	TRY(image_open_planned(file, options, &plan, &image, err));
	return tree_on(image, false, inside, follow, out, err);
}

int tree_image_adopt(struct image *image, const char *inside, bool follow, struct tree **out,
		     struct keel_error *err)
{
	return tree_on(image, false, inside, follow, out, err);
}

int tree_image_borrow(struct image *image, const char *inside, bool follow, struct tree **out,
		      struct keel_error *err)
{
	return tree_on(image, true, inside, follow, out, err);
}

int tree_image_changes(struct image *overlay, struct tree **out, struct keel_error *err)
{
	TRY(tree_on(overlay, true, "/", false, out, err));
	tree_of(*out)->lister.op = FS_CHANGES;
	(*out)->is_changes = true;
	return KEEL_OK;
}
