/* disk_dest.c - checks a destination's spelling, its kind of file, and that it is no source. */
#include "jobs/common/disk_dest.h"

#include <stdlib.h>
#include <strings.h>
#include <sys/sysmacros.h>

#include "base/text.h"
#include "linux/sys/inode.h"
#include "linux/sys/proc_lines.h"

static int check_is_host_path(const char *dest, struct keel_error *err)
{
	struct location location;

	if (strcmp(dest, LOCATION_STDIN) == 0)
		return FAIL(err, KEEL_EINVAL,
			    "a disk is written only to a file, and not to standard output; "
			    "write ./- for a file of this name");
	TRY(location_parse_dest(dest, false, &location, err));
	TRY(location_parse_tx_root(dest, false, &location, err));
	if (location_is_bare(&location))
		return KEEL_OK;
	return FAIL(err, KEEL_EINVAL,
		    "a disk is written only to a whole file on the host, and not into an image");
}

static int check_kind(const struct stat *dest, struct keel_error *err)
{
	if (S_ISDIR(dest->st_mode))
		return FAIL(err, KEEL_EISDIR, "is a directory; name the file to write in it");
	if (S_ISBLK(dest->st_mode))
		return FAIL(err, KEEL_EFILETYPE,
			    "is a block device, which cannot be written whole or not at all; "
			    "write a file, and copy that to the device with dd(1)");
	return S_ISREG(dest->st_mode) ? KEEL_OK : FAIL(err, KEEL_EFILETYPE, "not a regular file");
}

/* `parent` leads from the device's directory in sysfs to that of a whole disk. */
static bool is_loop_on(dev_t device, const char *parent, const struct stat *file)
{
	CLEANUP(proc_lines_close) struct proc_lines lines = { 0 };
	const char *backing;
	char attribute[80];

	text_format(attribute, sizeof(attribute), "/sys/dev/block/%u:%u/%s/loop/backing_file",
		    major(device), minor(device), parent);
	lines = proc_lines_open(attribute);
	backing = proc_lines_next(&lines);
	return backing && path_leads_to(backing, file);
}

static bool is_source(const struct stat *dest, const struct location *location)
{
	struct stat source;

	if (location_stat(location, &source) < 0)
		return false;
	if (S_ISBLK(source.st_mode))
		return is_loop_on(source.st_rdev, ".", dest) ||
		       is_loop_on(source.st_rdev, "..", dest);
	return inode_is_same(&source, dest);
}

int disk_dest_check(const char *dest, bool literal, struct keel_error *err)
{
	struct stat old;

	if (!literal)
		TRY(error_at(err, check_is_host_path(dest, err), dest));
	return stat(dest, &old) < 0 ? KEEL_OK : error_at(err, check_kind(&old, err), dest);
}

int disk_dest_check_not_source(const char *dest, const struct location *source,
			       struct keel_error *err)
{
	struct stat old;

	if (stat(dest, &old) < 0 || !is_source(&old, source))
		return KEEL_OK;
	return error_at(
		err, FAIL(err, KEEL_EREFUSED, "the raw disk would overwrite its own source"), dest);
}

static int check_suffix(const char *path, enum keel_reason reason, struct keel_error *err)
{
	static const char *const promises[] = {
		".7z",	".br",	 ".bz2", ".bzip2", ".cpio", ".dmg",   ".gz",  ".gzip", ".lz",
		".lz4", ".lzma", ".lzo", ".ova",   ".qcow", ".qcow2", ".qed", ".rar",  ".simg",
		".tar", ".tbz2", ".tgz", ".txz",   ".tzst", ".vdi",   ".vhd", ".vhdx", ".vmdk",
		".vpc", ".xz",	 ".z",	 ".zip",   ".zst",  ".zstd",
	};
	const char *suffix = strrchr(path, '.');

	for (size_t i = 0; suffix && i < ARRAY_LEN(promises); i++)
		if (strcasecmp(suffix, promises[i]) == 0)
			return FAIL_REASON(err, KEEL_EINVAL, reason,
					   "cannot write a %s file, only a raw disk", suffix);
	return KEEL_OK;
}

/* Through a symlink, it is the target that would be replaced. */
int disk_dest_check_suffix(const char *dest, enum keel_reason reason, struct keel_error *err)
{
	char target[PATH_MAX];

	TRY(error_at(err, check_suffix(dest, reason, err), dest));
	return realpath(dest, target) ? error_at(err, check_suffix(target, reason, err), target)
				      : KEEL_OK;
}
