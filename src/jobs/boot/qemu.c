/*
 * qemu.c - builds QEMU's command line, and runs it with fork() and execvp(). The guest's serial
 * line is a pair of pipes, and QEMU's standard error goes to a memfd, for use in an error message.
 */
#include "jobs/boot/qemu.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/text.h"
#include "jobs/boot/zone_setting.h"
#include "linux/sys/child.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"

#define QEMU "qemu-system-x86_64"
#define DEFAULT_MIB 512
#define FIRST_SLOT 2
#define SECTOR_BYTES 512
#define FOREVER_MS 100000000000000 /* the kernel doubles it */

struct command_line {
	char *words[32 + 6 * KEEL_BOOT_MAX_DISKS];
	size_t count;
	char text[1024 + ZONE_SETTING_BYTES + 384 * KEEL_BOOT_MAX_DISKS];
	size_t used;
};

PRINTF(3, 4) static void add(struct command_line *line, const char *flag, const char *format, ...)
{
	char *value = line->text + line->used;
	va_list args;

	va_start(args, format);
	line->used += text_vformat(value, sizeof(line->text) - line->used, format, args) + 1;
	va_end(args);
	line->words[line->count++] = (char *)flag;
	line->words[line->count++] = value;
}

static void add_settings(struct command_line *line, const struct machine *machine)
{
	int64_t timeout_ms = machine->image.server_timeout_ms;
	char text[160], zone[ZONE_SETTING_BYTES];
	size_t len = text_format(text, sizeof(text), "relayed=1 interactive=%d quiet=%d",
				 isatty(machine->options->input_fd),
				 !!(machine->options->flags & KEEL_BOOT_QUIET));

	if (timeout_ms)
		len += text_format(
			text + len, sizeof(text) - len, " timeout=%jd",
			(intmax_t)(timeout_ms < 0 ? FOREVER_MS : MIN(timeout_ms, FOREVER_MS)));
	for (size_t i = 0; i < machine->disk_count; i++)
		if (machine->disks[i].role)
			len += text_format(text + len, sizeof(text) - len, " %s=%zu",
					   machine->disks[i].role, FIRST_SLOT + i);
	zone_setting_format(zone);
	add(line, "-append", "%s zone=%s", text, zone);
}

/*
 * QEMU takes a size only in whole sectors, and without one pads the file's last sector with zeros.
 * A disk that the guest can only read may be rounded up.
 */
static void format_file(const struct machine_disk *disk, size_t set, char *out, size_t room)
{
	const uint64_t file_bytes = disk->image->file.size_bytes;
	uint64_t bytes = disk->end - disk->start + (disk->writable ? 0 : SECTOR_BYTES - 1);
	size_t len = text_format(out, room, "file=/dev/fdset/%zu,file.locking=%s,offset=%ju", set,
				 disk->owns_image ? "auto" : "off", (uintmax_t)disk->start);

	bytes -= bytes % SECTOR_BYTES;
	if (disk->end < file_bytes && disk->start + bytes <= file_bytes)
		text_format(out + len, room - len, ",size=%ju", (uintmax_t)bytes);
}

static void add_disk(struct command_line *line, const struct machine *machine, size_t index)
{
	const struct machine_disk *disk = &machine->disks[index];
	bool dry = machine->options->flags & KEEL_BOOT_DRY_RUN;
	char source[128];

	if (disk->nbd.device) {
		text_format(source, sizeof(source),
			    "file.driver=nbd,file.server.type=fd,file.server.str=%d", disk->fd);
	} else {
		add(line, "-add-fd", "fd=%d,set=%zu", disk->fd, index);
		format_file(disk, index, source, sizeof(source));
	}
	/* QEMU-4. Without werror=report, QEMU pauses when the host's disk is full. */
	add(line, "-drive",
	    "if=none,id=d%zu,format=raw,%s,readonly=%s,auto-read-only=off,werror=report,snapshot=%s",
	    index, source, disk->writable ? "off" : "on", disk->writable && dry ? "on" : "off");
	add(line, "-device", "virtio-blk-pci,drive=d%zu,addr=%zx,disable-legacy=on", index,
	    FIRST_SLOT + index);
}

static void build_command_line(struct command_line *line, const struct machine *machine, bool kvm)
{
	uint32_t mib = machine->options->memory_mib;

	*line = (struct command_line){ { QEMU, "-nodefaults", "-no-user-config", "-no-reboot" },
				       .count = 4 };
	add(line, "-machine", "q35,sata=off,smbus=off,smm=off");
	add(line, "-accel", kvm ? "kvm" : "tcg");
	add(line, "-cpu", "max");
	add(line, "-m", "%uM", mib ? mib : DEFAULT_MIB);
	add(line, "-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny");
	add(line, "-display", "none");
	add(line, "-serial", "stdio");
	line->words[line->count++] = "-kernel";
	line->words[line->count++] = (char *)machine->kernel_path;
	add_settings(line, machine);
	for (size_t i = 0; i < machine->disk_count; i++)
		add_disk(line, machine, i);
}

bool fd_move_above_stdio(int *fd)
{
	int moved = *fd > STDERR_FILENO ? fd_take(fd) : fcntl(*fd, F_DUPFD_CLOEXEC, 3);

	fd_drop(fd);
	*fd = moved;
	return moved >= 0;
}

/* Between fork() and exec(). Returns only on failure. */
static void exec_qemu(const struct machine *machine, char *const *words, int streams[3],
		      pid_t parent)
{
	sigset_t none;

	sigemptyset(&none);
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent || setpgid(0, 0) < 0 ||
	    sigprocmask(SIG_SETMASK, &none, NULL) < 0)
		return;
	for (int fd = 0; fd < 3; fd++)
		if (!fd_move_above_stdio(&streams[fd]))
			return;
	for (int fd = 0; fd < 3; fd++)
		if (dup2(streams[fd], fd) < 0)
			return;
	fcntl(machine->kernel_fd, F_SETFD, 0);
	for (size_t i = 0; i < machine->disk_count; i++)
		fcntl(machine->disks[i].fd, F_SETFD, 0);
	execvp(words[0], words);
}

static void pipe_drop(int (*ends)[2])
{
	fd_drop(&(*ends)[0]);
	fd_drop(&(*ends)[1]);
}

static int start_nbd_servers(struct machine *machine, struct keel_error *err)
{
	for (size_t i = 0; i < machine->disk_count; i++) {
		struct machine_disk *disk = &machine->disks[i];

		if (!disk->nbd.device)
			continue;
		fd_drop(&disk->fd);
		TRY(nbd_start(&disk->nbd, &disk->fd, err));
		if (!fd_move_above_stdio(&disk->fd))
			return fail_errno(err, errno, "cannot start QEMU");
	}
	return KEEL_OK;
}

int machine_start(struct machine *machine, bool kvm, struct keel_error *err)
{
	CLEANUP(pipe_drop) int in[2] = { -1, -1 };
	CLEANUP(pipe_drop) int out[2] = { -1, -1 };
	CLEANUP(pipe_drop) int exec_error[2] = { -1, -1 }; /* an errno, unless exec() closes it */
	struct command_line line;
	pid_t parent = getpid();
	int errnum;

	TRY(start_nbd_servers(machine, err));
	build_command_line(&line, machine, kvm);
	machine->stderr_fd = memfd_create("qemu-errors", MFD_CLOEXEC);
	if (machine->stderr_fd < 0 || pipe2(in, O_CLOEXEC | O_NONBLOCK) < 0 ||
	    pipe2(out, O_CLOEXEC) < 0 || pipe2(exec_error, O_CLOEXEC) < 0 ||
	    (machine->pid = fork()) < 0)
		return fail_errno(err, errno, "cannot start QEMU");
	if (!machine->pid) {
		exec_qemu(machine, line.words, (int[]){ in[0], out[1], machine->stderr_fd },
			  parent);
		errnum = errno;
		_exit(write(exec_error[1], &errnum, sizeof(errnum)) < 0);
	}
	machine->to_guest = fd_take(&in[1]);
	machine->from_guest = fd_take(&out[0]);
	fd_drop(&exec_error[1]);
	if (TEMP_FAILURE_RETRY(read(exec_error[0], &errnum, sizeof(errnum))) <= 0)
		return KEEL_OK;
	error_set_errno(err, errnum, "cannot run " QEMU);
	if (errnum == ENOENT)
		error_append(err, "; on Debian it is in the package qemu-system-x86");
	return error_recast(err, KEEL_ESERVER);
}

void machine_stop(struct machine *machine, char *stderr_text, size_t room)
{
	off_t end;
	ssize_t len;

	child_reap(&machine->pid);
	for (size_t i = 0; i < machine->disk_count; i++)
		nbd_stop(&machine->disks[i].nbd);
	end = lseek(machine->stderr_fd, 0, SEEK_END);
	len = pread(machine->stderr_fd, stderr_text, room - 1, MAX(end - (off_t)room + 1, 0));
	while (len > 0 && stderr_text[len - 1] == '\n')
		len--;
	stderr_text[MAX(len, 0)] = 0;
	for (char *newline; (newline = strchr(stderr_text, '\n'));)
		*newline = ' ';
	fd_drop(&machine->stderr_fd);
	fd_drop(&machine->to_guest);
	fd_drop(&machine->from_guest);
}
