/*
 * faults.c - guest scenarios that fault, spin or exhaust memory, and that check that processes
 * cannot see each other's memory or registers.
 */
#include "scenario.h"

#define RETURN_INSTRUCTION 0xc3
#define HEAP_ADDRESS 0x100000000

static void touch(uint64_t address)
{
	(void)*(volatile uint8_t *)address;
}

static void execute(volatile uint8_t *code)
{
	*code = RETURN_INSTRUCTION;
	((void (*)(void))(uintptr_t)code)();
}

static void halt(void)
{
	__asm__ volatile("hlt");
}

static void mask_interrupts(void)
{
	__asm__ volatile("cli");
}

static void switch_tables(void)
{
	__asm__ volatile("mov %0, %%cr3" : : "r"(0UL));
}

static void use_port(void)
{
	__asm__ volatile("out %0, %1" : : "a"((uint16_t)0x2000), "d"((uint16_t)0x604));
}

static void fake_interrupt(void)
{
	__asm__ volatile("int $14");
}

static void fast_system_call(void)
{
	__asm__ volatile("syscall");
}

static void single_step(void)
{
	__asm__ volatile("pushf; orl $0x100, (%rsp); mov %ss, %ecx; mov $7, %eax; popf;"
			 "mov %ecx, %ss; int $0x80; nop");
}

static void read_kernel(void)
{
	touch(KERNEL_ADDRESS);
}

static void read_frames(void)
{
	touch(0xffff800000800000);
}

static void write_code(void)
{
	*(volatile uint8_t *)FLAT_BASE = 0;
}

static void write_constant(void)
{
	*(volatile char *)scenarios[0].name = 0;
}

static void run_data(void)
{
	static uint8_t code;

	execute(&code);
}

static void run_stack(void)
{
	uint8_t code;

	execute(&code);
}

static void run_heap(void)
{
	execute(heap_alloc(HEAP, 1));
}

static void overflow_stack(void)
{
	__asm__ volatile("1: call 1b");
}

static void smash_canary(void)
{
	volatile char small[8], *volatile at = small;

	for (size_t i = 0; i < 2 * sizeof(small); i++)
		at[i] = 'x';
}

static void give_up(void)
{
	panic("on purpose");
}

static void spin(void)
{
	for (;;)
		__asm__ volatile("");
}

/* A system call made with a useless stack, and with the flags that the kernel must not keep. */
static void odd_state(void)
{
	uint64_t number = SYS_YIELD;

	__asm__ volatile("mov %%rsp, %%rbx; std; xor %%esp, %%esp; int $0x80; cld; mov %%rbx, %%rsp"
			 : "+a"(number)
			 : "D"(2)
			 : "rbx", "memory");
	CHECK(number == 0);
}

static void exhaust_heap(void)
{
	size_t mib = 0;

	while (heap_alloc(HEAP, 1 << 20))
		mib++;
	CHECK(mib > 0 && mib <= 64);
}

/* Its parent has a secret where this would have a heap. */
static void peek(void)
{
	touch(HEAP_ADDRESS + 16);
}

static void read_other(void)
{
	uint8_t *secret = heap_alloc(HEAP, 1);

	CHECK((uintptr_t)secret == HEAP_ADDRESS + 16);
	*secret = 42;
	expect_exit_reason(start_child("/faults.flat", "peek", NULL, 0),
			   "faulted: page fault on 0x100000010");
}

/* Look for what an earlier run of this left in the frames, and then leave it. */
static void find_stale_data(void)
{
	uint64_t start, bytes = 3 << 20;

	OK(SYS(SYS_GROW, &start, &error, bytes));
	for (volatile uint64_t *word = (uint64_t *)start; word < (uint64_t *)(start + bytes);
	     word++) {
		CHECK(!*word);
		*word = UINT64_MAX;
	}
}

/* Several of these run at once, and are preempted with their own values in the registers. */
static void keep_registers(void)
{
	uint64_t ours = program_runtime.random(&program_runtime), canary, found, first;

	__asm__ volatile("movq %%xmm15, %0; movq %2, %%xmm15; mov %%fs:0x28, %1"
			 : "=&r"(first), "=&r"(canary)
			 : "r"(ours));
	CHECK(!first && canary);
	for (uint64_t end = sys_clock_ns(CLOCK_SINCE_BOOT) + 100000000;
	     sys_clock_ns(CLOCK_SINCE_BOOT) < end;) {
		__asm__ volatile("movq %%xmm15, %0; mov %%fs:0x28, %1" : "=r"(found), "=r"(first));
		CHECK(found == ours && first == canary);
	}
}

const struct scenario scenarios[] = {
	{ "hlt", halt },
	{ "cli", mask_interrupts },
	{ "cr3", switch_tables },
	{ "port", use_port },
	{ "int", fake_interrupt },
	{ "syscall", fast_system_call },
	{ "step", single_step },
	{ "read-kernel", read_kernel },
	{ "read-frames", read_frames },
	{ "write-code", write_code },
	{ "write-constant", write_constant },
	{ "run-data", run_data },
	{ "run-stack", run_stack },
	{ "run-heap", run_heap },
	{ "overflow", overflow_stack },
	{ "smash", smash_canary },
	{ "panic", give_up },
	{ "spin", spin },
	{ "odd-state", odd_state },
	{ "exhaust", exhaust_heap },
	{ "peek", peek },
	{ "read-other", read_other },
	{ "stale-data", find_stale_data },
	{ "registers", keep_registers },
	{ 0 },
};
