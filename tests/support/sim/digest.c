/*
 * digest.c - hashes a simulated tree or a whole state into 64 bits, and prints one as text.
 *
 * The hashes of entries are added together, so their order does not matter.
 */
#include "support/sim/internal.h"

static uint64_t mix(uint64_t hash, uint32_t a, uint32_t b)
{
	hash = (hash ^ ((uint64_t)a << 32 | b)) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 32;
}

static uint64_t blob_hash(const struct disk *disk, uint32_t blob)
{
	return blob ? disk_blob(disk, blob)->hash : 0;
}

static uint64_t digest_time(const struct disk *disk, uint32_t number,
			    const struct sim_ignore *ignore)
{
	uint32_t time = disk_field(disk, number, MTIME);

	if ((ignore->dir_times && disk_inode(disk, number)->kind == KEEL_DIRECTORY) ||
	    (number < ignore->time_count && ignore->times[number]))
		return 0;
	if (!(time & TICK))
		return blob_hash(disk, time);
	return ignore->clock && time > ignore->clock ? TICK : time;
}

static uint64_t digest_inode(const struct disk *disk, uint32_t number,
			     const struct sim_ignore *ignore)
{
	const struct inode *inode = disk_inode(disk, number);
	const uint32_t *fields = inode->fields[NOW];
	uint64_t hash = mix(blob_hash(disk, fields[DATA]), fields[UID], fields[GID]);
	bool is_new = ignore->clock && inode->born > ignore->clock;

	hash = mix(hash, inode->kind, fields[MODE]) + digest_time(disk, number, ignore);
	hash = mix(hash, inode->dev_major, inode->dev_minor);
	if (!(ignore->new_identities && is_new) &&
	    !(ignore->dir_identities && inode->kind == KEEL_DIRECTORY))
		hash = mix(hash, number, is_new ? 0 : inode->born);
	FOR_SLOTS(slot, disk, inode->xattrs)
		if (slot->values[NOW])
			hash += hash_u64(blob_hash(disk, slot->name) << 1,
					 blob_hash(disk, slot->values[NOW]));
	return hash;
}

/* Each inode is hashed with the sum of its paths, which is the link topology. */
uint64_t sim_digest(const struct sim *sim, const struct sim_ignore *ignore)
{
	const struct disk *disk = &sim->disk;
	uint64_t *paths =
		heap_array(&sim_heap, disk->inodes.count, sizeof(*paths) + sizeof(uint32_t));
	uint32_t private = entry_find(sim, ROOT_INODE, span_str(PRIVATE_NAME)).value, *reached;
	uint64_t digest = 0;
	size_t count = 0;

	SURELY(paths);
	reached = (uint32_t *)(paths + disk->inodes.count);
	reached[count++] = ROOT_INODE;
	for (size_t i = 0; i < count; i++) {
		FOR_SLOTS(slot, disk, disk_inode(disk, reached[i])->entries) {
			uint32_t child = slot->values[NOW];

			if (!child || child == private)
				continue;
			if (!paths[child])
				reached[count++] = child;
			paths[child] += hash_u64(paths[reached[i]], blob_hash(disk, slot->name));
		}
	}
	for (size_t i = 0; i < count; i++)
		digest += hash_u64(paths[reached[i]], digest_inode(disk, reached[i], ignore));
	heap_free(&sim_heap, paths);
	return digest;
}

/* Nothing reads the clock's times on a directory, or a ctime but to compare it with the mtime. */
static uint64_t fingerprint_inode(const struct disk *disk, uint32_t number)
{
	const struct inode *inode = disk_inode(disk, number);
	bool is_dir = inode->kind == KEEL_DIRECTORY;
	uint64_t hash =
		mix(number, inode->born, !is_dir && inode->ctime == inode->fields[NOW][MTIME]);

	for (size_t side = 0; side < SIDES; side++) {
		const uint32_t *fields = inode->fields[side];

		hash = mix(mix(hash, fields[UID], fields[GID]), fields[MODE], fields[DATA]);
		hash = mix(hash, inode->links, is_dir && fields[MTIME] & TICK ? 0 : fields[MTIME]);
	}
	for (uint32_t cell = ENTRY; cell <= XATTR; cell++)
		FOR_SLOTS(slot, disk, cell == ENTRY ? inode->entries : inode->xattrs)
			if (slot->values[NOW] || slot->values[DURABLE])
				hash += mix(mix(cell, number, slot->name), slot->values[NOW],
					    slot->values[DURABLE]);
	return hash_u64(hash, 0);
}

uint64_t sim_fingerprint(const struct sim *sim)
{
	const struct disk *disk = &sim->disk;
	uint64_t hash = 0;

	for (uint32_t i = ROOT_INODE; i < disk->inodes.count; i++)
		if (disk_inode(disk, i)->kind)
			hash += fingerprint_inode(disk, i);
	for (size_t i = 0; i < disk->log.count; i++) {
		const struct change *change = &disk->log.at[i];

		for (size_t w = 0; w < change->count; w++) {
			const struct write *write = &change->writes[w];

			hash = mix(hash, write->inode, write->cell << 8 | change->unflushed);
			hash = mix(hash, write->name, write->value);
		}
	}
	return hash;
}

static void print_inode(const struct sim *sim, uint32_t number, FILE *out)
{
	const struct disk *disk = &sim->disk;
	struct keel_stat stat;

	inode_describe(sim, number, &stat);
	fprintf(out, "  #%u %s %o %u:%u, %ju bytes, time %jd", number, keel_kind_name(stat.kind),
		stat.mode, stat.uid, stat.gid, (uintmax_t)stat.size_bytes,
		(intmax_t)stat.mtime.sec);
	FOR_SLOTS(slot, disk, disk_inode(disk, number)->xattrs)
		if (slot->values[NOW])
			fprintf(out, " [%s %u]", disk_text(disk, slot->name), slot->values[NOW]);
	FOR_SLOTS(slot, disk, disk_inode(disk, number)->entries)
		if (slot->values[NOW])
			fprintf(out, " %s=#%u", disk_text(disk, slot->name), slot->values[NOW]);
	fputc('\n', out);
}

void sim_print(const struct sim *sim, FILE *out)
{
	static const char *const cells[] = { "uid",  "gid",    "mode",	"time",
					     "data", "entry ", "xattr " };
	const struct disk *disk = &sim->disk;

	for (uint32_t i = ROOT_INODE; i < disk->inodes.count; i++)
		if (disk_inode(disk, i)->links)
			print_inode(sim, i, out);
	for (size_t i = 0; i < disk->log.count; i++) {
		const struct change *change = &disk->log.at[i];

		for (size_t w = 0; w < change->count && change->unflushed; w++) {
			const struct write *write = &change->writes[w];

			fprintf(out,
				write->cell == MODE ? "  %s #%u %s%s %o -> %o\n"
						    : "  %s #%u %s%s %u -> %u\n",
				w ? "        and" : "not durable", write->inode, cells[write->cell],
				disk_text(disk, write->name), write->old, write->value);
		}
	}
}
