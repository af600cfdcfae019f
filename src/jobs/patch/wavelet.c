/*
 * wavelet.c - building and querying a wavelet matrix.
 *
 * The top row holds the highest bit of each value. For the next row the values are regrouped, those
 * with a 0 before those with a 1 and otherwise in order. So a slice of one row becomes two slices
 * of the next, and counting ones finds both.
 */
#include "jobs/patch/wavelet.h"

#include "base/heap.h"
#include "linux/sys/runtime.h"

enum { WORD_BITS = 32 };

struct wavelet_word {
	uint32_t bits;
	uint32_t ones_before; /* in the row's earlier words */
};

/* Fill one row, and regroup `values` for the next. */
static void fill_row(struct wavelet *wavelet, unsigned bit, uint32_t *values, uint32_t *temp)
{
	struct wavelet_word *row = wavelet->words + bit * wavelet->row_words;
	size_t zeros = 0, ones = 0;

	for (size_t i = 0; i <= wavelet->count; i++) {
		if (i % WORD_BITS == 0)
			row[i / WORD_BITS] = (struct wavelet_word){ .ones_before = (uint32_t)ones };
		if (i == wavelet->count)
			break;
		if (values[i] >> bit & 1) {
			row[i / WORD_BITS].bits |= 1U << i % WORD_BITS;
			temp[ones++] = values[i];
		} else {
			values[zeros++] = values[i];
		}
	}
	mem_copy(values + zeros, temp, ones * sizeof(*values));
}

bool wavelet_build(struct wavelet *wavelet, const uint32_t *values, size_t count)
{
	uint32_t *scratch = heap_array(HOST_HEAP, count + 1, 2 * sizeof(*scratch));

	*wavelet =
		(struct wavelet){ .count = count, .row_words = count / WORD_BITS + 1, .bits = 1 };
	while ((uint64_t)count >> wavelet->bits)
		wavelet->bits++;
	if (!scratch)
		return false;
	wavelet->words =
		heap_array(HOST_HEAP, wavelet->row_words, wavelet->bits * sizeof(*wavelet->words));
	mem_copy(scratch, values, count * sizeof(*values));
	for (unsigned bit = wavelet->bits; wavelet->words && bit--;)
		fill_row(wavelet, bit, scratch, scratch + count);
	heap_free(HOST_HEAP, scratch);
	return wavelet->words;
}

void wavelet_free(struct wavelet *wavelet)
{
	heap_free(HOST_HEAP, wavelet->words);
}

static size_t ones_before(const struct wavelet *wavelet, unsigned bit, size_t index)
{
	struct wavelet_word word = wavelet->words[bit * wavelet->row_words + index / WORD_BITS];

	return word.ones_before +
	       (size_t)__builtin_popcount(word.bits & ((1U << index % WORD_BITS) - 1));
}

/* Where the slice's values with a 0 in this bit, and those with a 1, are in the next row. */
static void split(const struct wavelet *wavelet, unsigned bit, struct slice slice,
		  struct slice halves[2])
{
	size_t zeros = wavelet->count - ones_before(wavelet, bit, wavelet->count);
	size_t first = ones_before(wavelet, bit, slice.first);
	size_t end = ones_before(wavelet, bit, slice.end);

	halves[0] = (struct slice){ slice.first - first, slice.end - end };
	halves[1] = (struct slice){ zeros + first, zeros + end };
}

size_t wavelet_count_below(const struct wavelet *wavelet, struct slice slice, size_t limit)
{
	struct slice halves[2];
	size_t count = 0;

	limit = MIN(limit, wavelet->count);
	for (unsigned bit = wavelet->bits; bit--;) {
		split(wavelet, bit, slice, halves);
		if (limit >> bit & 1)
			count += halves[0].end - halves[0].first;
		slice = halves[limit >> bit & 1];
	}
	return count;
}

size_t wavelet_nth(const struct wavelet *wavelet, struct slice slice, size_t nth)
{
	struct slice halves[2];
	size_t value = 0;

	for (unsigned bit = wavelet->bits; bit--;) {
		size_t zeros;

		split(wavelet, bit, slice, halves);
		zeros = halves[0].end - halves[0].first;
		slice = halves[nth >= zeros];
		if (nth >= zeros) {
			value |= (size_t)1 << bit;
			nth -= zeros;
		}
	}
	return value;
}
