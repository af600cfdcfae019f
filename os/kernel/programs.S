/* programs.S - each flat program, and the struct program that describes it. */
	.irp name, squashfs, overlay, ext, shell
	.section .programs, "a"
1:	.incbin "\name\().flat"
2:	.asciz "\name"

	.section .rodata
	.balign 8
	.globl program_\name
program_\name:
	.quad 2b, 1b, 2b - 1b
	.endr

	.section .note.GNU-stack, "", @progbits
