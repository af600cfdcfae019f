/* vec.c - grows a VEC by half its size at a time, so that n pushes cost O(n). */
#include "base/vec.h"

bool vec_grow(const struct heap *heap, void *array, size_t *room, size_t count, size_t more,
	      size_t item_bytes)
{
	size_t want, bytes;
	void *items;

	if (__builtin_add_overflow(count, more, &want))
		return false;
	want = MAX(want, *room + *room / 2 + 16);
	if (__builtin_mul_overflow(want, item_bytes, &bytes))
		return false;

	mem_copy(&items, array, sizeof(items));
	items = heap->resize(heap, items, bytes);
	if (!items)
		return false;
	mem_copy(array, &items, sizeof(items));
	*room = want;
	return true;
}
