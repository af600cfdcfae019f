/*
 * id_text.h - reads and writes ids in hexadecimal: UUIDs, serial numbers and partition types.
 *
 * A pattern such as "XXXX-XXXX" has an x for each digit, in the case in which it is written.
 */
#ifndef JOBS_CREATE_ID_TEXT_H
#define JOBS_CREATE_ID_TEXT_H

#include "base/error.h"
#include "base/uuid.h"

#define UUID_PATTERN "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"
#define MBR_ID_PATTERN "xxxxxxxx"
#define MBR_TYPE_PATTERN "xx"

/*
 * Takes either case, and "0x" in front or no dashes. Zeros are refused, since they mean no id.
 * `what` names the id in the error.
 */
MUST_CHECK int id_parse(const char *text, const char *pattern, const char *what,
			uint8_t out[UUID_RAW_BYTES], struct keel_error *err);

/* `out` has room for the pattern. */
void id_format(const uint8_t id[UUID_RAW_BYTES], const char *pattern, char *out);

#endif
