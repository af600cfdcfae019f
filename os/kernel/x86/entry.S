/*
 * entry.S - trap entry and return, and the switch from one kernel stack to another.
 *
 * System calls come through an interrupt gate like everything else. So there is one way in
 * and one way out, and ring 0 never runs an instruction on a stack that ring 3 chose.
 */
#include "kernel/x86/layout.h"

#define VECTORS_WITH_CODE 0x60227d00 /* for which the processor pushes an error code */

	.text
	.balign TRAP_STUB_BYTES
	.globl trap_stubs
trap_stubs:
	vector = 0
	.rept TRAP_VECTORS
	.if vector >= 32
	push $0
	.elseif !(VECTORS_WITH_CODE >> vector & 1)
	push $0
	.endif
	push $vector
	jmp trap_entry
	.balign TRAP_STUB_BYTES
	vector = vector + 1
	.endr

/* These build and unwind a struct trap_frame. */
trap_entry:
	.irp register, r15, r14, r13, r12, r11, r10, rbp, rbx, rax, r9, r8, rcx, rdx, rsi, rdi
	push %\register
	.endr
	push $0 /* clear the direction flag, and the flag that suspends SMAP */
	popf
	mov %rsp, %rdi
	call trap
trap_return:
	.irp register, rdi, rsi, rdx, rcx, r8, r9, rax, rbx, rbp, r10, r11, r12, r13, r14, r15
	pop %\register
	.endr
	add $16, %rsp
	iretq

/* void stack_switch(void **save, void *next). It leaves a struct switch_frame behind. */
	.globl stack_switch
stack_switch:
	.irp register, r15, r14, r13, r12, rbp, rbx
	push %\register
	.endr
	mov %rsp, (%rdi)
	mov %rsi, %rsp
	.irp register, rbx, rbp, r12, r13, r14, r15
	pop %\register
	.endr
	ret

/* A new stack starts here: call rbx(rbp), and go to ring 3 if that returns. */
	.globl stack_start
stack_start:
	mov %rbp, %rdi
	call *%rbx
	jmp trap_return

	.section .note.GNU-stack, "", @progbits
