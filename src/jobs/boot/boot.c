/*
 * boot.c - keel_boot(): opens the microkernel, opens and locks the disk images, and runs QEMU on
 * them. Unless the caller chooses, it tries hardware KVM first, and falls back to emulation (TCG)
 * if the kernel does not start.
 */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "jobs/boot/disks.h"
#include "linux/image/helper_path.h"
#include "linux/image/options.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"

#define KERNEL_NAME "keel-kernel"
#define KVM_START_TIMEOUT_MS 5000

static void machine_free(struct machine *machine)
{
	fd_drop(&machine->kernel_fd);
	disks_close(machine);
}

static int open_kernel(struct machine *machine, const char *path, struct keel_error *err)
{
	machine->kernel_fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (machine->kernel_fd < 0 || !fd_move_above_stdio(&machine->kernel_fd))
		return fail_errno(err, errno, NULL);
	/* QEMU-1 */
	text_format(machine->kernel_path, PATH_MAX, "/dev/fd/%d", machine->kernel_fd);
	if (access(machine->kernel_path, F_OK) < 0)
		text_format(machine->kernel_path, PATH_MAX, "%s", path);
	return KEEL_OK;
}

static int find_kernel(struct machine *machine, struct keel_error *err)
{
	const char *given = machine->options->kernel;
	char beside[PATH_MAX + sizeof(KERNEL_NAME)];
	int rc;

	if (given)
		return error_at(err, open_kernel(machine, given, err), given);
	TRY(helper_path_find(machine->image.helper, beside, err));
	text_format(strrchr(beside, '/') + 1, sizeof(KERNEL_NAME), KERNEL_NAME);
	rc = open_kernel(machine, beside, err);
	if (rc == KEEL_ENOENT)
		rc = FAIL_REASON(err, KEEL_EPLATFORM, KEEL_REASON_NO_KERNEL,
				 "this build has no microkernel");
	return error_at(err, rc, beside);
}

static int run(struct machine *machine, bool kvm, uint64_t start_timeout_ms, struct keel_error *err)
{
	char stderr_text[KEEL_ERROR_TEXT_BYTES / 2];
	int rc = machine_start(machine, kvm, err);

	if (rc == KEEL_OK)
		rc = machine_relay(machine, start_timeout_ms, err);
	machine_stop(machine, stderr_text, sizeof(stderr_text));
	if (rc == KEEL_ESERVER && stderr_text[0])
		error_append(err, ": %s", stderr_text);
	return rc;
}

static int check_options(const struct keel_boot_options *options, struct keel_error *err)
{
	uint32_t mib = options->memory_mib;

	if (options->version != 1 || options->flags >= KEEL_BOOT_DRY_RUN << 1 ||
	    options->accelerator > KEEL_ACCEL_KVM)
		return FAIL(err, KEEL_EINVAL,
			    "unknown version, flag or accelerator in the options");
	if (options->disk_count && !options->disks)
		return FAIL(err, KEEL_EINVAL, "the options count disks, but list none");
	if (mib && (mib < KEEL_BOOT_MIN_MIB || mib > KEEL_BOOT_MAX_MIB))
		return FAIL(err, KEEL_EINVAL, "the guest's memory must be from %d to %d MiB",
			    KEEL_BOOT_MIN_MIB, KEEL_BOOT_MAX_MIB);
	return KEEL_OK;
}

/* A KVM in software, such as PVM, starts the kernel and then faults on every system call. */
static bool has_hardware_kvm(void)
{
	return access("/dev/kvm", R_OK | W_OK) == 0 &&
	       (access("/sys/module/kvm_intel", F_OK) == 0 ||
		access("/sys/module/kvm_amd", F_OK) == 0);
}

static int run_accelerated(struct machine *machine, struct keel_error *err)
{
	uint32_t accelerator = machine->options->accelerator;

	/* Before its CONSOLE_HELLO the kernel has touched no disk, so it is safe to start again. */
	if (accelerator == KEEL_ACCEL_AUTO && has_hardware_kvm()) {
		int rc = run(machine, true, KVM_START_TIMEOUT_MS, err);

		if (rc != KEEL_ESERVER || machine->kernel_started)
			return rc;
	}
	return run(machine, accelerator == KEEL_ACCEL_KVM, 0, err);
}

int keel_boot(const struct keel_boot_options *options, struct keel_error *err)
{
	CLEANUP(machine_free)
	struct machine machine = {
		.options = options,
		.kernel_fd = -1,
		.stderr_fd = -1,
		.to_guest = -1,
		.from_guest = -1,
	};
	struct keel_error unused;

	err = err ? err : &unused;
	if (!options)
		return FAIL(err, KEEL_EINVAL, "the options are NULL, and so name no image");
	TRY(check_options(options, err));
	machine.image = image_options_of(options->image);
	TRY(find_kernel(&machine, err));
	TRY(disks_open(&machine, err));
	return disks_finish(&machine, run_accelerated(&machine, err), err);
}
