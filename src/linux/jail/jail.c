/*
 * jail.c - builds the jail in four steps: PR_SET_NO_NEW_PRIVS, setrlimit(), dropping every
 * capability with capset(), and the seccomp filters. The filters come last, because they forbid the
 * other calls.
 */
#include "linux/jail/jail.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "linux/jail/seccomp.h"
#include "linux/sys/errno.h"

/* ASan reserves terabytes of address space. */
#define MEMORY_BYTES(more) (KEEL_SANITIZE ? RLIM_INFINITY : ((rlim_t)1 << 30) + (more))

/*
 * When a pipe loses its last writer, an O_ASYNC reader gets the signal that it chose.
 * PR_SET_PDEATHSIG would not do: it fires when the thread that spawned us ends.
 */
int jail_die_with_client(struct keel_error *err)
{
	struct pollfd lifeline = { .fd = HELPER_LIFELINE_FD, .events = POLLIN };

	if (fcntl(lifeline.fd, F_SETOWN, getpid()) < 0 ||
	    fcntl(lifeline.fd, F_SETSIG, SIGKILL) < 0 || fcntl(lifeline.fd, F_SETFL, O_ASYNC) < 0)
		return fail_errno(err, errno, "watching the client");
	return poll(&lifeline, 1, 0) == 0 ? KEEL_OK : FAIL(err, KEEL_EIO, "the client has gone");
}

static int lower_limit(unsigned resource, rlim_t most)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) < 0)
		return -1;
	limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_cur, most);
	return setrlimit(resource, &limit);
}

/* This bounds the spool and the spare file. A seccomp filter bounds writes to the image. */
static uint64_t largest_file_bytes(const struct helper_grant *grant)
{
	if (!grant_allows_writing(grant))
		return grant->wrapping.spool_bytes;
	return MAX(grant->write_end, grant->spare ? SPARE_MAX_BYTES : 0);
}

static int set_limits(const struct helper_grant *grant, struct keel_error *err)
{
	const struct {
		unsigned resource;
		rlim_t most;
	} limits[] = {
		{ RLIMIT_AS, MEMORY_BYTES(grant->overlay_bytes) },
		{ RLIMIT_FSIZE, largest_file_bytes(grant) },
		{ RLIMIT_NOFILE, 1 }, /* poll() takes no more descriptors than this */
		{ RLIMIT_NPROC, 0 },
		{ RLIMIT_CORE, 0 },
		{ RLIMIT_MEMLOCK, 0 },
	};

	for (size_t i = 0; i < ARRAY_LEN(limits); i++)
		if (lower_limit(limits[i].resource, limits[i].most) < 0)
			return fail_errno(err, errno, "setting resource limits");
	/* The limit does not stop a core that is piped to a handler, which runs as root. */
	if (prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L) < 0)
		return fail_errno(err, errno, "forbidding core dumps");
	return KEEL_OK;
}

/*
 * Emptying the bounding set needs privilege, and may fail. That is harmless, since under
 * no_new_privs nothing can gain a capability from it.
 */
static int drop_capabilities(struct keel_error *err)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
	long capability = 0;

	while (prctl(PR_CAPBSET_DROP, capability, 0L, 0L, 0L) == 0)
		capability++;
	if (syscall(SYS_capset, &header, none) < 0)
		return fail_errno(err, errno, "dropping capabilities");
	return KEEL_OK;
}

int jail_enter(const struct helper_grant *grant, uint32_t *in_force, struct keel_error *err)
{
	if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0)
		return fail_errno(err, errno, "setting no_new_privs");
	*in_force |= KEEL_JAIL_NO_NEW_PRIVS;
	TRY(set_limits(grant, err));
	*in_force |= KEEL_JAIL_LIMITS;
	TRY(drop_capabilities(err));
	*in_force |= KEEL_JAIL_NO_CAPABILITIES;
	TRY(jail_load_seccomp(grant, err));
	*in_force |= KEEL_JAIL_SECCOMP;
	return KEEL_OK;
}
