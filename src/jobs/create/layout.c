/*
 * layout.c - gives each volume its size and its place.
 *
 * Partitions follow each other from 1 MiB on. The mebibyte before a logical one has its boot
 * record, and that after the last one of a GPT has the backup.
 */
#include "jobs/create/internal.h"

#define MOST_MBR_BYTES ((uint64_t)SECTOR_BYTES << 32)

static int fail_too_small(const char *what, uint64_t size_bytes, uint64_t enough_bytes,
			  struct keel_error *err)
{
	return FAIL_REASON(err, KEEL_ENOSPC, KEEL_REASON_SIZE_TOO_SMALL,
			   "%ju bytes are too few: the %s needs %ju bytes (%ju MiB)",
			   (uintmax_t)size_bytes, what, (uintmax_t)enough_bytes,
			   (uintmax_t)units_of(enough_bytes, MIB));
}

int layout_fail_too_small(const struct part *part, struct keel_error *err)
{
	const struct mkfs *mkfs = &part->mkfs;

	return error_at(err, fail_too_small("volume", mkfs->size_bytes, mkfs_auto_bytes(mkfs), err),
			part->name);
}

static int check_size(const struct mkfs *mkfs, struct keel_error *err)
{
	if (mkfs->size_bytes <= mkfs->type->most_bytes)
		return KEEL_OK;
	return FAIL(err, KEEL_ELIMIT, "a volume of the type %s has at most %ju MiB, and not %ju",
		    mkfs->type->name, (uintmax_t)(mkfs->type->most_bytes / MIB),
		    (uintmax_t)units_of(mkfs->size_bytes, MIB));
}

/* The need is an upper bound. So a size below it is tried, unless that breaks a promise. */
static int check_fit(struct part *part, struct keel_error *err)
{
	const struct mkfs *mkfs = &part->mkfs;
	struct fit fit;

	TRY(error_at(err, check_size(mkfs, err), part->name));
	fit = mkfs->type->family->fit(mkfs, mkfs->size_bytes, true);
	part->surely_fits = fit.offered_bytes >= fit.needed_bytes;
	if (!fit.offered_bytes || (!part->surely_fits && mkfs->free_bytes))
		return layout_fail_too_small(part, err);
	return KEEL_OK;
}

/* Returns the size of the smallest disk that holds them. */
static uint64_t place_partitions(struct creation *job)
{
	uint64_t end = MIB;

	FOR_EACH_PART(part, job) {
		part->mkfs.offset_bytes = end + (part_is_logical(job, part) ? MIB : 0);
		end = part->mkfs.offset_bytes + part->mkfs.size_bytes;
	}
	return end + (job->table == TABLE_GPT ? MIB : 0);
}

static int lay_out_disk(struct creation *job, struct keel_error *err)
{
	uint64_t least_bytes = place_partitions(job);
	struct part *flexible = NULL;

	job->disk_bytes = job->options.disk_bytes ? job->options.disk_bytes : least_bytes;
	if (job->disk_bytes < least_bytes)
		return fail_too_small("disk", job->disk_bytes, least_bytes, err);
	if (job->disk_bytes > (job->table == TABLE_MBR ? MOST_MBR_BYTES : INT64_MAX))
		return FAIL(err, KEEL_ELIMIT, "the disk is too large; an MBR covers 2 TiB");
	FOR_EACH_PART(part, job)
		flexible = part->given.size_bytes ? flexible : part;
	if (flexible)
		flexible->mkfs.size_bytes += (job->disk_bytes - least_bytes) / MIB * MIB;
	place_partitions(job);
	return KEEL_OK;
}

int layout_choose(struct creation *job, struct keel_error *err)
{
	FOR_EACH_PART(part, job) {
		uint64_t given_bytes = round_up_to(part->given.size_bytes, job->table ? MIB : 1);

		part->mkfs.size_bytes = given_bytes ? given_bytes : mkfs_auto_bytes(&part->mkfs);
		TRY(error_at(err, check_size(&part->mkfs, err), part->name));
	}
	if (job->table)
		TRY(error_at(err, lay_out_disk(job, err), job->output.name));
	else
		job->disk_bytes = job->parts->mkfs.size_bytes;
	FOR_EACH_PART(part, job)
		TRY(check_fit(part, err));
	return KEEL_OK;
}
