/* pci.h - access to PCI configuration space, through I/O ports 0xCF8 and 0xCFC. */
#ifndef KERNEL_DRIVERS_PCI_H
#define KERNEL_DRIVERS_PCI_H

#include "kernel/memory.h"

#define PCI_MAX_FUNCTIONS 64

struct pci_function {
	uint16_t address; /* bus, slot and function, in 8, 5 and 3 bits */
	uint16_t vendor, device;
	uint8_t class;
};

struct pci_scan {
	struct pci_function at[PCI_MAX_FUNCTIONS];
	size_t count;
};

/* Record every function of bus 0, and of the buses behind its bridges. */
void pci_scan(struct pci_scan *out);

/* The field at `offset`, and whatever follows it in the same 32 bits. */
uint32_t pci_read(const struct pci_function *function, unsigned offset);

/* The offset of the next capability of this type. Pass 0 for the first; returns 0 at the end. */
unsigned pci_next_capability(const struct pci_function *function, uint8_t type, unsigned offset);

/* The address in base address register `index`; 0 if it describes I/O ports. */
physical pci_bar(const struct pci_function *function, unsigned index);

/* Turn on its memory ranges and DMA, and turn off its interrupt. */
void pci_enable(const struct pci_function *function);

#endif
