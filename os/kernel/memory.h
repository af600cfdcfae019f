/*
 * memory.h - physical frames (frames.c) and address spaces (x86/paging.c).
 *
 * MEMORY-1  No page is both writable and executable, in either ring.
 * MEMORY-2  Every frame is zeroed before it is handed out.
 * MEMORY-3  The kernel reaches a user's memory only by space_translate(), never at a user address.
 * MEMORY-4  Ring 3 never gets the last FRAMES_RESERVED frames, so it cannot starve the kernel.
 */
#ifndef KERNEL_MEMORY_H
#define KERNEL_MEMORY_H

#include "base/heap.h"
#include "kernel/x86/layout.h"

#define MEMORY_MAX_BYTES ((uint64_t)2 << 30)
#define LARGE_PAGE_BYTES ((uint64_t)2 << 20)
#define FRAMES_RESERVED 2048

typedef uint64_t physical;

static inline void *direct(physical address)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): host tests include this header too */
	return (void *)(DIRECT_MAP + address);
}

static inline size_t pages_for(uint64_t bytes)
{
	return (bytes + PAGE_BYTES - 1) / PAGE_BYTES;
}

/* Allocate contiguous frames. Returns the address of the first, or 0 when out of memory. */
physical frames_alloc(size_t count);
void frames_free(physical first, size_t count);
size_t frames_left(void);

/* Whether ring 3 may have this many frames without using the kernel's reserve (MEMORY-4). */
static inline bool frames_available_to_user(size_t count)
{
	return count + FRAMES_RESERVED <= frames_left();
}

/* Every mapping has one of these, and none is both writable and executable (MEMORY-1). */
enum protection { PAGE_CONSTANT, PAGE_DATA, PAGE_CODE, PAGE_DEVICE };

/* An address space is named by its top page table's address. Its lower half belongs to ring 3. */
extern physical kernel_space;

/* Map the kernel's image, and the frames between the two addresses. */
void paging_init(physical start, physical end);

/* 0 when out of memory. */
physical space_new(void);
void space_free(physical space);
void space_enter(physical space);

/* Map new frames, which the space owns. After a failure it has none of them. */
MUST_CHECK bool space_alloc(physical space, uint64_t address, size_t pages, enum protection how);

/* Map existing frames, which the space does not own and will not free. */
MUST_CHECK bool space_share(physical space, uint64_t address, physical first, size_t pages,
			    enum protection how);
void space_unmap(physical space, uint64_t address, size_t pages);

/* The direct-map address of a user's byte; NULL unless ring 3 could itself read, or write, it. */
void *space_translate(physical space, uint64_t address, bool writing);

/* A device's registers, uncached. NULL when out of memory. */
volatile void *device_map(physical address, size_t bytes);

#endif
