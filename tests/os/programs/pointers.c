/*
 * pointers.c - guest scenarios that pass bad addresses, bad sizes and random arguments to system
 * calls.
 */
#include "base/table.h"
#include "scenario.h"

#define NOISE_CALLS 3000

/* The last `bytes` of the heap, after which nothing is mapped. */
static uint64_t heap_edge(size_t bytes)
{
	uint64_t start;

	OK(SYS(SYS_GROW, &start, &error, PAGE));
	return start + PAGE - bytes;
}

static void refuse_everywhere(sys_handle file, uint64_t address)
{
	sys_handle data = granted("/data"), system = granted("system");
	uint64_t path = (uintptr_t) "/kept";

	EXPECT(SYS(SYS_OPEN, NULL, &error, data, address, 8, RIGHT_READ), KEEL_EINVAL);
	EXPECT(SYS(SYS_READ, NULL, &error, file, address, 8), KEEL_EINVAL);
	EXPECT(SYS(SYS_WRITE, NULL, &error, file, address, 8), KEEL_EINVAL);
	EXPECT(SYS(SYS_STAT, NULL, &error, data, address, 8, 0, 0, 0), KEEL_EINVAL);
	EXPECT(SYS(SYS_STAT, NULL, &error, data, path, 5, 0, address, 512), KEEL_EINVAL);
	EXPECT(SYS(SYS_READDIR, NULL, &error, file, address, 512), KEEL_EINVAL);
	EXPECT(SYS(SYS_REQUEST_PATH, NULL, &error, data, address), KEEL_EINVAL);
	EXPECT(SYS(SYS_REQUEST_FILE, NULL, &error, file, address), KEEL_EINVAL);
	EXPECT(SYS(SYS_REQUEST_NODES, NULL, &error, data, address), KEEL_EINVAL);
	EXPECT(SYS(SYS_ERROR, NULL, &error, address, 8), KEEL_EINVAL);
	EXPECT(SYS(SYS_CAPABILITIES, NULL, &error, 0, address, 512), KEEL_EINVAL);
	EXPECT(SYS(SYS_PRINT, NULL, &error, granted("console"), address, 8), KEEL_EINVAL);
	EXPECT(SYS(SYS_READ_LINE, NULL, &error, granted("console"), address, 8), KEEL_EINVAL);
	EXPECT(SYS(SYS_SPAWN, NULL, &error, system, address), KEEL_EINVAL);
	EXPECT(SYS(SYS_LIST_PROCESSES, NULL, &error, system, address, 512), KEEL_EINVAL);
	EXPECT(SYS(SYS_AUDIT, NULL, &error, system, address, 512), KEEL_EINVAL);
}

static void addresses(void)
{
	const uint64_t bad[] = { 0,
				 UNMAPPED_ADDRESS,
				 KERNEL_ADDRESS,
				 0xffff800000800000,
				 0x800000000000 + FLAT_BASE,
				 UINT64_MAX - 3,
				 heap_edge(4) };
	uint8_t *edge = (uint8_t *)bad[ARRAY_LEN(bad) - 1];
	sys_handle file;
	size_t got;

	OK(sys_open(granted("/data"), "/kept", RIGHTS_DATA, 0, 0, &file, &error));
	mem_copy(edge, "edge", 4);
	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		refuse_everywhere(file, bad[i]);
	EXPECT(sys_read(file, (void *)FLAT_BASE, 4, &got, &error), KEEL_EINVAL);
	EXPECT(sys_read(file, edge, SYS_TRANSFER_BYTES + 1, &got, &error), KEEL_ELIMIT);
	EXPECT(sys_write(file, span_of(edge, SIZE_MAX), &error), KEEL_ELIMIT);

	/* No refusal has copied a part, or moved the position; and two good pages are fine. */
	CHECK(mem_compare(edge, "edge", 4) == 0);
	heap_edge(0);
	OK(sys_read(file, edge, 8, &got, &error));
	CHECK(span_equal(span_of(edge, got), span_str("as it wa")));
}

static int request_read(sys_handle file, struct sys_span window, uint64_t data_offset,
			uint64_t bytes)
{
	struct fs_request read = { .op = FS_READ, .data_offset = data_offset, .data_bytes = bytes };
	struct buf fields = buf_fixed((void *)window.address, PAGE);
	struct sys_request request = { .window = window };

	fs_request_encode(&read, &fields);
	request.message = (struct ipc_message){ .code = FS_READ, .bytes = fields.len };
	return SYS(SYS_REQUEST_FILE, NULL, &error, file, (uintptr_t)&request);
}

static void windows(void)
{
	struct sys_span page = { heap_edge(PAGE), PAGE }, endless = { page.address, UINT64_MAX };
	sys_handle file;

	OK(sys_open(granted("/data"), "/kept", RIGHT_READ, 0, 0, &file, &error));
	OK(request_read(file, page, PAGE - 5, 5));
	CHECK(mem_compare((char *)page.address + PAGE - 5, "as it", 5) == 0);
	EXPECT(request_read(file, page, PAGE - 4, 5), KEEL_EINVAL);
	EXPECT(request_read(file, endless, PAGE - 4, 5), KEEL_EINVAL);
	EXPECT(request_read(file, endless, KERNEL_ADDRESS - page.address, 5), KEEL_EINVAL);
	EXPECT(request_read(file, endless, 0, SYS_TRANSFER_BYTES + 1), KEEL_ELIMIT);
}

static uint64_t next_noise(void)
{
	static uint64_t count;

	return hash_u64(1, ++count);
}

/* Small numbers, our own handles and our own memory get further than random words would. */
static uint64_t noisy_word(const uint64_t *memory)
{
	struct sys_capability held[SYS_HANDLES];
	uint64_t word = next_noise();
	size_t count;

	if (word % 8 < 3)
		return next_noise() % (word % 8 ? 24 : 300);
	if (word % 8 < 5)
		return (uintptr_t)(memory + next_noise() % 64);
	OK(sys_capabilities(0, 0, held, &count, &error));
	return word % 8 < 7 ? held[next_noise() % count].handle : word;
}

static bool would_end_the_test(uint64_t number)
{
	return number == SYS_EXIT || number == SYS_YIELD || number == SYS_PRINT ||
	       number == SYS_CLOSE || number == SYS_REVOKE;
}

static void noise(void)
{
	static uint64_t memory[2 * PAGE / sizeof(uint64_t)];
	sys_handle file;

	OK(sys_open(granted("/"), "/scratch", RIGHTS_DATA, OPEN_CREATE, 0644, &file, &error));
	for (size_t i = 0; i < NOISE_CALLS; i++) {
		uint64_t number = next_noise() % (SYS_COUNT + 1), arg[6];

		memory[i % 80] = noisy_word(memory);
		for (size_t at = 0; at < ARRAY_LEN(arg); at++)
			arg[at] = noisy_word(memory);
		if (!would_end_the_test(number))
			CHECK(sys_raw(number, arg) >= STATUS_LAST);
	}
}

const struct scenario scenarios[] = {
	{ "addresses", addresses },
	{ "windows", windows },
	{ "noise", noise },
	{ 0 },
};
