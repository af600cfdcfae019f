/* sort.c - heapsort, which hostile input cannot make quadratic. */
#include "base/sort.h"

#include "base/span.h"

static void swap(uint8_t *a, uint8_t *b, size_t bytes)
{
	for (; bytes >= sizeof(uint64_t); bytes -= sizeof(uint64_t)) {
		uint64_t word;

		mem_copy(&word, a, sizeof(word));
		mem_copy(a, b, sizeof(word));
		mem_copy(b, &word, sizeof(word));
		a += sizeof(word);
		b += sizeof(word);
	}
	for (size_t i = 0; i < bytes; i++) {
		uint8_t byte = a[i];

		a[i] = b[i];
		b[i] = byte;
	}
}

static void sift_down(uint8_t *base, size_t at, size_t count, size_t size, sort_compare_fn *compare)
{
	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		if (child + 1 < count &&
		    compare(base + child * size, base + (child + 1) * size) < 0)
			child++;
		if (compare(base + at * size, base + child * size) >= 0)
			return;
		swap(base + at * size, base + child * size, size);
	}
}

void sort(void *items, size_t count, size_t item_bytes, sort_compare_fn *compare)
{
	uint8_t *base = items;
	size_t run = 1;

	/* Much of what keel sorts arrives in order. */
	while (run < count && compare(base + (run - 1) * item_bytes, base + run * item_bytes) <= 0)
		run++;
	if (run >= count)
		return;

	for (size_t i = count / 2; i-- > 0;)
		sift_down(base, i, count, item_bytes, compare);
	while (--count > 0) {
		swap(base, base + count * item_bytes, item_bytes);
		sift_down(base, 0, count, item_bytes, compare);
	}
}

size_t sort_seek(const void *items, size_t count, size_t item_bytes, sort_compare_fn *compare,
		 const void *key)
{
	size_t low = 0, high = count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (compare((const uint8_t *)items + middle * item_bytes, key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}
