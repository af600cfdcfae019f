/* file_kind.c - finds what kind of file a location names on the host, without opening it. */
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/text.h"
#include "location/location.h"
#include "tree/path.h"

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

bool path_is_part_of_layout(const char *path, const char *layout)
{
	static const char *const names[] = { "oci-layout", "index.json", "blobs" };
	char real[PATH_MAX], part[PATH_MAX], real_part[PATH_MAX];

	if (!realpath(path, real))
		return false;
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		text_format(part, sizeof(part), "%s/%s", layout, names[i]);
		if (realpath(part, real_part) && path_is_within(real + 1, real_part + 1))
			return true;
	}
	return false;
}

int location_stat(const struct location *location, struct stat *out)
{
	return location_is_stdin(location) ? fstat(STDIN_FILENO, out) : stat(location->file, out);
}
