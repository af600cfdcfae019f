/* bounded_walk.c - a breadth-first walk on a budget, since an image can loop or claim terabytes. */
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

struct tour {
	struct filesystem *fs;
	struct keel_error err, first_err;
	struct visit visits[MAX_ENTRIES];
	size_t count;

	fs_node dir; /* that is being listed */
	uint64_t cursor;
	size_t room;
};

static bool succeeded(struct tour *tour, int rc)
{
	if (explained(rc, &tour->err) < 0 && !tour->first_err.code)
		tour->first_err = tour->err;
	tour->err.code = KEEL_OK;
	return rc == KEEL_OK;
}

#define ASK(tour, op, ...) \
	succeeded(tour, (tour)->fs->ops->op((tour)->fs, __VA_ARGS__, &(tour)->err))

static bool enqueue(void *context, struct span name, const struct fs_entry *entry, uint64_t next)
{
	struct tour *tour = context;
	struct visit *visit = &tour->visits[tour->count];

	REQUIRE(name_is_valid(name), "the server listed \"%.*s\"", SPAN_ARG(name));
	if (!tour->room || tour->count == MAX_ENTRIES)
		return false;
	REQUIRE(next > tour->cursor, "a listing does not advance");
	*visit = (struct visit){ .name_bytes = name.len, .dir = tour->dir, .entry = *entry };
	mem_copy(visit->name, name.ptr, name.len);
	tour->cursor = next;
	tour->count++;
	tour->room--;
	return true;
}

static void list(struct tour *tour, fs_node dir)
{
	struct fs_entry entry;

	tour->dir = dir;
	tour->cursor = 0;
	do
		tour->room = PAGE_ENTRIES;
	while (ASK(tour, readdir, dir, tour->cursor, enqueue, tour) && !tour->room);
	explained(tour->fs->ops->lookup(tour->fs, dir, span_str("m-absent"), &entry, &tour->err),
		  &tour->err);
}

/* The buffers are on the heap, and no larger than the request, for ASan's sake. */
static uint8_t *read_part(struct tour *tour, const struct fs_entry *file, uint64_t offset,
			  size_t bytes)
{
	uint64_t size_bytes = file->stat.size_bytes;
	uint8_t *data = malloc(bytes);
	size_t got;

	if (offset <= (uint64_t)INT64_MAX - bytes &&
	    ASK(tour, read, file->node, offset, data, bytes, &got)) {
		assert_int_equal(got, MIN(bytes, size_bytes - MIN(offset, size_bytes)));
		return data;
	}
	free(data);
	return NULL;
}

/* Whole blocks and parts of blocks take different paths. */
static void read_twice(struct tour *tour, const struct fs_entry *file, uint64_t offset)
{
	size_t bytes = (size_t)MIN(READ_BYTES, file->stat.size_bytes - offset), skip = bytes / 3;
	uint8_t *whole = read_part(tour, file, offset, bytes + 1);
	uint8_t *part = read_part(tour, file, offset + skip, skip + 1);

	REQUIRE(!whole || !part || mem_compare(whole + skip, part, skip) == 0,
		"two reads of the same bytes differ");
	free(whole);
	free(part);
}

static void read_file(struct tour *tour, const struct fs_entry *file)
{
	uint64_t size_bytes = file->stat.size_bytes, at = 0, start, end;

	for (size_t i = 0; i < MAX_RANGES && at <= INT64_MAX; i++, at = end) {
		if (!ASK(tour, next_data, file->node, at, &start, &end) || start == end)
			break;
		REQUIRE(at <= start && start < end && end <= size_bytes, "an invalid range");
		read_twice(tour, file, start);
	}
	if (size_bytes > READ_BYTES)
		read_twice(tour, file, size_bytes - READ_BYTES / 2);
}

static void examine(struct tour *tour, const struct visit *visit)
{
	CLEANUP(buf_free) struct buf xattrs = buf_on(HOST_HEAP);
	CLEANUP(buf_free) struct buf target = buf_on(HOST_HEAP);
	const struct fs_entry *entry = &visit->entry;
	struct fs_entry again;

	if (visit->name_bytes)
		ASK(tour, lookup, visit->dir, span_of(visit->name, visit->name_bytes), &again);
	if (ASK(tour, get_xattrs, entry->node, &xattrs))
		REQUIRE(xattrs_are_valid(buf_span(&xattrs)), "a set of xattrs is malformed");
	if (entry->stat.kind == KEEL_DIRECTORY)
		list(tour, entry->node);
	if (entry->stat.kind == KEEL_FILE)
		read_file(tour, entry);
	if (entry->stat.kind == KEEL_SYMLINK)
		ASK(tour, readlink, entry->node, &target);
}

static uint64_t digest_of(const struct visit *visit)
{
	const struct keel_stat *stat = &visit->entry.stat;
	const uint64_t facts[] = { stat->kind, stat->mode, stat->uid, stat->size_bytes };

	return hash_bytes(hash_bytes(0, span_of(facts, sizeof(facts))),
			  span_of(visit->name, visit->name_bytes));
}

int tour(struct filesystem *fs, uint64_t *digest, struct keel_error *err)
{
	struct tour tour = { .fs = fs };
	struct fs_description description;
	struct fs_usage usage;

	fs->ops->describe(fs, &description);
	fs->ops->usage(fs, &usage);
	tour.count = ASK(&tour, stat, fs->root, &tour.visits[0].entry);
	*digest = 0;
	for (size_t i = 0; i < tour.count; i++) {
		examine(&tour, &tour.visits[i]);
		*digest += digest_of(&tour.visits[i]);
	}
	*err = tour.first_err;
	return err->code;
}
