/*
 * listing.h - a simulator's tree as text, with its identities, for fixtures.
 *
 * Each entry is a line, with directories before what is in them and siblings in byte order:
 *
 *	PATH INODE GENERATION KIND MODE UID GID MTIME CONTENTS XATTRS
 *
 * KIND is enum keel_kind, MODE is octal, and the last two are hex, or "-" if empty. XATTRS is
 * a set as in base/xattrs.h. MTIME is in seconds, and 0 for a directory that was given none.
 */
#ifndef TESTS_TX_RECOVERY_LISTING_H
#define TESTS_TX_RECOVERY_LISTING_H

#include "support/sim/sim.h"

/* The caller frees the text. */
char *listing_of(const struct sim *sim);

/* Add the entry of one line to a simulator that began empty. False if the line is none. */
bool listing_load(struct sim *sim, char *line);

#endif
