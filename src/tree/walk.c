/*
 * walk.c - a depth-first walk without recursion. It keeps a stack with one sorted listing for each
 * directory from the root down to the current one, and counts entries and bytes against the limits.
 */
#include "tree/walk.h"

#include <stdlib.h>
#include <string.h>

#include "base/vec.h"
#include "linux/sys/runtime.h"

#define ENTRIES_PER_TRIM 4096

struct walk_level {
	struct walk *walk;
	struct walk_level *up;
	struct arena arena;
	VEC(struct tree_entry) entries;
	size_t next;
	size_t dir_path_bytes;
	uint32_t depth; /* of its entries */
	bool under_mount;
};

/* In a tree that is in use, a new directory can take the inode number of one just removed. */
struct dir_id {
	uint64_t device, inode;
	int64_t ctime_sec, ctime_nsec;
};

struct walk walk_on(struct tree *tree, uint32_t flags, struct walk_limits limits)
{
	return (struct walk){
		.tree = tree,
		.flags = flags,
		.limits = limits,
		.path_buf = buf_on(HOST_HEAP),
		.entered = dir_set_on(HOST_HEAP, host_runtime.random(&host_runtime)),
	};
}

static void pop(struct walk *walk)
{
	struct walk_level *level = walk->level;

	walk->level = level->up;
	VEC_FREE(HOST_HEAP, &level->entries);
	arena_free(&level->arena);
	heap_free(HOST_HEAP, level);
}

void walk_free(struct walk *walk)
{
	while (walk->level)
		pop(walk);
	dir_set_free(&walk->entered);
	buf_free(&walk->path_buf);
}

static int push(struct walk *walk, struct keel_error *err)
{
	struct walk_level *up = walk->level, *level = HEAP_NEW(HOST_HEAP, struct walk_level);

	if (!level)
		return FAIL_MEMORY(err);
	*level = (struct walk_level){
		.walk = walk,
		.up = up,
		.arena = arena_on(HOST_HEAP),
		.dir_path_bytes = walk->path_buf.len,
		.depth = up ? up->depth + 1 : 0,
		.under_mount = up && (up->under_mount || walk->entry->stat.flags & KEEL_STAT_MOUNT),
	};
	walk->level = level;
	return KEEL_OK;
}

static int count_entry(struct walk *walk, const struct tree_entry *entry, struct keel_error *err)
{
	walk->entry_count += walk->level->depth != 0;
	walk->metadata_bytes += entry->target.len + entry->xattrs.len;
	TRY(walk_check_metadata(walk->limits, walk->entry_count, walk->metadata_bytes, err));
	return walk_check_limits(walk->limits, walk->entry_count, walk->level->depth, err);
}

static bool keep_span(struct arena *arena, struct span *bytes)
{
	if (!bytes->len)
		return true;
	bytes->ptr = (const uint8_t *)arena_copy(arena, *bytes);
	return bytes->ptr != NULL;
}

static int keep_entry(void *context, const struct tree_entry *entry, struct keel_error *err)
{
	struct walk_level *level = context;
	struct tree_entry copy = *entry;

	TRY(count_entry(level->walk, entry, err));
	copy.name = arena_copy(&level->arena, span_str(entry->name));
	if (!copy.name || !keep_span(&level->arena, &copy.target) ||
	    !keep_span(&level->arena, &copy.xattrs) || !VEC_PUSH(HOST_HEAP, &level->entries, copy))
		return FAIL_MEMORY(err);
	return KEEL_OK;
}

/* A directory has one name, so this stops cycles and repeated subtrees alike. */
static int check_first_visit(struct walk *walk, struct keel_error *err)
{
	const struct keel_stat *stat = &walk->entry->stat;
	const struct dir_id id = { walk->entry->device, stat->inode, stat->ctime.sec,
				   stat->ctime.nsec };
	int rc;

	/* A bind mount may show any directory again, but only finitely often. */
	if (walk->level->under_mount)
		return KEEL_OK;
	rc = dir_set_add(&walk->entered, span_of(&id, sizeof(id)), err);
	if (rc == KEEL_ECORRUPT)
		return FAIL(err, KEEL_ECORRUPT,
			    "this directory has a second name: the tree holds a cycle, "
			    "or a hard link to a directory");
	return rc;
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct tree_entry *)a)->name, ((const struct tree_entry *)b)->name);
}

static int sort_level(struct walk_level *level, struct keel_error *err)
{
	struct tree_entry *entries = level->entries.at;

	if (level->entries.count > 1)
		qsort(entries, level->entries.count, sizeof(*entries), by_name);
	for (size_t i = 1; i < level->entries.count; i++)
		if (by_name(&entries[i - 1], &entries[i]) == 0)
			return FAIL(err, KEEL_ECORRUPT, "the directory lists the name %s twice",
				    entries[i].name);
	return KEEL_OK;
}

/* Make the current directory's listing the top level, unless it is already. */
static int enter(struct walk *walk, struct keel_error *err)
{
	const struct tree_ref dir = { walk->entry->node, walk->path };

	if (walk->level->depth > walk->depth)
		return KEEL_OK;
	TRY(push(walk, err));
	TRY(check_first_visit(walk, err));
	TRY(walk->tree->ops->list(walk->tree, dir, walk->flags, keep_entry, walk->level, err));
	return sort_level(walk->level, err);
}

int walk_peek(struct walk *walk, const struct tree_entry **entries, size_t *count,
	      struct keel_error *err)
{
	ASSERT(walk->entry && walk->entry->stat.kind == KEEL_DIRECTORY);
	TRY(error_at(err, enter(walk, err), walk->path));
	*entries = walk->level->entries.at;
	*count = walk->level->entries.count;
	return KEEL_OK;
}

/* Of the entries from `first` on, keep the directories, and give back the room of the others. */
static void trim(struct walk_level *level, size_t first)
{
	struct tree_entry *entries = level->entries.at;
	size_t count = first;

	for (size_t i = first; i < level->entries.count; i++)
		if (entries[i].stat.kind == KEEL_DIRECTORY)
			entries[count++] = entries[i];
	level->entries.count = count;
	if (level->entries.room - count < ENTRIES_PER_TRIM)
		return;
	entries = HOST_HEAP->resize(HOST_HEAP, entries, (count + 1) * sizeof(*entries));
	if (entries) {
		level->entries.at = entries;
		level->entries.room = count + 1;
	}
}

int walk_drain(struct walk *walk, tree_visit_fn *visit, void *context, struct keel_error *err)
{
	struct walk_level *level = walk->level;

	ASSERT(level->depth > walk->depth);
	/* trim() moves the entries that it keeps, so the more it keeps, the less often it runs. */
	for (size_t next = level->entries.count, kept = 0; next-- > 0;) {
		TRY(visit(context, &level->entries.at[next], err));
		if (next && level->entries.count - next < 2 * kept + ENTRIES_PER_TRIM)
			continue;
		trim(level, next);
		kept = level->entries.count - next;
	}
	return KEEL_OK;
}

static int advance(struct walk *walk, struct keel_error *err)
{
	struct walk_level *level = walk->level;

	walk->entry = &level->entries.at[level->next++];
	walk->depth = level->depth;
	walk->descends = walk->entry->stat.kind == KEEL_DIRECTORY;

	walk->path_buf.len = level->dir_path_bytes;
	if (walk->path_buf.len)
		buf_u8(&walk->path_buf, '/');
	buf_put(&walk->path_buf, span_str(walk->entry->name));
	walk->path = buf_str(&walk->path_buf);
	return walk->path ? KEEL_OK : FAIL_MEMORY(err);
}

int walk_next(struct walk *walk, struct keel_error *err)
{
	if (!walk->started) {
		walk->started = true;
		TRY(push(walk, err));
		TRY(walk->tree->ops->root(walk->tree, walk->flags, keep_entry, walk->level, err));
	} else if (walk->descends) {
		TRY(error_at(err, enter(walk, err), walk->path));
	} else if (walk->level && walk->level->depth > walk->depth) {
		pop(walk); /* peeked at, then skipped */
	}

	while (walk->level && walk->level->next == walk->level->entries.count)
		pop(walk);
	walk->entry = NULL;
	walk->descends = false;
	return walk->level ? advance(walk, err) : KEEL_OK;
}
