/* input_digest.h - compares the SHA-256 of an input with the digest that the caller gave. */
#ifndef LINUX_IMAGE_INPUT_DIGEST_H
#define LINUX_IMAGE_INPUT_DIGEST_H

#include <nettle/sha2.h>

#include "base/error.h"

/* KEEL_EINVAL unless `hex` is 64 hex digits. */
MUST_CHECK int input_digest_check_syntax(const char *hex, struct keel_error *err);

/* Finish `hash`. KEEL_ECORRUPT unless it gives `hex`. */
MUST_CHECK int input_digest_check(struct sha256_ctx *hash, const char *hex, struct keel_error *err);

#endif
