/*
 * by_path.c - lets a test read and change the simulated tree by path, as root, bypassing the
 * engine. These calls are not counted, watched or failed.
 */
#include "support/sim/internal.h"

static uint32_t find_by_prefix(const struct sim *sim, uint32_t dir, struct span prefix)
{
	FOR_SLOTS(slot, &sim->disk, sim_inode(sim, dir)->entries) {
		struct span name = disk_bytes(&sim->disk, slot->name), head;

		if (slot->values[NOW] && span_take(&name, prefix.len, &head) &&
		    span_equal(head, prefix))
			return slot->name;
	}
	return 0;
}

/* The cell of the last component. For the root it has only a value. */
static int resolve(const struct sim *sim, const char *text, struct write *out)
{
	struct span path = span_str(text), name;

	*out = (struct write){ .value = ROOT_INODE };
	while (path_next(&path, &name)) {
		if (!out->value)
			return KEEL_ENOENT;
		if (!sim_is_dir(sim, out->value))
			return KEEL_ENOTDIR;
		if (name.ptr[name.len - 1] == '*') {
			uint32_t match =
				find_by_prefix(sim, out->value, span_of(name.ptr, name.len - 1));

			if (!match)
				return KEEL_ENOENT;
			name = disk_bytes(&sim->disk, match);
		}
		*out = entry_find(sim, out->value, name);
	}
	return KEEL_OK;
}

uint32_t sim_lookup(const struct sim *sim, const char *path)
{
	struct write at;

	return resolve(sim, path, &at) < 0 ? 0 : at.value;
}

int sim_stat(const struct sim *sim, const char *path, struct keel_stat *out)
{
	uint32_t inode = sim_lookup(sim, path);

	if (!inode)
		return KEEL_ENOENT;
	inode_describe(sim, inode, out);
	return KEEL_OK;
}

struct span sim_contents(const struct sim *sim, const char *path)
{
	return disk_bytes(&sim->disk, disk_field(&sim->disk, sim_lookup(sim, path), DATA));
}

bool sim_has_link(const struct sim *sim, struct sim_link link)
{
	return link.dir < sim->disk.inodes.count &&
	       disk_get(&sim->disk, (struct write){ link.dir, ENTRY, .name = link.name }) ==
		       link.inode;
}

/* Run `work`, which returns a status, as the outsider. */
#define OUTSIDE(sim, work) ((sim)->outside = true, leave_outside(sim, work))

static int leave_outside(struct sim *sim, int rc)
{
	sim->outside = false;
	return rc;
}

int sim_put(struct sim *sim, const char *path, uint32_t kind, const char *text,
	    const struct attrs *attrs)
{
	struct store_item item = { .kind = kind, .data = span_str(text ? text : "") };
	struct write at;

	if (attrs)
		item.attrs = *attrs;
	if (!(item.attrs.mask & KEEL_ATTR_MODE))
		item.attrs.mode = kind == KEEL_DIRECTORY ? 0755 : 0644;
	item.attrs.mask |= KEEL_ATTR_MODE;
	TRY(resolve(sim, path, &at));
	return OUTSIDE(sim, entry_create(sim, at, &item));
}

int sim_overwrite(struct sim *sim, const char *path, struct span data)
{
	struct write write = { sim_lookup(sim, path), .cell = DATA };

	if (sim_inode(sim, write.inode)->kind != KEEL_FILE)
		return write.inode ? KEEL_EFILETYPE : KEEL_ENOENT;
	write.value = data.len ? disk_intern(&sim->disk, data) : 0;
	return OUTSIDE(sim, (inode_set(sim, write), KEEL_OK));
}

int sim_rename(struct sim *sim, const char *from, const char *to)
{
	struct write source, target;

	TRY(resolve(sim, from, &source));
	TRY(resolve(sim, to, &target));
	return source.inode ? OUTSIDE(sim, entry_rename(sim, source, target, STORE_NOREPLACE))
			    : KEEL_EINVAL;
}

int sim_hard_link(struct sim *sim, const char *from, const char *to)
{
	struct write source, target;

	TRY(resolve(sim, from, &source));
	TRY(resolve(sim, to, &target));
	return OUTSIDE(sim, entry_link(sim, source, target));
}

/* The cell of one of a directory's entries; its value is 0 if there is none. */
static struct write any_entry(const struct sim *sim, uint32_t dir)
{
	FOR_SLOTS(slot, &sim->disk, sim_inode(sim, dir)->entries)
		if (slot->values[NOW])
			return (struct write){ dir, ENTRY, slot->name, .value = slot->values[NOW] };
	return (struct write){ 0 };
}

int sim_remove_all(struct sim *sim, const char *path)
{
	struct write top, leaf;

	TRY(resolve(sim, path, &top));
	if (!top.inode)
		return KEEL_EINVAL;
	do {
		for (leaf = top; any_entry(sim, leaf.value).value;)
			leaf = any_entry(sim, leaf.value);
		TRY(OUTSIDE(sim, entry_remove(sim, leaf, sim_inode(sim, leaf.value)->kind)));
	} while (leaf.inode != top.inode);
	return KEEL_OK;
}

int sim_set_attrs(struct sim *sim, const char *path, const struct attrs *attrs)
{
	uint32_t inode = sim_lookup(sim, path);

	return inode ? OUTSIDE(sim, inode_set_attrs(sim, inode, attrs, NULL)) : KEEL_ENOENT;
}

int sim_set_flags(struct sim *sim, const char *path, uint32_t flags)
{
	uint32_t inode = sim_lookup(sim, path);

	if (!inode)
		return KEEL_ENOENT;
	sim_inode(sim, inode)->flags = (uint8_t)flags;
	return KEEL_OK;
}
