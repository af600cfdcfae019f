/* cpu.h - the x86-64 processor: trap frames, saved user state, port I/O and set-up. */
#ifndef KERNEL_X86_CPU_H
#define KERNEL_X86_CPU_H

#include "base/compiler.h"
#include "kernel/x86/layout.h"

enum vector {
	VECTOR_DEBUG = 1,
	VECTOR_NMI = 2,
	VECTOR_DOUBLE_FAULT = 8,
	VECTOR_PAGE_FAULT = 14,
	VECTOR_TIMER = 32, /* the first of the interrupt controllers' sixteen */
	VECTOR_SERIAL = 36,
};

struct trap_frame {
	uint64_t arg[6]; /* rdi, rsi, rdx, rcx, r8, r9 */
	uint64_t rax, others[8];
	uint64_t vector, error_code;
	uint64_t rip, cs, rflags, rsp, ss;
};

struct switch_frame {
	void (*start)(void *argument); /* rbx and rbp, as stack_start wants them */
	void *argument;
	uint64_t others[4];
	void (*resume)(void);
};

/* User registers that are not in the trap frame. The kernel itself uses none of them. */
struct user_state {
	_Alignas(16) uint16_t vectors[256]; /* as FXSAVE lays them out */
	uint64_t fs_base;
};

void cpu_init(void);

/* The state and frame of a program that has not yet run. */
void cpu_prepare_user(struct user_state *state, uint64_t fs_base, struct trap_frame *frame);
void cpu_save_user(struct user_state *state);
void cpu_load_user(const struct user_state *state, uint64_t kernel_stack_top);

/* The only place where ring 0 takes interrupts. */
void cpu_idle(void);
void cpu_end_interrupt(void);

uint64_t cpu_fault_address(void);
uint64_t cpu_random(void);
_Noreturn void cpu_power_off(void);

/* Between C and assembly. */
void kernel_main(uint64_t start_info);
void trap(struct trap_frame *frame);
void stack_switch(void **save, void *next);
void stack_start(void);

static inline uint8_t in8(uint16_t port)
{
	uint8_t value;

	__asm__ volatile("in %1, %0" : "=a"(value) : "d"(port));
	return value;
}

static inline uint32_t in32(uint16_t port)
{
	uint32_t value;

	__asm__ volatile("in %1, %0" : "=a"(value) : "d"(port));
	return value;
}

static inline void out8(uint16_t port, uint8_t value)
{
	__asm__ volatile("out %0, %1" : : "a"(value), "d"(port));
}

static inline void out16(uint16_t port, uint16_t value)
{
	__asm__ volatile("out %0, %1" : : "a"(value), "d"(port));
}

static inline void out32(uint16_t port, uint32_t value)
{
	__asm__ volatile("out %0, %1" : : "a"(value), "d"(port));
}

#endif
