/*
 * file_type.h - converts between enum keel_kind and Linux's two encodings of a file's type: the
 * S_IFMT bits of st_mode, and d_type in a directory entry.
 */
#ifndef LINUX_SYS_FILE_TYPE_H
#define LINUX_SYS_FILE_TYPE_H

#include <stdint.h>
#include <sys/stat.h>

/* The S_IFMT bits for `kind`, or 0 if it is not an enum keel_kind. */
mode_t kind_to_mode(uint32_t kind);

/* The kind that the S_IFMT bits of `mode` encode, or 0 if they encode none. */
uint32_t kind_from_mode(mode_t mode);

/* The kind that a d_type encodes, or 0 for DT_UNKNOWN and DT_WHT. */
uint32_t kind_from_dirent_type(unsigned type);

#endif
