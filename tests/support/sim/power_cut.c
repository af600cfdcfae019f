/*
 * power_cut.c - builds a state that a power cut could leave, by keeping, losing or tearing each
 * change that was not durable.
 *
 * The tree is rebuilt from the root down. What happens to a change is chosen only when the walk
 * reaches an inode that it touches, so changes to unreachable inodes do not multiply the outcomes.
 */
#include "support/sim/internal.h"

/* The first two are open to every change, the third to a Weak rename, and the rest to data. */
enum survival { KEPT, LOST, BOTH_NAMES, TORN = BOTH_NAMES, ZEROED, GARBAGE, SURVIVALS, UNDECIDED };

struct cut {
	struct disk *disk;
	struct sim_outcome *outcome;
	size_t chosen;
	uint64_t random;
	uint32_t loss_in_16;
};

/* Only a file's last write is damaged, as that hides whatever happened to the others. */
static uint8_t survival_count(const struct disk *disk, const struct change *change)
{
	const struct write *write = change->writes;

	if (!change->unflushed)
		return 1;
	if (write->cell == DATA && write->value == disk_field(disk, write->inode, DATA))
		return SURVIVALS;
	return change->splits ? 3 : 2;
}

uint64_t sim_outcome_bound(const struct sim *sim)
{
	uint64_t bound = 1;

	for (size_t i = 0; i < sim->disk.log.count; i++)
		if (__builtin_mul_overflow(bound, survival_count(&sim->disk, &sim->disk.log.at[i]),
					   &bound))
			return UINT64_MAX;
	return bound;
}

static uint8_t choose(struct cut *cut, uint8_t limit)
{
	struct sim_outcome *outcome = cut->outcome;

	if (limit == 1)
		return KEPT;
	if (outcome->seed)
		return sim_below(&cut->random, 16) < cut->loss_in_16
			       ? (uint8_t)(1 + sim_below(&cut->random, limit - 1U))
			       : KEPT;
	if (cut->chosen == outcome->count) {
		ASSERT(outcome->count < SIM_CHOICES);
		outcome->limits[outcome->count] = limit;
		outcome->choices[outcome->count++] = KEPT;
	}
	return outcome->choices[cut->chosen++];
}

bool sim_next_outcome(struct sim_outcome *outcome)
{
	for (; outcome->count; outcome->count--)
		if (++outcome->choices[outcome->count - 1] < outcome->limits[outcome->count - 1])
			return true;
	return false;
}

/* A tear falls in the middle of what the write added. */
static uint32_t damage(const struct disk *disk, struct write write, enum survival survival)
{
	CLEANUP(buf_free) struct buf bytes = buf_on(&sim_heap);
	struct span data = disk_bytes(disk, write.value);
	size_t tear = (MIN(disk_bytes(disk, write.old).len, data.len) + data.len) / 2;
	uint64_t random = write.value ? disk_blob(disk, write.value)->hash : 0;

	if (survival != GARBAGE)
		buf_put(&bytes, span_of(data.ptr, tear));
	while (survival != TORN && bytes.len < data.len)
		buf_u64(&bytes, survival == GARBAGE ? sim_random(&random) : 0);
	bytes.len = MIN(bytes.len, data.len);
	return bytes.len ? disk_intern(disk, buf_span(&bytes)) : 0;
}

/*
 * In the copy's log, `queued` holds what happens to each change, and `unflushed` how many
 * possibilities it has.
 */
static void replay(struct cut *cut, uint32_t inode)
{
	struct disk *disk = cut->disk;

	for (size_t i = 0; i < disk->log.count; i++) {
		struct change *change = &disk->log.at[i];

		for (size_t w = 0; w < change->count; w++) {
			struct write write = change->writes[w];

			if (write.inode != inode)
				continue;
			if (change->queued == UNDECIDED)
				change->queued = choose(cut, change->unflushed);
			if (change->queued > LOST && write.cell == DATA)
				write.value = damage(disk, write, change->queued);
			else if (change->queued == LOST || (change->queued == BOTH_NAMES && !w))
				continue;
			disk_set(disk, DURABLE, write, change->time);
		}
	}
}

/*
 * Replay the surviving changes to an inode, and add to `reached` those that it is the first to
 * name.
 */
static void rebuild(struct cut *cut, uint32_t number, uint32_t *reached, size_t *count)
{
	struct disk *disk = cut->disk;
	struct inode *inode = disk_inode(disk, number);

	replay(cut, number);
	mem_copy(inode->fields[NOW], inode->fields[DURABLE], sizeof(inode->fields[NOW]));
	FOR_SLOTS(slot, disk, inode->xattrs)
		slot->values[NOW] = slot->values[DURABLE];
	FOR_SLOTS(slot, disk, inode->entries) {
		struct inode *child = disk_inode(disk, slot->values[DURABLE]);

		/* The second of two renames may survive alone, but a directory has one name. */
		if (child->kind == KEEL_DIRECTORY && child->links)
			slot->values[DURABLE] = 0;
		slot->values[NOW] = slot->values[DURABLE];
		if (slot->values[NOW] && !child->links++)
			reached[(*count)++] = slot->values[NOW];
	}
}

void sim_power_cut(struct sim *to, const struct sim *from, struct sim_outcome *outcome)
{
	static const uint8_t losses[] = { 1, 1, 2, 4, 4, 8, 8, 12 };
	struct disk *disk = &to->disk;
	struct cut cut = { disk, outcome, .random = outcome->seed };
	uint32_t *reached = heap_alloc(&sim_heap, from->disk.inodes.count * sizeof(*reached));
	size_t count = 0;

	sim_restart(to, from);
	disk_copy(disk, &from->disk);
	cut.loss_in_16 = losses[sim_below(&cut.random, ARRAY_LEN(losses))];
	for (size_t i = 0; i < disk->log.count; i++) {
		disk->log.at[i].unflushed = survival_count(disk, &disk->log.at[i]);
		disk->log.at[i].queued = UNDECIDED;
	}
	for (uint32_t i = ROOT_INODE; i < disk->inodes.count; i++)
		disk_inode(disk, i)->links = i == ROOT_INODE;

	reached[count++] = ROOT_INODE;
	for (size_t i = 0; i < count; i++)
		rebuild(&cut, reached[i], reached, &count);
	heap_free(&sim_heap, reached);

	disk->log.count = 0;
	for (uint32_t i = ROOT_INODE; i < disk->inodes.count; i++)
		if (!disk_inode(disk, i)->links)
			*disk_inode(disk, i) = (struct inode){ 0 };
}
