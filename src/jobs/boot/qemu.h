/*
 * qemu.h - starts and stops the QEMU process that runs the microkernel.
 *
 * QEMU-1  No image's path appears on QEMU's command line: it inherits descriptors. It accepts the
 *         kernel only as a path, which is /dev/fd/N unless there is no /proc.
 * QEMU-2  Through those descriptors QEMU shares the lock of each file that it writes, which
 *         therefore lasts as long as QEMU runs.
 * QEMU-3  QEMU is killed when this process ends. It has its own process group, so Ctrl-C reaches
 *         only this process.
 * QEMU-4  QEMU is told that every disk is raw, so it parses none.
 */
#ifndef JOBS_BOOT_QEMU_H
#define JOBS_BOOT_QEMU_H

#include <keel/boot.h>
#include <limits.h>
#include <sys/types.h>

#include "jobs/boot/nbd.h"
#include "jobs/boot/remote_disk.h"

struct machine_disk {
	const char *name; /* as the caller gave it */
	const char *role; /* "root", "data" or NULL */
	bool writable; /* by the guest */
	int fd; /* for QEMU: the file, or a socket to `nbd` */

	struct image *image;
	bool owns_image; /* true for one of the disks that are in one file */
	uint64_t start, end; /* the guest gets this range of the image's disk */

	/* Only if a helper decodes that disk. Otherwise `nbd.device` is NULL. */
	struct remote_disk remote;
	struct nbd_server nbd;
};

struct machine {
	const struct keel_boot_options *options;
	struct keel_image_options image;
	int kernel_fd;
	char kernel_path[PATH_MAX];
	struct machine_disk disks[KEEL_BOOT_MAX_DISKS];
	size_t disk_count;

	/* The rest is valid while QEMU runs. */
	pid_t pid;
	int to_guest, from_guest, stderr_fd; /* the serial line, and QEMU's standard error */
	bool kernel_started; /* it has sent CONSOLE_HELLO */
};

/*
 * Renumber a descriptor that QEMU is to inherit so that it is above 2. It can be lower if our
 * caller has closed a standard stream, and QEMU's own streams would then overwrite it. A failure
 * closes it, and sets errno.
 */
MUST_CHECK bool fd_move_above_stdio(int *fd);

MUST_CHECK int machine_start(struct machine *machine, bool kvm, struct keel_error *err);

/* Kill QEMU if it still runs, and copy the end of its standard error to `stderr_text`. */
void machine_stop(struct machine *machine, char *stderr_text, size_t room);

/*
 * Relay the guest shell's input and output until QEMU ends. If `start_timeout_ms` is not 0, give up
 * when the kernel has not started after that long. Returns as keel_boot() does.
 */
MUST_CHECK int machine_relay(struct machine *machine, uint64_t start_timeout_ms,
			     struct keel_error *err);

#endif
