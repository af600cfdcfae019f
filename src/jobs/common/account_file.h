/*
 * account_file.h - finds a name in the text of a passwd(5) or group(5) file, which is untrusted.
 *
 * As in the C library, the first well-formed line with the name counts. Comments, blank lines and
 * the "+" and "-" lines of NIS name nobody. Unlike fgetpwent(3), this also reads a file that was
 * saved on Windows, and never wraps or clamps an ID.
 */
#ifndef JOBS_COMMON_ACCOUNT_FILE_H
#define JOBS_COMMON_ACCOUNT_FILE_H

#include "linux/sys/account.h"

#define ACCOUNT_FILE_MAX_BYTES (16 << 20)
#define ACCOUNT_MAX_ID (UINT32_MAX - 1) /* to chown(2), one more means "leave unchanged" */

/* KEEL_EINVAL unless `digits` is a decimal number, and KEEL_ELIMIT if that is too large. */
MUST_CHECK int account_parse_id(struct span digits, uint32_t *out);

/*
 * KEEL_ENOENT if no line has the name, and KEEL_ECORRUPT if its line cannot be used. The error has
 * no path.
 */
MUST_CHECK int account_file_find(struct span text, bool is_user, struct span name,
				 struct account *out, struct keel_error *err);

#endif
