/*
 * paging.c - address spaces, as x86-64 four-level page tables. Level 0 maps pages, and level 3 is
 * the top table.
 */
#include "kernel/memory.h"

enum {
	PRESENT = 1 << 0,
	WRITABLE = 1 << 1,
	USER = 1 << 2,
	UNCACHED = 3 << 3,
	LARGE = 1 << 7,
	GLOBAL = 1 << 8,
	OWNED = 1 << 9, /* the frame is freed with the address space */

	ENTRIES = 512,
	TOP = 3,
};

#define NO_EXECUTE ((uint64_t)1 << 63)
#define FRAME_OF(entry) ((entry)&0x000ffffffffff000)

static const uint64_t protections[] = {
	[PAGE_CONSTANT] = PRESENT | NO_EXECUTE,
	[PAGE_DATA] = PRESENT | NO_EXECUTE | WRITABLE,
	[PAGE_CODE] = PRESENT,
	[PAGE_DEVICE] = PRESENT | NO_EXECUTE | WRITABLE | UNCACHED,
};

physical kernel_space;
static physical entered;

extern const char image_code[], image_constants[], image_data[], image_end[];

/* The entry at `level` for an address. NULL if a table is missing and is not to be made. */
static uint64_t *entry_for(physical table, uint64_t address, int level, bool make)
{
	for (int at = TOP;; at--) {
		uint64_t *entry = (uint64_t *)direct(table) + (address >> (12 + 9 * at)) % ENTRIES;

		if (at == level)
			return entry;
		if (!*entry) {
			table = make ? frames_alloc(1) : 0;
			if (!table)
				return NULL;
			*entry = table | PRESENT | WRITABLE | USER | OWNED;
		}
		table = FRAME_OF(*entry);
	}
}

static bool map_page(physical space, uint64_t address, uint64_t frame, enum protection how)
{
	uint64_t *entry = entry_for(space, address, 0, true);

	if (entry)
		*entry = frame | protections[how] | (address < USER_END ? USER : GLOBAL);
	return entry != NULL;
}

bool space_share(physical space, uint64_t address, physical first, size_t pages,
		 enum protection how)
{
	for (size_t i = 0; i < pages; i++) {
		if (!map_page(space, address + i * PAGE_BYTES, first + i * PAGE_BYTES, how)) {
			space_unmap(space, address, i);
			return false;
		}
	}
	return true;
}

bool space_alloc(physical space, uint64_t address, size_t pages, enum protection how)
{
	/* The tables are counted in, so that nothing below can fail. */
	size_t needed = pages + pages / (ENTRIES - 1) + 2 * TOP;

	if (address < USER_END ? !frames_available_to_user(needed) : needed > frames_left())
		return false;
	for (size_t i = 0; i < pages; i++)
		map_page(space, address + i * PAGE_BYTES, frames_alloc(1) | OWNED, how);
	return true;
}

void space_unmap(physical space, uint64_t address, size_t pages)
{
	for (; pages; pages--, address += PAGE_BYTES) {
		*entry_for(space, address, 0, false) = 0;
		__asm__ volatile("invlpg (%0)" : : "r"(address) : "memory");
	}
}

void *space_translate(physical space, uint64_t address, bool writing)
{
	const uint64_t *entry = address < USER_END ? entry_for(space, address, 0, false) : NULL;
	physical at;

	if (!entry || !(*entry & (writing ? WRITABLE : PRESENT)))
		return NULL;
	at = FRAME_OF(*entry) + address % PAGE_BYTES;
	/* The direct map leaves out the kernel's image, which built-in programs run from. */
	return at < (uintptr_t)image_end - IMAGE_BASE ? (void *)(IMAGE_BASE + at) : direct(at);
}

physical space_new(void)
{
	physical space = frames_alloc(1);

	if (space)
		mem_copy(direct(space), direct(kernel_space), PAGE_BYTES);
	return space;
}

/* NOLINTNEXTLINE(misc-no-recursion): once for each level */
static void free_tree(physical frame, int level)
{
	const uint64_t *entries = direct(frame);

	for (size_t i = 0; level >= 0 && i < (level == TOP ? ENTRIES / 2 : ENTRIES); i++)
		if (entries[i] & OWNED)
			free_tree(FRAME_OF(entries[i]), level - 1);
	frames_free(frame, 1);
}

void space_free(physical space)
{
	if (space == entered)
		space_enter(kernel_space);
	free_tree(space, TOP);
}

void space_enter(physical space)
{
	if (space != entered)
		__asm__ volatile("mov %0, %%cr3" : : "r"(entered = space) : "memory");
}

volatile void *device_map(physical address, size_t bytes)
{
	static uint64_t next = KERNEL_DEVICES;
	uint64_t start = next, offset = address % PAGE_BYTES;
	size_t pages = pages_for(offset + bytes);

	if (!space_share(kernel_space, start, address - offset, pages, PAGE_DEVICE))
		return NULL;
	next += (pages + 1) * PAGE_BYTES;
	return (volatile void *)(start + offset);
}

static void map_image(const char *start, const char *end, enum protection how)
{
	uint64_t address = (uintptr_t)start;
	size_t pages = pages_for((uintptr_t)end - address);

	ASSERT(space_share(kernel_space, address, address - IMAGE_BASE, pages, how));
}

/* This fills both top entries that the kernel uses, so every later space can copy them. */
void paging_init(physical start, physical end)
{
	kernel_space = frames_alloc(1);
	map_image(image_code, image_constants, PAGE_CODE);
	map_image(image_constants, image_data, PAGE_CONSTANT);
	map_image(image_data, image_end, PAGE_DATA);
	for (physical at = start; at < end; at += LARGE_PAGE_BYTES) {
		uint64_t *entry = entry_for(kernel_space, DIRECT_MAP + at, 1, true);

		ASSERT(entry);
		*entry = at | protections[PAGE_DATA] | LARGE | GLOBAL;
	}
	space_enter(kernel_space);
}
