/*
 * api.c - keel_sync(): opens the source, begins a transaction at the destination, creating that
 * if it is missing, stages the sync (sync.h), and commits.
 */
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/attrs.h"
#include "base/entry.h"
#include "base/text.h"
#include "jobs/common/image_set.h"
#include "jobs/common/job_space.h"
#include "jobs/common/owner.h"
#include "jobs/sync/policy.h"
#include "jobs/sync/prestage.h"
#include "linux/sys/inode.h"
#include "location/expand.h"
#include "location/resolve.h"
#include "tx/stage/mtime.h"
#include "tx/stage/tx.h"

/*
 * A missing destination on the host is created before the transaction that gives it the source's
 * attributes. Until then it has this mode, which nobody has a use for. So if a crash leaves it
 * behind, it is private, and the next sync can tell that it is still to be set up.
 */
#define UNFINISHED_MODE (S_ISVTX | S_IRWXU)

struct sync_job {
	struct job_tx job_tx;
	struct location source;
	struct matches matches; /* holds the source's text, if it was a glob */
	struct image_set image_set;
	struct prestage prestage;
	struct sync_request request;
	struct sync *sync;

	char prefix[PATH_MAX + 1]; /* the transaction's, from before make_prefix() */

	/* What the request points to. */
	char absolute_path[PATH_MAX + 2];
	struct stat dest_stat;
};

/* An archive's index takes memory that the commit needs. */
static void close_source(struct sync_job *job)
{
	prestage_free(&job->prestage);
	tree_drop(&job->request.source);
	job->request.source = NULL;
	image_set_free(&job->image_set);
}

static void job_free(struct sync_job **held)
{
	struct sync_job *job = *held;

	if (!job)
		return;
	sync_free(job->sync);
	close_source(job);
	job_tx_end(&job->job_tx);
	matches_free(&job->matches);
	heap_free(HOST_HEAP, job);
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
static int check_dest_outside(const struct sync_job *job, struct keel_error *err)
{
	char source[PATH_MAX], dest[PATH_MAX];

	if (location_in_image(&job->source) || !realpath(job->source.file, source) ||
	    !find_existing(&job->job_tx.dest, dest))
		return KEEL_OK;
	if (!path_is_within(dest + 1, source + 1))
		return KEEL_OK;
	return error_at(err, FAIL_DEST_INSIDE(err), job->job_tx.dest.text);
}

static int check_spares_layout(const struct sync_job *job, struct keel_error *err)
{
	const struct location *source = &job->source, *dest = &job->job_tx.dest;
	char existing[PATH_MAX];
	struct stat layout;

	if (!location_in_image(source) || location_stat(source, &layout) < 0 ||
	    !S_ISDIR(layout.st_mode) || !find_existing(dest, existing))
		return KEEL_OK;
	if (path_leads_to(dest->file, &layout) || path_is_part_of_layout(existing, source->file))
		return error_at(err, FAIL_DEST_INSIDE(err), dest->text);
	return KEEL_OK;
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

static int begin_on_host(struct sync_job *job, struct keel_error *err)
{
	struct job_tx *job_tx = &job->job_tx;
	struct tree *source = job->request.source;
	struct keel_stat root = { 0 };

	TRY(check_dest_outside(job, err));
	TRY(location_error_path(&job->source, source->ops->root(source, 0, take_stat, &root, err),
				err));
	job_tx->dest.new_root_mode = inherits_foreign_group(&job_tx->dest)
					     ? (root.mode & ACCESSPERMS) | S_IRWXU
					     : UNFINISHED_MODE;
	return job_tx_begin(job_tx, KEEL_TX_CREATE_ROOT, err);
}

/*
 * A stream's files can go straight into a transaction on the host, which then has to begin before
 * the stream's tree is known. In an image, those that turn out not to be needed could fill it.
 */
static int open_sink(struct image_set *image_set, struct unpack_sink **out, struct keel_error *err)
{
	struct sync_job *job = CONTAINER_OF(image_set, struct sync_job, image_set);
	struct job_tx *job_tx = &job->job_tx;

	if (location_in_image(&job_tx->dest) || job_tx_has(job_tx, KEEL_SYNC_DRY_RUN) ||
	    inherits_foreign_group(&job_tx->dest))
		return KEEL_OK;
	job_tx->dest.new_root_mode = UNFINISHED_MODE;
	TRY(job_tx_begin(job_tx, KEEL_TX_CREATE_ROOT, err));
	if (!incoming_is_possible(job_tx->target.tx))
		return KEEL_OK;
	job->request.prestage = &job->prestage;
	*out = &job->prestage.sink;
	return prestage_init(&job->prestage, job_tx, job->source.inside, err);
}

static int open_both(struct sync_job *job, struct keel_error *err)
{
	struct job_tx *job_tx = &job->job_tx;

	TRY(check_spares_layout(job, err));
	if (!location_in_image(&job_tx->dest))
		TRY(owner_resolve_option(job_tx, NULL, err));
	job->image_set.open_sink = open_sink;
	TRY(image_set_add(&job->image_set, &job->source, err));
	TRY(image_set_open(&job->image_set, job_tx, err));
	TRY(location_expand_to_one(&job->source, image_set_image(&job->image_set, &job->source),
				   &job->matches, err));
	TRY(image_set_open_tree(&job->image_set, &job->source, true, &job->request.source, err));
	TRY(image_set_check_not_pending(&job->image_set, &job->source, err));
	job->request.own_image = image_set_image(&job->image_set, &job->source);
	return job_tx->target.tx ? KEEL_OK : begin_on_host(job, err);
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

static int describe_shared_volume(struct sync_job *job, struct keel_error *err)
{
	const struct job_tx *job_tx = &job->job_tx;
	struct resolved source;

	TRY(location_root_error_path(
		&job->source, resolve(job_tx->target.tx, job->source.inside, true, &source, err),
		err));
	job->request.source_inode = source.stat.inode;
	if (!path_is_within(job_tx->target.prefix, source.path))
		return KEEL_OK;
	return error_at(err, FAIL_DEST_INSIDE(err), job_tx->dest.text);
}

static void describe_host(struct sync_job *job)
{
	const struct location *dest = &job->job_tx.dest;
	struct sync_request *request = &job->request;
	struct stat source;

	if (stat(dest->file, &job->dest_stat) < 0)
		return;
	request->dest_on_host = &job->dest_stat;
	if (location_in_image(dest)) {
		text_format(job->absolute_path, sizeof(job->absolute_path), "/%s", request->path);
		request->absolute_path = job->absolute_path;
		return;
	}
	request->absolute_path = realpath(dest->file, job->absolute_path);
	if (location_stat(&job->source, &source) == 0 && source.st_dev == job->dest_stat.st_dev)
		request->source_inode = source.st_ino;
}

/*
 * An ordinary user needs full access to a root for the next transaction there, and could not
 * always give back a setgid bit that it has inherited.
 */
static int describe_new_root(struct sync_job *job, struct keel_error *err)
{
	struct keel_tx *tx = job->job_tx.target.tx;
	const struct store *store = tx->root.store;
	struct keel_stat root;

	job->request.new_root.is_made = true;
	job->request.new_root.cleared_mode = store->umask & (S_IRWXG | S_IRWXO);
	if (store->privileged || store->fakeroot)
		return KEEL_OK;
	TRY(location_root_error_path(&job->job_tx.dest, keel_tx_stat(tx, "", &root, err), err));
	job->request.new_root.added_mode = MODE_OWNER_ALL | (root.mode & MODE_SETGID);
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

static int resolve_owner_in_image(struct sync_job *job, struct keel_error *err)
{
	const struct owner_source source = { &job->source, job->request.own_image };

	return owner_resolve_option(&job->job_tx, *job->job_tx.target.prefix ? NULL : &source, err);
}

static int complete_request(struct sync_job *job, struct keel_error *err)
{
	struct sync_request *request = &job->request;
	struct job_tx *job_tx = &job->job_tx;
	bool is_new = !location_in_image(&job_tx->dest) && host_root_is_new(job_tx->target.tx);

	if (image_set_is_written(&job->image_set, &job->source))
		TRY(describe_shared_volume(job, err));
	if (location_in_image(&job_tx->dest))
		TRY(resolve_owner_in_image(job, err));
	TRY(make_prefix(job_tx, &is_new, err));
	if (is_new)
		TRY(describe_new_root(job, err));
	request->source_location = &job->source;
	request->job_tx = job_tx;
	request->path = job_tx->target.prefix;
	request->contents_only = true;
	request->kept_attrs = ATTR_ALL;
	request->fixed_attrs = job_tx_owner(job_tx);
	describe_host(job);
	return KEEL_OK;
}

/*
 * Removing ".keel" was the transaction's last act, so this cannot be part of it. Nor does
 * the guarantee cover a directory's time: where we may not set it, it stays.
 */
static void set_root_time(const struct sync_job *job)
{
	struct keel_time mtime = job->sync->root_mtime;
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, { mtime.sec, mtime.nsec } };
	struct stat now;

	if (stat(job->job_tx.dest.file, &now) == 0 &&
	    (now.st_mtim.tv_sec != mtime.sec || now.st_mtim.tv_nsec != mtime.nsec))
		IGNORE(utimensat(AT_FDCWD, job->job_tx.dest.file, times, 0));
}

static bool sets_root_time(const struct sync_job *job)
{
	bool keeps = job_tx_has(&job->job_tx, KEEL_SYNC_KEEP_DIRS) || job->sync->root_is_implied;

	return !location_in_image(&job->job_tx.dest) && (job->request.new_root.is_made || !keeps);
}

static int stage(void *context, struct keel_error *err)
{
	struct sync_job *job = context;
	int rc;

	sync_free(job->sync);
	job->sync = NULL;
	mem_copy(job->job_tx.target.prefix, job->prefix, sizeof(job->prefix));
	TRY(complete_request(job, err));
	rc = sync_stage(&job->request, &job->sync, err);
	if (rc == KEEL_EXDEV)
		error_set_reason(err, KEEL_REASON_CROSSES_MOUNT);
	return rc;
}

static int stage_and_commit(struct sync_job *job, struct keel_sync_result *result,
			    struct keel_error *err)
{
	struct job_tx *job_tx = &job->job_tx;
	int rc = KEEL_OK;

	mem_copy(job->prefix, job_tx->target.prefix, sizeof(job->prefix));
	TRY(job_space_stage(job_tx, stage, job, err));
	close_source(job);
	if (sets_root_time(job))
		rc = mtime_restrict_root(job_tx->target.tx, job->sync->root_mtime, err);
	TRY(location_root_error_path(&job_tx->dest, rc, err));
	rc = job_tx_commit(job_tx, &result->skipped, err);
	if (!job_tx_is_dry_denial(job_tx, rc))
		TRY(rc);
	if (sets_root_time(job) && !job_tx_has(job_tx, KEEL_SYNC_DRY_RUN))
		set_root_time(job);
	sync_report(job->sync, job_tx->options.on_change, job_tx->options.context, result);
	return rc;
}

int keel_sync(const char *source, const char *dest, const struct keel_sync_options *options,
	      struct keel_sync_result *result, struct keel_error *err)
{
	CLEANUP(job_free) struct sync_job *job = HEAP_NEW(HOST_HEAP, struct sync_job);
	struct keel_sync_result unwanted;
	bool literal;
	int rc;

	result = result ? result : &unwanted;
	*result = (struct keel_sync_result){ 0 };
	if (!job)
		return FAIL_MEMORY(err);
	TRY(job_tx_init(&job->job_tx, options, err));
	literal = job_tx_has(&job->job_tx, KEEL_SYNC_LITERAL);
	TRY(location_parse_tree(source, literal, &job->source, err));
	TRY(location_parse_dest(dest, literal, &job->job_tx.dest, err));

	rc = open_both(job, err);
	/* The fault may be in the destination's image. */
	if (rc < 0 && err && strcmp(err->path, source) == 0)
		location_error_reason(&job->source, rc, KEEL_REASON_SOURCE_IS_FILE, err);
	TRY(rc);
	return job_space_advise(&job->job_tx, stage_and_commit(job, result, err), err);
}
