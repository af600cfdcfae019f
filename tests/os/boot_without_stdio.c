/*
 * boot_without_stdio.c - calls keel_boot() with descriptors 0 to 2 closed.
 *
 * Usage: boot_without_stdio KERNEL ROOT DATA SCRIPT
 */
#include <fcntl.h>
#include <keel/boot.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct keel_boot_options options = KEEL_BOOT_OPTIONS_INIT;
	struct keel_error err;

	if (argc != 5)
		return 2;
	options.accelerator = KEEL_ACCEL_TCG;
	options.kernel = argv[1];
	options.root = argv[2];
	options.data = argv[3];
	options.input_fd = open(argv[4], O_RDONLY | O_CLOEXEC);
	options.output_fd = options.error_fd = dup(STDERR_FILENO);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		close(fd);
	if (keel_boot(&options, &err) == KEEL_OK)
		return 0;
	dprintf(options.error_fd, "%s\n", err.message);
	return 1;
}
