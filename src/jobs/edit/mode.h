/*
 * mode.h - applies a mode as chmod(1) spells it: an octal number, or clauses such as "u+x,go=rX".
 *
 *	MODE    OCTAL | CLAUSE[,CLAUSE]...
 *	CLAUSE  [ugoa]* ACTION+
 *	ACTION  [-+=] ( [rwxXst]* | [ugo] ), or [-+=] OCTAL at the end of a clause with no [ugoa]
 *
 * Beyond POSIX it follows coreutils: a directory keeps its set-id bits unless the mode names them,
 * or is a number with an operator or of five digits.
 */
#ifndef JOBS_EDIT_MODE_H
#define JOBS_EDIT_MODE_H

#include "base/compiler.h"

/*
 * Change `*mode` as `text` says. A clause with no [ugoa] sets no bit of `umask`. False if `text`
 * is malformed, which does not depend on the other arguments.
 */
MUST_CHECK bool mode_apply(const char *text, bool is_directory, uint32_t umask, uint32_t *mode);

#endif
