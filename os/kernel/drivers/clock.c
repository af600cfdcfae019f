/*
 * clock.c - timekeeping. The HPET's counter gives the time since boot, the PIT gives the timer
 * interrupt, and the CMOS clock is read once for the date.
 *
 * Ticks are lost while ring 0 runs, so no time is derived from them.
 */
#include "kernel/drivers/clock.h"

#include "kernel/memory.h"
#include "kernel/x86/cpu.h"

#define HPET_ADDRESS 0xfed00000

enum { HPET_FEATURES = 0, HPET_CONTROL = 2, HPET_COUNTER = 30, HPET_ENABLE = 1 };
enum { PIT_COUNTER = 0x40, PIT_MODE = 0x43, PIT_PERIODIC = 0x34, PIT_PER_MS = 1193 };
enum { CMOS_INDEX = 0x70, CMOS_DATA = 0x71 };
enum { SECOND = 0, MINUTE = 2, HOUR = 4, DAY = 7, MONTH = 8, YEAR = 9, CENTURY = 0x32 };

static volatile uint64_t *hpet;
static uint64_t count_ns, boot_seconds;

static uint64_t cmos(uint8_t index)
{
	uint8_t bcd;

	out8(CMOS_INDEX, index);
	bcd = in8(CMOS_DATA);
	return bcd / 16U * 10 + bcd % 16U;
}

/* Years are counted from March, which puts each leap day last. */
static uint64_t read_date(void)
{
	uint64_t month = (cmos(MONTH) + 9) % 12;
	uint64_t year = cmos(CENTURY) * 100 + cmos(YEAR) - (month >= 10);
	uint64_t days = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 +
			cmos(DAY) - 719469;

	return ((days * 24 + cmos(HOUR)) * 60 + cmos(MINUTE)) * 60 + cmos(SECOND);
}

void clock_init(void)
{
	do
		boot_seconds = read_date();
	while (boot_seconds != read_date());

	hpet = device_map(HPET_ADDRESS, PAGE_BYTES);
	count_ns = (hpet[HPET_FEATURES] >> 32) / 1000000; /* from femtoseconds; QEMU's is 10 */
	hpet[HPET_CONTROL] = HPET_ENABLE;

	out8(PIT_MODE, PIT_PERIODIC);
	out8(PIT_COUNTER, PIT_PER_MS * CLOCK_TICK_MS & 0xff);
	out8(PIT_COUNTER, PIT_PER_MS * CLOCK_TICK_MS >> 8);
}

uint64_t clock_since_boot_ns(void)
{
	return hpet[HPET_COUNTER] * count_ns;
}

uint64_t clock_since_1970_ns(void)
{
	return boot_seconds * NS_PER_SECOND + clock_since_boot_ns();
}
