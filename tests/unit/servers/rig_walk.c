/* rig_walk.c - walks a tree breadth first, and checks what every answer must satisfy. */
#include "unit/servers/rig_walk.h"

#include <string.h>

#include "base/bytes.h"
#include "base/entry.h"
#include "base/xattrs.h"
#include "support/random.h"
#include "support/unit.h"

/* A damaged tree may be endless, and bounding that is the client's job. */
enum { MAX_VISITS = 200 };
enum { READ_BYTES = 12 << 10 };

static bool passed(struct walk *walk, int rc)
{
	if (rc == KEEL_OK)
		return true;
	REQUIRE(rc == walk->rig.err.code && walk->rig.err.message[0], "%s came without a message",
		keel_status_name(rc));
	walk->failures++;
	walk->status = rc;
	return false;
}

#define ATTEMPT(walk, call) (passed(walk, call) || ((walk)->retry && passed(walk, call)))

static void digest(struct walk *walk, struct span bytes)
{
	for (size_t i = 0; i < bytes.len; i += 61)
		walk->digest = walk->digest * 31 + bytes.ptr[i];
}

static void visit_file(struct walk *walk, const struct fs_entry *entry)
{
	uint64_t size = entry->stat.size_bytes, start, end;
	const uint64_t offsets[] = { 0, size / 2, size - MIN(size, 10) };
	uint8_t data[READ_BYTES];
	size_t got;

	for (size_t i = 0; i < ARRAY_LEN(offsets); i++) {
		uint64_t at = offsets[i];

		if (ATTEMPT(walk,
			    CALL(&walk->rig, read, entry->node, at, data, sizeof(data), &got))) {
			assert_int_equal(got, MIN(sizeof(data), size - at));
			digest(walk, span_of(data, got));
		}
		if (ATTEMPT(walk, CALL(&walk->rig, next_data, entry->node, at, &start, &end)))
			assert_true(at <= start && start <= end && end <= size);
	}
}

static int list_anew(struct walk *walk, fs_node dir, size_t first)
{
	walk->queue.entries.count = first;
	return rig_list(&walk->rig, dir, 0, MAX_VISITS, &walk->queue);
}

static void visit_directory(struct walk *walk, fs_node dir)
{
	size_t first = walk->queue.entries.count;
	struct fs_entry found;
	bool whole = ATTEMPT(walk, list_anew(walk, dir, first)) && walk->queue.room;

	for (size_t i = first; i < walk->queue.entries.count; i += 9) {
		struct span name = span_str(walk->queue.entries.at[i].name);
		bool ok = ATTEMPT(walk, CALL(&walk->rig, lookup, dir, name, &found));

		if (whole)
			assert_true(ok && found.node == walk->queue.entries.at[i].entry.node);
	}
}

static int fetch(struct walk *walk, fs_node node, bool target, struct buf *out)
{
	buf_free(out);
	return target ? CALL(&walk->rig, readlink, node, out)
		      : CALL(&walk->rig, get_xattrs, node, out);
}

static void visit(struct walk *walk, struct fs_entry entry)
{
	CLEANUP(buf_free) struct buf bytes = buf_on(&walk->rig.rt.heap);

	assert_true(kind_is_valid(entry.stat.kind) && entry.stat.mode <= MODE_ALL);
	assert_true(entry.stat.links && entry.stat.size_bytes <= INT64_MAX);
	if (ATTEMPT(walk, fetch(walk, entry.node, false, &bytes))) {
		assert_true(xattrs_are_valid(buf_span(&bytes)));
		digest(walk, buf_span(&bytes));
	}
	if (entry.stat.kind == KEEL_FILE)
		visit_file(walk, &entry);
	if (entry.stat.kind == KEEL_DIRECTORY)
		visit_directory(walk, entry.node);
	if (entry.stat.kind == KEEL_SYMLINK &&
	    ATTEMPT(walk, fetch(walk, entry.node, true, &bytes))) {
		assert_in_range(bytes.len, 1, KEEL_TARGET_MAX);
		assert_null(memchr(bytes.ptr, 0, bytes.len));
	}
}

void walk_tree(struct walk *walk, fs_node node)
{
	struct fs_description description;
	struct rig *rig = &walk->rig;
	struct fs_entry top;

	if (!ATTEMPT(walk, rig_mount(rig)))
		return;
	rig->fs->ops->describe(rig->fs, &description);
	if (ATTEMPT(walk, CALL(rig, stat, node ? node : rig->fs->root, &top)))
		visit(walk, top);
	for (size_t i = 0; i < MIN(walk->queue.entries.count, MAX_VISITS); i++)
		visit(walk, walk->queue.entries.at[i].entry);
	listing_free(&walk->queue);
	rig_unmount(rig);
}

static void check_recovers(struct walk *walk, const struct walk *clean, int status)
{
	walk->rig.image = clean->rig.image;
	walk->retry = true;
	walk_tree(walk, 0);
	assert_in_range(walk->failures, 0, 1);
	assert_int_equal(walk->status, walk->failures ? status : KEEL_OK);
	assert_int_equal(walk->digest, clean->digest);
}

void walk_with_each_failure(struct span image)
{
	struct walk clean = { .rig.image = image };

	walk_tree(&clean, 0);
	assert_int_equal(clean.failures, 0);
	for (size_t n = 1; n <= clean.rig.meter.allocations; n++)
		check_recovers(&(struct walk){ .rig.meter.fail_allocation = n }, &clean,
			       KEEL_ENOMEM);
	for (size_t n = 1; n <= clean.rig.reads; n++)
		check_recovers(&(struct walk){ .rig.fail_read = n }, &clean, KEEL_EIO);
}

void walk_spoil(uint64_t *seed, uint8_t *at)
{
	static const uint32_t edges[] = { 0, 1, 255, 256, 8192, 1 << 24, INT32_MAX, UINT32_MAX };

	switch (draw(seed, 4)) {
	case 0:
		*at ^= (uint8_t)(1 << draw(seed, 8));
		break;
	case 1:
		*at = (uint8_t)draw(seed, 256);
		break;
	case 2:
		store_le16(at, (uint16_t)edges[draw(seed, ARRAY_LEN(edges))]);
		break;
	default:
		store_le32(at, edges[draw(seed, ARRAY_LEN(edges))]);
	}
}
