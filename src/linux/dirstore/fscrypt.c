/*
 * fscrypt.c - reads and sets a directory's fscrypt policy with the FS_IOC_*_ENCRYPTION_* ioctls,
 * and checks that its key is loaded.
 *
 * Linux lets a file, directory or symlink be renamed into an encrypted directory only if it has the
 * same policy. An inode gets its policy once, from the directory in which it is created.
 */
#include <fcntl.h>
#include <linux/fscrypt.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/text.h"
#include "linux/dirstore/internal.h"

_Static_assert(sizeof(struct fscrypt_policy_v2) <= STORE_POLICY_BYTES, "a policy must fit");

/* The key of a version 1 policy may also be in one of our keyrings, under either of two names. */
static bool keyring_has_key(const struct dirstore *ds, const struct fscrypt_policy_v1 *policy)
{
	const char *const prefixes[] = { "fscrypt", ds->fs.name };

	for (size_t i = 0; i < ARRAY_LEN(prefixes); i++) {
		char name[sizeof(ds->fs.name) + 2 * sizeof(policy->master_key_descriptor) + 2];
		size_t len = text_format(name, sizeof(name), "%s:", prefixes[i]);

		for (size_t j = 0; j < sizeof(policy->master_key_descriptor); j++)
			len += text_format(name + len, sizeof(name) - len, "%02x",
					   policy->master_key_descriptor[j]);
		/* If we may not ask, creating an entry will tell. */
		if (syscall(SYS_request_key, "logon", name, NULL, 0) >= 0 ||
		    errno_may_be_filtered(errno))
			return true;
	}
	return false;
}

static int check_key(const struct dirstore *ds, int dir,
		     const struct fscrypt_get_policy_ex_arg *found, struct store_domain *domain,
		     struct keel_error *err)
{
	const bool v1 = found->policy.version == FSCRYPT_POLICY_V1;
	struct fscrypt_get_key_status_arg key = { 0 };

	key.key_spec.type =
		v1 ? FSCRYPT_KEY_SPEC_TYPE_DESCRIPTOR : FSCRYPT_KEY_SPEC_TYPE_IDENTIFIER;
	if (v1)
		mem_copy(key.key_spec.u.descriptor, found->policy.v1.master_key_descriptor,
			 FSCRYPT_KEY_DESCRIPTOR_SIZE);
	else
		mem_copy(key.key_spec.u.identifier, found->policy.v2.master_key_identifier,
			 FSCRYPT_KEY_IDENTIFIER_SIZE);
	TRY(check_call(ioctl(dir, FS_IOC_GET_ENCRYPTION_KEY_STATUS, &key), err));
	if (key.status != FSCRYPT_KEY_STATUS_PRESENT &&
	    !(v1 && keyring_has_key(ds, &found->policy.v1)))
		return FAIL(err, KEEL_EACCES,
			    "is encrypted, and its key is not loaded; unlock it first");
	domain->can_encrypt = v1 || ds->store.privileged ||
			      key.status_flags & FSCRYPT_KEY_STATUS_FLAG_ADDED_BY_SELF;
	return KEEL_OK;
}

/* A policy is read through an open directory. One that we may not read only says if it has one. */
static int check_unencrypted(int dir, struct keel_error *err)
{
	struct mount_identity mount;
	struct statx stat;

	TRY(check_call(mount_stat(dir, NULL, true, &stat, &mount), err));
	if (stat.stx_attributes & STATX_ATTR_ENCRYPTED)
		return FAIL(err, KEEL_EACCES,
			    "is encrypted, and its policy cannot be read: permission denied");
	return KEEL_OK;
}

int dir_get_policy(const struct dirstore *ds, store_handle dir, struct store_domain *domain,
		   struct keel_error *err)
{
	struct fscrypt_get_policy_ex_arg found = { .policy_size = sizeof(found.policy) };

	if (dir & HANDLE_OPATH)
		return check_unencrypted(handle_fd(dir), err);
	/* It has no policy, or the filesystem has no encryption. */
	if (ioctl(handle_fd(dir), FS_IOC_GET_ENCRYPTION_POLICY_EX, &found) < 0)
		return KEEL_OK;
	domain->encrypted = true;
	mem_copy(domain->policy, &found.policy, (size_t)found.policy_size);
	return check_key(ds, handle_fd(dir), &found, domain, err);
}

int dir_set_policy(int dir, const struct store_domain *domain, struct keel_error *err)
{
	if (ioctl(dir, FS_IOC_SET_ENCRYPTION_POLICY, domain->policy) < 0)
		return fail_errno(err, errno, "cannot be given its directory's encryption policy");
	return KEEL_OK;
}
