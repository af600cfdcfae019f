/*
 * internal.h - the state of one keel_create(). Its steps are:
 *
 *	request.c	checks the options and the volumes, and finds the programs
 *	sources.c	opens the sources, each archive or image once
 *	survey.c	lists a source, to learn what it needs
 *	fingerprint.c	hashes a source, for reproducible ids
 *	layout.c	gives each volume a size and an offset
 *	ids.c		chooses the UUIDs that the caller has not
 *	table.c		has libfdisk write the partition table
 *	mkfs.c		has a program format a volume
 *	nonzero.c	counts a file's blocks for a reproducible image
 *	fill.c		syncs a source into its volume
 *
 * CREATE-1  libfdisk and the programs write to a file in memory, whose data is then copied to the
 *           image. So they see no byte of a source, and nothing of the host's filesystem.
 * CREATE-2  Sizes, and under an epoch the ids, depend only on the request and on what the volumes
 *           will hold: not on the order of a listing, or on how the source's filesystem stores it.
 */
#ifndef JOBS_CREATE_INTERNAL_H
#define JOBS_CREATE_INTERNAL_H

#include <keel/create.h>
#include <nettle/sha2.h>

#include "jobs/common/image_set.h"
#include "jobs/create/mkfs.h"
#include "output/output_file.h"

struct tree_diff;

enum table_kind { TABLE_NONE, TABLE_MBR, TABLE_GPT };

enum { MBR_PRIMARY_PARTITIONS = 4, GPT_NAME_UNITS = 36 };

/* libfdisk numbers an MBR's partitions up to 60, and one of them is the extended one. */
enum { MOST_MBR_VOLUMES = 59, MOST_GPT_VOLUMES = 128 };

/* One volume of the new disk. */
struct part {
	struct keel_new_volume given;
	char name[PATH_MAX + 16]; /* for errors: "disk.img" or "disk.img@p2" */
	uint32_t number; /* 0 without a table */
	struct mkfs mkfs;
	bool surely_fits; /* the volume has room for the most that its source can need */

	struct location source;
	struct tree *tree; /* NULL if there is no source */

	uint8_t partition_uuid[UUID_RAW_BYTES];
	uint8_t partition_type[UUID_RAW_BYTES]; /* in an MBR, only the first byte */
};

struct creation {
	struct keel_create_options options;
	/* The options for filling, and the callbacks. Its transaction never begins. */
	struct job_tx reader;
	struct matches matches; /* holds the texts of the sources that were globs */
	struct image_set images;
	struct part *parts;
	size_t part_count;

	enum table_kind table;
	uint64_t disk_bytes;
	uint8_t disk_id[UUID_RAW_BYTES];
	struct sha256_ctx fingerprint; /* of all sources, under an epoch */

	struct output output; /* in a dry run, its file is in memory */
	uint64_t host_free_bytes; /* where it goes, less the data of the sources so far */
	/* The file to replace and the new one, which a source on the host may hold. */
	struct stat own_files[2];
	size_t own_file_count;
	struct keel_create_result result;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `it` is being declared */
#define FOR_EACH_PART(it, job) \
	for (struct part *it = (job)->parts; (it) < (job)->parts + (job)->part_count; (it)++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline bool creation_is_dry(const struct creation *job)
{
	return job_tx_has(&job->reader, KEEL_SYNC_DRY_RUN);
}

static inline bool creation_has_epoch(const struct creation *job)
{
	return job->reader.image.flags & KEEL_IMAGE_REPRODUCIBLE;
}

static inline bool part_is_logical(const struct creation *job, const struct part *part)
{
	return job->table == TABLE_MBR && part->number > MBR_PRIMARY_PARTITIONS;
}

bool text_fits_gpt_name(const char *text);

static inline const char *part_gpt_name(const struct part *part)
{
	if (part->given.partition_name)
		return part->given.partition_name;
	return text_fits_gpt_name(part->mkfs.label) ? part->mkfs.label : "";
}

/* Every error of these functions has its whole path. */

/* `job` is all zeros but for the output's name. */
MUST_CHECK int request_take(struct creation *job, const struct keel_new_volume *volumes,
			    size_t count, const struct keel_create_options *options,
			    struct keel_error *err);

MUST_CHECK int sources_open(struct creation *job, struct keel_error *err);
void sources_close(struct creation *job);

/* Add the part's source to its `mkfs.contents`, and to the job's `fingerprint`. */
MUST_CHECK int survey_source(struct creation *job, struct part *part, struct keel_error *err);
MUST_CHECK int fingerprint_add(struct creation *job, const struct part *part,
			       const struct tree_diff *listing, struct keel_error *err);

MUST_CHECK int layout_choose(struct creation *job, struct keel_error *err);
/* KEEL_ENOSPC, with a size that would be enough. */
MUST_CHECK int layout_fail_too_small(const struct part *part, struct keel_error *err);

/* Once the layout is chosen. */
void ids_choose(struct creation *job);
void ids_describe(const struct creation *job, const struct part *part,
		  struct keel_volume_names *out);

MUST_CHECK int table_write(const struct creation *job, struct keel_error *err);

MUST_CHECK int fill_volume(struct creation *job, struct part *part, struct keel_error *err);

#endif
