/* clock.h - the time since boot and since 1970, and the timer interrupt that preempts ring 3. */
#ifndef KERNEL_DRIVERS_CLOCK_H
#define KERNEL_DRIVERS_CLOCK_H

#include "base/compiler.h"

#define CLOCK_TICK_MS 1
#define NS_PER_MS 1000000
#define NS_PER_SECOND 1000000000

void clock_init(void);
uint64_t clock_since_boot_ns(void);
uint64_t clock_since_1970_ns(void);

static inline uint64_t clock_ms(void)
{
	return clock_since_boot_ns() / NS_PER_MS;
}

#endif
