/*
 * fuzz_accounts.c - fuzzes the parsers of /etc/passwd and /etc/group, and of a mode.
 *
 * The input is a name, a NUL, and the file to find it in. The name is also tried as a mode.
 */

#include "base/entry.h"
#include "fuzz/fuzz.h"
#include "jobs/common/account_file.h"
#include "jobs/edit/mode.h"

static void try_mode(const char *text)
{
	uint32_t file = 0, directory = MODE_ALL;

	ASSERT(mode_apply(text, false, 0, &file) == mode_apply(text, true, 027, &directory));
	ASSERT(file <= MODE_ALL && directory <= MODE_ALL);
}

int fuzz(struct span input, struct keel_error *err)
{
	const struct span name = span_of(input.ptr, span_find(input, 0));
	const struct span text = span_after(input, name.len + 1);
	struct account user, group;
	int rc;

	if (name.len < input.len)
		try_mode((const char *)name.ptr);
	rc = account_file_find(text, false, name, &group, err);
	if (account_file_find(text, true, name, &user, NULL) < 0)
		return rc;
	/* A user's line starts as a group's does. */
	ASSERT(rc == KEEL_OK && user.id <= ACCOUNT_MAX_ID && user.login_gid <= ACCOUNT_MAX_ID);
	return KEEL_OK;
}
