/*
 * bounded_walk.c - walks breadth first and stops after a fixed number of entries and bytes, since a
 * damaged image can contain a cycle or report terabytes.
 */
#include "fuzz/bounded_walk.h"

#include "base/entry.h"
#include "base/table.h"
#include "base/xattrs.h"
#include "fuzz/fuzz.h"
#include "linux/sys/runtime.h"

enum { MAX_ENTRIES = 96, PAGE_ENTRIES = 7, MAX_RANGES = 8, READ_BYTES = 9000 };

struct visit {
	uint8_t name[KEEL_NAME_MAX];
	size_t name_bytes;
	fs_node dir;
	struct fs_entry entry;
};

struct walk_state {
	struct filesystem *fs;
	struct keel_error err, first_err;
	struct visit visits[MAX_ENTRIES];
	size_t count;

	fs_node dir; /* that is being listed */
	uint64_t cursor;
	size_t room;
};

static bool succeeded(struct walk_state *walk, int rc)
{
	if (require_cause(rc, &walk->err) < 0 && !walk->first_err.code)
		walk->first_err = walk->err;
	walk->err.code = KEEL_OK;
	return rc == KEEL_OK;
}

#define ASK(walk, op, ...) \
	succeeded(walk, (walk)->fs->ops->op((walk)->fs, __VA_ARGS__, &(walk)->err))

static bool enqueue(void *context, struct span name, const struct fs_entry *entry, uint64_t next)
{
	struct walk_state *walk = context;
	struct visit *visit = &walk->visits[walk->count];

	REQUIRE(name_is_valid(name), "the server listed \"%.*s\"", SPAN_ARG(name));
	if (!walk->room || walk->count == MAX_ENTRIES)
		return false;
	REQUIRE(next > walk->cursor, "a listing does not advance");
	*visit = (struct visit){ .name_bytes = name.len, .dir = walk->dir, .entry = *entry };
	mem_copy(visit->name, name.ptr, name.len);
	walk->cursor = next;
	walk->count++;
	walk->room--;
	return true;
}

static void list(struct walk_state *walk, fs_node dir)
{
	struct fs_entry entry;

	walk->dir = dir;
	walk->cursor = 0;
	do
		walk->room = PAGE_ENTRIES;
	while (ASK(walk, readdir, dir, walk->cursor, enqueue, walk) && !walk->room);
	require_cause(
		walk->fs->ops->lookup(walk->fs, dir, span_str("m-absent"), &entry, &walk->err),
		&walk->err);
}

/* The buffers are on the heap, and no larger than the request, for ASan's sake. */
static uint8_t *read_part(struct walk_state *walk, const struct fs_entry *file, uint64_t offset,
			  size_t bytes)
{
	uint64_t size_bytes = file->stat.size_bytes;
	uint8_t *data = malloc(bytes);
	size_t got;

	if (offset <= (uint64_t)INT64_MAX - bytes &&
	    ASK(walk, read, file->node, offset, data, bytes, &got)) {
		assert_int_equal(got, MIN(bytes, size_bytes - MIN(offset, size_bytes)));
		return data;
	}
	free(data);
	return NULL;
}

/* Whole blocks and parts of blocks take different paths. */
static void read_twice(struct walk_state *walk, const struct fs_entry *file, uint64_t offset)
{
	size_t bytes = (size_t)MIN(READ_BYTES, file->stat.size_bytes - offset), skip = bytes / 3;
	uint8_t *whole = read_part(walk, file, offset, bytes + 1);
	uint8_t *part = read_part(walk, file, offset + skip, skip + 1);

	REQUIRE(!whole || !part || mem_compare(whole + skip, part, skip) == 0,
		"two reads of the same bytes differ");
	free(whole);
	free(part);
}

static void read_file(struct walk_state *walk, const struct fs_entry *file)
{
	uint64_t size_bytes = file->stat.size_bytes, at = 0, start, end;

	for (size_t i = 0; i < MAX_RANGES && at <= INT64_MAX; i++, at = end) {
		if (!ASK(walk, next_data, file->node, at, &start, &end) || start == end)
			break;
		REQUIRE(at <= start && start < end && end <= size_bytes, "an invalid range");
		read_twice(walk, file, start);
	}
	if (size_bytes > READ_BYTES)
		read_twice(walk, file, size_bytes - READ_BYTES / 2);
}

static void examine(struct walk_state *walk, const struct visit *visit)
{
	CLEANUP(buf_free) struct buf xattrs = buf_on(HOST_HEAP);
	CLEANUP(buf_free) struct buf target = buf_on(HOST_HEAP);
	const struct fs_entry *entry = &visit->entry;
	struct fs_entry again;

	if (visit->name_bytes)
		ASK(walk, lookup, visit->dir, span_of(visit->name, visit->name_bytes), &again);
	if (ASK(walk, get_xattrs, entry->node, &xattrs))
		REQUIRE(xattrs_are_valid(buf_span(&xattrs)), "a set of xattrs is malformed");
	if (entry->stat.kind == KEEL_DIRECTORY)
		list(walk, entry->node);
	if (entry->stat.kind == KEEL_FILE)
		read_file(walk, entry);
	if (entry->stat.kind == KEEL_SYMLINK)
		ASK(walk, readlink, entry->node, &target);
}

static uint64_t digest_of(const struct visit *visit)
{
	const struct keel_stat *stat = &visit->entry.stat;
	const uint64_t facts[] = { stat->kind, stat->mode, stat->uid, stat->size_bytes };

	return hash_bytes(hash_bytes(0, span_of(facts, sizeof(facts))),
			  span_of(visit->name, visit->name_bytes));
}

int bounded_walk(struct filesystem *fs, uint64_t *digest, struct keel_error *err)
{
	struct walk_state walk = { .fs = fs };
	struct fs_description description;
	struct fs_usage usage;

	fs->ops->describe(fs, &description);
	fs->ops->usage(fs, &usage);
	walk.count = ASK(&walk, stat, fs->root, &walk.visits[0].entry);
	*digest = 0;
	for (size_t i = 0; i < walk.count; i++) {
		examine(&walk, &walk.visits[i]);
		*digest += digest_of(&walk.visits[i]);
	}
	*err = walk.first_err;
	return err->code;
}
