/* lookup.c - the simulator's handle table, name lookup and stat. */
#include <strings.h>

#include "support/sim/internal.h"

int handle_open(struct sim *sim, uint32_t inode, bool writable, store_handle *out)
{
	for (size_t i = 0; i < SIM_HANDLES; i++) {
		if (sim->handles[i].inode)
			continue;
		sim->handles[i] = (struct sim_handle){ inode, writable };
		sim->open_handles++;
		*out = (store_handle)i;
		return KEEL_OK;
	}
	return KEEL_ELIMIT;
}

int handle_get(struct sim *sim, store_handle handle, uint32_t kind, uint32_t *inode)
{
	*inode = handle >= 0 && handle < SIM_HANDLES ? sim->handles[handle].inode : 0;
	if (*inode && (!kind || sim_inode(sim, *inode)->kind == kind))
		return KEEL_OK;
	sim_misuse(sim, "a handle was closed, or of the wrong kind");
	return KEEL_EBADF;
}

struct write entry_find(const struct sim *sim, uint32_t dir, struct span name)
{
	const struct disk *disk = &sim->disk;
	struct write at = { dir, ENTRY, .name = disk_intern(disk, name) };

	FOR_SLOTS(slot, disk, sim_inode(sim, dir)->entries) {
		if (!slot->values[NOW])
			continue;
		if (slot->name == at.name ||
		    (sim->config.folds_case &&
		     strcasecmp(disk_text(disk, slot->name), disk_text(disk, at.name)) == 0))
			return (struct write){ dir, ENTRY, slot->name, .value = slot->values[NOW] };
	}
	return at;
}

int dentry_find(struct sim *sim, struct store_dentry dentry, struct write *out)
{
	struct span name = span_str(dentry.name ? dentry.name : "");
	uint32_t dir;

	TRY(handle_get(sim, dentry.dir, KEEL_DIRECTORY, &dir));
	if (!name_is_valid(name)) {
		sim_misuse(sim, "a name was not one valid component");
		return KEEL_EINVAL;
	}
	TRY(inode_access(sim, dir, MAY_SEARCH));
	*out = entry_find(sim, dir, name);
	return KEEL_OK;
}

int dentry_inode(struct sim *sim, struct store_dentry dentry, uint32_t *out)
{
	struct write at;

	if (!dentry.name)
		return handle_get(sim, dentry.dir, KEEL_DIRECTORY, out);
	TRY(dentry_find(sim, dentry, &at));
	*out = at.value;
	return *out ? KEEL_OK : KEEL_ENOENT;
}

void inode_describe(const struct sim *sim, uint32_t number, struct keel_stat *out)
{
	const struct inode *inode = sim_inode(sim, number);
	const uint32_t *fields = inode->fields[NOW];

	*out = (struct keel_stat){
		.kind = inode->kind,
		.mode = fields[MODE],
		.uid = fields[UID],
		.gid = fields[GID],
		.links = inode->links,
		.flags = inode->flags,
		.dev_major = inode->dev_major,
		.dev_minor = inode->dev_minor,
		.inode = number | (uint64_t)inode->renames << 32,
		.generation = sim->config.no_generations ? 0 : inode->born & ~TICK,
		.size_bytes = disk_bytes(&sim->disk, fields[DATA]).len,
		.mtime = sim_time(sim, fields[MTIME]),
		.ctime = sim_time(sim, inode->ctime),
	};
	out->allocated_bytes = out->size_bytes;
	out->atime = out->mtime;
	if (sim->config.defect == SIM_SPLITS_DEVICES && inode->kind != KEEL_DIRECTORY)
		out->flags |= KEEL_STAT_MOUNT;
}
