/*
 * verified.h - a tree whose root is one file of the host, or the bytes of a pipe, with a given
 * SHA-256 digest.
 *
 * VERIFIED-1  The input is read once, into the spool, and is hashed on the way. Readers get that
 *             copy, so a later write to the file cannot change what they see.
 */
#ifndef TREE_VERIFIED_H
#define TREE_VERIFIED_H

#include <keel/image.h>

#include "tree/tree.h"

/*
 * Read all of `path`, where "-" is standard input. KEEL_ECORRUPT unless it has `options->sha256`.
 * A file keeps its attributes, and a pipe gets those of a new file.
 */
MUST_CHECK int tree_verified_open(const char *path, bool follow,
				  const struct keel_image_options *options, struct tree **out,
				  struct keel_error *err);

#endif
