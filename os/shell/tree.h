/*
 * tree.h - what the commands do to files: straight to the mounts, or into the transaction.
 *
 * A failure names no path, or one inside the transaction's mount; tree_error_path() names ours.
 */
#ifndef SHELL_TREE_H
#define SHELL_TREE_H

#include "shell/shell.h"

#define TREE_CHUNK_BYTES FILES_DATA_BYTES
#define TREE_USUAL_MODE UINT32_MAX

/* A path, and the way to it. */
struct place {
	const struct tree_ops *ops;
	const struct shell *shell;
	const struct mount *mount; /* as far as the path's spelling tells */
	const char *path; /* as it was given */
	const char *inside; /* the end of it, which lies in `mount` */
};

struct output {
	const struct tree_ops *ops;
	sys_handle file;
	struct keel_writer *writer;
	uint64_t offset;
};

typedef int chunk_fn(void *context, struct span chunk, struct keel_error *err);

struct tree_ops {
	/* `target` is filled for a symlink. Inside a transaction none is followed. */
	int (*stat)(struct place place, bool follow, struct keel_stat *out,
		    char target[KEEL_TARGET_MAX + 1], struct keel_error *err);
	/* `visit` changes nothing. */
	int (*list)(struct place place, keel_entry_fn *visit, void *context,
		    struct keel_error *err);
	int (*read)(struct place place, chunk_fn *take, void *context, struct keel_error *err);

	/* `mode` is for a new file. Then finish() is given the outcome, and returns it. */
	int (*start)(struct place place, uint32_t mode, bool append, struct output *out,
		     struct keel_error *err);
	chunk_fn *put;
	int (*finish)(struct output *output, int rc, struct keel_error *err);

	/* Anything but a regular file, with the kind, mode and device of `model`. */
	int (*make)(struct place place, const struct keel_stat *model, const char *target,
		    struct keel_error *err);
	int (*remove)(struct place place, uint32_t kind, struct keel_error *err);
	/* As rename(2). */
	int (*rename)(struct place from, struct place to, struct keel_error *err);
};

extern const struct tree_ops tree_direct, tree_staged;

/* While there is a transaction, only its own mount can be written. */
MUST_CHECK int tree_place(const struct shell *shell, const char *path, bool writing,
			  struct place *out, struct keel_error *err);

/* If `rc` is a failure, make it name `path`. Returns `rc`. */
int tree_error_path(int rc, const char *path, struct keel_error *err);

struct entry {
	char *name;
	struct keel_stat stat;
};

struct listing {
	VEC(struct entry) entries;
};

/* In byte order, with the mounts on the directory. Free `out` whatever the result. */
MUST_CHECK int tree_list(struct place dir, struct listing *out, struct keel_error *err);
void listing_free(struct listing *listing);

/* Whether `*path` starts with the components of `prefix`, which are then taken off it. */
bool path_take_prefix(struct span *path, const char *prefix);

/* Without any slashes after it. */
struct span path_last_name(const char *path);

/* Cut the final slashes off any path but "/". Returns whether there were any. */
bool path_drop_slashes(char *path);

/* The path of `name` in `dir`. */
MUST_CHECK int tree_join(const char *dir, struct span name, char out[SYS_PATH_BYTES + 1],
			 struct keel_error *err);

/* Memory for one chunk, which is read and used before the next. */
uint8_t *tree_chunk(void);

#endif
