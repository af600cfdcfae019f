/* The kernel is loaded at 2 MiB, and runs in the top 2 GiB of every address space. */
ENTRY(boot_physical)
IMAGE_BASE = 0xffffffff80000000;

PHDRS {
	code PT_LOAD FLAGS(5);
	constants PT_LOAD FLAGS(4);
	note PT_NOTE FLAGS(4);
	data PT_LOAD FLAGS(6);
}

SECTIONS {
	. = IMAGE_BASE + 2M;
	image_code = .;
	.text : AT(ADDR(.text) - IMAGE_BASE) { *(.text .text.*) } :code

	. = ALIGN(4K);
	image_constants = .;
	.note : { KEEP(*(.note.pvh)) } :constants :note
	.rodata : { *(.rodata .rodata.*) } :constants
	.programs : { *(.programs) }

	. = ALIGN(4K);
	image_data = .;
	.data : { *(.data .data.*) } :data
	.bss : { *(.bss .bss.* COMMON) }
	. = ALIGN(4K);
	image_end = .;

	/DISCARD/ : { *(.eh_frame .note.*) }
}

boot_physical = boot - IMAGE_BASE;
