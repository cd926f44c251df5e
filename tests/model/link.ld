/* SPDX-License-Identifier: GPL-2.0 */
ENTRY(_start)

SECTIONS
{
	/* The start of the virt machine's RAM, plus the text offset in start.S */
	. = 0x40200000;
	.text : { *(.text.head) *(.text*) }
	.rodata : { *(.rodata*) }
	.tests : ALIGN(8) {
		tests_start = .;
		KEEP(*(.tests))
		tests_end = .;
	}
	.data : ALIGN(4096) { *(.data*) }
	.bss : { *(.bss*) }
	. = ALIGN(4096) + 0x10000;
	stack_top = .;
	image_size = . - _start;
}
