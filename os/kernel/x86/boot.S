/*
 * boot.S - from the PVH entry, in 32-bit mode without paging, to kernel_main() in long mode.
 *
 * The tables here map the first gibibyte three times: at its physical address, in the direct map,
 * and where the kernel is linked. paging_init() replaces them.
 */
#include "kernel/x86/layout.h"

#define PHYSICAL(symbol) (symbol - IMAGE_BASE)
#define TABLE 0x03 /* present and writable */
#define LARGE_PAGE 0x83

#define CR0_BITS 0x80010033 /* paging, write protection, and a real x87 */
#define CR4_BITS 0x6a0 /* PAE, global pages, FXSAVE and SSE exceptions */
#define EFER 0xc0000080
#define EFER_BITS 0x900 /* long mode and no-execute */

	.section .note.pvh, "a", @note
	.balign 4
	.long 4, 8, 18 /* the sizes of name and value; XEN_ELFNOTE_PHYS32_ENTRY */
	.asciz "Xen"
	.quad PHYSICAL(boot)

	.text
	.code32
	.globl boot
boot:	cli
	cld
	mov $CR4_BITS, %eax
	mov %eax, %cr4
	mov $PHYSICAL(level4), %eax
	mov %eax, %cr3
	mov $EFER, %ecx
	rdmsr
	or $EFER_BITS, %eax
	wrmsr
	mov $CR0_BITS, %eax
	mov %eax, %cr0
	lgdt PHYSICAL(segments_pointer)
	ljmp $SEGMENT_KERNEL_CODE, $PHYSICAL(1f)

	.code64
1:	xor %eax, %eax
	mov %eax, %ss
	mov %eax, %ds
	mov %eax, %es
	mov %eax, %fs
	mov %eax, %gs
	mov $stack_top, %rsp
	mov %ebx, %edi /* the physical address of the start info */
	mov $kernel_main, %rax
	call *%rax

	.data
	.balign PAGE_BYTES
level4:	.quad PHYSICAL(level3) + TABLE
	.fill 255, 8, 0
	.quad PHYSICAL(level3) + TABLE
	.fill 254, 8, 0
	.quad PHYSICAL(level3) + TABLE
level3:	.quad PHYSICAL(level2) + TABLE
	.fill 509, 8, 0
	.quad PHYSICAL(level2) + TABLE, 0
level2:	.rept 512
	.quad (. - level2) / 8 * 0x200000 + LARGE_PAGE
	.endr

segments:
	.quad 0, 0x00af9b000000ffff
segments_pointer:
	.word . - segments - 1
	.long PHYSICAL(segments)

	.bss
	.balign 16
	.skip 4 * PAGE_BYTES
stack_top:

	.section .note.GNU-stack, "", @progbits
