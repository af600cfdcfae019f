/* input_digest.c - checks a digest in hex, of either case. */
#include "linux/image/input_digest.h"

#include <nettle/base16.h>
#include <string.h>

enum { DIGITS = 2 * SHA256_DIGEST_SIZE };

int input_digest_check_syntax(const char *hex, struct keel_error *err)
{
	if (strlen(hex) == DIGITS && strspn(hex, "0123456789abcdefABCDEF") == DIGITS)
		return KEEL_OK;
	return FAIL(err, KEEL_EINVAL, "a SHA-256 digest is 64 hex digits");
}

int input_digest_check(struct sha256_ctx *hash, const char *hex, struct keel_error *err)
{
	uint8_t digest[SHA256_DIGEST_SIZE];
	char found[DIGITS + 1] = "";

	sha256_digest(hash, sizeof(digest), digest);
	base16_encode_update(found, sizeof(digest), digest);
	if (strcasecmp(found, hex) == 0)
		return KEEL_OK;
	return FAIL(err, KEEL_ECORRUPT, "its SHA-256 digest is %s, not %s", found, hex);
}
