/*
 * pci.c - scans the PCI buses, and reads a function's capability list and base address registers.
 */
#include "kernel/drivers/pci.h"

#include "kernel/x86/cpu.h"

enum { PORT_ADDRESS = 0xcf8, PORT_DATA = 0xcfc };

enum {
	ID = 0x00,
	COMMAND = 0x04,
	STATUS = 0x06,
	CLASS = 0x0b,
	HEADER = 0x0e,
	BARS = 0x10,
	LAST_BUS = 0x1a, /* of a bridge */
	CAPABILITIES = 0x34,
};

enum {
	NO_VENDOR = 0xffff,
	COMMAND_MEMORY = 1 << 1,
	COMMAND_DMA = 1 << 2,
	COMMAND_NO_INTERRUPT = 1 << 10,
	STATUS_CAPABILITIES = 1 << 4,
	HEADER_BRIDGE = 1,
	HEADER_MULTIFUNCTION = 0x80,
	BAR_PORTS = 1 << 0,
	BAR_WIDE = 1 << 2,
	BAR_COUNT = 6,
};

static void select_field(const struct pci_function *function, unsigned offset)
{
	out32(PORT_ADDRESS, 1U << 31 | (uint32_t)function->address << 8 | (offset & 0xfc));
}

uint32_t pci_read(const struct pci_function *function, unsigned offset)
{
	select_field(function, offset);
	return in32(PORT_DATA) >> offset % 4 * 8;
}

void pci_scan(struct pci_scan *out)
{
	unsigned last_bus = 0;

	out->count = 0;
	for (unsigned at = 0; at >> 8 <= last_bus && out->count < PCI_MAX_FUNCTIONS; at++) {
		struct pci_function found = { .address = (uint16_t)at };
		uint32_t id = pci_read(&found, ID);
		uint8_t header = 0;

		if ((uint16_t)id != NO_VENDOR) {
			found.vendor = (uint16_t)id;
			found.device = (uint16_t)(id >> 16);
			found.class = (uint8_t)pci_read(&found, CLASS);
			header = (uint8_t)pci_read(&found, HEADER);
			out->at[out->count++] = found;
		}
		if ((header & ~HEADER_MULTIFUNCTION) == HEADER_BRIDGE)
			last_bus = MAX(last_bus, pci_read(&found, LAST_BUS) & 0xff);
		if (at % 8 == 0 && !(header & HEADER_MULTIFUNCTION))
			at += 7;
	}
}

unsigned pci_next_capability(const struct pci_function *function, uint8_t type, unsigned offset)
{
	if (!(pci_read(function, STATUS) & STATUS_CAPABILITIES))
		return 0;
	do
		offset = pci_read(function, offset ? offset + 1 : CAPABILITIES) & 0xfc;
	while (offset && (uint8_t)pci_read(function, offset) != type);
	return offset;
}

physical pci_bar(const struct pci_function *function, unsigned index)
{
	uint64_t bar = index < BAR_COUNT ? pci_read(function, BARS + 4 * index) : BAR_PORTS;

	if (bar & BAR_PORTS)
		return 0;
	if (bar & BAR_WIDE)
		bar |= (uint64_t)pci_read(function, BARS + 4 * index + 4) << 32;
	return bar & ~(uint64_t)0xf;
}

void pci_enable(const struct pci_function *function)
{
	select_field(function, COMMAND);
	out16(PORT_DATA, COMMAND_MEMORY | COMMAND_DMA | COMMAND_NO_INTERRUPT);
}
