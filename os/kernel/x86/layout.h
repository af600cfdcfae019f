/*
 * layout.h - the virtual memory layout, in ascending order, and the segment selectors. Assembly
 * files include it too.
 */
#ifndef KERNEL_X86_LAYOUT_H
#define KERNEL_X86_LAYOUT_H

#define PAGE_BYTES 4096

/* A program starts at FLAT_BASE. Nothing is ever mapped in the gaps between these. */
#define USER_HEAP 0x100000000
#define USER_REGIONS 0x100000000000
#define USER_STACK_TOP 0x7f0000000000
#define USER_END 0x800000000000

#define DIRECT_MAP 0xffff800000000000 /* the frames, each at its physical address */
#define KERNEL_HEAP 0xffffff8000000000
#define KERNEL_STACKS 0xffffffc000000000
#define KERNEL_DEVICES 0xffffffe000000000
#define IMAGE_BASE 0xffffffff80000000

#define SEGMENT_KERNEL_CODE 0x08
#define SEGMENT_USER_DATA 0x13
#define SEGMENT_USER_CODE 0x1b
#define SEGMENT_TASK 0x20

#define TRAP_VECTORS 0x81
#define TRAP_STUB_BYTES 16

#endif
