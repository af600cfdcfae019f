/*
 * probing_preload.c - preloaded into keel-server, makes its libraries behave as they do on other
 * systems.
 *
 * The first call into each must be able to read /proc/self/auxv, as libdeflate does on arm64.
 * Every call also probes the system, and goes on whatever the answer, as malloc() does.
 */
#include <asm/ioctls.h>
#include <asm/termbits.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define FIRST_USED_IN_JAIL 9 /* an exit status */

static void probe(bool first)
{
	int fd = open("/proc/self/auxv", O_RDONLY);
	struct sysinfo system;
	cpu_set_t cores;

	if (fd < 0 && first)
		_exit(FIRST_USED_IN_JAIL);
	if (fd >= 0)
		close(fd);
	madvise(NULL, 0, MADV_HUGEPAGE);
	sysinfo(&system);
	sched_getaffinity(0, sizeof(cores), &cores);
	syscall(SYS_ioctl, STDERR_FILENO, TCGETS, NULL); /* isatty() */
#ifdef TCGETS2
	syscall(SYS_ioctl, STDERR_FILENO, TCGETS2, NULL); /* the same, from glibc 2.42 */
#endif
}

/* Each of them takes at most six integers or pointers, and returns one. */
typedef long call_fn(long, long, long, long, long, long);

#define WRAP(name)                                                \
	__attribute__((visibility("default"))) call_fn name;      \
	long name(long a, long b, long c, long d, long e, long f) \
	{                                                         \
		static call_fn *real;                             \
                                                                  \
		probe(!real);                                     \
		if (!real)                                        \
			real = dlsym(RTLD_NEXT, #name);           \
		return real(a, b, c, d, e, f);                    \
	}

WRAP(libdeflate_zlib_decompress)
WRAP(ZSTD_decompressDCtx)
WRAP(lzma_code)
WRAP(LZ4_decompress_safe)
WRAP(lzo1x_decompress_safe)
WRAP(blkid_new_probe)
