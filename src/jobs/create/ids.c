/*
 * ids.c - chooses the UUIDs, serial numbers and hash seeds, each as a hash of one seed and a number
 * of its own.
 *
 * The seed is random. Under an epoch it is instead a hash of the epoch, the layout and the sources'
 * fingerprint, so that equal requests get equal ids, and other disks and partitions do not.
 */
#include <string.h>

#include "base/bytes.h"
#include "jobs/create/id_text.h"
#include "jobs/create/internal.h"
#include "linux/sys/runtime.h"

enum id_use { ID_DISK, ID_PARTITION, ID_VOLUME, ID_HASH_SEED };

static void hash_number(struct sha256_ctx *hash, uint64_t number)
{
	uint8_t bytes[sizeof(number)];

	store_le64(bytes, number);
	sha256_update(hash, sizeof(bytes), bytes);
}

static void hash_text(struct sha256_ctx *hash, const char *text)
{
	sha256_update(hash, strlen(text) + 1, (const uint8_t *)text);
}

/* The ids that the caller has not given are still zeros. */
static void hash_request(struct sha256_ctx *hash, const struct creation *job)
{
	hash_number(hash, (uint64_t)job->reader.image.source_date_epoch);
	hash_number(hash, job->table);
	hash_number(hash, job->disk_bytes);
	sha256_update(hash, sizeof(job->disk_id), job->disk_id);
	FOR_EACH_PART(part, job) {
		hash_text(hash, part->mkfs.type->name);
		hash_text(hash, part->mkfs.label);
		hash_text(hash, part->given.partition_name ? part->given.partition_name : "");
		hash_number(hash, part->mkfs.size_bytes);
		sha256_update(hash, sizeof(part->mkfs.uuid), part->mkfs.uuid);
		sha256_update(hash, sizeof(part->partition_uuid), part->partition_uuid);
	}
}

/* Unless it is set already. It is a UUID of version 4, whose first byte is not zero. */
static void derive(struct sha256_ctx seed, enum id_use use, uint32_t number,
		   uint8_t id[UUID_RAW_BYTES])
{
	if (!span_is_zeros(span_of(id, UUID_RAW_BYTES)))
		return;
	hash_number(&seed, (uint64_t)use << 32 | number);
	sha256_digest(&seed, UUID_RAW_BYTES, id);
	id[0] = MAX(id[0], 1);
	id[6] = (id[6] & 0x0f) | 0x40;
	id[8] = (id[8] & 0x3f) | 0x80;
}

void ids_choose(struct creation *job)
{
	struct sha256_ctx seed = job->fingerprint;

	if (creation_has_epoch(job)) {
		hash_request(&seed, job);
	} else {
		hash_number(&seed, host_runtime.random(&host_runtime));
		hash_number(&seed, host_runtime.random(&host_runtime));
	}
	derive(seed, ID_DISK, 0, job->disk_id);
	FOR_EACH_PART(part, job) {
		derive(seed, ID_PARTITION, part->number, part->partition_uuid);
		derive(seed, ID_VOLUME, part->number, part->mkfs.uuid);
		derive(seed, ID_HASH_SEED, part->number, part->mkfs.hash_seed);
	}
}

void ids_describe(const struct creation *job, const struct part *part,
		  struct keel_volume_names *out)
{
	char disk_id[UUID_TEXT_BYTES];

	*out = (struct keel_volume_names){ 0 };
	text_format(out->label, sizeof(out->label), "%s", part->mkfs.label);
	id_format(part->mkfs.uuid, part->mkfs.type->family->uuid_pattern, out->uuid);
	if (job->table == TABLE_MBR) {
		id_format(job->disk_id, MBR_ID_PATTERN, disk_id);
		text_format(out->partition_uuid, sizeof(out->partition_uuid), "%s-%02x", disk_id,
			    part->number);
	} else if (job->table == TABLE_GPT) {
		id_format(part->partition_uuid, UUID_PATTERN, out->partition_uuid);
		text_format(out->partition_name, sizeof(out->partition_name), "%s",
			    part_gpt_name(part));
	}
}
