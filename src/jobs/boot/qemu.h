/*
 * qemu.h - one run of QEMU.
 *
 * QEMU-1  No image's path reaches QEMU's command line: it inherits descriptors. It takes the kernel
 *         only by a path, which is /dev/fd/N unless there is no /proc.
 * QEMU-2  So it shares each image's lock, which lasts as long as it does.
 * QEMU-3  It is killed when we end, and is in its own process group: Ctrl-C reaches only us.
 */
#ifndef JOBS_BOOT_QEMU_H
#define JOBS_BOOT_QEMU_H

#include <keel/boot.h>
#include <limits.h>
#include <sys/types.h>

#include "base/error.h"

struct machine_disk {
	int fd;
	bool writable;
	const char *role; /* "root", "data" or NULL */
};

struct machine {
	const struct keel_boot_options *options;
	struct keel_image_options image;
	int kernel_fd;
	char kernel_path[PATH_MAX];
	struct machine_disk disks[KEEL_BOOT_MAX_DISKS];
	size_t disk_count;

	/* While it runs. */
	pid_t pid;
	int to_guest, from_guest, stderr_fd; /* the serial line, and QEMU's standard error */
	bool kernel_started; /* the kernel has started */
};

/*
 * Move a descriptor that QEMU is to inherit above the standard three, which our caller may have
 * closed and QEMU has for itself. A failure closes it, and sets errno.
 */
MUST_CHECK bool fd_move_above_stdio(int *fd);

MUST_CHECK int machine_start(struct machine *machine, bool kvm, struct keel_error *err);

/* Kill QEMU if it still runs, and keep in `stderr_text` the end of what it complained of. */
void machine_stop(struct machine *machine, char *stderr_text, size_t room);

/*
 * Carry the shell's streams until QEMU ends; or, if `start_timeout_ms` is not 0, until that has
 * passed without a sign of the kernel. Returns as keel_boot() does.
 */
MUST_CHECK int machine_relay(struct machine *machine, uint64_t start_timeout_ms,
			     struct keel_error *err);

#endif
