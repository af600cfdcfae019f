/*
 * libc.c - malloc(), free() and the stack protector and fortify hooks: the few libc symbols that a
 * distribution's static codec libraries need.
 */
#include "runtime/program.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the names are given */
void *malloc(size_t bytes);
void *calloc(size_t count, size_t item_bytes);
void free(void *ptr);
void __stack_chk_fail(void);
void *__memcpy_chk(void *to, const void *from, size_t bytes, size_t room);
void *__memmove_chk(void *to, const void *from, size_t bytes, size_t room);
void *__memset_chk(void *to, int byte, size_t bytes, size_t room);

void *malloc(size_t bytes)
{
	return heap_alloc(HEAP, bytes);
}

void *calloc(size_t count, size_t item_bytes)
{
	return heap_array(HEAP, count, item_bytes);
}

void free(void *ptr)
{
	heap_free(HEAP, ptr);
}

void __stack_chk_fail(void)
{
	panic("its stack was overwritten");
}

static size_t checked_size(size_t bytes, size_t room)
{
	if (bytes > room)
		panic("a buffer would have overflowed");
	return bytes;
}

void *__memcpy_chk(void *to, const void *from, size_t bytes, size_t room)
{
	return __builtin_memcpy(to, from, checked_size(bytes, room));
}

void *__memmove_chk(void *to, const void *from, size_t bytes, size_t room)
{
	return __builtin_memmove(to, from, checked_size(bytes, room));
}

void *__memset_chk(void *to, int byte, size_t bytes, size_t room)
{
	return __builtin_memset(to, byte, checked_size(bytes, room));
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
