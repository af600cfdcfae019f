/* main.h - the life of the machine, which is that of its shell. */
#ifndef KERNEL_MAIN_H
#define KERNEL_MAIN_H

#include "kernel/memory.h"

/* From boot.S. */
void kernel_main(physical start_info);

/* Kill the shell and its programs, and so shut down in good order. */
void main_interrupt(void);

#endif
