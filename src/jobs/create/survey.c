/*
 * survey.c - lists a source before its volume exists, by comparing it with nothing. That gives the
 * same items as the sync will have, with the same excludes and hard links, in byte order of names.
 */
#include <string.h>

#include "base/attrs.h"
#include "base/entry.h"
#include "jobs/create/internal.h"
#include "jobs/create/nonzero.h"
#include "jobs/diff/diff.h"
#include "jobs/sync/sync.h"
#include "linux/sys/runtime.h"
#include "tree/host.h"

/*
 * The journal has an inode number for each entry. For a directory, or an entry of the root, it may
 * have a record with its name and xattrs, and the workspace a name.
 */
enum { MANIFEST_BYTES = 8, RECORD_BYTES = 320, RANGES_PER_POLL = 4096 };

struct survey {
	struct creation *job;
	struct part *part;
	struct diff_dest nothing;
	struct tree_diff diff;
	struct tree_reader *reader; /* opened at its first use */
	uint64_t allowed_bytes; /* of data that sparse files may still turn out to have */
};

static void survey_free(struct survey *survey)
{
	if (survey->reader)
		survey->reader->ops->close(survey->reader);
	diff_free(&survey->diff);
}

static struct survey *survey_of(struct tree_diff *diff)
{
	return CONTAINER_OF(diff, struct survey, diff);
}

static int stat_nothing(struct diff_dest *dest, const char *path, struct tree_entry *out,
			struct keel_error *err)
{
	return FAIL_PLAIN(err, KEEL_ENOENT);
}

static int keep_error_path(const struct diff_dest *dest, int rc, struct keel_error *err)
{
	return rc;
}

static int on_progress(struct tree_diff *diff, const struct keel_progress *progress,
		       struct keel_error *err)
{
	return job_tx_tick(&survey_of(diff)->job->reader, progress, err);
}

static int on_admit(struct tree_diff *diff, const char *dir_path, const struct tree_entry *entry,
		    enum diff_admission *admission, struct keel_error *err)
{
	const struct creation *job = survey_of(diff)->job;

	if (!*entry->name && entry->stat.kind != KEEL_DIRECTORY)
		return source_error_path(diff, FAIL_PLAIN(err, KEEL_ENOTDIR), err);
	if (name_is_private(span_str(entry->name)) ||
	    tree_entry_is_among(entry, job->own_files, job->own_file_count))
		*admission = DIFF_SKIP;
	return KEEL_OK;
}

/* The check for space believed what the source said of how much of each file is holes. */
static int check_as_declared(struct survey *survey, uint64_t bytes, struct keel_error *err)
{
	if (!survey->part->tree->is_untrusted ||
	    job_tx_has(&survey->job->reader, KEEL_SYNC_NO_SPACE_CHECK))
		return KEEL_OK;
	if (bytes > survey->allowed_bytes)
		return FAIL_REASON(err, KEEL_ECORRUPT, KEEL_REASON_EXCESS_DATA,
				   "holds more data than its inode says");
	survey->allowed_bytes -= bytes;
	return KEEL_OK;
}

/* CREATE-2: what a file has allocated in its source would depend on that filesystem. */
static int count_ranges(struct survey *survey, const struct item *item, struct tree_ref file,
			struct file_data *out, struct keel_error *err)
{
	const uint64_t size_bytes = item->file.size_bytes;
	uint64_t start, end = 0, counted = 0; /* the first block that is not counted yet */

	*out = (struct file_data){ 0 };
	survey->allowed_bytes = add_saturating(survey->allowed_bytes, item_data_bytes(item));
	for (size_t ranges = 1; end < size_bytes; ranges++) {
		uint64_t first;

		TRY(survey->reader->ops->next_data(survey->reader, file, end, &start, &end, err));
		end = MIN(end, size_bytes);
		if (start >= end)
			break;
		TRY(error_at(err, check_as_declared(survey, end - start, err), file.path));
		if (ranges % RANGES_PER_POLL == 0)
			TRY(job_tx_tick(&survey->job->reader, NULL, err));
		first = MAX(start / MKFS_BLOCK_BYTES, counted);
		out->runs += !out->runs || first > counted;
		counted = units_of(end, MKFS_BLOCK_BYTES);
		out->blocks += counted - first;
	}
	return KEEL_OK;
}

static int measure(struct survey *survey, const struct item *item, struct file_data *out,
		   struct keel_error *err)
{
	CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
	struct tree *tree = survey->part->tree;
	struct tree_ref file = { .node = item->file.node };
	uint64_t size_bytes = item->file.size_bytes;
	const bool skips_zeros = creation_has_epoch(survey->job);

	*out = (struct file_data){ units_of(size_bytes, MKFS_BLOCK_BYTES), size_bytes != 0 };
	if (!item_has_holes(item) || (skips_zeros && size_bytes < NONZERO_LEAST_BYTES) ||
	    item->flags & ITEM_LINK || !survey->part->mkfs.type->family->has_inodes)
		return KEEL_OK;
	if (!survey->reader)
		TRY(tree->ops->open_reader(tree, &survey->reader, err));
	TRY(item_path(item, PATH_IN_SOURCE, &arena, &file.path, err));
	TRY(count_ranges(survey, item, file, out, err));
	if (!skips_zeros)
		return KEEL_OK;
	return nonzero_count(&(struct nonzero_file){ survey->reader, file, size_bytes },
			     &survey->job->reader, out, err);
}

static uint64_t workspace_bytes(const struct item *item)
{
	if (item->kind != KEEL_DIRECTORY && item->depth > 1)
		return MANIFEST_BYTES;
	return MANIFEST_BYTES + RECORD_BYTES + strlen(item->name) +
	       2 * item->attrs->xattr_bytes.len;
}

/* The volume would grow to hold whatever a source claims, so it is the host's disk that limits. */
static int take_host_space(struct creation *job, uint64_t bytes, struct keel_error *err)
{
	if (bytes <= job->host_free_bytes) {
		job->host_free_bytes -= bytes;
		return KEEL_OK;
	}
	return error_at(
		err,
		FAIL_REASON(err, KEEL_ENOSPC, KEEL_REASON_SPACE_CHECK,
			    "not enough space on the host disk: the data takes at least %ju "
			    "MiB more than is free",
			    (uintmax_t)units_of(bytes - job->host_free_bytes, MIB)),
		job->output.name);
}

static uint64_t declared_bytes(const struct survey *survey)
{
	uint64_t bytes = 0;

	FOR_EACH_ITEM(item, &survey->diff)
		bytes = add_saturating(bytes, item->flags & ITEM_LINK ? 0 : item_data_bytes(item));
	return bytes;
}

static int count_items(struct survey *survey, struct keel_error *err)
{
	struct mkfs *mkfs = &survey->part->mkfs;
	struct file_data data;

	TRY(take_host_space(survey->job, declared_bytes(survey), err));
	FOR_EACH_ITEM(item, &survey->diff) {
		TRY(source_error_path(&survey->diff, measure(survey, item, &data, err), err));
		mkfs->type->family->count(mkfs, item, data);
		mkfs->contents.workspace_bytes += workspace_bytes(item);
	}
	return KEEL_OK;
}

int survey_source(struct creation *job, struct part *part, struct keel_error *err)
{
	static const struct diff_dest_ops nothing_ops = { stat_nothing,
							  .error_path = keep_error_path };
	const struct keel_sync_options *options = &job->reader.options;
	const bool has_inodes = part->mkfs.type->family->has_inodes;
	CLEANUP(survey_free)
	struct survey survey = { job,
				 part,
				 { &nothing_ops, "", .ignores_case = !has_inodes },
				 .allowed_bytes = TOLERATED_EXCESS_BYTES };
	const struct diff_request request = {
		.source = part->tree,
		.source_location = &part->source,
		.dest = &survey.nothing,
		.is_reproducible = part->mkfs.epoch != NULL,
		.epoch = job->reader.image.source_date_epoch,
		.splits_links = !has_inodes,
		.attrs = has_inodes ? ATTR_ALL : KEEL_ATTR_MTIME,
		.excludes = options->excludes,
		.exclude_count = options->exclude_count,
		.limits = { options->max_entries, options->max_depth },
		.hooks = { .progress = on_progress, .admit = on_admit },
	};

	TRY(diff_init(&survey.diff, &request, err));
	TRY(diff_match_names(&survey.diff, err));
	diff_choose_actions(&survey.diff);
	TRY(count_items(&survey, err));
	return creation_has_epoch(job) ? fingerprint_add(job, part, &survey.diff, err) : KEEL_OK;
}
