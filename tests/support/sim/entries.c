/* entries.c - the simulator's create, link, rename, remove and write, with Linux's refusals. */
#include "support/sim/internal.h"

/* Whether the name's last inode could still come back, and is not the one that now takes it. */
static bool reuses_name(const struct disk *disk, struct write taken)
{
	for (size_t i = 0; i < disk->log.count; i++) {
		const struct write *write = disk->log.at[i].writes;

		if (disk->log.at[i].unflushed && write->cell == ENTRY && !write->value &&
		    write->inode == taken.inode && write->name == taken.name &&
		    write->old != taken.value)
			return str_compare(disk_text(disk, taken.name), PRIVATE_NAME) != 0;
	}
	return false;
}

static void change_entries(struct sim *sim, struct change change)
{
	const struct write last = change.writes[change.count - 1];
	struct sim_event event = { .type = SIM_CHANGE };
	const struct write *first;

	if (last.value && !sim->outside)
		sim->reused_name |= reuses_name(&sim->disk, last);
	first = disk_change(&sim->disk, change)->writes;
	if (first->old)
		event.gone = (struct sim_link){ first->inode, first->name, first->old };
	if (last.value)
		event.come = (struct sim_link){ last.inode, last.name, last.value };
	sim_notify(sim, event);
}

static void set_entry(struct sim *sim, struct write at, uint32_t inode)
{
	at.value = inode;
	change_entries(sim, (struct change){ { at }, .count = 1 });
}

static int check_vacant(const struct sim *sim, struct write at)
{
	if (at.value)
		return KEEL_EEXIST;
	if (!sim_inode(sim, at.inode)->links)
		return KEEL_ENOENT;
	return inode_access(sim, at.inode, MAY_WRITE);
}

static int check_removable(const struct sim *sim, struct write at)
{
	if (!at.value)
		return KEEL_ENOENT;
	TRY(inode_access(sim, at.inode, MAY_WRITE));
	if ((sim_inode(sim, at.inode)->flags | sim_inode(sim, at.value)->flags) & FROZEN)
		return KEEL_EPERM;
	if (disk_field(&sim->disk, at.inode, MODE) & MODE_STICKY && !caller_owns(sim, at.inode) &&
	    !caller_owns(sim, at.value))
		return KEEL_EPERM;
	return sim_inode(sim, at.value)->flags & KEEL_STAT_MOUNT ? KEEL_EBUSY : KEEL_OK;
}

static void set_data(struct sim *sim, uint32_t inode, struct span data)
{
	uint32_t value = data.len ? disk_intern(&sim->disk, data) : 0;

	inode_set(sim, (struct write){ inode, DATA, .value = value });
}

/* Give a file this size, and put `data` at `offset`. */
static int rewrite(struct sim *sim, uint32_t inode, uint64_t size, uint64_t offset,
		   struct span data)
{
	struct span old = disk_bytes(&sim->disk, disk_field(&sim->disk, inode, DATA));
	uint8_t *bytes;

	if (size > SIM_FILE_MAX)
		return KEEL_ENOSPC;
	bytes = heap_array(&sim_heap, (size_t)size, 1);
	SURELY(bytes);
	mem_copy(bytes, old.ptr, MIN(old.len, (size_t)size));
	mem_copy(bytes + offset, data.ptr, data.len);
	set_data(sim, inode, span_of(bytes, (size_t)size));
	heap_free(&sim_heap, bytes);
	return KEEL_OK;
}

static size_t file_size(const struct sim *sim, uint32_t inode)
{
	return disk_bytes(&sim->disk, disk_field(&sim->disk, inode, DATA)).len;
}

int file_write(struct sim *sim, uint32_t inode, uint64_t offset, struct span data)
{
	if (offset > SIM_FILE_MAX)
		return KEEL_ENOSPC;
	if (!data.len)
		return KEEL_OK;
	return rewrite(sim, inode, MAX(file_size(sim, inode), offset + data.len), offset, data);
}

static int give_attrs(struct sim *sim, uint32_t inode, struct store_item *item)
{
	return inode_set_attrs(sim, inode, &item->attrs,
			       item->flags & STORE_ITEM_LENIENT ? &item->lost : NULL);
}

int file_finish(struct sim *sim, uint32_t inode, struct store_item *item, uint64_t size_bytes)
{
	if (size_bytes != file_size(sim, inode))
		TRY(rewrite(sim, inode, size_bytes, 0, span_of(NULL, 0)));
	TRY(give_attrs(sim, inode, item));
	if (!(item->flags & STORE_ITEM_SCRATCH) && !sim->outside)
		disk_queue(&sim->disk, inode, true);
	return KEEL_OK;
}

int entry_create(struct sim *sim, struct write at, struct store_item *item)
{
	uint32_t inode;

	item->lost = 0;
	TRY(check_vacant(sim, at));
	if (kind_is_device(item->kind) && !caller_has_right(sim, STORE_MAY_MKNOD, 0)) {
		item->lost = STORE_LOST_DEVICE;
		return item->flags & STORE_ITEM_LENIENT ? KEEL_OK : KEEL_EPERM;
	}
	item->inode = inode = inode_new(sim, at.inode, item->kind, item->attrs.mode);
	if (kind_is_device(item->kind)) {
		sim_inode(sim, inode)->dev_major = item->dev_major;
		sim_inode(sim, inode)->dev_minor = item->dev_minor;
	}

	/* STORE-6 */
	if (item->kind != KEEL_FILE && item->kind != KEEL_DIRECTORY) {
		set_data(sim, inode, item->data);
		TRY(give_attrs(sim, inode, item));
		set_entry(sim, at, inode);
		return KEEL_OK;
	}
	set_entry(sim, at, inode);
	if (item->kind == KEEL_DIRECTORY)
		return give_attrs(sim, inode, item);
	if (item->flags & STORE_ITEM_STREAM)
		return call_is_failing(sim, CALL_GROWS)
			       ? KEEL_OK
			       : handle_open(sim, inode, true, &item->file);
	if (item->data.len)
		set_data(sim, inode, item->data);
	return file_finish(sim, inode, item, item->data.len);
}

int entry_link(struct sim *sim, struct write from, struct write to)
{
	if (!from.value)
		return KEEL_ENOENT;
	TRY(check_vacant(sim, to));
	if (sim_is_dir(sim, from.value) || sim_inode(sim, from.value)->flags & FROZEN)
		return KEEL_EPERM;
	/* fs.protected_hardlinks */
	if (!caller_owns(sim, from.value) &&
	    (sim_inode(sim, from.value)->kind != KEEL_FILE ||
	     inode_access(sim, from.value, MAY_READ | MAY_WRITE) < 0))
		return KEEL_EPERM;
	set_entry(sim, to, from.value);
	return KEEL_OK;
}

static uint32_t parent_of(const struct sim *sim, uint32_t dir)
{
	for (uint32_t i = ROOT_INODE; i < sim->disk.inodes.count; i++)
		FOR_SLOTS(slot, &sim->disk, sim_inode(sim, i)->entries)
			if (slot->values[NOW] == dir)
				return i;
	return 0;
}

static int check_movable(const struct sim *sim, struct write from, uint32_t to_dir)
{
	TRY(check_removable(sim, from));
	if (!sim_is_dir(sim, from.value))
		return KEEL_OK;
	if (sim_inode(sim, from.value)->lower && !sim->outside)
		return KEEL_EXDEV;
	if (from.inode == to_dir)
		return KEEL_OK;
	for (uint32_t dir = to_dir; dir > ROOT_INODE; dir = parent_of(sim, dir))
		if (dir == from.value)
			return KEEL_EINVAL;
	return inode_access(sim, from.value, MAY_WRITE); /* for its ".." */
}

int entry_rename(struct sim *sim, struct write from, struct write to, enum store_rename how)
{
	const struct sim_config *config = &sim->config;
	struct change change = { { from, to }, .count = 2 };

	if (how == STORE_EXCHANGE ? config->no_exchange : config->defect == SIM_LACKS_NOREPLACE)
		return KEEL_ENOTSUP;
	if (!from.value)
		return KEEL_ENOENT;
	if (how == STORE_EXCHANGE)
		TRY(check_movable(sim, to, from.inode));
	else if (config->defect != SIM_IGNORES_NOREPLACE)
		TRY(check_vacant(sim, to));
	TRY(check_movable(sim, from, to.inode));

	change.writes[0].value = how == STORE_EXCHANGE ? to.value : 0;
	change.writes[1].value = from.value;
	change.splits = config->weak && how != STORE_EXCHANGE && !sim_is_dir(sim, from.value);
	if (config->defect == SIM_RENUMBERS)
		sim_inode(sim, from.value)->renames++;
	change_entries(sim, change);
	return KEEL_OK;
}

int entry_remove(struct sim *sim, struct write at, uint32_t kind)
{
	TRY(check_removable(sim, at));
	if (sim_is_dir(sim, at.value) != (kind == KEEL_DIRECTORY))
		return kind == KEEL_DIRECTORY ? KEEL_ENOTDIR : KEEL_EISDIR;
	FOR_SLOTS(slot, &sim->disk, sim_inode(sim, at.value)->entries)
		if (slot->values[NOW])
			return KEEL_ENOTEMPTY;
	set_entry(sim, at, 0);
	return KEEL_OK;
}
