/* rescue_layer.c - trying one directory after another until one takes the layer. */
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
	struct volume *overlay;
	uint64_t least_bytes; /* the most that a failed attempt wrote, so the layer is larger */
	char *path;
};

static bool may_have_room(const struct rescue *rescue, const char *folder)
{
	struct statvfs usage;

	/* Some filesystems, such as ramfs, give no size. */
	return statvfs(folder, &usage) == 0 &&
	       (!usage.f_blocks || usage.f_bfree > rescue->least_bytes / usage.f_frsize);
}

/* Makes the file and its name durable. */
static bool flush(int fd, const char *folder)
{
	CLEANUP(fd_drop) int dir = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fsync(fd) == 0 && (dir < 0 ? syncfs(fd) : fsync(dir)) == 0;
}

static enum outcome try_folder(struct rescue *rescue, const char *folder)
{
	struct volume *overlay = rescue->overlay;
	const struct layer_options options = { overlay->warn, overlay->context,
					       overlay->most_entries, .salvages = true };
	CLEANUP(fd_drop) int fd = -1;
	bool output_failed = false;
	struct keel_error err;
	off_t written_bytes;
	int rc;

	if (!folder || folder[0] != '/' || !may_have_room(rescue, folder))
		return NO_ROOM;
	text_format(rescue->path, PATH_MAX, "%s/keel-layer-XXXXXX" SUFFIX, folder);
	fd = mkostemps(rescue->path, (int)strlen(SUFFIX), O_CLOEXEC);
	if (fd < 0)
		return NO_ROOM;
	rc = layer_save(overlay->image, fd, &options, &output_failed, &err);
	if (rc == KEEL_OK && flush(fd, folder))
		return KEPT;
	written_bytes = lseek(fd, 0, SEEK_CUR);
	rescue->least_bytes = MAX(rescue->least_bytes, (uint64_t)MAX(written_bytes, 0));
	unlink(rescue->path);
	return rc < 0 && !output_failed ? UNREADABLE : NO_ROOM;
}

/* Those that outlast a reboot come before those that may not. */
static enum outcome try_folders(struct rescue *rescue, const char *first)
{
	const char *folders[] = { first,	  getenv("TMPDIR"), "/var/tmp",
				  getenv("HOME"), "/tmp",	    "/dev/shm" };
	enum outcome outcome = NO_ROOM;

	for (size_t i = 0; i < ARRAY_LEN(folders) && outcome == NO_ROOM; i++)
		outcome = try_folder(rescue, folders[i]);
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

bool rescue_layer(struct volume *overlay, const char *beside, char out[PATH_MAX])
{
	struct rescue rescue = { overlay, .path = out };
	struct keel_error warning;
	enum outcome outcome;
	const char *first;
	char copy[PATH_MAX];

	text_format(copy, sizeof(copy), "%s", beside ? beside : "");
	first = dirname(copy);
	outcome = try_folders(&rescue, first);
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
		outcome = try_folders(&rescue, first);
	return outcome == KEPT;
}
