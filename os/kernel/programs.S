/*
 * programs.S - embeds each ring-3 program in the kernel's image with .incbin, and defines the
 * struct program (programs.h) that gives its name and bytes.
 */
	.irp name, disk, overlay, shell
	.section .programs, "a"
	.balign 4096 /* loader.c maps its pages */
1:	.incbin "\name\().flat"
2:	.asciz "\name"

	.section .rodata
	.balign 8
	.globl program_\name
program_\name:
	.quad 2b, 1b, 2b - 1b
	.endr

	.section .note.GNU-stack, "", @progbits
