/* file_kind.c - finds what kind of file a location names on the host, without opening it. */
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/text.h"
#include "location/location.h"

bool path_could_be_image(const char *path)
{
	struct stat st;

	return stat(path, &st) == 0 && (S_ISREG(st.st_mode) || S_ISBLK(st.st_mode));
}

bool path_is_pipe(const char *path)
{
	struct stat st;

	return stat(path, &st) == 0 && S_ISFIFO(st.st_mode);
}

bool path_is_unnamed_pipe(const char *path)
{
	struct statfs fs;

	return statfs(path, &fs) == 0 && fs.f_type == PIPEFS_MAGIC;
}

bool path_is_oci_layout(const char *path)
{
	char marker[PATH_MAX + sizeof("/oci-layout")];

	text_format(marker, sizeof(marker), "%s/oci-layout", path);
	return access(marker, F_OK) == 0;
}

int location_stat(const struct location *location, struct stat *out)
{
	return location_is_stdin(location) ? fstat(STDIN_FILENO, out) : stat(location->file, out);
}
