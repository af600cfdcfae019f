/*
 * input.h - the checks that change sets and patches share: on the encoding and size of their text,
 * and on the paths in it.
 */
#ifndef JOBS_COMMON_INPUT_H
#define JOBS_COMMON_INPUT_H

#include <limits.h>

#include <keel/error.h>

#include "base/span.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Take a UTF-8 byte-order mark off the front. False if there is none. */
bool text_take_bom(struct span *text);

/* Refuse compressed data, UTF-16, and more than `max_bytes`. Take off a byte-order mark. */
MUST_CHECK int input_check_text(struct span *text, uint64_t max_bytes, struct keel_error *err);

/*
 * Write `path` without empty components and "."; the root is "". KEEL_EINVAL unless it stays
 * below the root, and out of keel's own directory.
 */
MUST_CHECK int path_normalize(struct span path, char out[PATH_MAX], struct keel_error *err);

/* Whether `path` ends in "/" or "/.", which path_normalize() drops. */
bool path_wants_directory(struct span path);

/* KEEL_EINVAL if some filesystem would take a component of `path` for ".git". */
MUST_CHECK int path_check_outside_git(const char *path, struct keel_error *err);

#endif
