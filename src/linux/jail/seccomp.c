/*
 * seccomp.c - builds and loads the jail's two seccomp filters: an allow-list of system calls, made
 * with libseccomp, and for a writer a BPF program that bounds every pwrite() and fallocate().
 *
 * SECCOMP-1  No permitted call takes a path, names another process or makes a descriptor.
 * SECCOMP-2  No memory becomes executable, and no file is mapped.
 * SECCOMP-3  The image changes only by pwrite() or a punched hole, wholly inside the granted range.
 *            A writer that is granted more than the whole file may also truncate it.
 * SECCOMP-4  A call that is not permitted is never carried out. One with which libraries probe the
 *            system gets an error, and any other kills the process.
 */
#include "linux/jail/seccomp.h"

#include <asm/ioctls.h>
#include <asm/termbits.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "linux/sys/errno.h"

#define IS(n, value)                     \
	{                                \
		n, SCMP_CMP_EQ, value, 0 \
	}
#define IS_NOT(n, value)                 \
	{                                \
		n, SCMP_CMP_NE, value, 0 \
	}
#define MASKED(n, mask, value)                     \
	{                                          \
		n, SCMP_CMP_MASKED_EQ, mask, value \
	}

struct rule {
	int call;
	struct scmp_arg_cmp conditions[2]; /* an unused one has no `op` */
};

static const struct rule serving[] = {
	{ SCMP_SYS(recvfrom), { IS(0, HELPER_CHANNEL_FD) } },
	{ SCMP_SYS(sendto), { IS(0, HELPER_CHANNEL_FD), IS(4, 0) } },
	{ .call = SCMP_SYS(ppoll) },

	{ .call = SCMP_SYS(brk) },
	{ SCMP_SYS(mmap),
	  { MASKED(2, PROT_EXEC, 0), MASKED(3, MAP_ANONYMOUS | MAP_SHARED, MAP_ANONYMOUS) } },
	{ SCMP_SYS(mprotect), { MASKED(2, PROT_EXEC, 0) } },
	{ SCMP_SYS(madvise), { IS(2, MADV_DONTNEED) } },
	{ .call = SCMP_SYS(mremap) },
	{ .call = SCMP_SYS(munmap) },

	{ .call = SCMP_SYS(clock_gettime) },
	{ .call = SCMP_SYS(getrandom) },
	{ .call = SCMP_SYS(rt_sigprocmask) }, /* a getrandom() that uses the vDSO blocks signals */
	{ SCMP_SYS(futex), { IS(1, FUTEX_WAKE_PRIVATE) } }, /* ends every pthread_once() */
	{ .call = SCMP_SYS(restart_syscall) },
	{ .call = SCMP_SYS(exit_group) },
#if KEEL_SANITIZE
	{ .call = SCMP_SYS(madvise) },
	{ .call = SCMP_SYS(sigaltstack) },
#endif
};

static const struct rule reading[] = {
	{ SCMP_SYS(pread64), { IS(0, HELPER_IMAGE_FD) } },

	/* For libblkid. */
	{ SCMP_SYS(read), { IS(0, HELPER_IMAGE_FD) } },
	{ SCMP_SYS(lseek), { IS(0, HELPER_IMAGE_FD) } },
	{ SCMP_SYS(fadvise64), { IS(0, HELPER_IMAGE_FD) } },
};

static const struct rule reading_spool[] = {
	{ SCMP_SYS(pread64), { IS(0, HELPER_SPOOL_FD) } },
};

/* RLIMIT_FSIZE bounds it. */
static const struct rule writing_spool[] = {
	{ SCMP_SYS(pwrite64), { IS(0, HELPER_SPOOL_FD) } },
};

static const struct rule reading_spare[] = {
	{ SCMP_SYS(pread64), { IS(0, HELPER_SPARE_FD) } },
};

/* RLIMIT_FSIZE bounds it. */
static const struct rule writing_spare[] = {
	{ SCMP_SYS(pwritev), { IS(0, HELPER_SPARE_FD) } },
	{ SCMP_SYS(fdatasync), { IS(0, HELPER_SPARE_FD) } },
};

static const struct rule writing[] = {
	{ SCMP_SYS(pwrite64), { IS(0, HELPER_IMAGE_FD) } },
	{ SCMP_SYS(fallocate),
	  { IS(0, HELPER_IMAGE_FD), IS(1, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE) } },
	{ SCMP_SYS(fdatasync), { IS(0, HELPER_IMAGE_FD) } },
	{ SCMP_SYS(sync_file_range), { IS(0, HELPER_IMAGE_FD) } },
};

#define READS_ONLY(n) MASKED(n, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY)

/*
 * SECCOMP-4. Libraries ask such things at any time, and manage without an answer. Each group gets
 * the error that its callers expect from a system that withholds the answer.
 */
static const struct rule file_probes[] = {
	{ SCMP_SYS(open), { READS_ONLY(1) } },
	{ SCMP_SYS(openat), { READS_ONLY(2) } },
	{ .call = SCMP_SYS(stat) },
	{ .call = SCMP_SYS(lstat) },
	{ .call = SCMP_SYS(fstat) },
	{ .call = SCMP_SYS(newfstatat) },
	{ .call = SCMP_SYS(statx) },
	{ .call = SCMP_SYS(statfs) },
	{ .call = SCMP_SYS(fstatfs) },
	{ .call = SCMP_SYS(access) },
	{ .call = SCMP_SYS(faccessat) },
	{ .call = SCMP_SYS(faccessat2) },
	{ .call = SCMP_SYS(readlink) },
	{ .call = SCMP_SYS(readlinkat) },
	{ .call = SCMP_SYS(getcwd) },
	{ SCMP_SYS(ioctl), { IS(1, TCGETS) } }, /* isatty() */
#ifdef TCGETS2
	{ SCMP_SYS(ioctl), { IS(1, TCGETS2) } }, /* the same, from glibc 2.42 */
#endif
};

static const struct rule system_probes[] = {
	{ .call = SCMP_SYS(openat2) }, /* its flags are out of a filter's sight */
	{ .call = SCMP_SYS(sysinfo) },
	{ .call = SCMP_SYS(uname) },
	{ .call = SCMP_SYS(sched_getaffinity) },
	{ .call = SCMP_SYS(getcpu) },
	{ .call = SCMP_SYS(get_mempolicy) },
	{ .call = SCMP_SYS(getrusage) },
	{ .call = SCMP_SYS(getrlimit) },
	{ SCMP_SYS(prlimit64), { IS(2, 0) } }, /* with no new limit */
	{ .call = SCMP_SYS(clock_getres) },
	{ .call = SCMP_SYS(gettimeofday) },
	{ .call = SCMP_SYS(getpid) },
	{ .call = SCMP_SYS(gettid) },
	{ .call = SCMP_SYS(getuid) },
	{ .call = SCMP_SYS(geteuid) },
	{ .call = SCMP_SYS(getgid) },
	{ .call = SCMP_SYS(getegid) },
#ifdef SYS_riscv_hwprobe
	{ .call = SYS_riscv_hwprobe },
#endif
};

/* Linux 5.17 and 6.4, and so newer than some headers. */
enum { OPTION_SET_VMA = 0x53564d41, OPTION_GET_AUXV = 0x41555856 };

static const struct rule unknown_options[] = {
#if !KEEL_SANITIZE
	{ SCMP_SYS(madvise), { IS_NOT(2, MADV_DONTNEED) } }, /* malloc() asks for huge pages */
#endif
	{ SCMP_SYS(prctl), { IS(0, OPTION_SET_VMA) } }, /* and may name its mappings */
	{ SCMP_SYS(prctl), { IS(0, OPTION_GET_AUXV) } },
	{ SCMP_SYS(prctl), { IS(0, PR_GET_DUMPABLE) } },
};

/* Where the halves of an argument are in struct seccomp_data. */
#define HALF(n, upper)                            \
	(offsetof(struct seccomp_data, args[n]) + \
	 ((upper) == (BYTE_ORDER == LITTLE_ENDIAN) ? 4 : 0))
#define LOAD(at) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, at)

/* Instruction `at` goes to one of two others, by how the accumulator compares. */
#define BRANCH(at, test, value, yes, no) \
	[at] = BPF_JUMP(BPF_JMP | (test), value, (yes) - (at)-1, (no) - (at)-1)

/*
 * SECCOMP-3: start <= offset, and offset + count <= end. libseccomp cannot add two arguments,
 * so this is a filter of its own, in words of 32 bits. The other checks the architecture. Both
 * calls have the offset and the count in arguments 2 and 3, but in opposite orders.
 */
static int load_range(const struct helper_grant *grant, struct keel_error *err)
{
	enum { WRITE = 3, PUNCH = 7, OFFSET_READY = 10, ABOVE_START = 14 };
	enum { NO_CARRY = 30, SUM_READY = 31, ALLOW = 35, KILL = 36 };
	enum { SUM_LOW, SUM_HIGH }; /* in the filter's memory */
	const uint32_t start_high = (uint32_t)(grant->write_start >> 32);
	const uint32_t end_high = (uint32_t)(grant->write_end >> 32);
	struct sock_filter code[] = {
		LOAD(offsetof(struct seccomp_data, nr)),
		BRANCH(1, BPF_JEQ, SYS_pwrite64, WRITE, 2),
		BRANCH(2, BPF_JEQ, SYS_fallocate, PUNCH, ALLOW),

		/* The offset's lower half goes to X, and its upper half to the accumulator. */
		[WRITE] = LOAD(HALF(3, false)),
		BPF_STMT(BPF_MISC | BPF_TAX, 0),
		LOAD(HALF(3, true)),
		BPF_STMT(BPF_JMP | BPF_JA, OFFSET_READY - PUNCH),
		[PUNCH] = LOAD(HALF(2, false)),
		BPF_STMT(BPF_MISC | BPF_TAX, 0),
		LOAD(HALF(2, true)),

		BRANCH(OFFSET_READY, BPF_JGT, start_high, ABOVE_START, 11),
		BRANCH(11, BPF_JEQ, start_high, 12, KILL),
		BPF_STMT(BPF_MISC | BPF_TXA, 0),
		BRANCH(13, BPF_JGE, (uint32_t)grant->write_start, ABOVE_START, KILL),

		/* Neither may be negative, so their sum cannot wrap. */
		[ABOVE_START] = LOAD(HALF(2, true)),
		BRANCH(15, BPF_JGT, INT32_MAX, KILL, 16),
		BPF_STMT(BPF_MISC | BPF_TAX, 0),
		LOAD(HALF(3, true)),
		BRANCH(18, BPF_JGT, INT32_MAX, KILL, 19),
		BPF_STMT(BPF_ALU | BPF_ADD | BPF_X, 0),
		BPF_STMT(BPF_ST, SUM_HIGH),

		LOAD(HALF(2, false)),
		BPF_STMT(BPF_MISC | BPF_TAX, 0),
		LOAD(HALF(3, false)),
		BPF_STMT(BPF_ALU | BPF_ADD | BPF_X, 0),
		BPF_STMT(BPF_ST, SUM_LOW),
		BRANCH(26, BPF_JGE | BPF_X, 0, NO_CARRY, 27),
		BPF_STMT(BPF_LD | BPF_MEM, SUM_HIGH),
		BPF_STMT(BPF_ALU | BPF_ADD | BPF_K, 1),
		BPF_STMT(BPF_JMP | BPF_JA, SUM_READY - NO_CARRY),
		[NO_CARRY] = BPF_STMT(BPF_LD | BPF_MEM, SUM_HIGH),

		BRANCH(SUM_READY, BPF_JGT, end_high, KILL, 32),
		BRANCH(32, BPF_JEQ, end_high, 33, ALLOW),
		BPF_STMT(BPF_LD | BPF_MEM, SUM_LOW),
		BRANCH(34, BPF_JGT, (uint32_t)grant->write_end, KILL, ALLOW),

		[ALLOW] = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		[KILL] = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};
	struct sock_fprog program = { ARRAY_LEN(code), code };

	if (prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &program, 0L, 0L) < 0)
		return fail_errno(err, errno, "loading a seccomp filter");
	return KEEL_OK;
}

/* These return 0 or a negated errno, as libseccomp does. */
static int add_rules(scmp_filter_ctx filter, uint32_t action, const struct rule *rules,
		     size_t count)
{
	for (const struct rule *rule = rules; rule < rules + count; rule++) {
		unsigned conditions = rule->conditions[1].op ? 2 : rule->conditions[0].op != 0;

		TRY(seccomp_rule_add_array(filter, action, rule->call, conditions,
					   rule->conditions));
	}
	return 0;
}

#define ADD_RULES(filter, action, rules) add_rules(filter, action, rules, ARRAY_LEN(rules))

static int load_rules(scmp_filter_ctx filter, const struct helper_grant *grant)
{
	enum { BINARY_TREE = 2 };

	TRY(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS));
	TRY(seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1));
	/* Linux runs a new filter on every call's number, so a tree loads sooner than a list. */
	TRY(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, BINARY_TREE));
	TRY(ADD_RULES(filter, SCMP_ACT_ERRNO(EACCES), file_probes));
	TRY(ADD_RULES(filter, SCMP_ACT_ERRNO(ENOSYS), system_probes));
	TRY(ADD_RULES(filter, SCMP_ACT_ERRNO(EINVAL), unknown_options));
	TRY(ADD_RULES(filter, SCMP_ACT_ALLOW, serving));
	if (!grant->overlay_bytes)
		TRY(ADD_RULES(filter, SCMP_ACT_ALLOW, reading));
	if (grant->reads_spool)
		TRY(ADD_RULES(filter, SCMP_ACT_ALLOW, reading_spool));
	if (grant->wrapping.spool_bytes)
		TRY(ADD_RULES(filter, SCMP_ACT_ALLOW, writing_spool));
	if (grant_allows_writing(grant))
		TRY(ADD_RULES(filter, SCMP_ACT_ALLOW, writing));
	if (grant->may_truncate)
		TRY(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(ftruncate), 2,
				     SCMP_A0(SCMP_CMP_EQ, HELPER_IMAGE_FD, 0),
				     SCMP_A1(SCMP_CMP_LE, grant->write_end, 0)));
	if (grant->spare)
		TRY(ADD_RULES(filter, SCMP_ACT_ALLOW, reading_spare));
	if (grant->spare && grant_allows_writing(grant))
		TRY(ADD_RULES(filter, SCMP_ACT_ALLOW, writing_spare));
	return seccomp_load(filter);
}

int jail_load_seccomp(const struct helper_grant *grant, struct keel_error *err)
{
	scmp_filter_ctx filter;
	int rc;

	/* A 32-bit system splits an offset between two arguments, and has other calls. */
	if (sizeof(long) < sizeof(uint64_t))
		return FAIL(err, KEEL_ENOTSUP, "it needs a 64-bit system");
	if (grant_allows_writing(grant))
		TRY(load_range(grant, err));
	filter = seccomp_init(SCMP_ACT_KILL_PROCESS);
	if (!filter)
		return FAIL(err, KEEL_ENOTSUP, "seccomp filters are not available");
	rc = load_rules(filter, grant);
	seccomp_release(filter);
	return rc < 0 ? fail_errno(err, -rc, "loading a seccomp filter") : KEEL_OK;
}
