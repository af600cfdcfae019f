/*
 * resolve.c - walks a path through the tree, and changes nothing.
 *
 * Symlinks resolve as if the tree's root were "/". From the first component that is no directory,
 * the rest is only collected, and a ".." in a symlink's target takes the last of it back. So a
 * dangling symlink leads to the place where its target would be.
 */
#include "archive/index/state.h"
#include "base/resolver.h"

struct path_walk {
	struct resolver resolver;
	struct index *index;
	bool follows;
	struct place place;
	struct span target; /* of the symlink that was just met */
};

static struct path_walk *walk_of(struct resolver *resolver)
{
	return CONTAINER_OF(resolver, struct path_walk, resolver);
}

/* Each missing name has a slash after it. */
static int add_missing(struct buf *missing, struct span name, struct keel_error *err)
{
	buf_put(missing, name);
	buf_u8(missing, '/');
	return missing->failed ? FAIL_MEMORY(err) : KEEL_OK;
}

static int step(struct resolver *resolver, const struct path_component *component, bool *follow,
		struct keel_error *err)
{
	struct path_walk *walk = walk_of(resolver);
	struct index *index = walk->index;
	const struct entry *inode;
	entry_id id;

	if (index->missing.len)
		return add_missing(&index->missing, component->name, err);
	id = entries_find(&index->entries, walk->place.dir, component->name);
	inode = index_inode(index, id);
	if (id && entry_is_directory(inode)) {
		walk->place.dir = id;
		return KEEL_OK;
	}
	if (id && inode->kind == KEEL_SYMLINK && walk->follows) {
		walk->target = inode->target;
		*follow = true;
		return KEEL_OK;
	}
	walk->place.obstacle = id;
	return add_missing(&index->missing, component->name, err);
}

/* A chain of symlinks could otherwise make each short member cost 160 KiB of path. */
static int read_symlink(struct resolver *resolver, struct span *target, struct keel_error *err)
{
	struct path_walk *walk = walk_of(resolver);
	struct index *index = walk->index;
	uint64_t allowance = walk_metadata_allowance(index->limits, index->entry_count);

	*target = walk->target;
	walk->place.is_indirect = true;
	index->followed_bytes += target->len;
	if (index->followed_bytes > allowance)
		return FAIL_REASON(err, KEEL_ELIMIT, KEEL_REASON_MAX_ENTRIES,
				   "the paths lead through more than %ju bytes of symlink targets",
				   (uintmax_t)allowance);
	return KEEL_OK;
}

static int to_parent(struct resolver *resolver, struct keel_error *err)
{
	struct path_walk *walk = walk_of(resolver);
	struct buf *missing = &walk->index->missing;

	if (!missing->len) {
		walk->place.dir = index_entry(walk->index, walk->place.dir)->parent;
		return KEEL_OK;
	}
	do
		missing->len--;
	while (missing->len && missing->ptr[missing->len - 1] != '/');
	if (!missing->len)
		walk->place.obstacle = NO_ENTRY;
	return KEEL_OK;
}

static int to_root(struct resolver *resolver, struct span *path, struct keel_error *err)
{
	walk_of(resolver)->place.dir = ROOT_ENTRY;
	return KEEL_OK;
}

static int walk_path(struct index *index, struct span path, bool follows, struct place *out,
		     struct keel_error *err)
{
	static const struct resolver_ops ops = { step, read_symlink, to_parent, to_root };
	struct path_walk walk = { .resolver = { &ops, index->pending },
				  .index = index,
				  .follows = follows };
	int rc;

	buf_reset(&index->missing);
	rc = resolver_walk(&walk.resolver, path, err);
	index->pending = walk.resolver.pending;
	*out = walk.place;
	out->missing = buf_span(&index->missing);
	return rc;
}

/* Nothing is ever renamed, so a directory keeps its path until it is removed. */
static bool is_cached(const struct index *index, struct span path)
{
	return span_equal(path, buf_span(&index->cached_path)) &&
	       !(index_entry(index, index->cached_dir)->flags & ENTRY_REMOVED);
}

int index_resolve(struct index *index, struct span path, struct place *out, struct keel_error *err)
{
	int rc;

	if (is_cached(index, path)) {
		*out = (struct place){ .dir = index->cached_dir };
		return KEEL_OK;
	}
	rc = walk_path(index, path, index->options.mode == INDEX_MERGED_LAYERS, out, err);
	if (rc == KEEL_ELOOP)
		return FAIL(err, KEEL_ECORRUPT, "it leads through a loop, or more than %d symlinks",
			    MAX_SYMLINKS);
	if (rc < 0 || out->missing.len || out->is_indirect)
		return rc;
	buf_reset(&index->cached_path);
	buf_put(&index->cached_path, path);
	index->cached_dir = out->dir;
	return index->cached_path.failed ? FAIL_MEMORY(err) : KEEL_OK;
}

int index_refuse_obstacle(const struct index *index, entry_id obstacle, const char *what,
			  struct keel_error *err)
{
	struct span name = entry_name(&index->entries, index_entry(index, obstacle));
	bool is_symlink = index_inode(index, obstacle)->kind == KEEL_SYMLINK;

	return FAIL(err, KEEL_ECORRUPT, "%s leads through '%.*s', which is %s", what,
		    SPAN_ARG(name), is_symlink ? "a symlink" : "not a directory");
}

int index_find_file(struct index *index, const char *path, uint64_t *position, uint64_t *size_bytes,
		    struct keel_error *err)
{
	struct place place;
	int rc = walk_path(index, span_str(path), true, &place, err);
	const struct entry *file;

	if (rc < 0)
		return rc == KEEL_ELOOP ? error_recast(err, KEEL_ENOENT) : rc;
	if (!place.missing.len)
		return FAIL(err, KEEL_EFILETYPE, "is a directory");
	if (!place.obstacle || span_find(place.missing, '/') != place.missing.len - 1)
		return FAIL_PLAIN(err, KEEL_ENOENT);
	file = index_inode(index, place.obstacle);
	TRY(kind_check_file(file->kind, err));
	if (file->flags & ENTRY_SPARSE)
		return FAIL(err, KEEL_EFILETYPE, "is stored as a sparse file");
	*position = file->file.position;
	*size_bytes = file->file.size_bytes;
	return KEEL_OK;
}
