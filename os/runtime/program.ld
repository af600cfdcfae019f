/* The layout of a flat program, and its struct flat_header. */
ENTRY(program_entry)

SECTIONS {
	. = 0x400000;
	.text : {
		flat_code = .;
		QUAD(0x74616c666c65656b) /* "keelflat" */
		LONG(1)
		LONG(program_entry - flat_code)
		LONG(flat_constants - flat_code)
		LONG(flat_data - flat_constants)
		LONG(flat_zeroed - flat_data)
		LONG(flat_end - flat_zeroed)
		*(.text .text.*)
	}
	.rodata ALIGN(4K) : {
		flat_constants = .;
		*(.rodata .rodata.* .data.rel.ro .data.rel.ro.* .got .got.plt)
		. = ALIGN(8);
		flat_constructors = .;
		KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*) .init_array))
		flat_constructors_end = .;
	}
	.data ALIGN(4K) : {
		flat_data = .;
		*(.data .data.*)
		BYTE(0) /* so that the file reaches this section, even if it is empty */
		flat_zeroed = .;
	}
	.bss : {
		*(.bss .bss.* COMMON)
		flat_end = .;
	}
	/DISCARD/ : { *(.eh_frame .note.* .comment) }
}
