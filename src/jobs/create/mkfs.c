/* mkfs.c - the table of volume types, the search for a size that is enough, and formatting. */
#include "jobs/create/mkfs.h"

#include <string.h>
#include <strings.h>

#include "jobs/create/program.h"
#include "jobs/create/scratch.h"
#include "linux/sys/fd.h"

#define TIB (MIB << 20)

static const struct mkfs_type types[] = {
	{ "ext4", &mkfs_ext_family, 256 * TIB, .has_journal = true, .has_extents = true },
	{ "ext3", &mkfs_ext_family, 16 * TIB - MIB, .has_journal = true },
	{ "ext2", &mkfs_ext_family, .most_bytes = 16 * TIB - MIB },
	{ "fat", &mkfs_fat_family, .most_bytes = 2 * TIB - MIB },
	{ "vfat", &mkfs_fat_family, .most_bytes = 2 * TIB - MIB },
	{ "efi", &mkfs_fat_family, 2 * TIB - MIB, .is_efi = true },
};

int mkfs_init(struct mkfs *mkfs, const char *name, struct keel_error *err)
{
	for (const struct mkfs_type *type = types; type < types + ARRAY_LEN(types); type++) {
		if (name && strcmp(name, type->name) != 0)
			continue;
		mkfs->type = type;
		return program_find(type->family->program, type->family->package, mkfs->program,
				    err);
	}
	return FAIL(err, KEEL_EINVAL,
		    "cannot create a volume of the type \"%s\", only ext4, ext3, ext2, fat or efi",
		    name);
}

int mkfs_check_suffix(const char *path, struct keel_error *err)
{
	static const char *const promises[] = { ".btrfs", ".erofs",    ".iso", ".sqfs",
						".sqsh",  ".squashfs", ".xfs" };
	const char *suffix = strrchr(path, '.');

	for (size_t i = 0; suffix && i < ARRAY_LEN(promises); i++)
		if (strcasecmp(suffix, promises[i]) == 0)
			return FAIL_REASON(
				err, KEEL_EINVAL, KEEL_REASON_NEW_NAME_NOT_RAW,
				"cannot write a %s file, only a raw disk with ext or FAT", suffix);
	return KEEL_OK;
}

/* A whole mebibyte would be much of a small volume. */
static uint64_t round_size(const struct mkfs *mkfs, uint64_t size_bytes)
{
	return round_up_to(size_bytes,
			   mkfs->is_partition || size_bytes > 16 * MIB ? MIB : 128 * KIB);
}

/* A volume's overhead grows with its size, so adding what is missing takes a few rounds. */
uint64_t mkfs_auto_bytes(const struct mkfs *mkfs)
{
	const struct mkfs_family *family = mkfs->type->family;
	uint64_t size_bytes = round_size(mkfs, family->least_auto_bytes(mkfs));

	while (size_bytes <= mkfs->type->most_bytes) {
		struct fit fit = family->fit(mkfs, size_bytes, false);
		uint64_t more_bytes =
			fit.offered_bytes ? fit.needed_bytes - fit.offered_bytes : size_bytes / 16;

		if (fit.offered_bytes >= fit.needed_bytes)
			break;
		size_bytes = round_size(mkfs, add_saturating(size_bytes, more_bytes));
	}
	return size_bytes;
}

/* CREATE-1 */
int mkfs_run(const struct mkfs *mkfs, int image_fd, struct keel_error *err)
{
	CLEANUP(fd_drop) int fd = -1;

	TRY(scratch_open(mkfs->size_bytes, &fd, err));
	TRY(mkfs->type->family->format(mkfs, fd, err));
	return scratch_copy(fd, image_fd, mkfs->offset_bytes, err);
}
