/* sort.h - sorting and binary search of arrays, with no libc and no allocation. */
#ifndef BASE_SORT_H
#define BASE_SORT_H

#include "base/compiler.h"

typedef int sort_compare_fn(const void *a, const void *b);

/* As qsort(), and O(n log n) on any input. Not stable. */
void sort(void *items, size_t count, size_t item_bytes, sort_compare_fn *compare);

/* The index of the first of the sorted items that is not below `key`; `count` if none. */
size_t sort_seek(const void *items, size_t count, size_t item_bytes, sort_compare_fn *compare,
		 const void *key);

#endif
