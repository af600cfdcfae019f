/*
 * apply.c - keel_apply(): decodes a JSON change set, checks its preconditions, and stages its
 * operations in order in one transaction. docs/change-sets.md describes the format.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/apply/change_set.h"
#include "jobs/common/job_space.h"
#include "jobs/common/read_whole.h"
#include "jobs/common/spellings.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"
#include "linux/sys/inode.h"
#include "linux/sys/open_beneath.h"
#include "linux/sys/runtime.h"
#include "linux/sys/settle_mtime.h"
#include "tx/engine.h"
#include "tx/stage/tx.h"

struct job {
	const struct keel_apply_options *options;
	struct change_set set;
	struct job_tx job_tx;
	struct keel_tx *tx;
	struct keel_apply_result *result;
	struct spellings written;
};

static int open_source(const struct job *job, const char *name, int *fd, struct stat *st,
		       struct keel_error *err)
{
	const char *source_dir = job->options->source_dir;
	bool confined = !(job->options->flags & KEEL_APPLY_ANY_SOURCE);
	const int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
	CLEANUP(fd_drop) int dir = -1;

	if (!source_dir)
		return FAIL(err, KEEL_EREFUSED, "the caller gave no directory to read from");
	dir = open(source_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (dir < 0)
		return fail_errno(err, errno, source_dir);
	*fd = confined ? open_beneath(dir, name, flags) : openat(dir, name, flags);
	if (*fd < 0 && errno == EXDEV)
		return FAIL_REASON(err, KEEL_EREFUSED, KEEL_REASON_SOURCE_OUTSIDE,
				   "it is absolute, or leaves the change set's directory");
	if (*fd < 0 || fstat(*fd, st) < 0)
		return fail_errno(err, errno, NULL);
	return S_ISREG(st->st_mode) ? KEEL_OK : FAIL(err, KEEL_EFILETYPE, "not a regular file");
}

static int copy_source(struct job *job, const struct op *op, const char *path,
		       struct keel_error *err)
{
	CLEANUP(fd_drop) int fd = -1;
	struct stat before = { 0 }, after;
	const struct fs_traits *traits = &job->tx->root.store->traits;
	uint64_t free_bytes;
	off_t stored_bytes;
	int rc = open_source(job, op->from_file, &fd, &before, err);

	if (rc < 0) {
		error_prefix(err, "from_file '%s'", op->from_file);
		return rc;
	}
	TRY(fs_check_size(traits, (uint64_t)before.st_size, err));
	TRY(keel_tx_space(job->tx, &free_bytes, err));
	stored_bytes = before.st_size;
	if (fs_has(traits, FS_TRAIT_HOLES) && inode_has_holes(fd)) {
		stored_bytes = MIN(stored_bytes, before.st_blocks * S_BLKSIZE);
		job_tx_need_roughly(&job->job_tx, (uint64_t)stored_bytes);
	} else {
		job_tx_need(&job->job_tx, (uint64_t)stored_bytes);
	}
	if ((uint64_t)stored_bytes > free_bytes && job_space_is_fixed(&job->job_tx))
		return FAIL(err, KEEL_ENOSPC, "'%s' is larger than the %" PRIu64 " bytes free",
			    op->from_file, free_bytes);
	settle_mtime(fd);
	TRY(keel_tx_write_fd(job->tx, path, fd, &op->attrs, err));
	if (fstat(fd, &after) < 0)
		return fail_errno(err, errno, op->from_file);
	if (after.st_size != before.st_size ||
	    mem_compare(&after.st_ctim, &before.st_ctim, sizeof(after.st_ctim)) != 0)
		return FAIL(err, KEEL_ECONFLICT, "'%s' changed while it was read", op->from_file);
	return KEEL_OK;
}

static int load_source(const struct job *job, const char *name, struct buf *out,
		       struct keel_error *err)
{
	CLEANUP(fd_drop) int fd = -1;
	uint8_t chunk[16 << 10];
	struct stat st;
	ssize_t got;

	TRY(open_source(job, name, &fd, &st, err));
	while ((got = read(fd, chunk, sizeof(chunk))) > 0)
		buf_put(out, span_of(chunk, (size_t)got));
	return got < 0 ? fail_errno(err, errno, name) : KEEL_OK;
}

/* The length of the start of `path` that names the entry `top`; 0 if it is not within that. */
static size_t prefix_naming(const struct job *job, const char *path, const char *top)
{
	size_t len = strcspn(path, "/");

	for (const char *slash = top; (slash = strchr(slash, '/')) && path[len]; slash++)
		len += 1 + strcspn(path + len + 1, "/");
	return fs_names_equal(&job->tx->root.store->traits, span_of(path, len), span_str(top)) ? len
											       : 0;
}

/*
 * Find the earlier operation that last wrote the file at `op->path`, following renames and links
 * backwards. NULL if none did.
 */
static const struct op *find_last_writer(const struct job *job, const struct op *op)
{
	char path[2 * PATH_MAX];

	stpcpy(path, op->path);
	while (op-- > job->set.ops.at) {
		size_t len = op->verb == OP_RENAME ? prefix_naming(job, path, op->other) : 0;

		if (len) {
			if (strlen(path) >= PATH_MAX)
				return NULL;
			mem_move(path + strlen(op->path), path + len, strlen(path + len) + 1);
			mem_copy(path, op->path, strlen(op->path));
		} else if (!fs_names_equal(&job->tx->root.store->traits, span_str(path),
					   span_str(op->path))) {
			continue;
		} else if (op->verb == OP_LINK) {
			stpcpy(path, op->other);
		} else if (op->verb == OP_WRITE || op->verb == OP_REPLACE) {
			return op;
		}
	}
	return NULL;
}

/*
 * Read the file. A dry run stages no data, so there the contents of a file that the set has written
 * come from the operation that wrote it.
 */
static int load(struct job *job, const struct op *op, const char *path, struct buf *out,
		struct keel_error *err)
{
	const struct op *writer;
	struct keel_stat stat;
	int rc;

	TRY(keel_tx_stat(job->tx, path, &stat, err));
	rc = read_whole(&job->job_tx, path, stat.kind == KEEL_FILE ? stat.size_bytes : 0, out, err);
	if (rc == KEEL_OK || stat.kind != KEEL_FILE ||
	    !job_tx_has(&job->job_tx, KEEL_SYNC_DRY_RUN) || !(writer = find_last_writer(job, op)))
		return rc;
	buf_reset(out);
	if (writer->from_file)
		TRY(load_source(job, writer->from_file, out, err));
	else
		buf_put(out, writer->verb == OP_REPLACE ? writer->replaced : writer->content);
	return out->failed ? FAIL_MEMORY(err) : KEEL_OK;
}

/* Count the matches, which do not overlap. Unless `out` is NULL, write the new text there. */
static uint64_t substitute(const struct op *op, struct span rest, struct buf *out)
{
	const uint8_t *match;
	uint64_t count = 0;
	struct span kept = { 0 };

	while (rest.len && (match = memmem(rest.ptr, rest.len, op->find.ptr, op->find.len))) {
		span_take(&rest, (size_t)(match - rest.ptr) + op->find.len, &kept);
		count++;
		if (out) {
			buf_put(out, span_of(kept.ptr, (size_t)(match - kept.ptr)));
			buf_put(out, op->content);
		}
	}
	if (out)
		buf_put(out, rest);
	return count;
}

static int replace(struct job *job, struct op *op, const char *path, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf old = buf_on(HOST_HEAP);
	CLEANUP(buf_free) struct buf new = buf_on(HOST_HEAP);
	uint64_t count;

	TRY(load(job, op, path, &old, err));
	count = substitute(op, buf_span(&old), NULL);
	if (count != op->count) {
		error_set(err, KEEL_EMISMATCH, "\"find\" has %" PRIu64 " matches, not %" PRIu64,
			  count, op->count);
		if (!count && old.len && span_find(op->find, '\n') < op->find.len &&
		    memmem(old.ptr, old.len, "\r\n", 2))
			error_append(err, "; the file's lines end in \\r\\n");
		return KEEL_EMISMATCH;
	}
	substitute(op, buf_span(&old), &new);
	if (new.failed)
		return FAIL_MEMORY(err);
	if (job_tx_has(&job->job_tx, KEEL_SYNC_DRY_RUN)) {
		op->replaced = span_of(arena_copy(&job->set.arena, buf_span(&new)), new.len);
		if (!op->replaced.ptr)
			return FAIL_MEMORY(err);
	}
	job_tx_need(&job->job_tx, new.len);
	return keel_tx_write(job->tx, path, new.ptr, new.len, NULL, err);
}

static int ensure_directory(struct job *job, const char *path, const struct keel_attrs *attrs,
			    struct keel_error *err)
{
	struct keel_tx *tx = job->tx;
	struct keel_stat stat;
	int rc = keel_tx_stat(tx, path, &stat, err);

	if (rc == KEEL_ENOENT) {
		job_tx_need(&job->job_tx, 1);
		return keel_tx_mkdir(tx, path, attrs, err);
	}
	TRY(rc);
	if (stat.kind != KEEL_DIRECTORY)
		return error_at(err,
				FAIL(err, KEEL_ENOTDIR, "a %s is in the way of the directory",
				     keel_kind_name(stat.kind)),
				path);
	return attrs && attrs->mask ? keel_tx_set_attrs(tx, path, attrs, NULL, err) : KEEL_OK;
}

static int make_directories(struct job *job, const struct op *op, struct keel_error *err)
{
	struct tx_path path;

	for (const char *slash = op->path; (slash = strchr(slash, '/')); slash++) {
		job_tx_path(&job->job_tx, span_of(op->path, (size_t)(slash - op->path)), &path);
		TRY(ensure_directory(job, path.text, NULL, err));
	}
	job_tx_path(&job->job_tx, span_str(op->path), &path);
	return ensure_directory(job, path.text, &op->attrs, err);
}

/* Refuse an entry of the wrong kind, and note one that is about to leave its hard links. */
static int check_target(struct job *job, const struct op *op, const char *path,
			struct keel_error *err)
{
	bool rewrites = op->verb == OP_WRITE || op->verb == OP_REPLACE;
	bool refuses_symlink = rewrites || op->verb == OP_CHMOD;
	struct keel_tx *tx = job->tx;
	char target[KEEL_TARGET_MAX + 1];
	struct keel_stat stat;

	/* If the stat fails, leave it to the operation itself to report why. */
	if ((!refuses_symlink && !op->wants_directory) || keel_tx_stat(tx, path, &stat, NULL) < 0)
		return KEEL_OK;
	if (op->wants_directory && stat.kind != KEEL_DIRECTORY)
		return FAIL(err, KEEL_ENOTDIR, "it is a %s, and a last slash is for a directory",
			    keel_kind_name(stat.kind));
	if (rewrites && stat.links > 1)
		parted_links_add(&job->job_tx.parted, path);
	if (stat.kind != KEEL_SYMLINK)
		return KEEL_OK;
	TRY(keel_tx_readlink(tx, path, target, err));
	return FAIL(err, KEEL_EFILETYPE, "it is a symlink to '%s'; name that, or remove the link",
		    target);
}

/* With DOS names, refuse to write over a file that the set has made under another spelling. */
static int check_spelling(struct job *job, const struct op *op, const char *path,
			  struct keel_error *err)
{
	struct keel_stat stat;
	const char *twin;

	if (!fs_has(&job->tx->root.store->traits, FS_TRAIT_DOS_NAMES))
		return KEEL_OK;
	if (op->verb == OP_RENAME)
		return spellings_add(&job->written, op->other, &twin, err);
	if (op->verb != OP_WRITE)
		return KEEL_OK;
	TRY(spellings_add(&job->written, op->path, &twin, err));
	if (twin && keel_tx_stat(job->tx, path, &stat, NULL) == KEEL_OK)
		return spellings_refuse(twin, err);
	return KEEL_OK;
}

static int run_op(struct job *job, struct op *op, const char *path, struct keel_error *err)
{
	struct keel_tx *tx = job->tx;
	struct tx_path other;
	int rc;

	TRY(check_target(job, op, path, err));
	TRY(check_spelling(job, op, path, err));
	switch (op->verb) {
	case OP_WRITE:
		if (op->from_file)
			return copy_source(job, op, path, err);
		job_tx_need(&job->job_tx, op->content.len);
		return keel_tx_write(tx, path, op->content.ptr, op->content.len, &op->attrs, err);
	case OP_REPLACE:
		return replace(job, op, path, err);
	case OP_MKDIR:
		return make_directories(job, op, err);
	case OP_RENAME:
		return keel_tx_rename(tx, path,
				      job_tx_path(&job->job_tx, span_str(op->other), &other), err);
	case OP_SYMLINK:
		job_tx_need(&job->job_tx, 0);
		return keel_tx_symlink(tx, path, op->other, &op->attrs, err);
	case OP_LINK:
		return keel_tx_link(tx, job_tx_path(&job->job_tx, span_str(op->other), &other),
				    path, err);
	case OP_REMOVE:
		return keel_tx_remove(tx, path, err);
	case OP_REMOVE_ALL:
		rc = keel_tx_remove_all(tx, path, err);
		return rc == KEEL_ENOENT ? KEEL_OK : rc;
	default:
		return keel_tx_set_attrs(tx, path, &op->attrs, NULL, err);
	}
}

static int stage_ops(struct job *job, bool reports, struct keel_apply_result *result,
		     struct keel_error *err)
{
	struct keel_error *refusal = tx_deferred_refusal(job->tx);

	for (size_t i = 0; i < job->set.expectations.count; i++)
		TRY(expectation_check(&job->job_tx, &job->set.expectations.at[i], err));
	for (size_t i = 0; i < job->set.ops.count; i++) {
		struct op *op = &job->set.ops.at[i];
		struct keel_apply_op staged = { i, op->name, op->path, op->other };
		struct tx_path storage;
		const char *path = job_tx_path(&job->job_tx, span_str(op->path), &storage);
		bool was_refused = refusal->code;

		TRY(job_tx_tick(&job->job_tx, NULL, err));
		TRY(op_error_path(op, i, error_at(err, run_op(job, op, path, err), path), result,
				  err));
		/* A dry run goes on, and its commit fails as this operation would have. */
		if (!was_refused)
			IGNORE(op_error_path(op, i, refusal->code, result, refusal));
		if (reports && job->options->on_op)
			job->options->on_op(job->options->context, &staged);
	}
	return KEEL_OK;
}

static int stage(void *context, struct keel_error *err)
{
	struct job *job = context;
	struct keel_apply_result *result = job->result;
	struct rehearsal rehearsal;

	if (job_tx_begin_rehearsal(&job->job_tx, &rehearsal)) {
		int rc = stage_ops(job, false, result, err);

		TRY(job_tx_end_rehearsal(&job->job_tx, &rehearsal, rc, err));
		spellings_free(&job->written);
	}
	return stage_ops(job, !job->job_tx.is_measuring, result, err);
}

static void job_free(struct job *job)
{
	spellings_free(&job->written);
	job_tx_end(&job->job_tx);
	change_set_free(&job->set);
}

int keel_apply(const char *root, const void *json, size_t bytes,
	       const struct keel_apply_options *options, struct keel_apply_result *result,
	       struct keel_error *err)
{
	static const struct keel_apply_options defaults = KEEL_APPLY_OPTIONS_INIT;
	CLEANUP(job_free) struct job job = { .set.arena = arena_on(HOST_HEAP) };
	struct span text = span_of(json, bytes);
	struct keel_apply_result unused;

	job.options = options = options ? options : &defaults;
	result = result ? result : &unused;
	*result = (struct keel_apply_result){ .failed_op = -1 };
	if (options->version != 1 || options->flags & ~(uint32_t)KEEL_APPLY_ANY_SOURCE)
		return FAIL(err, KEEL_EINVAL, "the options have an unknown version or flag");
	TRY(input_check_text(&text, options->max_bytes ? options->max_bytes : KEEL_INPUT_MAX, err));
	TRY(change_set_decode(&job.set, text, result, err));
	job.job_tx.max_input_bytes = options->max_bytes;
	TRY(job_tx_begin_in_dir(&job.job_tx, root, options->where, options->tx, err));
	job.tx = job.job_tx.target.tx;
	job.result = result;
	return job_tx_finish_in_dir(&job.job_tx, job_space_stage(&job.job_tx, stage, &job, err),
				    err);
}
