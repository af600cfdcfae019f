/*
 * dos_name.h - the rules for names on FAT: which are allowed, which are the same, and how much of a
 * directory each takes. The server and the jobs that check names beforehand share them.
 *
 * Names are UTF-8. Case is ignored as on Windows, so in all of Unicode's basic plane. Linux ignores
 * it only in ASCII, and can make two names that are the same by these rules.
 */
#ifndef BASE_DOS_NAME_H
#define BASE_DOS_NAME_H

#include "base/buf.h"
#include "base/error.h"

enum { DOS_BASE_BYTES = 8, DOS_EXTENSION_BYTES = 3, DOS_SHORT_BYTES = 11 };
enum { DOS_LOWER_BASE = 0x08, DOS_LOWER_EXTENSION = 0x10 };
enum { DOS_UNITS_PER_SLOT = 13 }; /* the UTF-16 units of a long name in one directory slot */

/* An 8.3 name as it is stored: in upper case, with no dot, and each part padded with spaces. */
struct dos_short_name {
	uint8_t bytes[DOS_SHORT_BYTES];
	uint8_t lower; /* DOS_LOWER_*: the parts to show in lower case */
};

/*
 * KEEL_EINVAL, with the cause, for a name that is not UTF-8, has a control character or one of
 * "*:<>?\|, or ends in a dot or a space. `name` has passed name_is_valid().
 */
MUST_CHECK int dos_name_check(struct span name, struct keel_error *err);

/* Take a character off `name`, which is not empty. A byte that is not UTF-8 is one past Unicode. */
uint32_t name_take_character(struct span *name);

uint32_t dos_upper(uint32_t character);

/* These four ignore case, and take any bytes: those that are not UTF-8 stand for themselves. */
int dos_name_compare(struct span a, struct span b);
bool dos_name_equal(struct span a, struct span b);
uint64_t dos_name_hash(uint64_t seed, struct span name);
/* Append a spelling that is the same for equal names only. It can be half as long again. */
void dos_name_fold(struct span name, struct buf *out);

/* Whether a short name may hold this character, in every code page. */
bool dos_short_allows(uint32_t character);

/* Whether `name` needs no long name: it is ASCII, fits 8.3, and each part has one case. */
bool dos_name_to_short(struct span name, struct dos_short_name *out);

/* How many 32-byte slots of a directory a new entry of this name takes. */
uint32_t dos_name_slots(struct span name);

#endif
