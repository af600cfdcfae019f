/* attrs.h - the path, kind, mode and time that a zip member has when it is unpacked. */
#ifndef ARCHIVE_ZIP_ATTRS_H
#define ARCHIVE_ZIP_ATTRS_H

#include "archive/member.h"
#include "archive/zip/entry.h"
#include "base/buf.h"

/* The most that zip_entry_path() writes: a byte of CP437 can take three in UTF-8. */
#define ZIP_PATH_BYTES ((size_t)3 * UINT16_MAX)

/* The path is either a part of `entry` or in `scratch`, which has ZIP_PATH_BYTES of room. */
struct span zip_entry_path(const struct zip_entry *entry, struct buf *scratch);

/* Whether it only names the DOS disk that the files came from. */
bool zip_entry_is_label(const struct zip_entry *entry);

/* Describe the member, except for the target of a symlink, which is its data. */
struct member zip_entry_member(const struct zip_entry *entry, struct span path,
			       struct span local_extra);

#endif
