/* host.c - the runtime seam over libc, and errno in keel's terms. */
#include "linux/sys/host.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/entry.h"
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

const struct runtime host_runtime = {
	.heap = { host_resize },
	.now = host_now,
	.monotonic_ms = host_monotonic_ms,
	.random = host_random,
	.lock_new = host_lock_new,
	.lock_free = host_lock_free,
	.lock = host_lock,
	.unlock = host_unlock,
};

/* The first errno of a status is its own. */
static const struct {
	int errnum, status;
} statuses[] = {
	{ ENOMEM, KEEL_ENOMEM },   { EINVAL, KEEL_EINVAL },
	{ ENOENT, KEEL_ENOENT },   { EEXIST, KEEL_EEXIST },
	{ ENOTDIR, KEEL_ENOTDIR }, { EISDIR, KEEL_EISDIR },
	{ EACCES, KEEL_EACCES },   { ENOTEMPTY, KEEL_ENOTEMPTY },
	{ EPERM, KEEL_EPERM },	   { EROFS, KEEL_EROFS },
	{ ENOSPC, KEEL_ENOSPC },   { EDQUOT, KEEL_ENOSPC },
	{ EXDEV, KEEL_EXDEV },	   { ELOOP, KEEL_ELOOP },
	{ EBADF, KEEL_EBADF },	   { ENAMETOOLONG, KEEL_ENAMETOOLONG },
	{ EBUSY, KEEL_EBUSY },	   { ENOTSUP, KEEL_ENOTSUP },
	{ ENOSYS, KEEL_ENOTSUP },  { EFBIG, KEEL_ELIMIT },
	{ EMLINK, KEEL_ELIMIT },   { EMFILE, KEEL_ELIMIT },
	{ ENFILE, KEEL_ELIMIT },
};

int status_to_errno(int status)
{
	for (size_t i = 0; i < ARRAY_LEN(statuses); i++)
		if (statuses[i].status == status)
			return statuses[i].errnum;
	return status < 0 ? EIO : 0;
}

int status_from_errno(int errnum)
{
	for (size_t i = 0; i < ARRAY_LEN(statuses); i++)
		if (statuses[i].errnum == errnum)
			return statuses[i].status;
	return KEEL_EIO;
}

void error_set_errno(struct keel_error *err, int errnum, const char *what)
{
	char storage[128];

	if (!err)
		return;
	error_set(err, status_from_errno(errnum), "%s",
		  strerror_r(errnum, storage, sizeof(storage)));
	err->message[0] = (char)ascii_lower((uint8_t)err->message[0]);
	err->os_error = errnum;
	if (what)
		error_prefix(err, "%s", what);
}

bool errno_may_be_filtered(int errnum)
{
	return errnum == ENOSYS || errnum == EPERM;
}

bool may_write_in(int dir, const char *name)
{
	if (faccessat(dir, name, W_OK | X_OK, AT_EACCESS | AT_SYMLINK_NOFOLLOW) == 0)
		return true;
	/* That was faccessat2(), which glibc goes around only after ENOSYS. */
	return errno == EPERM && syscall(SYS_faccessat, dir, name, W_OK | X_OK) == 0;
}

void fd_drop(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(fd_take(fd));
	errno = saved;
}
