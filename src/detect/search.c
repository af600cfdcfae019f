/*
 * search.c - reads a device a chunk at a time, marks each byte at which some magic number says that
 * a filesystem starts, and then examines the marked bytes in order.
 *
 * The buffer goes on past the chunk for as far as a magic number can be from its filesystem's
 * start, so the border between two chunks hides nothing.
 */
#include "detect/search.h"

#include "base/text.h"
#include "base/vec.h"
#include "block/range.h"
#include "detect/foreign.h"
#include "detect/scan.h"

enum { CHUNK_BYTES = 2 << 20, LOOKAHEAD_BYTES = FOREIGN_HEAD_BYTES, CHUNKS_PER_STEP = 4 };
enum { MAX_MAGICS = 48, MAX_MAGIC_BYTES = 32, WORD_BITS = 64 };

/* The most that one step passes over where the device has no data. */
#define HOLE_STEP_BYTES ((uint64_t)64 << 30)

/* FIND-4. The budget is in bytes read, and other work is charged as if it were reading. */
#define BUDGET_BYTES ((uint64_t)2 << 30)
enum { BUDGET_PER_BYTE = 2, READ_COST = 4096, MOUNT_COST = 1 << 20 };

struct search {
	const struct runtime *rt;
	struct detect_image image;
	struct block_device metered; /* the image's device, with each read charged to `budget` */
	uint64_t budget;
	uint64_t position; /* every start below this has been examined */
	VEC(struct keel_found_volume) hits;
	uint64_t run_block_bytes; /* of the latest hit whose format has equal blocks */

	size_t magic_count;
	const struct magic *magics[MAX_MAGICS];
	bool starts_magic[1 << 16]; /* for each pair of bytes */

	uint64_t marks[CHUNK_BYTES / WORD_BITS]; /* a bit for each byte of the chunk */
	uint8_t buffer[CHUNK_BYTES + LOOKAHEAD_BYTES];
};

static int charge(struct search *search, uint64_t cost, struct keel_error *err)
{
	search->budget -= MIN(cost, search->budget);
	if (search->budget)
		return KEEL_OK;
	return FAIL(err, KEEL_ELIMIT, "too many superblocks to examine, near byte %ju",
		    (uintmax_t)search->position);
}

static int read_metered(struct block_device *device, uint64_t first, size_t count, void *data,
			struct keel_error *err)
{
	struct search *search = CONTAINER_OF(device, struct search, metered);
	struct block_device *disk = search->image.device;

	TRY(charge(search, MAX((uint64_t)count * disk->block_bytes, (uint64_t)READ_COST), err));
	return disk->ops->read(disk, first, count, data, err);
}

static int refuse_write(struct block_device *device, uint64_t first, size_t count, const void *data,
			struct keel_error *err)
{
	return FAIL_PLAIN(err, KEEL_EROFS);
}

static int flush_nothing(struct block_device *device, struct keel_error *err)
{
	return KEEL_OK;
}

static void add_magics(struct search *search, const struct magic *magic)
{
	for (; magic->len; magic++) {
		ASSERT(search->magic_count < MAX_MAGICS && magic->len >= 2 &&
		       magic->len <= MAX_MAGIC_BYTES &&
		       magic->at < LOOKAHEAD_BYTES - 2 * MAX_MAGIC_BYTES);
		search->magics[search->magic_count++] = magic;
		search->starts_magic[load_le16((const uint8_t *)magic->bytes)] = true;
	}
}

struct search *search_new(const struct runtime *rt, const struct detect_image *image)
{
	static const struct block_ops ops = { .read = read_metered, refuse_write, flush_nothing };
	struct search *search = HEAP_NEW(&rt->heap, struct search);
	format_set rest = image->pinned ? formats_only(image->pinned) : FORMATS_ALL;
	const struct block_device *disk = image->device;

	if (!search)
		return NULL;
	search->rt = rt;
	search->image = *image;
	search->metered = (struct block_device){ &ops, disk->block_bytes, disk->block_count,
						 disk->size_bytes, .read_only = true };
	search->budget = BUDGET_BYTES;
	for (const struct format *format; (format = formats_first(rest));
	     rest &= ~formats_only(format))
		add_magics(search, format->magics);
	for (size_t i = 0; !image->pinned && foreign_format(i); i++)
		add_magics(search, foreign_format(i)->magics);
	return search;
}

void search_free(struct search *search)
{
	if (!search)
		return;
	VEC_FREE(&search->rt->heap, &search->hits);
	heap_free(&search->rt->heap, search);
}

const struct keel_found_volume *search_hit(const struct search *search, size_t index)
{
	return index < search->hits.count ? &search->hits.at[index] : NULL;
}

/* Marking. */

static void mark_starts(struct search *search, size_t at, size_t chunk_bytes)
{
	for (size_t i = 0; i < search->magic_count; i++) {
		const struct magic *magic = search->magics[i];
		size_t start = at - magic->at; /* wraps if it lies before the chunk */

		if (search->buffer[at] == (uint8_t)magic->bytes[0] && start < chunk_bytes &&
		    mem_compare(search->buffer + at, magic->bytes, magic->len) == 0)
			search->marks[start / WORD_BITS] |= (uint64_t)1 << start % WORD_BITS;
	}
}

/* This loop sees every byte, so it branches only once for eight. */
static void mark_chunk(struct search *search, size_t chunk_bytes)
{
	const bool *starts_magic = search->starts_magic;

	mem_zero(search->marks, sizeof(search->marks));
	for (size_t at = 0; at < chunk_bytes + LOOKAHEAD_BYTES - 2 * MAX_MAGIC_BYTES; at += 8) {
		const uint8_t *bytes = search->buffer + at;
		bool any = false;

#pragma GCC unroll 8
		for (size_t i = 0; i < 8; i++)
			any |= starts_magic[load_le16(bytes + i)];
		for (size_t i = 0; any && i < 8; i++)
			if (starts_magic[load_le16(bytes + i)])
				mark_starts(search, at + i, chunk_bytes);
	}
}

/* Examining. */

static uint64_t end_of(const struct keel_volume *volume)
{
	return volume->offset_bytes + volume->size_bytes;
}

static bool is_same_type(const struct keel_found_volume *a, const struct keel_found_volume *b)
{
	return str_compare(a->volume.type, b->volume.type) == 0;
}

/* What the earlier hits say of a candidate. */
struct surroundings {
	bool is_copy; /* FIND-2 */
	bool in_file; /* FIND-3 */
};

static struct surroundings look_around(const struct search *search, struct keel_found_volume *hit)
{
	struct surroundings around = { 0 };

	for (size_t i = 0; i < search->hits.count; i++) {
		const struct keel_found_volume *outer = &search->hits.at[i];

		if (hit->volume.offset_bytes >= end_of(&outer->volume))
			continue;
		hit->is_nested = true;
		hit->outer_offset_bytes = outer->volume.offset_bytes;
		around.in_file |= outer->volume.readable && !outer->problem[0];
		around.is_copy |= is_same_type(hit, outer) &&
				  hit->volume.size_bytes == outer->volume.size_bytes &&
				  str_compare(hit->names.uuid, outer->names.uuid) == 0;
	}
	return around;
}

static int add_hit(struct search *search, const struct keel_found_volume *hit,
		   struct keel_error *err)
{
	if (search->hits.count == SEARCH_MAX_HITS)
		return FAIL(err, KEEL_ELIMIT, "more than %d filesystems; the next is at byte %ju",
			    SEARCH_MAX_HITS, (uintmax_t)hit->volume.offset_bytes);
	return VEC_PUSH(&search->rt->heap, &search->hits, *hit) ? KEEL_OK : FAIL_MEMORY(err);
}

static struct keel_found_volume hit_of(const char *type, uint64_t at,
				       const struct volume_identity *identity)
{
	struct keel_found_volume hit = { .volume.offset_bytes = at };

	hit.volume.size_bytes = MIN(identity->size_bytes, INT64_MAX - at);
	text_format(hit.volume.type, sizeof(hit.volume.type), "%s", type);
	names_from_identity(identity, &hit.names);
	return hit;
}

/* Set `readable` and `problem`. A volume that is cut short may mount, and then has both. */
static void try_mounting(const struct search *search, const struct format *format,
			 struct block_device *volume, struct keel_found_volume *hit)
{
	struct keel_error cause;
	struct filesystem *fs;
	struct fs_entry root;
	int rc = format->mount(search->rt, volume, &fs, &cause);

	if (rc == KEEL_OK) {
		rc = fs->ops->stat(fs, fs->root, &root, &cause);
		IGNORE(fs->ops->unmount(fs, NULL));
	}
	hit->volume.readable = rc == KEEL_OK;
	if (rc < 0)
		text_format(hit->problem, sizeof(hit->problem), "%s", cause.message);
	else if (hit->volume.size_bytes > volume->size_bytes)
		text_format(hit->problem, sizeof(hit->problem),
			    "the image is truncated: it has %ju of the volume's %ju bytes",
			    (uintmax_t)volume->size_bytes, (uintmax_t)hit->volume.size_bytes);
}

static int examine_as(struct search *search, const struct format *format, struct span head,
		      struct block_range *range, struct keel_error *err)
{
	struct volume_identity identity = { 0 };
	struct keel_found_volume hit;
	struct surroundings around;

	if (format->identify)
		format->identify(head, &range->device, &identity);
	if (!identity.size_bytes)
		return charge(search, 0, err);
	TRY(charge(search, READ_COST, err));
	hit = hit_of(format->name, range->start_bytes, &identity);
	around = look_around(search, &hit);
	if (around.is_copy && format->copies_superblock)
		return KEEL_OK;
	try_mounting(search, format, &range->device, &hit);
	TRY(charge(search, MOUNT_COST, err));
	return hit.volume.readable || !around.in_file ? add_hit(search, &hit, err) : KEEL_OK;
}

/* Add a node of a flash filesystem to the latest hit of its type. False if it starts another. */
static bool extend_run(struct search *search, const struct foreign_format *format, uint64_t at,
		       const struct volume_identity *node)
{
	struct keel_found_volume *run = NULL;
	uint64_t bytes = node->size_bytes, end;

	for (size_t i = search->hits.count; format->max_gap_bytes && !run && i--;)
		if (str_compare(search->hits.at[i].volume.type, format->name) == 0)
			run = &search->hits.at[i];
	end = run ? end_of(&run->volume) : 0;
	if (!run || at - MIN(at, end) > format->max_gap_bytes ||
	    str_compare(run->names.uuid, node->uuid) != 0)
		return false;
	/* No header says how large the blocks are, but the second one's position does. */
	if (format->has_equal_blocks && run->volume.size_bytes == bytes)
		search->run_block_bytes = at - run->volume.offset_bytes;
	if (format->has_equal_blocks)
		bytes = search->run_block_bytes;
	run->volume.size_bytes = MAX(end, at + bytes) - run->volume.offset_bytes;
	return true;
}

/* Whether the host, which checks far more of it, finds the same type there. It adds the names. */
static bool host_agrees(struct search *search, struct keel_found_volume *hit)
{
	uint64_t at = hit->volume.offset_bytes;
	struct detect_volume volume = { .offset_bytes = at,
					.size_bytes = MIN(hit->volume.size_bytes,
							  search->metered.size_bytes - at) };

	if (search->image.name_unknown)
		search->image.name_unknown(&search->metered, &volume, &hit->names);
	return has_type(&volume, hit->volume.type);
}

static int examine_as_foreign(struct search *search, const struct foreign_format *format,
			      const uint8_t *head, uint64_t at, struct keel_error *err)
{
	struct volume_identity identity = { 0 };
	struct keel_found_volume hit;

	format->identify(head, &identity);
	if (!identity.size_bytes)
		return KEEL_OK;
	TRY(charge(search, search->hits.count, err));
	if (extend_run(search, format, at, &identity))
		return KEEL_OK;
	hit = hit_of(format->name, at, &identity);
	if (look_around(search, &hit).in_file)
		return KEEL_OK;
	if (format->needs_host && !host_agrees(search, &hit))
		return charge(search, MOUNT_COST, err);
	return look_around(search, &hit).is_copy ? charge(search, 0, err)
						 : add_hit(search, &hit, err);
}

static int examine(struct search *search, const uint8_t *bytes, uint64_t at, struct keel_error *err)
{
	const struct format *pinned = search->image.pinned, *format;
	const struct foreign_format *foreign = pinned ? NULL : foreign_format_of(bytes);
	struct span head = span_of(bytes, PROBE_HEAD_BYTES);
	struct block_range range;
	format_set found;

	block_range_init(&range, &search->metered, at, UINT64_MAX);
	found = formats_probe(head, &range.device).superblock;
	TRY(charge(search, 0, err)); /* a probe keeps a failure to itself */
	found &= pinned ? formats_only(pinned) : FORMATS_ALL;
	for (; (format = formats_first(found)); found &= ~formats_only(format))
		TRY(examine_as(search, format, head, &range, err));
	return foreign ? examine_as_foreign(search, foreign, bytes, at, err) : KEEL_OK;
}

static int search_chunk(struct search *search, size_t bytes, struct keel_error *err)
{
	TRY(block_read_bytes(search->image.device, search->position, search->buffer,
			     bytes + LOOKAHEAD_BYTES, err));
	search->budget += BUDGET_PER_BYTE * bytes;
	mark_chunk(search, bytes);
	for (size_t word = 0; word * WORD_BITS < bytes; word++) {
		for (uint64_t bits = search->marks[word]; bits; bits &= bits - 1) {
			size_t start = word * WORD_BITS + (size_t)__builtin_ctzll(bits);

			TRY(examine(search, search->buffer + start, search->position + start, err));
		}
	}
	search->position += bytes;
	return KEEL_OK;
}

/* A filesystem may start in a hole, if its magic number is in the data after that. */
static int search_next_data(struct search *search, struct keel_error *err)
{
	uint64_t size = search->image.device->size_bytes, at = search->position;
	uint64_t limit = at + MIN(size - at, HOLE_STEP_BYTES), start, end;

	TRY(block_next_data(search->image.device, at, limit, &start, &end, err));
	if (start == size) {
		search->position = size;
		return KEEL_OK;
	}
	search->position = start - MIN(start - at, (uint64_t)LOOKAHEAD_BYTES);
	if (start == limit)
		return KEEL_OK;
	return search_chunk(search, (size_t)MIN(size - search->position, (uint64_t)CHUNK_BYTES),
			    err);
}

int search_step(struct search *search, uint64_t *position, struct keel_error *err)
{
	uint64_t size = search->image.device->size_bytes;

	for (int i = 0; i < CHUNKS_PER_STEP && search->position < size; i++)
		TRY(search_next_data(search, err));
	*position = search->position;
	return KEEL_OK;
}
