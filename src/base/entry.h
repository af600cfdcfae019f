/*
 * entry.h - small helpers for directory entries that every layer uses: valid names, path
 * components, kinds, mode bits and timestamps.
 */
#ifndef BASE_ENTRY_H
#define BASE_ENTRY_H

#include <keel/types.h>

#include "base/span.h"

/* The directory in a root where transactions keep their state. */
#define PRIVATE_NAME ".keel"

enum {
	MODE_ALL = 07777,
	MODE_SETUID = 04000,
	MODE_SETGID = 02000,
	MODE_SET_ID = MODE_SETUID | MODE_SETGID,
	MODE_STICKY = 01000,
	MODE_OWNER_READ = 0400,
	MODE_OWNER_WRITE = 0200,
	MODE_OWNER_SEARCH = 0100,
	MODE_OWNER_ALL = 0700,
	MODE_GROUP_EXECUTE = 0010,
};

/* One to KEEL_NAME_MAX bytes, with no slash or NUL, and neither "." nor "..". */
bool name_is_valid(struct span name);

/* PRIVATE_NAME under any spelling that a case-insensitive filesystem would accept. */
bool name_is_private(struct span name);

/* Take the next component, passing over empty ones and ".". False at the end. */
bool path_next(struct span *path, struct span *name);

static inline uint8_t ascii_lower(uint8_t c)
{
	return c >= 'A' && c <= 'Z' ? (uint8_t)(c + 'a' - 'A') : c;
}

static inline bool kind_is_valid(uint32_t kind)
{
	return kind >= KEEL_FILE && kind <= KEEL_BLOCK_DEVICE;
}

static inline bool kind_is_device(uint32_t kind)
{
	return kind == KEEL_CHAR_DEVICE || kind == KEEL_BLOCK_DEVICE;
}

/* The stat flags that keep an entry from being replaced, linked, moved or removed. */
#define STAT_LOCKED (KEEL_STAT_IMMUTABLE | KEEL_STAT_APPEND_ONLY)

/* Why an entry with these stat flags cannot be changed, as the rest of a sentence about it. */
static inline const char *locked_reason(uint32_t flags)
{
	if (flags & KEEL_STAT_EXT_ENCRYPT)
		return "is encrypted, so keel cannot change, move or remove it";
	if (flags & KEEL_STAT_EXT_VERITY)
		return "is protected by fs-verity, so keel cannot change, move or remove it";
	if (flags & KEEL_STAT_EXT_CASEFOLD)
		return "is casefolded, so keel cannot change its entries, move it or remove it";
	return "is immutable or append-only; see chattr(1)";
}

#define FAIL_LOCKED(err, flags) FAIL(err, KEEL_EPERM, "%s", locked_reason(flags))

static inline bool time_is_valid(struct keel_time time)
{
	return time.nsec < 1000000000;
}

static inline bool time_is_before(struct keel_time a, struct keel_time b)
{
	return a.sec != b.sec ? a.sec < b.sec : a.nsec < b.nsec;
}

static inline bool time_equal(struct keel_time a, struct keel_time b)
{
	return a.sec == b.sec && a.nsec == b.nsec;
}

#endif
