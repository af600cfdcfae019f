/*
 * file_ops.h - the file operations that commands use, in two implementations: system calls
 * (file_ops_syscall.c), and the open transaction (file_ops_tx.c). So each command is written once.
 *
 * An operation's error has no path, or one relative to the transaction's mount. The command
 * replaces that with set_error_path().
 */
#ifndef SHELL_FILE_OPS_H
#define SHELL_FILE_OPS_H

#include "shell/shell.h"

#define CHUNK_BYTES FILES_DATA_BYTES
#define DEFAULT_MODE UINT32_MAX

/* A path, with its mount and the operations to use on it. */
struct path_ref {
	const struct file_ops *ops;
	const struct shell *shell;
	const struct mount *mount; /* chosen from the path's text, without following symlinks */
	const char *path; /* as it was given */
	const char *inside; /* the part of `path` that is below `mount` */
};

struct output {
	const struct file_ops *ops;
	sys_handle file;
	struct keel_writer *writer;
	uint64_t offset;
};

typedef int chunk_fn(void *context, struct span chunk, struct keel_error *err);

struct file_ops {
	/* `target` is filled for a symlink. Inside a transaction none is followed. */
	int (*stat)(struct path_ref ref, bool follow, struct keel_stat *out,
		    char target[KEEL_TARGET_MAX + 1], struct keel_error *err);
	/* `visit` must not change the filesystem. */
	int (*list)(struct path_ref ref, keel_entry_fn *visit, void *context,
		    struct keel_error *err);
	int (*read)(struct path_ref ref, chunk_fn *take, void *context, struct keel_error *err);

	/*
	 * `mode` is for a new file. After the put() calls, pass their result to finish(), which
	 * returns it or its own failure.
	 */
	int (*start)(struct path_ref ref, uint32_t mode, bool append, struct output *out,
		     struct keel_error *err);
	chunk_fn *put;
	int (*finish)(struct output *output, int rc, struct keel_error *err);

	/* Create any entry but a regular file, with the kind, mode and device of `model`. */
	int (*make)(struct path_ref ref, const struct keel_stat *model, const char *target,
		    struct keel_error *err);
	int (*remove)(struct path_ref ref, uint32_t kind, struct keel_error *err);
	/* As rename(2). */
	int (*rename)(struct path_ref from, struct path_ref to, struct keel_error *err);
};

extern const struct file_ops file_ops_syscall, file_ops_tx;

/* While there is a transaction, only its own mount can be written. */
MUST_CHECK int path_ref_init(const struct shell *shell, const char *path, bool writing,
			     struct path_ref *out, struct keel_error *err);

/* If `rc` is a failure, make it name `path`. Returns `rc`. */
int set_error_path(int rc, const char *path, struct keel_error *err);

struct entry {
	char *name;
	struct keel_stat stat;
};

struct listing {
	VEC(struct entry) entries;
};

/* List `dir` sorted by name, including its mount points. Free `out` whatever the result. */
MUST_CHECK int list_sorted(struct path_ref dir, struct listing *out, struct keel_error *err);
void listing_free(struct listing *listing);

/* Whether `*path` starts with the components of `prefix`, which are then taken off it. */
bool path_take_prefix(struct span *path, const char *prefix);

/* The last component of `path`, without trailing slashes. */
struct span path_last_name(const char *path);

/* Cut the final slashes off any path but "/". Returns whether there were any. */
bool path_drop_slashes(char *path);

/* The path of `name` in `dir`. */
MUST_CHECK int path_join(const char *dir, struct span name, char out[SYS_PATH_BYTES + 1],
			 struct keel_error *err);

/* The one static buffer of CHUNK_BYTES. Finish with a chunk before reading the next. */
uint8_t *chunk_buffer(void);

#endif
