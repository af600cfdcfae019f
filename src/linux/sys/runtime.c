/*
 * runtime.c - implements struct runtime with realloc(), clock_gettime(), getrandom() and pthread
 * mutexes.
 */
#include "linux/sys/runtime.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>

#include "base/table.h"

struct lock {
	pthread_mutex_t mutex;
};

static void *host_resize(const struct heap *heap, void *ptr, size_t bytes)
{
	if (bytes)
		return realloc(ptr, bytes);
	free(ptr);
	return NULL;
}

static struct keel_time read_clock(clockid_t clock)
{
	struct timespec now = { 0 };

	clock_gettime(clock, &now);
	return (struct keel_time){ now.tv_sec, (uint32_t)now.tv_nsec };
}

static struct keel_time host_now(const struct runtime *rt)
{
	return read_clock(CLOCK_REALTIME);
}

static uint64_t host_monotonic_ms(const struct runtime *rt)
{
	struct keel_time now = read_clock(CLOCK_MONOTONIC);

	return (uint64_t)now.sec * 1000 + now.nsec / 1000000;
}

/* Recovery runs early in boot, and must not wait for entropy: the clock keeps values distinct. */
static uint64_t host_random(const struct runtime *rt)
{
	struct keel_time now = read_clock(CLOCK_REALTIME);
	uint64_t value;

	if (getrandom(&value, sizeof(value), GRND_NONBLOCK) == sizeof(value))
		return value;
	return hash_u64((uint64_t)now.sec << 30, now.nsec);
}

/* Unlike mktime(), localtime_r() reads the zone's file only the first time. */
static int32_t host_utc_offset(const struct runtime *rt, int64_t sec)
{
	const time_t when = sec;
	struct tm local;

	return localtime_r(&when, &local) ? (int32_t)local.tm_gmtoff : 0;
}

static struct lock *host_lock_new(const struct runtime *rt)
{
	struct lock *lock = HEAP_NEW(&rt->heap, struct lock);

	if (lock)
		pthread_mutex_init(&lock->mutex, NULL);
	return lock;
}

static void host_lock_free(const struct runtime *rt, struct lock *lock)
{
	if (lock)
		pthread_mutex_destroy(&lock->mutex);
	heap_free(&rt->heap, lock);
}

static void host_lock(const struct runtime *rt, struct lock *lock)
{
	pthread_mutex_lock(&lock->mutex);
}

static void host_unlock(const struct runtime *rt, struct lock *lock)
{
	pthread_mutex_unlock(&lock->mutex);
}

static struct keel_time epoch_now(const struct runtime *rt)
{
	return (struct keel_time){ rt->epoch, 0 };
}

void runtime_set_epoch(struct runtime *rt, int64_t epoch)
{
	rt->has_epoch = true;
	rt->epoch = epoch;
	rt->now = epoch_now;
	rt->utc_offset = NULL;
}

const struct runtime host_runtime = {
	.heap = { host_resize },
	.now = host_now,
	.monotonic_ms = host_monotonic_ms,
	.random = host_random,
	.utc_offset = host_utc_offset,
	.lock_new = host_lock_new,
	.lock_free = host_lock_free,
	.lock = host_lock,
	.unlock = host_unlock,
};
