/*
 * keel/boot.h - boot keel's microkernel in QEMU, with disk images attached. The guest's shell
 * reads and writes three file descriptors of the caller's.
 */
#ifndef KEEL_BOOT_H
#define KEEL_BOOT_H

#include <keel/image.h>

#define KEEL_BOOT_MAX_DISKS 16
#define KEEL_BOOT_MIN_MIB 64
#define KEEL_BOOT_MAX_MIB 2048

enum keel_boot_flags {
	KEEL_BOOT_READ_ONLY = 1 << 0, /* attach every disk read-only; the root always is */
	KEEL_BOOT_QUIET = 1 << 1, /* print no mount table at the start */
	KEEL_BOOT_DRY_RUN = 1 << 2, /* let the guest write, but to a copy that QEMU throws away */
};

enum keel_accelerator {
	KEEL_ACCEL_AUTO = 0, /* hardware KVM if the kernel starts under it, or else emulation */
	KEEL_ACCEL_TCG = 1,
	KEEL_ACCEL_KVM = 2,
};

struct keel_boot_options {
	uint32_t version;
	uint32_t flags; /* enum keel_boot_flags */
	uint32_t accelerator; /* enum keel_accelerator */
	uint32_t memory_mib; /* 0 for 512 */

	/*
	 * Each names a volume, as IMAGE, IMAGE@pN, IMAGE@label=NAME or IMAGE@OFFSET. Several may be
	 * in one file.
	 */
	const char *root, *data; /* for "/" and "/data"; either may be NULL */
	const char *const *disks; /* more, which the kernel recognizes by magic number */
	size_t disk_count;
	const char *kernel; /* NULL for keel-kernel, beside keel-server */

	/* If `input_fd` is a terminal, the shell prompts, and no line can fail the call. */
	int input_fd, output_fd, error_fd;

	/*
	 * May be NULL. Its timeouts, helper, format, spool limit, callbacks and
	 * KEEL_IMAGE_NO_SANDBOX apply to the images, and its server timeout to the guest's servers
	 * too. Once `canceled` says so, the guest is asked to shut down.
	 */
	const struct keel_image_options *image;
};

#define KEEL_BOOT_OPTIONS_INIT                              \
	{                                                   \
		.version = 1, .output_fd = 1, .error_fd = 2 \
	}

/**
 * Lock the images, boot, and return when the guest has powered off. QEMU ends with the calling
 * thread, however that ends. SIGPIPE is to be ignored or blocked. The descriptors stay the
 * caller's. After a failure QEMU is gone, the images are unlocked, and what the guest wrote stays.
 *
 * @retval KEEL_OK         Every line succeeded, and "/data" was unmounted cleanly.
 * @retval KEEL_EREFUSED   The guest reported a failure, on `error_fd`. Unless `input_fd` is a
 *                         terminal, a root or data image that cannot be mounted is one.
 * @retval KEEL_EINVAL     The options are NULL or invalid, or two disks overlap.
 * @retval KEEL_EROFS     The guest could write to a disk whose format keel cannot write.
 * @retval KEEL_EBUSY      An image's lock was not free within the timeout.
 * @retval KEEL_ESERVER    QEMU could not be started, or ended before the guest had powered off.
 * @retval KEEL_EPLATFORM  There is no kernel in this build.
 */
KEEL_API KEEL_MUST_CHECK int keel_boot(const struct keel_boot_options *options,
				       struct keel_error *err);

#endif
