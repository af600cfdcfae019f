/* format.h - the signatures and sizes of a zip file's records, from PKWARE's APPNOTE.TXT. */
#ifndef ARCHIVE_ZIP_FORMAT_H
#define ARCHIVE_ZIP_FORMAT_H

#include "base/bytes.h"

/* Each signature is "PK" and two more bytes. */
#define ZIP_SIGNATURE_BYTES 4
#define ZIP_CENTRAL "PK\1\2"
#define ZIP_LOCAL "PK\3\4"
#define ZIP_END "PK\5\6"
#define ZIP_END64 "PK\6\6"
#define ZIP_LOCATOR "PK\6\7"
#define ZIP_DESCRIPTOR "PK\7\10"
#define ZIP_SPLIT ZIP_DESCRIPTOR /* at the start of a file */

/* Without the names, extra fields and comments that follow. */
enum {
	ZIP_CENTRAL_BYTES = 46,
	ZIP_LOCAL_BYTES = 30,
	ZIP_END_BYTES = 22,
	ZIP_END64_BYTES = 56,
	ZIP_LOCATOR_BYTES = 20,
};

#define ZIP_NEWEST_VERSION 63 /* 6.3 */

enum zip_flag {
	ZIP_FLAG_ENCRYPTED = 1 << 0,
	ZIP_FLAG_LZMA_END_MARK = 1 << 1,
	ZIP_FLAG_DESCRIPTOR = 1 << 3, /* the CRC and the sizes follow the data */
	ZIP_FLAG_UTF8 = 1 << 11,
};

enum { ZIP_STORED = 0, ZIP_DEFLATE = 8, ZIP_METHODS = 100 /* above all that are known */ };

enum zip_extra_id {
	ZIP_EXTRA_ZIP64 = 0x0001,
	ZIP_EXTRA_PKWARE_UNIX = 0x000d,
	ZIP_EXTRA_TIMESTAMP = 0x5455,
	ZIP_EXTRA_OLD_UNIX = 0x5855,
	ZIP_EXTRA_UNICODE_PATH = 0x7075,
	ZIP_EXTRA_ASI_UNIX = 0x756e,
};

/* The system that wrote an entry, which says what its attributes and its name mean. */
enum zip_host {
	ZIP_HOST_DOS = 0,
	ZIP_HOST_VMS = 2,
	ZIP_HOST_UNIX = 3,
	ZIP_HOST_ATARI = 5,
	ZIP_HOST_OS2 = 6,
	ZIP_HOST_NTFS = 10,
	ZIP_HOST_INFOZIP_NTFS = 11,
	ZIP_HOST_WINDOWS_95 = 14,
	ZIP_HOST_BEOS = 16,
	ZIP_HOST_DARWIN = 19,
	ZIP_HOST_ATHEOS = 30,
};

#endif
