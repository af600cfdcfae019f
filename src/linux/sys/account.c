/* account.c - wraps getpwnam_r() and getgrnam_r(). */
#include "linux/sys/account.h"

#include <grp.h>
#include <pwd.h>

#include "linux/sys/errno.h"
#include "linux/sys/runtime.h"

/* A group's record lists all of its members. Pages that stay unused cost nothing. */
#define RECORD_BYTES ((size_t)4 << 20)

int account_find(bool is_user, const char *name, struct account *out, struct keel_error *err)
{
	char *record = heap_alloc(HOST_HEAP, RECORD_BYTES);
	struct passwd user, *found_user = NULL;
	struct group group, *found_group = NULL;
	int errnum;

	if (!record)
		return FAIL_MEMORY(err);
	errnum = is_user ? getpwnam_r(name, &user, record, RECORD_BYTES, &found_user)
			 : getgrnam_r(name, &group, record, RECORD_BYTES, &found_group);
	heap_free(HOST_HEAP, record);
	if (errnum)
		return fail_errno(err, errnum,
				  is_user ? "looking up a user" : "looking up a group");
	if (!found_user && !found_group)
		return FAIL(err, KEEL_ENOENT, "this machine has no %s '%s'", account_kind(is_user),
			    name);
	*out = found_user ? (struct account){ user.pw_uid, user.pw_gid }
			  : (struct account){ .id = group.gr_gid };
	return KEEL_OK;
}
