/* api.c - keel_sync(): two locations, one transaction, and the core between them. */
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/attrs.h"
#include "base/entry.h"
#include "base/text.h"
#include "jobs/common/image_set.h"
#include "jobs/sync/internal.h"
#include "location/resolve.h"
#include "tx/stage/mtime.h"
#include "tx/stage/tx.h"

/*
 * A missing destination on the host is created before the transaction that gives it the source's
 * attributes. Until then it has this mode, which nobody has a use for. So if a crash leaves it
 * behind, it is private, and the next sync can tell that it is still to be set up.
 */
#define UNFINISHED_MODE (S_ISVTX | S_IRWXU)

struct command {
	struct job_tx job_tx;
	struct location source;
	struct image_set image_set;
	struct sync_request request;
	struct sync *sync;

	/* What the request points to. */
	char absolute_path[PATH_MAX + 2];
	struct stat dest_stat;
};

static void command_free(struct command **held)
{
	struct command *command = *held;

	if (!command)
		return;
	sync_free(command->sync);
	tree_drop(&command->request.source);
	image_set_free(&command->image_set);
	job_tx_end(&command->job_tx);
	heap_free(HOST_HEAP, command);
}

/* The real path of the destination or, if that is missing, of the nearest directory above it. */
static bool find_existing(const struct location *dest, char out[PATH_MAX])
{
	char above[PATH_MAX];

	mem_copy(above, dest->file, sizeof(above));
	for (char *path = above; !realpath(path, out); path = dirname(path))
		if (strcmp(path, ".") == 0 || strcmp(path, "/") == 0)
			return false;
	return true;
}

/* Before a missing destination is made there. The scan catches bind mounts and images. */
static int check_dest_outside(const struct command *command, struct keel_error *err)
{
	char source[PATH_MAX], dest[PATH_MAX];

	if (location_in_image(&command->source) || !realpath(command->source.file, source) ||
	    !find_existing(&command->job_tx.dest, dest))
		return KEEL_OK;
	if (!path_is_within(dest + 1, source + 1))
		return KEEL_OK;
	return error_at(err, FAIL_DEST_INSIDE(err), command->job_tx.dest.text);
}

static int take_stat(void *stat, const struct tree_entry *entry, struct keel_error *err)
{
	*(struct keel_stat *)stat = entry->stat;
	return KEEL_OK;
}

/* If so, chmod(2) on the new destination would drop its setgid bit, and the engine refuses it. */
static bool inherits_foreign_group(const struct location *dest)
{
	char above[PATH_MAX];
	struct stat dir;

	return geteuid() != 0 && find_existing(dest, above) && stat(above, &dir) == 0 &&
	       dir.st_mode & S_ISGID && dir.st_gid != getegid() && !group_member(dir.st_gid);
}

static int begin_on_host(struct command *command, struct keel_error *err)
{
	struct job_tx *job_tx = &command->job_tx;
	struct tree *source = command->request.source;
	struct keel_stat root = { 0 };

	TRY(check_dest_outside(command, err));
	TRY(location_error_path(&command->source,
				source->ops->root(source, 0, take_stat, &root, err), err));
	job_tx->dest.new_root_mode = inherits_foreign_group(&job_tx->dest)
					     ? (root.mode & ACCESSPERMS) | S_IRWXU
					     : UNFINISHED_MODE;
	return job_tx_begin(job_tx, KEEL_TX_CREATE_ROOT, err);
}

static int open_both(struct command *command, struct keel_error *err)
{
	struct job_tx *job_tx = &command->job_tx;

	TRY(image_set_add(&command->image_set, &command->source, err));
	TRY(image_set_open(&command->image_set, job_tx, err));
	TRY(image_set_open_tree(&command->image_set, &command->source, true,
				&command->request.source, err));
	TRY(image_set_check_settled(&command->image_set, &command->source, err));
	return location_in_image(&job_tx->dest) ? KEEL_OK : begin_on_host(command, err);
}

/* Make each directory of the prefix that is missing, and take the last slash off. */
static int make_prefix(struct job_tx *job_tx, bool *made_any, struct keel_error *err)
{
	struct location_tx *target = &job_tx->target;

	for (char *slash = target->prefix; (slash = strchr(slash, '/')); slash++) {
		struct keel_stat stat;
		int rc;

		*slash = 0;
		rc = keel_tx_stat(target->tx, target->prefix, &stat, err);
		if (rc == KEEL_ENOENT) {
			*made_any = true;
			job_tx_need(job_tx, 1);
			rc = keel_tx_mkdir(target->tx, target->prefix, NULL, err);
		} else if (rc == KEEL_OK && stat.kind != KEEL_DIRECTORY) {
			rc = error_at(err, FAIL_PLAIN(err, KEEL_ENOTDIR), target->prefix);
		}
		TRY(location_root_error_path(&job_tx->dest, job_tx_explain(job_tx, rc, err), err));
		*slash = slash[1] ? '/' : 0;
	}
	return KEEL_OK;
}

static int describe_shared_volume(struct command *command, struct keel_error *err)
{
	const struct job_tx *job_tx = &command->job_tx;
	struct resolved source;

	TRY(location_root_error_path(
		&command->source,
		resolve(job_tx->target.tx, command->source.inside, true, &source, err), err));
	command->request.source_inode = source.stat.inode;
	if (!path_is_within(job_tx->target.prefix, source.path))
		return KEEL_OK;
	return error_at(err, FAIL_DEST_INSIDE(err), job_tx->dest.text);
}

static void describe_host(struct command *command)
{
	const struct location *dest = &command->job_tx.dest;
	struct sync_request *request = &command->request;
	struct stat source;

	if (stat(dest->file, &command->dest_stat) < 0)
		return;
	request->dest_on_host = &command->dest_stat;
	if (location_in_image(dest)) {
		text_format(command->absolute_path, sizeof(command->absolute_path), "/%s",
			    request->path);
		request->absolute_path = command->absolute_path;
		return;
	}
	request->absolute_path = realpath(dest->file, command->absolute_path);
	if (stat(command->source.file, &source) == 0 && source.st_dev == command->dest_stat.st_dev)
		request->source_inode = source.st_ino;
}

/*
 * An ordinary user needs full access to a root for the next transaction there, and could not
 * always give back a setgid bit that it has inherited.
 */
static int describe_new_root(struct command *command, struct keel_error *err)
{
	struct keel_tx *tx = command->job_tx.target.tx;
	const struct store *store = tx->root.store;
	struct keel_stat root;

	command->request.new_root.is_made = true;
	command->request.new_root.cleared_mode = store->umask & (S_IRWXG | S_IRWXO);
	if (store->privileged || store->fakeroot)
		return KEEL_OK;
	TRY(location_root_error_path(&command->job_tx.dest, keel_tx_stat(tx, "", &root, err), err));
	command->request.new_root.added_mode = MODE_OWNER_ALL | (root.mode & MODE_SETGID);
	return KEEL_OK;
}

static int stop_at_entry(void *context, const char *name, const struct keel_stat *stat)
{
	return KEEL_ENOTEMPTY;
}

/* Whether this sync has created the destination, or an earlier one that did not finish. */
static bool host_root_is_new(struct keel_tx *tx)
{
	const struct store *store = tx->root.store;
	struct keel_stat root;

	return store->root_is_new ||
	       (keel_tx_stat(tx, "", &root, NULL) == KEEL_OK && root.uid == store->uid &&
		(root.mode & ~(uint32_t)S_ISGID) == UNFINISHED_MODE &&
		keel_tx_list(tx, "", stop_at_entry, NULL, NULL) == KEEL_OK);
}

static int complete_request(struct command *command, struct keel_error *err)
{
	struct sync_request *request = &command->request;
	struct job_tx *job_tx = &command->job_tx;
	bool is_new = !location_in_image(&job_tx->dest) && host_root_is_new(job_tx->target.tx);

	if (image_set_is_written(&command->image_set, &command->source))
		TRY(describe_shared_volume(command, err));
	TRY(make_prefix(job_tx, &is_new, err));
	if (is_new)
		TRY(describe_new_root(command, err));
	request->source_location = &command->source;
	request->job_tx = job_tx;
	request->path = job_tx->target.prefix;
	request->contents_only = true;
	request->kept_attrs = ATTR_ALL;
	request->fixed_attrs = job_tx_owner(job_tx);
	describe_host(command);
	return KEEL_OK;
}

/*
 * Removing ".keel" was the transaction's last act, so this cannot be part of it. Nor does
 * the guarantee cover a directory's time: where we may not set it, it stays.
 */
static void set_root_time(const struct command *command)
{
	struct keel_time mtime = command->sync->root_mtime;
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, { mtime.sec, mtime.nsec } };
	struct stat now;

	if (stat(command->job_tx.dest.file, &now) == 0 &&
	    (now.st_mtim.tv_sec != mtime.sec || now.st_mtim.tv_nsec != mtime.nsec))
		IGNORE(utimensat(AT_FDCWD, command->job_tx.dest.file, times, 0));
}

static bool sets_root_time(const struct command *command)
{
	return !location_in_image(&command->job_tx.dest) &&
	       (command->request.new_root.is_made ||
		!job_tx_has(&command->job_tx, KEEL_SYNC_KEEP_DIRS));
}

static int carry_out(struct command *command, struct keel_sync_result *result,
		     struct keel_error *err)
{
	struct job_tx *job_tx = &command->job_tx;
	int rc = sync_stage(&command->request, &command->sync, err);

	if (rc == KEEL_EXDEV)
		error_set_reason(err, KEEL_REASON_CROSSES_MOUNT);
	TRY(rc);
	if (sets_root_time(command))
		rc = mtime_restrict_root(job_tx->target.tx, command->sync->root_mtime, err);
	TRY(location_root_error_path(&job_tx->dest, rc, err));
	rc = job_tx_commit(job_tx, &result->skipped, err);
	if (!job_tx_is_dry_denial(job_tx, rc))
		TRY(rc);
	if (sets_root_time(command) && !job_tx_has(job_tx, KEEL_SYNC_DRY_RUN))
		set_root_time(command);
	sync_report(command->sync, job_tx->options.on_change, job_tx->options.context, result);
	return rc;
}

int keel_sync(const char *source, const char *dest, const struct keel_sync_options *options,
	      struct keel_sync_result *result, struct keel_error *err)
{
	CLEANUP(command_free) struct command *command = HEAP_NEW(HOST_HEAP, struct command);
	struct keel_sync_result unwanted;
	bool literal;
	int rc;

	result = result ? result : &unwanted;
	*result = (struct keel_sync_result){ 0 };
	if (!command)
		return FAIL_MEMORY(err);
	TRY(job_tx_init(&command->job_tx, options, err));
	literal = job_tx_has(&command->job_tx, KEEL_SYNC_LITERAL);
	TRY(location_parse_tree(source, literal, &command->source, err));
	TRY(location_parse_dest(dest, literal, &command->job_tx.dest, err));

	rc = open_both(command, err);
	/* The fault may be in the destination's image. */
	if (rc < 0 && err && strcmp(err->path, source) == 0)
		location_error_reason(&command->source, rc, KEEL_REASON_SOURCE_IS_FILE, err);
	TRY(rc);
	TRY(complete_request(command, err));
	return carry_out(command, result, err);
}
