/*
 * libarchive.h - a table of the libarchive functions that keel calls. The library is loaded with
 * dlopen() when it is needed, because linking it would add 3 ms to every command.
 */
#ifndef JOBS_EXPORT_LIBARCHIVE_H
#define JOBS_EXPORT_LIBARCHIVE_H

#include <archive.h>
#include <archive_entry.h>

#include "base/error.h"

/* clang-format off */
#define LIBARCHIVE_CALLS(X)                                                                     \
	X(errno_of, archive_errno) X(error_string, archive_error_string)                        \
	X(write_new, archive_write_new) X(write_free, archive_write_free)                       \
	X(set_format_pax, archive_write_set_format_pax)                                         \
	X(set_format_newc, archive_write_set_format_cpio_newc)                                  \
	X(set_format_zip, archive_write_set_format_zip)                                         \
	X(set_format_raw, archive_write_set_format_raw)                                         \
	X(add_gzip, archive_write_add_filter_gzip) X(add_xz, archive_write_add_filter_xz)       \
	X(add_bzip2, archive_write_add_filter_bzip2) X(add_lz4, archive_write_add_filter_lz4)   \
	X(add_zstd, archive_write_add_filter_zstd)                                              \
	X(set_options, archive_write_set_options)                                               \
	X(set_block, archive_write_set_bytes_per_block)                                         \
	X(finish_entry, archive_write_finish_entry)                                             \
	X(open, archive_write_open) X(close, archive_write_close)                               \
	X(write_header, archive_write_header) X(write_data, archive_write_data)                 \
	X(entry_new, archive_entry_new) X(entry_free, archive_entry_free)                       \
	X(entry_clear, archive_entry_clear)                                                     \
	X(set_pathname, archive_entry_copy_pathname) X(set_mode, archive_entry_set_mode)        \
	X(set_uid, archive_entry_set_uid) X(set_gid, archive_entry_set_gid)                     \
	X(set_mtime, archive_entry_set_mtime) X(set_size, archive_entry_set_size)               \
	X(set_major, archive_entry_set_rdevmajor) X(set_minor, archive_entry_set_rdevminor)     \
	X(set_symlink, archive_entry_copy_symlink) X(set_hardlink, archive_entry_copy_hardlink) \
	X(set_uname, archive_entry_copy_uname)                                                  \
	X(set_inode, archive_entry_set_ino64) X(set_links, archive_entry_set_nlink)             \
	X(add_xattr, archive_entry_xattr_add_entry) X(add_range, archive_entry_sparse_add_entry)
/* clang-format on */

struct libarchive {
#define DECLARE(member, symbol) __typeof__(symbol) *(member);
	LIBARCHIVE_CALLS(DECLARE)
#undef DECLARE
};

/* The library stays loaded for the life of the process. */
MUST_CHECK int libarchive_load(struct libarchive *out, struct keel_error *err);

#endif
