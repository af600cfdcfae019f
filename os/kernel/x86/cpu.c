/*
 * cpu.c - sets up the processor: the GDT, TSS and IDT, SMEP and SMAP, and the 8259 interrupt
 * controllers. It also saves and loads user state, gives random numbers and powers off.
 */
#include "kernel/x86/cpu.h"

#include <cpuid.h>

#include "base/table.h"
#include "common/abi.h"

enum {
	CR4_SMEP = 1 << 20,
	CR4_SMAP = 1 << 21,
	CPUID_SMEP = 1 << 7,
	CPUID_SMAP = 1 << 20,
	FLAG_INTERRUPTS = 1 << 9,

	GATE_KERNEL = 0x8e,
	GATE_USER = 0xee,
	TASK_AVAILABLE = 0x89,

	PIC_FIRST = 0x20,
	PIC_SECOND = 0xa0,
	PIC_END_OF_INTERRUPT = 0x20,
	ACPI_CONTROL = 0x604, /* where the firmware of QEMU's Q35 puts it */
	ACPI_SLEEP = 1 << 13,
};

#define MSR_FS_BASE 0xc0000100

struct __attribute__((packed)) table_pointer {
	uint16_t limit;
	const void *base;
};

static struct __attribute__((packed)) {
	uint32_t reserved;
	uint64_t ring_stacks[4], trap_stacks[8];
	uint16_t unused, port_map; /* past the end, so ring 3 has no ports */
} task = { .port_map = sizeof(task) };

static struct gate {
	uint16_t low, segment;
	uint8_t stack, type;
	uint16_t middle;
	uint64_t high;
} gates[TRAP_VECTORS];

static uint64_t segments[6] = {
	[SEGMENT_KERNEL_CODE / 8] = 0x00af9b000000ffff,
	[SEGMENT_USER_DATA / 8] = 0x00cff3000000ffff,
	[SEGMENT_USER_CODE / 8] = 0x00affb000000ffff,
};

static bool has_rdrand;

extern const char trap_stubs[];

static void load_segments(void)
{
	struct table_pointer pointer = { sizeof(segments) - 1, segments };
	uint64_t base = (uintptr_t)&task;

	segments[SEGMENT_TASK / 8] = (sizeof(task) - 1) | (base & 0xffffff) << 16 |
				     (uint64_t)TASK_AVAILABLE << 40 | (base >> 24) << 56;
	segments[SEGMENT_TASK / 8 + 1] = base >> 32;
	__asm__ volatile("lgdt %0; ltr %w1" : : "m"(pointer), "r"(SEGMENT_TASK) : "memory");
}

static void load_gates(void)
{
	/*
	 * Overflowing a kernel stack causes a double fault, whose handler needs a stack of its own.
	 */
	static _Alignas(16) uint8_t double_fault_stack[4 * PAGE_BYTES];
	struct table_pointer pointer = { sizeof(gates) - 1, gates };

	task.trap_stacks[0] = (uintptr_t)double_fault_stack + sizeof(double_fault_stack);
	for (size_t vector = 0; vector < TRAP_VECTORS; vector++) {
		uintptr_t stub = (uintptr_t)trap_stubs + vector * TRAP_STUB_BYTES;

		gates[vector] = (struct gate){
			.low = (uint16_t)stub,
			.middle = (uint16_t)(stub >> 16),
			.high = stub >> 32,
			.segment = SEGMENT_KERNEL_CODE,
			.stack = vector == VECTOR_DOUBLE_FAULT,
			.type = vector == SYS_VECTOR ? GATE_USER : GATE_KERNEL,
		};
	}
	__asm__ volatile("lidt %0" : : "m"(pointer) : "memory");
}

/* Turn on SMEP and SMAP if they exist, so that ring 0 can neither run nor touch user pages. */
static void enable_features(void)
{
	unsigned a = 0, b = 0, c = 0, d = 0;
	uint64_t cr4;

	has_rdrand = __get_cpuid(1, &a, &b, &c, &d) && c & bit_RDRND;
	if (!__get_cpuid_count(7, 0, &a, &b, &c, &d))
		return;
	__asm__ volatile("mov %%cr4, %0" : "=r"(cr4));
	cr4 |= (b & CPUID_SMEP ? CR4_SMEP : 0U) | (b & CPUID_SMAP ? CR4_SMAP : 0U);
	__asm__ volatile("mov %0, %%cr4" : : "r"(cr4));
}

static void start_controller(uint16_t port, uint8_t first_vector, uint8_t wiring, uint8_t enabled)
{
	out8(port, 0x11); /* initialize; three words follow */
	out8(port + 1, first_vector);
	out8(port + 1, wiring);
	out8(port + 1, 0x01); /* 8086 mode */
	out8(port + 1, (uint8_t)~enabled);
}

void cpu_init(void)
{
	load_segments();
	load_gates();
	enable_features();
	start_controller(PIC_FIRST, VECTOR_TIMER, 1 << 2, 1 | 1 << (VECTOR_SERIAL - VECTOR_TIMER));
	start_controller(PIC_SECOND, VECTOR_TIMER + 8, 2, 0);
}

void cpu_prepare_user(struct user_state *state, uint64_t fs_base, struct trap_frame *frame)
{
	/* The control words of the x87 and of SSE, with every exception masked. */
	*state = (struct user_state){ { [0] = 0x037f, [12] = 0x1f80 }, fs_base };
	frame->cs = SEGMENT_USER_CODE;
	frame->ss = SEGMENT_USER_DATA;
	frame->rflags = FLAG_INTERRUPTS;
}

void cpu_save_user(struct user_state *state)
{
	__asm__ volatile("fxsave64 %0" : "=m"(state->vectors));
}

void cpu_load_user(const struct user_state *state, uint64_t kernel_stack_top)
{
	task.ring_stacks[0] = kernel_stack_top;
	__asm__ volatile("fxrstor64 %0" : : "m"(state->vectors));
	__asm__ volatile("wrmsr"
			 :
			 : "c"(MSR_FS_BASE), "a"((uint32_t)state->fs_base),
			   "d"((uint32_t)(state->fs_base >> 32)));
}

void cpu_idle(void)
{
	__asm__ volatile("sti; hlt; cli" : : : "memory");
}

void cpu_end_interrupt(void)
{
	out8(PIC_FIRST, PIC_END_OF_INTERRUPT);
}

uint64_t cpu_fault_address(void)
{
	uint64_t address;

	__asm__ volatile("mov %%cr2, %0" : "=r"(address));
	return address;
}

uint64_t cpu_random(void)
{
	static uint64_t state;
	uint64_t noise = 0;

	if (has_rdrand)
		__asm__ volatile("rdrand %0" : "=r"(noise) : : "cc");
	state = hash_u64(state, __builtin_ia32_rdtsc());
	return state ^ noise;
}

void cpu_power_off(void)
{
	out16(ACPI_CONTROL, ACPI_SLEEP);
	for (;;)
		__asm__ volatile("hlt");
}
