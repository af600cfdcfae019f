/*
 * shell.h - the state and commands of the shell, the first program that the kernel starts. It holds
 * every capability, and gives a program only those that `run` is told to grant.
 *
 * A command returns a status and prints no failure. Paths are taken from "/".
 */
#ifndef SHELL_SHELL_H
#define SHELL_SHELL_H

#include <keel/tx.h>

#include "base/vec.h"
#include "runtime/files.h"

enum { MOUNT_ROOT, MOUNT_DATA, SHELL_MOUNTS };

#define SHELL_FLAG(letter) (1U << ((letter) - 'a'))

struct mount {
	const char *path;
	sys_handle handle; /* 0 if there is no such mount */
};

/* A program that `run` started. `grants` are the parents of its capabilities, for `revoke`. */
struct job {
	uint64_t id; /* 0 in a free slot */
	struct sys_grant grants[SYS_GRANTS];
	size_t grant_count;
};

struct shell {
	sys_handle console, system, root;
	struct mount mounts[SHELL_MOUNTS]; /* a mount comes after the one that it is mounted on */
	struct job jobs[SYS_PROCESSES];
	bool interactive, failed, exiting;

	/* Between `begin` and its end. Once a change has failed, `tx` is NULL. */
	bool in_transaction;
	const struct mount *tx_mount;
	struct keel_tx *tx;
	bool tx_forbids_sync; /* nothing of `tx` may reach the disk before its commit */
};

struct arguments {
	char **at;
	size_t count;
	uint32_t flags; /* SHELL_FLAG() of each that was given */
};

typedef int command_fn(struct shell *shell, struct arguments args, struct keel_error *err);

/* cmd_browse.c */
command_fn command_mount, command_ls, command_cat, command_stat, command_crc32;
/* cmd_write.c */
command_fn command_write, command_mkdir, command_sync;
/* cmd_remove.c */
command_fn command_rm;
/* cmd_copy.c */
command_fn command_cp, command_mv;
/* cmd_transaction.c */
command_fn command_begin, command_commit, command_abort;
/* cmd_process.c */
command_fn command_ps, command_caps, command_audit, command_kill;
/* cmd_run.c */
command_fn command_run, command_wait, command_revoke;

void mounts_print(const struct shell *shell, enum sys_stream stream);
/* Fails with the error of the first mount that has a disk but no working server. */
MUST_CHECK int mounts_check(const struct shell *shell, struct keel_error *err);

/* Recover any transaction that a crash left on a mount, and print what was done. */
MUST_CHECK int mount_recover(const struct mount *mount, struct keel_error *err);

/* Discard the changes so far, so that only `abort`, or a `commit` that fails, can follow. */
void transaction_discard(struct shell *shell);

/* Find a process's ID from `word`: a number, or a name that exactly one process has. */
MUST_CHECK int process_named(const struct shell *shell, const char *word, uint64_t *out,
			     struct keel_error *err);

/* Rights are spelled with these, from the lowest bit up. */
#define RIGHT_LETTERS "rwcsk"

#endif
