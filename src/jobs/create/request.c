/* request.c - checks the options and the volumes of keel_create(), before anything is read. */
#include <string.h>

#include "base/escape.h"
#include "jobs/create/id_text.h"
#include "jobs/create/internal.h"
#include "linux/sys/runtime.h"

/* These are about what a destination holds already. */
#define IDLE_SYNC_FLAGS (KEEL_SYNC_DELETE | KEEL_SYNC_KEEP_DIRS | KEEL_SYNC_KEEP_DIRLINKS)

/* libfdisk silently drops a name that needs a surrogate pair. */
bool text_fits_gpt_name(const char *text)
{
	size_t left = strlen(text), units = 0, bytes;
	uint32_t character;

	for (; left; text += bytes, left -= bytes) {
		bytes = utf8_decode((const uint8_t *)text, left, &character);
		if (!bytes || character > 0xffff)
			return false;
		units++;
	}
	return units <= GPT_NAME_UNITS;
}

static int take_gpt_fields(struct part *part, struct keel_error *err)
{
	const struct keel_new_volume *given = &part->given;

	if (given->partition_name && !text_fits_gpt_name(given->partition_name))
		return FAIL(err, KEEL_EINVAL,
			    "the name \"%s\" cannot be a partition's, which is UTF-8 of at most %d "
			    "characters, none beyond U+FFFF",
			    given->partition_name, GPT_NAME_UNITS);
	if (given->partition_uuid)
		TRY(id_parse(given->partition_uuid, UUID_PATTERN, "partition's UUID",
			     part->partition_uuid, err));
	if (given->partition_type)
		TRY(id_parse(given->partition_type, UUID_PATTERN, "partition's type",
			     part->partition_type, err));
	return KEEL_OK;
}

static int take_mbr_type(struct part *part, struct keel_error *err)
{
	static const uint8_t containers[] = { 0x05, 0x0f, 0x85, 0xee };

	TRY(id_parse(part->given.partition_type, MBR_TYPE_PATTERN, "partition's type",
		     part->partition_type, err));
	if (memchr(containers, part->partition_type[0], sizeof(containers)))
		return FAIL(err, KEEL_EINVAL, "a partition of the type %02x holds other partitions",
			    part->partition_type[0]);
	return KEEL_OK;
}

static int take_partition(const struct creation *job, struct part *part, struct keel_error *err)
{
	const struct keel_new_volume *given = &part->given;

	if (job->table == TABLE_GPT)
		return take_gpt_fields(part, err);
	if (given->partition_name || given->partition_uuid)
		return FAIL(err, KEEL_EINVAL, "only a partition in a GPT has a name or a UUID");
	if (job->table == TABLE_NONE && (given->partition_type || given->flags))
		return FAIL(err, KEEL_EINVAL, "a partition's type or flag needs a table");
	return given->partition_type ? take_mbr_type(part, err) : KEEL_OK;
}

static bool repeats_partition_uuid(const struct creation *job, const struct part *part)
{
	for (const struct part *other = job->parts; other < part; other++)
		if (memcmp(other->partition_uuid, part->partition_uuid, UUID_RAW_BYTES) == 0)
			return true;
	return false;
}

static int take_part(const struct creation *job, struct part *part, struct keel_error *err)
{
	const struct keel_new_volume *given = &part->given;
	struct mkfs *mkfs = &part->mkfs;

	if (given->flags & ~(uint32_t)KEEL_NEW_VOLUME_BOOTABLE ||
	    !span_is_zeros(span_of(given->reserved, sizeof(given->reserved))))
		return FAIL(err, KEEL_EINVAL, "the volume has an unknown flag or field");
	TRY(mkfs_init(mkfs, given->type, err));
	mkfs->free_bytes = MIN(given->free_bytes, INT64_MAX);
	mkfs->is_partition = job->table != TABLE_NONE;
	mkfs->epoch = creation_has_epoch(job) ? &job->reader.image.source_date_epoch : NULL;
	if (given->label) {
		TRY(mkfs->type->family->check_label(given->label, err));
		text_format(mkfs->label, sizeof(mkfs->label), "%s", given->label);
	}
	if (given->uuid && *given->uuid)
		TRY(id_parse(given->uuid, mkfs->type->family->uuid_pattern, "UUID", mkfs->uuid,
			     err));
	TRY(take_partition(job, part, err));
	if (given->partition_uuid && repeats_partition_uuid(job, part))
		return FAIL(err, KEEL_EINVAL, "an earlier partition has the same UUID");
	return KEEL_OK;
}

static int take_table(struct creation *job, size_t count, struct keel_error *err)
{
	const struct keel_create_options *options = &job->options;
	bool is_gpt = options->table && strcmp(options->table, "gpt") == 0;
	size_t most = is_gpt ? MOST_GPT_VOLUMES : MOST_MBR_VOLUMES;

	if (!options->table && (count != 1 || options->disk_id || options->disk_bytes))
		return FAIL(err, KEEL_EINVAL, "a disk without a table is exactly one volume");
	if (!options->table)
		return KEEL_OK;
	if (!is_gpt && strcmp(options->table, "mbr") != 0)
		return FAIL(err, KEEL_EINVAL,
			    "cannot write a table of the type \"%s\", only mbr or gpt",
			    options->table);
	job->table = is_gpt ? TABLE_GPT : TABLE_MBR;
	if (count < 1 || count > most)
		return FAIL(err, KEEL_EINVAL, "this table holds from 1 to %zu volumes, and not %zu",
			    most, count);
	if (options->disk_bytes % SECTOR_BYTES)
		return FAIL(err, KEEL_EINVAL, "the size of a disk is a multiple of %d bytes",
			    SECTOR_BYTES);
	if (!options->disk_id)
		return KEEL_OK;
	return id_parse(options->disk_id, is_gpt ? UUID_PATTERN : MBR_ID_PATTERN, "disk's id",
			job->disk_id, err);
}

static int take_options(struct creation *job, const struct keel_create_options *given,
			struct keel_error *err)
{
	const uint32_t known = KEEL_CREATE_DRY_RUN | KEEL_CREATE_REPLACE;
	struct keel_sync_options *fill = &job->reader.options;
	const char *format;

	job->options = given ? *given : (struct keel_create_options)KEEL_CREATE_OPTIONS_INIT;
	if (job->options.version != 1 || job->options.flags & ~known)
		return FAIL(err, KEEL_EINVAL, "the options have an unknown version or flag");
	TRY(job_tx_init(&job->reader, job->options.fill, err));
	fill->flags &= ~(uint32_t)IDLE_SYNC_FLAGS;
	fill->flags |= job->options.flags & KEEL_CREATE_DRY_RUN ? KEEL_SYNC_DRY_RUN : 0;
	if (job->reader.image.flags & KEEL_IMAGE_AS_LAYER)
		return FAIL(err, KEEL_EINVAL, "a new volume has nothing to apply a layer to");
	format = job->reader.image.dest_format;
	if (format && strcmp(format, "raw") != 0)
		return FAIL(err, KEEL_EINVAL, "cannot write a disk of the format \"%s\", only raw",
			    format);
	return KEEL_OK;
}

/* In an MBR with more volumes than slots, the last slot is the extended partition. */
static uint32_t number_of(const struct creation *job, size_t index)
{
	bool is_logical = job->table == TABLE_MBR && job->part_count > MBR_PRIMARY_PARTITIONS &&
			  index + 1 >= MBR_PRIMARY_PARTITIONS;

	return job->table == TABLE_NONE ? 0 : (uint32_t)index + 1 + is_logical;
}

int request_take(struct creation *job, const struct keel_new_volume *volumes, size_t count,
		 const struct keel_create_options *options, struct keel_error *err)
{
	const char *path = job->output.name;

	TRY(take_options(job, options, err));
	TRY(error_at(err, take_table(job, count, err), path));
	job->parts = heap_alloc(HOST_HEAP, count * sizeof(*job->parts));
	if (!job->parts)
		return FAIL_MEMORY(err);
	mem_zero(job->parts, count * sizeof(*job->parts));
	job->part_count = count;
	for (size_t i = 0; i < count; i++) {
		struct part *part = &job->parts[i];

		part->given = volumes[i];
		part->number = number_of(job, i);
		text_format(part->name, sizeof(part->name), "%s", path);
		if (part->number)
			text_format(part->name, sizeof(part->name), "%s@p%u", path, part->number);
		TRY(error_at(err, take_part(job, part, err), part->name));
	}
	return KEEL_OK;
}
