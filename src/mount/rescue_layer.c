/*
 * rescue_layer.c - writes the layer to a new file from mkostemps() in the first of several
 * directories that has room. If none has, it tries again every few seconds until SIGTERM or SIGINT.
 */
#include "mount/rescue_layer.h"

#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "jobs/export/oci_layer.h"
#include "linux/sys/fd.h"

#define SUFFIX ".tar"

enum { RETRY_SECONDS = 2 };

enum outcome { KEPT, NO_ROOM, UNREADABLE };

struct rescue {
	struct backend *overlay;
	uint64_t least_bytes; /* the most that a failed attempt wrote, so the layer is larger */
	char *path;
};

static bool may_have_room(const struct rescue *rescue, const char *dir)
{
	struct statvfs usage;

	/* Some filesystems, such as ramfs, give no size. */
	return statvfs(dir, &usage) == 0 &&
	       (!usage.f_blocks || usage.f_bfree > rescue->least_bytes / usage.f_frsize);
}

/* Makes the file and its name durable. */
static bool flush(int fd, const char *dir)
{
	CLEANUP(fd_drop) int dir_fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fsync(fd) == 0 && (dir_fd < 0 ? syncfs(fd) : fsync(dir_fd)) == 0;
}

static enum outcome try_directory(struct rescue *rescue, const char *dir)
{
	struct backend *overlay = rescue->overlay;
	const struct layer_options options = { overlay->warn, overlay->context,
					       overlay->max_entries, .salvages = true };
	CLEANUP(fd_drop) int fd = -1;
	bool output_failed = false;
	struct keel_error err;
	off_t written_bytes;
	int rc;

	if (!dir || dir[0] != '/' || !may_have_room(rescue, dir))
		return NO_ROOM;
	text_format(rescue->path, PATH_MAX, "%s/keel-layer-XXXXXX" SUFFIX, dir);
	fd = mkostemps(rescue->path, (int)strlen(SUFFIX), O_CLOEXEC);
	if (fd < 0)
		return NO_ROOM;
	rc = layer_save(overlay->image, fd, &options, &output_failed, &err);
	if (rc == KEEL_OK && flush(fd, dir))
		return KEPT;
	written_bytes = lseek(fd, 0, SEEK_CUR);
	rescue->least_bytes = MAX(rescue->least_bytes, (uint64_t)MAX(written_bytes, 0));
	unlink(rescue->path);
	return rc < 0 && !output_failed ? UNREADABLE : NO_ROOM;
}

/* Those that outlast a reboot come before those that may not. */
static enum outcome try_directories(struct rescue *rescue, const char *first)
{
	const char *dirs[] = { first,	       getenv("TMPDIR"), "/var/tmp",
			       getenv("HOME"), "/tmp",		 "/dev/shm" };
	enum outcome outcome = NO_ROOM;

	for (size_t i = 0; i < ARRAY_LEN(dirs) && outcome == NO_ROOM; i++)
		outcome = try_directory(rescue, dirs[i]);
	return outcome;
}

static bool await_signal(time_t seconds)
{
	sigset_t stops;

	sigemptyset(&stops);
	sigaddset(&stops, SIGTERM);
	sigaddset(&stops, SIGINT);
	return sigtimedwait(&stops, NULL, &(struct timespec){ .tv_sec = seconds }) > 0;
}

bool rescue_layer(struct backend *overlay, const char *beside, char out[PATH_MAX])
{
	struct rescue rescue = { overlay, .path = out };
	struct keel_error warning;
	enum outcome outcome;
	const char *first;
	char copy[PATH_MAX];

	text_format(copy, sizeof(copy), "%s", beside ? beside : "");
	first = dirname(copy);
	outcome = try_directories(&rescue, first);
	if (outcome != NO_ROOM)
		return outcome == KEPT;
	/* Only a signal that is sent after the warning gives the changes up. */
	while (await_signal(0))
		continue;
	error_set(&warning, KEEL_ENOSPC,
		  "no place has room for the layer; process %d holds the changes until there is "
		  "space in /var/tmp, or it gets SIGTERM",
		  (int)getpid());
	overlay->warn(overlay->context, &warning);
	while (outcome == NO_ROOM && !await_signal(RETRY_SECONDS))
		outcome = try_directories(&rescue, first);
	return outcome == KEPT;
}
