/*
 * file_type.c - the one table that pairs each enum keel_kind with its S_IFMT bits. A d_type is
 * those bits shifted down, so it needs no table of its own.
 */
#include "linux/sys/file_type.h"

#include <dirent.h>
#include <keel/types.h>

#include "base/compiler.h"

static const mode_t kind_modes[] = {
	[KEEL_FILE] = S_IFREG,	       [KEEL_DIRECTORY] = S_IFDIR, [KEEL_SYMLINK] = S_IFLNK,
	[KEEL_FIFO] = S_IFIFO,	       [KEEL_SOCKET] = S_IFSOCK,   [KEEL_CHAR_DEVICE] = S_IFCHR,
	[KEEL_BLOCK_DEVICE] = S_IFBLK,
};

mode_t kind_to_mode(uint32_t kind)
{
	return kind < ARRAY_LEN(kind_modes) ? kind_modes[kind] : 0;
}

/* Regular files, directories and symlinks come first, so the search nearly always ends early. */
uint32_t kind_from_mode(mode_t mode)
{
	for (uint32_t kind = KEEL_FILE; kind < ARRAY_LEN(kind_modes); kind++)
		if (kind_modes[kind] == (mode & S_IFMT))
			return kind;
	return 0;
}

uint32_t kind_from_dirent_type(unsigned type)
{
	return kind_from_mode(DTTOIF(type));
}
