/*
 * line_index.c - builds the suffix array of a file's lines by prefix doubling, and finds a run of
 * lines in it with one binary search for each line.
 */
#include "jobs/patch/line_index.h"

#include "base/sort.h"
#include "base/table.h"
#include "linux/sys/runtime.h"

struct keyed {
	uint64_t hash;
	uint32_t line;
};

/* Suffixes that are equal so far form a group. Its rank is the index of its first member. */
struct sorting {
	uint32_t *suffixes, *ranks, *temp, *next;
	size_t count, groups;
};

static uint64_t hash_line(const struct line_index *index, const struct line *line)
{
	enum ending ending = line->ending == END_CRLF && !index->tells_crlf ? END_LF : line->ending;

	return hash_u64(hash_bytes(index->seed, line->text), ending);
}

static int keyed_compare(const void *a, const void *b)
{
	return COMPARE(((const struct keyed *)a)->hash, ((const struct keyed *)b)->hash);
}

static bool sort_by_first_line(struct sorting *sorting, const uint64_t *hashes)
{
	struct keyed *keyed = heap_array(HOST_HEAP, sorting->count + 1, sizeof(*keyed));

	if (!keyed)
		return false;
	for (uint32_t i = 0; i < sorting->count; i++)
		keyed[i] = (struct keyed){ hashes[i], i };
	sort(keyed, sorting->count, sizeof(*keyed), keyed_compare);
	for (uint32_t i = 0, rank = 0; i < sorting->count; i++) {
		if (!i || keyed[i].hash != keyed[i - 1].hash) {
			rank = i;
			sorting->groups++;
		}
		sorting->suffixes[i] = keyed[i].line;
		sorting->ranks[keyed[i].line] = rank;
	}
	heap_free(HOST_HEAP, keyed);
	return true;
}

static bool tie(const struct sorting *sorting, size_t a, size_t b, size_t depth)
{
	const uint32_t *ranks = sorting->ranks;

	return ranks[a] == ranks[b] && MAX(a, b) + depth < sorting->count &&
	       ranks[a + depth] == ranks[b + depth];
}

/* From an order by the first `depth` lines, make one by twice as many. */
static void double_depth(struct sorting *sorting, size_t depth)
{
	uint32_t *suffixes = sorting->suffixes, *temp = sorting->temp;
	size_t count = sorting->count, filled = 0;

	/* List the suffixes by their second halves, then deal them into their groups. */
	for (size_t line = count - depth; line < count; line++)
		temp[filled++] = (uint32_t)line;
	for (uint32_t i = 0; i < count; i++) {
		if (suffixes[i] >= depth)
			temp[filled++] = (uint32_t)(suffixes[i] - depth);
		sorting->next[i] = i;
	}
	for (size_t i = 0; i < filled; i++)
		suffixes[sorting->next[sorting->ranks[temp[i]]]++] = temp[i];

	sorting->groups = 0;
	for (uint32_t i = 0, rank = 0; i < count; i++) {
		if (!i || !tie(sorting, suffixes[i - 1], suffixes[i], depth)) {
			rank = i;
			sorting->groups++;
		}
		temp[suffixes[i]] = rank;
	}
	sorting->temp = sorting->ranks;
	sorting->ranks = temp;
}

static bool sort_suffixes(struct line_index *index)
{
	size_t count = index->count;
	uint32_t *scratch = heap_array(HOST_HEAP, count + 1, 3 * sizeof(*scratch));
	struct sorting sorting;
	bool ok;

	if (!scratch)
		return false;
	sorting = (struct sorting){ index->suffixes, scratch, scratch + count, scratch + 2 * count,
				    .count = count };
	ok = sort_by_first_line(&sorting, index->hashes);
	for (size_t depth = 1; ok && sorting.groups < count; depth *= 2)
		double_depth(&sorting, depth);
	heap_free(HOST_HEAP, scratch);
	return ok;
}

int line_index_build(struct line_index *index, const struct line *lines, size_t count,
		     bool tells_crlf, struct keel_error *err)
{
	if (count >= UINT32_MAX)
		return FAIL(err, KEEL_ELIMIT, "it has too many lines to search for a hunk");
	*index = (struct line_index){
		.tells_crlf = tells_crlf,
		.seed = host_runtime.random(&host_runtime),
		.count = count,
		.hashes = heap_array(HOST_HEAP, count + 1, sizeof(*index->hashes)),
		.suffixes = heap_array(HOST_HEAP, count + 1, sizeof(*index->suffixes)),
	};
	if (!index->hashes || !index->suffixes)
		return FAIL_MEMORY(err);
	for (size_t i = 0; i < count; i++)
		index->hashes[i] = hash_line(index, &lines[i]);
	if (!sort_suffixes(index) || !wavelet_build(&index->places, index->suffixes, count))
		return FAIL_MEMORY(err);
	return KEEL_OK;
}

void line_index_free(struct line_index *index)
{
	heap_free(HOST_HEAP, index->hashes);
	heap_free(HOST_HEAP, index->suffixes);
	wavelet_free(&index->places);
}

/* The first suffix whose line at `depth` is above `hash`, or also equal to it unless `past`. */
static size_t seek(const struct line_index *index, struct slice slice, size_t depth, uint64_t hash,
		   bool past)
{
	while (slice.first < slice.end) {
		size_t middle = slice.first + (slice.end - slice.first) / 2;
		size_t line = index->suffixes[middle] + depth;

		if (line >= index->count || index->hashes[line] < hash ||
		    (past && index->hashes[line] == hash))
			slice.first = middle + 1;
		else
			slice.end = middle;
	}
	return slice.first;
}

size_t line_index_find(const struct line_index *index, const struct line *const *wanted,
		       size_t count, struct slice *out)
{
	*out = (struct slice){ 0, index->count };
	for (size_t depth = 0; depth < count; depth++) {
		uint64_t hash = hash_line(index, wanted[depth]);
		struct slice narrower = { seek(index, *out, depth, hash, false),
					  seek(index, *out, depth, hash, true) };

		if (narrower.first == narrower.end)
			return depth;
		*out = narrower;
	}
	return count;
}
