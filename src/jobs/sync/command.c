/* command.c - keel_sync(): two locations, one transaction, and the core between them. */
#include <fcntl.h>
#include <libgen.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/attrs.h"
#include "base/entry.h"
#include "base/text.h"
#include "jobs/sync/job.h"
#include "linux/store/directory.h"

#define KNOWN_FLAGS (((uint32_t)KEEL_SYNC_NO_SPACE_CHECK << 1) - 1)

struct command {
	struct keel_sync_options options;
	struct keel_image_options image;
	struct location source, dest;
	struct location_tx target;
	struct sync_request request;
	struct sync *sync;
	pthread_t caller;
	VEC(struct keel_error) held_warnings; /* from other threads, under the transaction's lock */

	/* What the request points to. */
	char absolute_path[PATH_MAX + 2];
	struct stat source_stat, dest_stat;
};

static void command_free(struct command **held)
{
	struct command *command = *held;

	if (!command)
		return;
	sync_free(command->sync);
	keel_tx_free(command->target.tx);
	if (command->request.source)
		command->request.source->ops->close(command->request.source);
	VEC_FREE(HOST_HEAP, &command->held_warnings);
	heap_free(HOST_HEAP, command);
}

static bool command_has(const struct command *command, uint32_t flag)
{
	return command->options.flags & flag;
}

static int take_options(struct command *command, const struct keel_sync_options *given,
			struct keel_error *err)
{
	struct keel_sync_options *options = &command->options;
	struct keel_image_options *image = &command->image;

	if (given && given->version != 1)
		return FAIL(err, KEEL_EINVAL, "version %u of the sync options is unknown",
			    given->version);
	if (given)
		*options = *given;
	if (options->flags & ~KNOWN_FLAGS)
		return FAIL(err, KEEL_EINVAL, "the sync flags have unknown bits");

	*image = options->image ? *options->image
				: (struct keel_image_options)KEEL_IMAGE_OPTIONS_INIT;
	image->jobs = image->jobs ? image->jobs : options->jobs;
	image->lock_timeout_ms =
		image->lock_timeout_ms ? image->lock_timeout_ms : options->lock_timeout_ms;
	if (!options->image) {
		image->context = options->context;
		image->on_wait = options->on_wait;
	}
	return KEEL_OK;
}

/* Before a missing destination is made there. The scan catches bind mounts and images. */
static int check_dest_outside(const struct command *command, struct keel_error *err)
{
	char source[PATH_MAX], dest[PATH_MAX], above[PATH_MAX];
	size_t len;

	if (location_in_image(&command->dest) || !realpath(command->source.file, source))
		return KEEL_OK;
	mem_copy(above, command->dest.file, sizeof(above));
	for (char *path = above; !realpath(path, dest); path = dirname(path))
		if (strcmp(path, ".") == 0 || strcmp(path, "/") == 0)
			return KEEL_OK;

	len = source[1] ? strlen(source) : 0;
	if (strncmp(dest, source, len) != 0 || (dest[len] && dest[len] != '/'))
		return KEEL_OK;
	return error_at(err, FAIL(err, KEEL_EREFUSED, "the destination is inside the source"),
			command->dest.text);
}

/* The writer's lock would wait for ever on the reader's, which is our own. */
static int check_other_image(const struct command *command, struct keel_error *err)
{
	struct stat source, dest;

	if (!location_in_image(&command->dest) || stat(command->source.file, &source) < 0 ||
	    stat(command->dest.file, &dest) < 0 || source.st_dev != dest.st_dev ||
	    source.st_ino != dest.st_ino)
		return KEEL_OK;
	return error_at(
		err,
		FAIL(err, KEEL_EREFUSED,
		     "is in the same image as the source; sync to a directory first, and from there"),
		command->dest.text);
}

static int open_source(struct command *command, struct keel_error *err)
{
	const struct location *source = &command->source;

	TRY(location_open(source, true, &command->image, &command->request.source, err));
	if (location_in_image(source))
		return check_other_image(command, err);
	TRY(check_dest_outside(command, err));
	return error_at(err, directory_check_settled(source->file, err), source->text);
}

/* The transaction's callbacks. Its warnings have paths from its root. */

static void pass_warning(void *context, const struct keel_error *warning)
{
	struct command *command = context;
	struct keel_error named = *warning;

	if (!pthread_equal(pthread_self(), command->caller)) {
		/* Without memory even for this, the sync is about to fail. */
		IGNORE(VEC_PUSH(HOST_HEAP, &command->held_warnings, named));
		return;
	}
	location_blame_root(&command->dest, named.code, &named);
	if (command->options.on_warning)
		command->options.on_warning(command->options.context, &named);
}

static void pass_wait(void *context, const char *path)
{
	const struct command *command = context;

	if (command->options.on_wait)
		command->options.on_wait(command->options.context, path);
}

static int pass_canceled(void *context)
{
	const struct command *command = context;

	return command->options.canceled && command->options.canceled(command->options.context);
}

static int begin(struct command *command, struct keel_error *err)
{
	struct keel_tx_options options = KEEL_TX_OPTIONS_INIT;

	options.flags = KEEL_TX_CREATE_ROOT;
	options.flags |= command_has(command, KEEL_SYNC_STRICT) ? KEEL_TX_REQUIRE_POWER_SAFE
								: KEEL_TX_SKIP_FORBIDDEN;
	options.flags |= command_has(command, KEEL_SYNC_DRY_RUN) ? KEEL_TX_DRY_RUN : 0;
	options.flags |=
		command_has(command, KEEL_SYNC_ALLOW_UNTESTED_FS) ? KEEL_TX_ALLOW_UNTESTED_FS : 0;
	options.lock_timeout_ms = command->options.lock_timeout_ms;
	command->caller = pthread_self();
	options.context = command;
	options.on_warning = pass_warning;
	options.on_wait = pass_wait;
	options.canceled = pass_canceled;
	return location_begin(&command->dest, &command->image, &options, &command->target, err);
}

/* Make each directory of the prefix that is missing, and take the last slash off. */
static int make_prefix(struct command *command, struct keel_error *err)
{
	struct location_tx *target = &command->target;

	for (char *slash = target->prefix; (slash = strchr(slash, '/')); slash++) {
		struct keel_stat stat;
		int rc;

		*slash = 0;
		rc = keel_tx_stat(target->tx, target->prefix, &stat, err);
		if (rc == KEEL_ENOENT)
			rc = keel_tx_mkdir(target->tx, target->prefix, NULL, err);
		else if (rc == KEEL_OK && stat.kind != KEEL_DIRECTORY)
			rc = error_at(err, FAIL_PLAIN(err, KEEL_ENOTDIR), target->prefix);
		TRY(location_blame_root(&command->dest, rc, err));
		*slash = slash[1] ? '/' : 0;
	}
	return KEEL_OK;
}

static void describe_host(struct command *command)
{
	struct sync_request *request = &command->request;

	if (stat(command->dest.file, &command->dest_stat) < 0)
		return;
	request->dest_on_host = &command->dest_stat;
	if (location_in_image(&command->dest)) {
		text_format(command->absolute_path, sizeof(command->absolute_path), "/%s",
			    request->path);
		request->absolute_path = command->absolute_path;
		return;
	}
	request->absolute_path = realpath(command->dest.file, command->absolute_path);
	if (stat(command->source.file, &command->source_stat) == 0 &&
	    command->source_stat.st_dev == command->dest_stat.st_dev)
		request->source_on_host = &command->source_stat;
}

static void complete_request(struct command *command)
{
	struct sync_request *request = &command->request;

	request->source_location = &command->source;
	request->tx = command->target.tx;
	request->dest_location = &command->dest;
	request->path = command->target.prefix;
	request->contents_only = true;
	request->kept_attrs = ATTR_ALL;
	request->fixed_attrs = (struct keel_attrs){
		.mask = (command_has(command, KEEL_SYNC_SET_UID) ? KEEL_ATTR_UID : 0U) |
			(command_has(command, KEEL_SYNC_SET_GID) ? KEEL_ATTR_GID : 0U),
		.uid = command->options.uid,
		.gid = command->options.gid,
	};
	request->options = &command->options;
	describe_host(command);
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

	if (stat(command->dest.file, &now) == 0 &&
	    (now.st_mtim.tv_sec != mtime.sec || now.st_mtim.tv_nsec != mtime.nsec))
		IGNORE(utimensat(AT_FDCWD, command->dest.file, times, 0));
}

static void warn_of_skipped(struct command *command, const struct keel_skipped *skipped)
{
	const struct {
		uint64_t count;
		const char *what;
	} losses[] = {
		{ skipped->owners, "owner" },
		{ skipped->devices, "device" },
		{ skipped->xattrs, "set" },
	};
	struct keel_error warning;
	const char *joint = "";

	error_set(&warning, KEEL_EPERM, "skipped for lack of privilege or support:");
	for (size_t i = 0; i < ARRAY_LEN(losses); i++) {
		if (!losses[i].count)
			continue;
		error_append(&warning, "%s %ju %s%s", joint, (uintmax_t)losses[i].count,
			     losses[i].what, losses[i].count == 1 ? "" : "s");
		joint = ",";
	}
	if (skipped->xattrs)
		error_append(&warning, " of xattrs");
	if (*joint)
		pass_warning(command, &warning);
}

static int commit(struct command *command, struct keel_sync_result *result, struct keel_error *err)
{
	for (size_t i = 0; i < command->held_warnings.count; i++)
		pass_warning(command, &command->held_warnings.at[i]);
	TRY(sync_tick(command->sync, KEEL_PHASE_COMMIT, 0, 0, err));
	TRY(blame_dest(command->sync, keel_tx_commit(command->target.tx, err), err));
	if (!location_in_image(&command->dest) && !command_has(command, KEEL_SYNC_DRY_RUN))
		set_root_time(command);

	sync_report(command->sync, result);
	keel_tx_skipped(command->target.tx, &result->skipped);
	warn_of_skipped(command, &result->skipped);
	return KEEL_OK;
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
	TRY(take_options(command, options, err));
	literal = command_has(command, KEEL_SYNC_LITERAL);
	TRY(location_parse_tree(source, literal, &command->source, err));
	TRY(location_parse(dest, literal, &command->dest, err));

	TRY(open_source(command, err));
	TRY(begin(command, err));
	TRY(make_prefix(command, err));
	complete_request(command);
	rc = sync_stage(&command->request, &command->sync, err);
	if (rc == KEEL_EXDEV)
		error_append(err, "; --exclude passes over it");
	TRY(rc);
	return commit(command, result, err);
}
