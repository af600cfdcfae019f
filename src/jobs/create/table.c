/*
 * table.c - has libfdisk write an MBR or a GPT (CREATE-1). The library is loaded with dlopen() when
 * it is needed, so that no other command waits for it and for libblkid and libuuid.
 */
#include <errno.h>
#include <libfdisk/libfdisk.h>

#include "jobs/common/shared_library.h"
#include "jobs/create/id_text.h"
#include "jobs/create/internal.h"
#include "jobs/create/scratch.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"

#define MBR_EFI_TYPE "ef"
#define MBR_EXTENDED_TYPE "0f"
#define GPT_EFI_TYPE "c12a7328-f81f-11d2-ba4b-00a0c93ec93b"

/* clang-format off */
#define LIBFDISK_CALLS(X)                                                                      \
	X(new_context) X(unref_context) X(disable_dialogs) X(assign_device) X(get_label)       \
	X(create_disklabel) X(set_disklabel_id_from_string) X(write_disklabel)                 \
	X(new_partition) X(unref_partition) X(add_partition) X(toggle_partition_flag)          \
	X(partition_set_partno) X(partition_set_start) X(partition_set_size)                   \
	X(partition_size_explicit) X(partition_set_type) X(partition_set_name)                 \
	X(partition_set_uuid) X(label_parse_parttype) X(unref_parttype)
/* clang-format on */

struct fdisk {
#define DECLARE(name) __typeof__(fdisk_##name) *(name);
	LIBFDISK_CALLS(DECLARE)
#undef DECLARE
	struct fdisk_context *context;
};

struct table_entry {
	uint32_t number;
	uint64_t offset_bytes, size_bytes;
	char type[UUID_TEXT_BYTES];
	char uuid[UUID_TEXT_BYTES]; /* empty in an MBR */
	const char *name;
};

static int fdisk_load(struct fdisk *out, struct keel_error *err)
{
#define SYMBOL(name) { "fdisk_" #name, &out->name },
	const struct shared_symbol symbols[] = { LIBFDISK_CALLS(SYMBOL) };
#undef SYMBOL

	return shared_library_load("libfdisk.so.1", "writing a partition table", symbols,
				   ARRAY_LEN(symbols), err);
}

static void fdisk_free(struct fdisk *fdisk)
{
	if (fdisk->context)
		fdisk->unref_context(fdisk->context);
}

/* These functions return 0 or a negative errno, as libfdisk's do. */

static int describe(const struct fdisk *fdisk, const struct table_entry *entry,
		    struct fdisk_parttype *type, struct fdisk_partition *out)
{
	TRY(fdisk->partition_set_partno(out, entry->number - 1));
	TRY(fdisk->partition_set_start(out, entry->offset_bytes / SECTOR_BYTES));
	TRY(fdisk->partition_set_size(out, entry->size_bytes / SECTOR_BYTES));
	TRY(fdisk->partition_size_explicit(out, true));
	TRY(fdisk->partition_set_type(out, type));
	if (!entry->uuid[0])
		return 0;
	TRY(fdisk->partition_set_uuid(out, entry->uuid));
	return fdisk->partition_set_name(out, entry->name);
}

static int add_entry(const struct fdisk *fdisk, const struct table_entry *entry)
{
	struct fdisk_parttype *type =
		fdisk->label_parse_parttype(fdisk->get_label(fdisk->context, NULL), entry->type);
	struct fdisk_partition *partition = fdisk->new_partition();
	int rc = type && partition ? describe(fdisk, entry, type, partition) : -ENOMEM;

	if (rc == 0)
		rc = fdisk->add_partition(fdisk->context, partition, NULL);
	fdisk->unref_partition(partition);
	fdisk->unref_parttype(type);
	return rc;
}

static void name_type(const struct creation *job, const struct part *part,
		      char out[UUID_TEXT_BYTES])
{
	const struct mkfs_type *type = part->mkfs.type;
	bool is_gpt = job->table == TABLE_GPT;

	if (part->given.partition_type)
		id_format(part->partition_type, is_gpt ? UUID_PATTERN : MBR_TYPE_PATTERN, out);
	else if (type->is_efi)
		text_format(out, UUID_TEXT_BYTES, "%s", is_gpt ? GPT_EFI_TYPE : MBR_EFI_TYPE);
	else if (is_gpt)
		text_format(out, UUID_TEXT_BYTES, "%s", type->family->gpt_type);
	else
		text_format(out, UUID_TEXT_BYTES, "%02x",
			    type->family->mbr_type(part->mkfs.size_bytes));
}

/* It runs from the boot record of the first logical partition to the end of the last. */
static int add_extended(const struct fdisk *fdisk, const struct creation *job,
			const struct part *first)
{
	const struct mkfs *last = &job->parts[job->part_count - 1].mkfs;
	const uint64_t start = first->mkfs.offset_bytes - MIB;

	return add_entry(fdisk,
			 &(struct table_entry){ MBR_PRIMARY_PARTITIONS, start,
						last->offset_bytes + last->size_bytes - start,
						.type = MBR_EXTENDED_TYPE });
}

static int add_part(const struct fdisk *fdisk, const struct creation *job, const struct part *part)
{
	struct table_entry entry = { part->number, part->mkfs.offset_bytes, part->mkfs.size_bytes,
				     .name = part_gpt_name(part) };

	if (part_is_logical(job, part) && part->number == MBR_PRIMARY_PARTITIONS + 1)
		TRY(add_extended(fdisk, job, part));
	name_type(job, part, entry.type);
	if (job->table == TABLE_GPT)
		id_format(part->partition_uuid, UUID_PATTERN, entry.uuid);
	TRY(add_entry(fdisk, &entry));
	if (!(part->given.flags & KEEL_NEW_VOLUME_BOOTABLE))
		return 0;
	return fdisk->toggle_partition_flag(fdisk->context, part->number - 1,
					    job->table == TABLE_GPT ? GPT_FLAG_LEGACYBOOT
								    : DOS_FLAG_ACTIVE);
}

static int write_to(struct fdisk *fdisk, const struct creation *job, const char *path)
{
	char id[UUID_TEXT_BYTES];

	if (job->table == TABLE_GPT)
		id_format(job->disk_id, UUID_PATTERN, id);
	else
		id_format(job->disk_id, MBR_ID_PATTERN, stpcpy(id, "0x"));
	fdisk->context = fdisk->new_context();
	if (!fdisk->context)
		return -ENOMEM;
	TRY(fdisk->disable_dialogs(fdisk->context, true));
	TRY(fdisk->assign_device(fdisk->context, path, false));
	TRY(fdisk->create_disklabel(fdisk->context, job->table == TABLE_GPT ? "gpt" : "dos"));
	TRY(fdisk->set_disklabel_id_from_string(fdisk->context, id));
	FOR_EACH_PART(part, job)
		TRY(add_part(fdisk, job, part));
	return fdisk->write_disklabel(fdisk->context);
}

static int write_table(const struct creation *job, struct keel_error *err)
{
	CLEANUP(fd_drop) int fd = -1;
	CLEANUP(fdisk_free) struct fdisk fdisk = { 0 };
	char path[32];
	int rc;

	TRY(fdisk_load(&fdisk, err));
	TRY(scratch_open(job->disk_bytes, &fd, err));
	scratch_path(fd, path, sizeof(path));
	rc = write_to(&fdisk, job, path);
	if (rc != 0)
		return fail_errno(err, rc < 0 ? -rc : EINVAL, "libfdisk cannot write the table");
	return scratch_copy(fd, job->output.fd, 0, err);
}

int table_write(const struct creation *job, struct keel_error *err)
{
	return job->table ? error_at(err, write_table(job, err), job->output.name) : KEEL_OK;
}
