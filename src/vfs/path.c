/*
 * path.c - resolves a path one component at a time, through "..", symlinks and mount points.
 *
 * The walk keeps a stack of the directories that it passed, and ".." pops that stack. No server is
 * asked for a parent, so no image can lead the walk above the capability's root.
 */
#include "vfs/path.h"

#include "base/error.h"
#include "base/resolver.h"

#define RACE_RETRIES 16

struct path_walk {
	struct access *access;
	VEC(struct path_step) stack; /* from the root to the current directory */
	struct span rest; /* of the path; after a name, it is empty or starts with a slash */
	struct buf expanded; /* holds `rest` once a symlink has been followed */
	struct buf found;
	unsigned symlinks;
};

static const struct heap *heap_of(const struct path_walk *walk)
{
	return &walk->access->user->vfs->rt->heap;
}

static void walk_free(struct path_walk *walk)
{
	VEC_FREE(heap_of(walk), &walk->stack);
	buf_free(&walk->expanded);
	buf_free(&walk->found);
}

static const struct path_step *here(const struct path_walk *walk)
{
	return &walk->stack.at[walk->stack.count - 1];
}

static int step_to(struct path_walk *walk, fs_node node, uint32_t kind, struct keel_error *err)
{
	struct vfs_mount *mount = walk->access->held;
	struct path_step step = { mount, mount->version, node, kind };

	return VEC_PUSH(heap_of(walk), &walk->stack, step) ? KEEL_OK : FAIL_MEMORY(err);
}

static int go_to_root(struct path_walk *walk, struct keel_error *err)
{
	fs_node root;

	walk->stack.count = 0;
	TRY(access_enter(walk->access, &root, err));
	return step_to(walk, root, KEEL_DIRECTORY, err);
}

int path_return(struct access *access, const struct path_step *step, struct keel_error *err)
{
	access_lock_mount(access, step->mount);
	if (step->version == step->mount->version)
		return KEEL_OK;
	access->raced = true;
	return FAIL(err, KEEL_EBUSY, "the path kept changing while it was being resolved");
}

bool path_retry(struct access *access, unsigned *tries)
{
	bool raced = access->raced;

	access->raced = false;
	return raced && ++*tries <= RACE_RETRIES;
}

static int go_up(struct path_walk *walk, struct keel_error *err)
{
	if (walk->stack.count <= 2)
		return go_to_root(walk, err);
	walk->stack.count--;
	return path_return(walk->access, here(walk), err);
}

static int cross(struct path_walk *walk, struct vfs_mount *mount, struct keel_error *err)
{
	if (!(walk->access->capability->rights & VFS_CROSS))
		return FAIL(err, KEEL_EXDEV, "on a mount that the capability does not reach");
	access_lock_mount(walk->access, mount);
	return step_to(walk, mount->root, KEEL_DIRECTORY, err);
}

static int follow(struct path_walk *walk, struct span target, struct keel_error *err)
{
	struct buf joined = buf_on(heap_of(walk));

	if (++walk->symlinks > MAX_SYMLINKS)
		return FAIL_PLAIN(err, KEEL_ELOOP);
	buf_put(&joined, target);
	buf_put(&joined, walk->rest);
	buf_free(&walk->expanded);
	walk->expanded = joined;
	if (joined.failed)
		return FAIL_MEMORY(err);
	walk->rest = buf_span(&joined);
	return target.ptr[0] == '/' ? go_to_root(walk, err) : KEEL_OK;
}

static int go_down(struct path_walk *walk, struct span name, bool follows, struct keel_error *err)
{
	struct fs_call lookup = { .request = { .op = FS_LOOKUP,
					       .node = here(walk)->node,
					       .name = name,
					       .with = follows ? FS_WITH_TARGET : 0 },
				  .out = &walk->found };
	struct vfs_mount *below = mount_below(here(walk)->mount, here(walk)->node, name);
	struct span found;
	struct fs_item item;

	if (below)
		return cross(walk, below, err);
	buf_reset(&walk->found);
	TRY(mount_call(here(walk)->mount, &lookup, err));
	found = buf_span(&walk->found);
	if (fs_item_next(&found, &item) && item.target.len)
		return follow(walk, item.target, err);
	return step_to(walk, lookup.entry.node, lookup.entry.stat.kind, err);
}

static struct span past_slashes(struct span path)
{
	struct span slash;

	while (span_starts_with(path, "/"))
		span_take(&path, 1, &slash);
	return path;
}

/* Unlike path_next(), this gives "." too, and leaves the slash after the name. */
static bool next_name(struct span *rest, struct span *name)
{
	struct span path = past_slashes(*rest);

	if (!path.len)
		return false;
	*rest = path;
	return span_take(rest, span_find(path, '/'), name);
}

static int end_at_name(struct path_walk *walk, struct span name, struct path_end *out)
{
	out->step = *here(walk);
	out->slash = walk->rest.len > 0;
	out->name_bytes = name.len;
	mem_copy(out->name, name.ptr, name.len);
	return KEEL_OK;
}

static int take_name(struct path_walk *walk, struct span name, enum path_goal goal,
		     struct path_end *out, struct keel_error *err)
{
	bool follows = walk->rest.len || goal == PATH_FOLLOW || goal == PATH_FOLLOW_OR_NEW;
	bool may_be_new = goal == PATH_FOLLOW_OR_NEW || goal == PATH_NOFOLLOW_OR_NEW;
	bool last = !past_slashes(walk->rest).len;
	int rc;

	if (here(walk)->kind != KEEL_DIRECTORY)
		return FAIL_PLAIN(err, KEEL_ENOTDIR);
	if (name.len > KEEL_NAME_MAX)
		return FAIL_PLAIN(err, KEEL_ENAMETOOLONG);
	if (span_is(name, "."))
		return KEEL_OK;
	if (span_is(name, ".."))
		return go_up(walk, err);
	if (last && goal == PATH_PARENT)
		return end_at_name(walk, name, out);
	rc = go_down(walk, name, follows, err);
	return rc == KEEL_ENOENT && last && may_be_new ? end_at_name(walk, name, out) : rc;
}

int path_resolve(struct access *access, const char *path, enum path_goal goal, struct path_end *out,
		 struct keel_error *err)
{
	CLEANUP(walk_free) struct path_walk walk = { .access = access, .rest = span_str(path) };
	struct span name;

	walk.expanded = walk.found = buf_on(heap_of(&walk));
	out->name_bytes = 0;
	out->slash = false;
	TRY(go_to_root(&walk, err));
	while (next_name(&walk.rest, &name))
		TRY(take_name(&walk, name, goal, out, err));
	if (out->name_bytes)
		return KEEL_OK;
	if (goal == PATH_PARENT)
		return FAIL(err, KEEL_EINVAL, "the path does not end in a name");
	out->step = *here(&walk);
	return walk.rest.len && out->step.kind != KEEL_DIRECTORY ? FAIL_PLAIN(err, KEEL_ENOTDIR)
								 : KEEL_OK;
}
