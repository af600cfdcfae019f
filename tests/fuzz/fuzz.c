/*
 * fuzz.c - libFuzzer's entry points, shared by every target. It calls the target's fuzz(), and
 * replaces getrandom() so that an input always takes the same path.
 */
#include "fuzz/fuzz.h"

#include <string.h>
#include <sys/random.h>

#include "base/table.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);
__typeof__(getrandom) repeatable_random __asm__("__wrap_getrandom");

static bool inputs_are_valid;
static uint64_t draws;

/* So that an input always takes the same path. */
ssize_t repeatable_random(void *to, size_t bytes, unsigned flags)
{
	for (size_t i = 0; i < bytes; i++)
		((uint8_t *)to)[i] = (uint8_t)hash_u64(0, ++draws);
	return (ssize_t)bytes;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	inputs_are_valid = getenv("KEEL_VALID_INPUTS");
	return setenv("CMOCKA_TEST_ABORT", "1", 1); /* there is no test to leave */
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
	struct keel_error err = { 0 };
	int rc;

	draws = 0;
	rc = require_cause(fuzz(span_of(data, bytes), &err), &err);
	REQUIRE(rc == KEEL_OK || !inputs_are_valid, "a valid input gave %s: %s: %s",
		keel_status_name(rc), err.path, err.message);
	return 0;
}

int require_cause(int rc, const struct keel_error *err)
{
	size_t len = rc < 0 ? strnlen(err->message, sizeof(err->message)) : 0;

	REQUIRE(rc == KEEL_OK || (err->code == rc && len && len < sizeof(err->message)),
		"%s came with the error of %s", keel_status_name(rc), keel_status_name(err->code));
	return rc;
}

void touch(struct span bytes)
{
	static void *(*volatile const search)(const void *, int, size_t) = memrchr;

	if (bytes.len)
		search(bytes.ptr, 0, bytes.len);
}
