/*
 * umount.c - the work of `keel umount`. It finds the mount in /proc/self/mountinfo, connects to the
 * daemon's status socket, unmounts, and waits for the daemon to say whether the flush succeeded.
 */
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>

#include "base/text.h"
#include "cli/mount.h"
#include "cli/mount/umount_status.h"
#include "cli/report.h"
#include "linux/sys/proc_lines.h"
#include "mount/session.h"

#define OWNER_OPTION ",user_id="
#define NOT_OURS "was not mounted by keel"
#define STILL_HELD "the images are being flushed, or are still mounted in another place"

enum { SILENT_WAIT_MS = 2000 };

struct mounted {
	dev_t device;
	uid_t owner;
	bool writable;
	bool has_subtype; /* if not, keel may still serve it through a descriptor */
};

/* A line is "ID PARENT MAJOR:MINOR ... - TYPE SOURCE OPTIONS", and no field holds a space. */
static int identify(const char *point, struct mounted *out, struct keel_error *err)
{
	CLEANUP(proc_lines_close)
	struct proc_lines mounts = proc_lines_open("/proc/self/mountinfo");
	char device[32];

	TRY(mount_device_number(point, &out->device, err));
	text_format(device, sizeof(device), " %u:%u /", major(out->device), minor(out->device));
	for (const char *line; (line = proc_lines_next(&mounts));) {
		const char *options = strrchr(line, ' '), *owner;

		if (!strstr(line, device) || !strstr(line, " - fuse"))
			continue;
		out->has_subtype = strstr(line, " - fuse." MOUNT_SUBTYPE " ");
		owner = strstr(options, OWNER_OPTION);
		out->owner = owner ? (uid_t)strtoul(owner + strlen(OWNER_OPTION), NULL, 10) : 0;
		out->writable = span_starts_with(span_str(options), " rw");
		return KEEL_OK;
	}
	return FAIL(err, KEEL_EREFUSED, NOT_OURS);
}

static bool is_readable(int fd, int64_t timeout_ms)
{
	return poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, (int)MIN(timeout_ms, INT_MAX)) > 0;
}

/* The sender may be less privileged than we are, so do not trust its strings to end. */
static const struct keel_error *terminated(struct keel_error *err)
{
	err->path[sizeof(err->path) - 1] = err->message[sizeof(err->message) - 1] = 0;
	return err;
}

static int wait_for_status(struct cli *cli, const char *point, int fd, struct keel_error *err)
{
	int64_t timeout_ms = cli->tx.lock_timeout_ms;
	struct umount_status status;
	uint64_t count;

	if (timeout_ms && !is_readable(fd, MAX(timeout_ms, 0)))
		return FAIL(err, KEEL_EBUSY, "unmounted, but " STILL_HELD);
	if (!is_readable(fd, SILENT_WAIT_MS) && !(cli->switches & CLI_QUIET))
		report_line(cli, "", point, "waiting: " STILL_HELD);
	is_readable(fd, -1);
	if (recv(fd, &status, sizeof(status), 0) != sizeof(status))
		return FAIL(err, KEEL_ESERVER,
			    "unmounted, but keel-mount died before it had flushed");
	count = status.warning_count;
	for (uint64_t i = count - MIN(count, UMOUNT_STATUS_WARNINGS); i < count; i++)
		report_warning(cli, terminated(&status.warnings[i % UMOUNT_STATUS_WARNINGS]));
	*err = *terminated(&status.outcome);
	return err->code;
}

/*
 * If the mount has ended meanwhile, the last message comes at once, and is left for
 * wait_for_status().
 */
static int wait_for_layer(int fd, struct keel_error *err)
{
	struct keel_error result;

	is_readable(fd, -1);
	if (recv(fd, NULL, 0, MSG_PEEK | MSG_TRUNC) != sizeof(result) ||
	    recv(fd, &result, sizeof(result), 0) != sizeof(result) || result.code == KEEL_OK)
		return KEEL_OK;
	*err = *terminated(&result);
	return err->code;
}

static int stop(struct cli *cli, const char *point, struct keel_error *err)
{
	CLEANUP(fd_drop) int status_fd = -1;
	struct mounted mounted;
	char real[PATH_MAX];
	bool saves_layer;

	TRY(identify(point, &mounted, err));
	status_fd = umount_status_connect(mounted.device, mounted.owner, &saves_layer);
	if (status_fd < 0 && !mounted.has_subtype)
		return FAIL(err, KEEL_EREFUSED, NOT_OURS);
	if (saves_layer)
		TRY(wait_for_layer(status_fd, err));
	/* fusermount3 follows no symlink in the last place. */
	TRY(unmount_point(realpath(point, real) ? real : point, err));
	if (status_fd >= 0)
		return wait_for_status(cli, point, status_fd, err);
	if (!mounted.writable)
		return KEEL_OK;
	return FAIL(err, KEEL_ESERVER,
		    "unmounted, but keel-mount had died or is in another network namespace; "
		    "recent writes may not be in the image");
}

int mount_stop(struct cli *cli, const char *point, struct keel_error *err)
{
	return error_at(err, stop(cli, point, err), point);
}
