/*
 * sort.c - introsort. Quicksort is fast because it suits the cache; a part that has split badly too
 * often goes to heapsort, so hostile input cannot make the sort quadratic.
 */
#include "base/sort.h"

#include "base/span.h"

#define FEW_ITEMS 12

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

static void heap_sort(uint8_t *base, size_t count, size_t size, sort_compare_fn *compare)
{
	for (size_t i = count / 2; i-- > 0;)
		sift_down(base, i, count, size, compare);
	while (count-- > 1) {
		swap(base, base + count * size, size);
		sift_down(base, 0, count, size, compare);
	}
}

/* Split around the median of three items, and return where that ends up. */
static size_t partition(uint8_t *base, size_t count, size_t size, sort_compare_fn *compare)
{
	size_t low = 0, high = count;

	for (size_t i = 0; i < 3; i++)
		swap(base + i * size, base + (i + 1) * (count / 4) * size, size);
	heap_sort(base, 3, size, compare);
	swap(base, base + size, size);

	/* Both ends stop at an equal item, so that many of those still split evenly. */
	for (;;) {
		while (++low < high && compare(base + low * size, base) < 0)
			;
		while (--high >= low && compare(base + high * size, base) > 0)
			;
		if (low >= high)
			break;
		swap(base + low * size, base + high * size, size);
	}
	swap(base, base + high * size, size);
	return high;
}

struct part {
	uint8_t *base;
	size_t count;
	unsigned splits_left;
};

/* The smaller side goes first, so at most one part waits for each bit of `count`. */
static void quick_sort(uint8_t *base, size_t count, size_t size, sort_compare_fn *compare)
{
	struct part due[8 * sizeof(count)] = { { base, count, 0 } };

	for (; count; count /= 2)
		due[0].splits_left += 2;
	for (size_t waiting = 1; waiting;) {
		struct part part = due[--waiting], below, above;

		if (part.count <= FEW_ITEMS || !part.splits_left--) {
			heap_sort(part.base, part.count, size, compare);
			continue;
		}
		below = above = part;
		below.count = partition(part.base, part.count, size, compare);
		above.base += (below.count + 1) * size;
		above.count -= below.count + 1;
		due[waiting++] = below.count > above.count ? below : above;
		due[waiting++] = below.count > above.count ? above : below;
	}
}

void sort(void *items, size_t count, size_t item_bytes, sort_compare_fn *compare)
{
	uint8_t *base = items;
	size_t run = 1;

	/* Much of what keel sorts arrives in order. */
	while (run < count && compare(base + (run - 1) * item_bytes, base + run * item_bytes) <= 0)
		run++;
	if (run < count)
		quick_sort(base, count, item_bytes, compare);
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
