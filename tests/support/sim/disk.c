/*
 * disk.c - the simulator's log of changes: appending to it, flushing it, and freeing the inodes
 * that no crash can bring back.
 */
#include "support/sim/sim.h"

#define VEC_COPY(to, from)                                                   \
	((to)->count = 0, SURELY(VEC_RESERVE(&sim_heap, to, (from)->count)), \
	 mem_copy((to)->at, (from)->at, (from)->count * sizeof(*(to)->at)),  \
	 (to)->count = (from)->count)

void disk_init(struct disk *disk)
{
	struct pool *pool = HEAP_NEW(&sim_heap, struct pool);

	SURELY(pool && VEC_PUSH(&sim_heap, &pool->blobs, NULL));
	pool->users = 1;
	pool->arena = arena_on(&sim_heap);
	*disk = (struct disk){ .pool = pool, .clock = TICK };
	SURELY(VEC_PUSH(&sim_heap, &disk->inodes, (struct inode){ 0 }));
	SURELY(VEC_PUSH(&sim_heap, &disk->slots, (struct slot){ 0 }));
}

void disk_copy(struct disk *to, const struct disk *from)
{
	if (!to->pool) {
		to->pool = from->pool;
		to->pool->users++;
	}
	ASSERT(to != from && to->pool == from->pool);
	VEC_COPY(&to->inodes, &from->inodes);
	VEC_COPY(&to->slots, &from->slots);
	VEC_COPY(&to->log, &from->log);
	to->free_slots = from->free_slots;
	to->clock = from->clock;
	to->has_garbage = from->has_garbage;
}

void disk_free(struct disk *disk)
{
	struct pool *pool = disk->pool;

	VEC_FREE(&sim_heap, &disk->inodes);
	VEC_FREE(&sim_heap, &disk->slots);
	VEC_FREE(&sim_heap, &disk->log);
	if (--pool->users)
		return;
	arena_free(&pool->arena);
	table_free(&pool->table, &sim_heap);
	VEC_FREE(&sim_heap, &pool->blobs);
	heap_free(&sim_heap, pool);
}

static bool blob_matches(const void *item, const void *key)
{
	return span_equal(((const struct blob *)item)->bytes, *(const struct span *)key);
}

uint32_t disk_intern(const struct disk *disk, struct span bytes)
{
	struct pool *pool = disk->pool;
	uint64_t hash = hash_bytes(0, bytes);
	struct blob *blob = table_find(&pool->table, hash, blob_matches, &bytes);

	if (blob)
		return blob->number;
	blob = ARENA_NEW(&pool->arena, struct blob);
	*blob = (struct blob){ hash, span_of(arena_copy(&pool->arena, bytes), bytes.len),
			       (uint32_t)pool->blobs.count };
	SURELY(table_add(&pool->table, &sim_heap, hash, blob));
	SURELY(VEC_PUSH(&sim_heap, &pool->blobs, blob));
	return blob->number;
}

static uint32_t *list_of(const struct disk *disk, struct write where)
{
	struct inode *inode = disk_inode(disk, where.inode);

	return where.cell == ENTRY ? &inode->entries : &inode->xattrs;
}

static struct slot *find_slot(const struct disk *disk, struct write where)
{
	FOR_SLOTS(slot, disk, *list_of(disk, where))
		if (slot->name == where.name)
			return slot;
	return NULL;
}

static struct slot *add_slot(struct disk *disk, struct write where)
{
	uint32_t *list = list_of(disk, where), index = disk->free_slots;

	if (index) {
		disk->free_slots = disk->slots.at[index].next;
	} else {
		index = (uint32_t)disk->slots.count;
		SURELY(VEC_PUSH(&sim_heap, &disk->slots, (struct slot){ 0 }));
	}
	disk->slots.at[index] = (struct slot){ .name = where.name, .next = *list };
	*list = index;
	return &disk->slots.at[index];
}

uint32_t disk_get(const struct disk *disk, struct write where)
{
	const struct slot *slot;

	if (where.cell < FIELDS)
		return disk_field(disk, where.inode, where.cell);
	slot = find_slot(disk, where);
	return slot ? slot->values[NOW] : 0;
}

void disk_set(struct disk *disk, enum side side, struct write write, uint32_t time)
{
	uint32_t *fields = disk_inode(disk, write.inode)->fields[side];
	struct slot *slot;

	if (write.cell == ENTRY || write.cell == DATA)
		fields[MTIME] = time;
	if (write.cell < FIELDS) {
		fields[write.cell] = write.value;
		return;
	}
	slot = find_slot(disk, write);
	(slot ? slot : add_slot(disk, write))->values[side] = write.value;
}

uint32_t disk_add_inode(struct disk *disk, struct inode inode)
{
	uint32_t number = ROOT_INODE;

	inode.born = inode.ctime = inode.fields[NOW][MTIME] = ++disk->clock;
	mem_copy(inode.fields[DURABLE], inode.fields[NOW], sizeof(inode.fields[NOW]));
	while (number < disk->inodes.count && disk_inode(disk, number)->kind)
		number++;
	if (number == disk->inodes.count)
		SURELY(VEC_PUSH(&sim_heap, &disk->inodes, inode));
	*disk_inode(disk, number) = inode;
	return number;
}

static void count_link(struct disk *disk, uint32_t number, int step)
{
	if (!number)
		return;
	disk_inode(disk, number)->links += (uint32_t)step;
	disk_inode(disk, number)->ctime = disk->clock;
}

const struct change *disk_change(struct disk *disk, struct change change)
{
	change.time = ++disk->clock;
	change.unflushed = (uint8_t)((1U << change.count) - 1);
	for (struct write *write = change.writes; write < change.writes + change.count; write++) {
		write->old = disk_get(disk, *write);
		disk_set(disk, NOW, *write, change.time);
		disk_inode(disk, write->inode)->ctime = change.time;
		if (write->cell == ENTRY) {
			count_link(disk, write->old, -1);
			count_link(disk, write->value, 1);
		}
	}
	SURELY(VEC_PUSH(&sim_heap, &disk->log, change));
	return &disk->log.at[disk->log.count - 1];
}

/* A bit for each of the change's writes that is to this inode. */
static uint8_t writes_to(const struct change *change, uint32_t inode)
{
	return (uint8_t)((change->writes[0].inode == inode) | (change->writes[1].inode == inode)
								      << 1);
}

void disk_queue(struct disk *disk, uint32_t inode, bool all)
{
	for (size_t i = 0; i < disk->log.count; i++) {
		struct change *change = &disk->log.at[i];
		uint32_t cell = change->writes[0].cell;

		if (all || (cell != ENTRY && cell != DATA))
			change->queued |= writes_to(change, inode) & change->unflushed;
	}
}

bool disk_flush_one(struct disk *disk, uint64_t random)
{
	size_t count = disk->log.count;
	uint32_t inode = 0;

	for (size_t i = 0; i < count && !inode; i++) {
		const struct change *change = &disk->log.at[((uint32_t)random + i) % count];

		if (change->queued)
			inode = change->writes[change->queued == 3 ? random >> 63
								   : change->queued >> 1]
					.inode;
	}
	for (size_t i = 0; i < count && inode; i++) {
		struct change *change = &disk->log.at[i];
		uint8_t flushed = writes_to(change, inode) & change->queued;

		change->queued ^= flushed;
		change->unflushed ^= flushed;
	}
	return inode;
}

void disk_forget(struct disk *disk)
{
	for (size_t i = 0; i < disk->log.count; i++)
		disk->log.at[i].queued = 0;
}

/* SIM-1: a durable change stays in the log while an earlier one to the same inode does. */
static bool must_wait(const struct disk *disk, size_t earlier, const struct change *change)
{
	for (size_t i = 0; i < earlier; i++)
		for (size_t w = 0; w < change->count; w++)
			if (writes_to(&disk->log.at[i], change->writes[w].inode))
				return true;
	return false;
}

void disk_retire(struct disk *disk)
{
	size_t kept = 0;

	for (size_t i = 0; i < disk->log.count; i++) {
		const struct change change = disk->log.at[i];
		const struct write *first = change.writes;

		if (change.unflushed || must_wait(disk, kept, &change)) {
			disk->log.at[kept++] = change;
			continue;
		}
		for (size_t w = 0; w < change.count; w++)
			disk_set(disk, DURABLE, change.writes[w], change.time);
		disk->has_garbage |= change.count == 1 && first->cell == ENTRY && !first->value;
	}
	disk->log.count = kept;
}

static bool keep(bool *kept, uint32_t inode)
{
	bool added = inode && !kept[inode];

	kept[inode] |= added;
	return added;
}

static bool keep_neighbours(const struct disk *disk, bool *kept)
{
	bool added = false;

	for (uint32_t i = ROOT_INODE; i < disk->inodes.count; i++) {
		FOR_SLOTS(slot, disk, kept[i] ? disk_inode(disk, i)->entries : 0) {
			added |= keep(kept, slot->values[NOW]);
			added |= keep(kept, slot->values[DURABLE]);
		}
	}
	for (size_t i = 0; i < disk->log.count; i++) {
		const struct write *writes = disk->log.at[i].writes;

		if (writes[0].cell != ENTRY || !(kept[writes[0].inode] || kept[writes[1].inode]))
			continue;
		for (size_t w = 0; w < 2; w++) {
			added |= keep(kept, writes[w].inode);
			added |= keep(kept, writes[w].value);
		}
	}
	return added;
}

/* Free a list's slots: all of them, or those that hold nothing. */
static void prune(struct disk *disk, uint32_t *link, bool all)
{
	while (*link) {
		uint32_t index = *link;
		struct slot *slot = &disk->slots.at[index];

		if (!all && (slot->values[NOW] || slot->values[DURABLE])) {
			link = &slot->next;
			continue;
		}
		*link = slot->next;
		slot->next = disk->free_slots;
		disk->free_slots = index;
	}
}

void disk_collect(struct disk *disk, bool *kept)
{
	size_t count = 0;

	kept[ROOT_INODE] = true;
	while (keep_neighbours(disk, kept))
		;
	for (uint32_t i = ROOT_INODE; i < disk->inodes.count; i++) {
		struct inode *inode = disk_inode(disk, i);

		prune(disk, &inode->entries, !kept[i]);
		prune(disk, &inode->xattrs, !kept[i]);
		if (!kept[i])
			inode->kind = 0;
	}
	for (size_t i = 0; i < disk->log.count; i++)
		if (kept[disk->log.at[i].writes[0].inode])
			disk->log.at[count++] = disk->log.at[i];
	disk->log.count = count;
	disk->has_garbage = false;
}
