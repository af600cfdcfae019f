/*
 * attrs.c - the simulator's permission checks, chown(), chmod() and xattrs, by Linux's rules.
 *
 * An access ACL mirrors the mode and is inherited, but its named entries grant nothing. Inheritance
 * is written out here, and does not use acl_inherit(), so that it is an independent check on the
 * engine.
 */
#include "base/acl.h"
#include "base/xattrs.h"
#include "support/sim/internal.h"

#define OWNER_READ_WRITE ((uint32_t)(MODE_OWNER_READ | MODE_OWNER_WRITE))

static bool in_group(const struct sim *sim, uint32_t gid)
{
	return gid == sim->config.gid || (gid && gid == sim->config.other_gid);
}

bool caller_owns(const struct sim *sim, uint32_t inode)
{
	return sim_is_privileged(sim) || disk_field(&sim->disk, inode, UID) == sim->config.uid;
}

bool caller_has_right(const struct sim *sim, enum store_right right, uint32_t id)
{
	return sim_is_privileged(sim) || (right == STORE_MAY_OWN && id == sim->config.uid) ||
	       ((right == STORE_MAY_GROUP || right == STORE_MAY_SETGID) && in_group(sim, id));
}

static bool is_user_xattr(const char *name)
{
	return span_starts_with(span_str(name), "user.");
}

bool caller_may_set_xattr(const struct sim *sim, uint32_t kind, const char *name)
{
	if (is_user_xattr(name))
		return kind == KEEL_FILE || kind == KEEL_DIRECTORY;
	if (str_compare(name, XATTR_ACL_DEFAULT) == 0)
		return kind == KEEL_DIRECTORY;
	if (str_compare(name, XATTR_ACL_ACCESS) == 0)
		return kind != KEEL_SYMLINK;
	return sim_is_privileged(sim) && (span_starts_with(span_str(name), "security.") ||
					  span_starts_with(span_str(name), "trusted."));
}

int inode_access(const struct sim *sim, uint32_t inode, uint32_t wanted)
{
	const uint32_t *fields = sim_inode(sim, inode)->fields[NOW];
	unsigned shift;

	if (wanted & MAY_WRITE && sim_inode(sim, inode)->flags & KEEL_STAT_IMMUTABLE)
		return KEEL_EPERM;
	if (sim_is_privileged(sim))
		return KEEL_OK;
	shift = fields[UID] == sim->config.uid ? 6 : (in_group(sim, fields[GID]) ? 3 : 0);
	return (fields[MODE] >> shift & wanted) == wanted ? KEEL_OK : KEEL_EACCES;
}

/* An inode without a name is being made, so STORE-6 covers its attributes. */
void inode_set(struct sim *sim, struct write write)
{
	if (write.cell != DATA && disk_get(&sim->disk, write) == write.value)
		return;
	if (sim_inode(sim, write.inode)->links) {
		disk_change(&sim->disk, (struct change){ { write }, .count = 1 });
		sim_notify(sim, (struct sim_event){ .type = SIM_CHANGE });
		return;
	}
	disk_set(&sim->disk, NOW, write, sim->disk.clock);
	disk_set(&sim->disk, DURABLE, write, sim->disk.clock);
}

static void set_field(struct sim *sim, uint32_t inode, enum cell field, uint32_t value)
{
	inode_set(sim, (struct write){ inode, field, .value = value });
}

static void set_mode(struct sim *sim, uint32_t inode, uint32_t mode)
{
	if (!caller_has_right(sim, STORE_MAY_GROUP, disk_field(&sim->disk, inode, GID)))
		mode &= ~(uint32_t)MODE_SETGID;
	if (sim_inode(sim, inode)->kind != KEEL_SYMLINK)
		set_field(sim, inode, MODE, mode);
}

static struct write xattr_cell(const struct sim *sim, uint32_t inode, const char *name)
{
	return (struct write){ inode, XATTR, .name = disk_intern(&sim->disk, span_str(name)) };
}

/* The mode holds an access ACL's three mirrored entries, so they are stored as zeros. */
static uint32_t stored_value(const struct sim *sim, const struct keel_xattr *xattr)
{
	CLEANUP(buf_free) struct buf set = buf_on(&sim_heap);
	struct keel_xattr blank;

	if (str_compare(xattr->name, XATTR_ACL_ACCESS) != 0)
		return disk_intern(&sim->disk, xattr_value(xattr));
	if (!acl_is_extended(xattr_value(xattr)))
		return 0;
	SURELY(xattrs_add(&set, span_str(xattr->name), xattr_value(xattr), NULL) == KEEL_OK);
	acl_chmod(&set, 0);
	SURELY(xattrs_find(buf_span(&set), xattr->name, &blank));
	return disk_intern(&sim->disk, xattr_value(&blank));
}

void sim_xattrs(const struct sim *sim, uint32_t inode, struct buf *out)
{
	const struct disk *disk = &sim->disk;

	FOR_SLOTS(slot, disk, sim_inode(sim, inode)->xattrs)
		if (slot->values[NOW] && xattrs_add(out, disk_bytes(disk, slot->name),
						    disk_bytes(disk, slot->values[NOW]), NULL) < 0)
			out->failed = true;
	if (out->failed || xattrs_sort(out, NULL) < 0)
		out->failed = true;
	else
		acl_chmod(out, disk_field(disk, inode, MODE));
}

static int set_owner(struct sim *sim, uint32_t inode, const struct attrs *attrs)
{
	const uint32_t *fields = sim_inode(sim, inode)->fields[NOW];
	uint32_t uid = attrs->mask & KEEL_ATTR_UID ? attrs->uid : fields[UID];
	uint32_t gid = attrs->mask & KEEL_ATTR_GID ? attrs->gid : fields[GID];
	uint32_t dropped = MODE_SETUID | (fields[MODE] & MODE_GROUP_EXECUTE ? MODE_SETGID : 0);

	if (uid == fields[UID] && gid == fields[GID])
		return KEEL_OK;
	if (!caller_has_right(sim, STORE_MAY_OWN, uid) ||
	    (gid != fields[GID] && !caller_has_right(sim, STORE_MAY_GROUP, gid)))
		return KEEL_EPERM;
	if (!sim_is_dir(sim, inode)) {
		inode_set(sim, xattr_cell(sim, inode, XATTR_CAPABILITY));
		set_field(sim, inode, MODE, fields[MODE] & ~dropped);
	}
	set_field(sim, inode, UID, uid);
	set_field(sim, inode, GID, gid);
	return KEEL_OK;
}

/* Set one xattr, or with a value of 0 remove it. */
static int set_xattr(struct sim *sim, struct write write, uint32_t *lost)
{
	const char *name = disk_text(&sim->disk, write.name);

	if (disk_get(&sim->disk, write) == write.value)
		return KEEL_OK;
	if (!caller_may_set_xattr(sim, sim_inode(sim, write.inode)->kind, name)) {
		if (lost)
			*lost |= STORE_LOST_XATTR;
		return lost ? KEEL_OK : KEEL_EPERM;
	}
	inode_set(sim, write);
	return KEEL_OK;
}

/* The owner is given access to them first. */
static int set_xattrs(struct sim *sim, uint32_t inode, struct span set, uint32_t *lost)
{
	CLEANUP(buf_free) struct buf had = buf_on(&sim_heap);
	uint32_t kind = sim_inode(sim, inode)->kind;
	struct keel_xattr xattr;

	if (!xattrs_are_valid(set))
		sim_misuse(sim, "a set of xattrs was not valid");
	if (kind == KEEL_FILE || kind == KEEL_DIRECTORY)
		set_mode(sim, inode, disk_field(&sim->disk, inode, MODE) | OWNER_READ_WRITE);
	sim_xattrs(sim, inode, &had);
	for (struct span rest = buf_span(&had); xattrs_next(&rest, &xattr);)
		if (!xattrs_find(set, xattr.name, NULL))
			TRY(set_xattr(sim, xattr_cell(sim, inode, xattr.name), lost));
	for (struct span rest = set; xattrs_next(&rest, &xattr);) {
		struct write write = xattr_cell(sim, inode, xattr.name);

		write.value = stored_value(sim, &xattr);
		TRY(set_xattr(sim, write, lost));
	}
	return KEEL_OK;
}

int inode_set_attrs(struct sim *sim, uint32_t inode, const struct attrs *attrs, uint32_t *lost)
{
	uint32_t allowed = MODE_ALL, mode;
	struct keel_xattr acl;

	if (!caller_owns(sim, inode) || sim_inode(sim, inode)->flags & FROZEN)
		return KEEL_EPERM;
	if (set_owner(sim, inode, attrs) < 0) {
		if (!lost)
			return KEEL_EPERM;
		*lost |= STORE_LOST_OWNER;
		if (!sim_is_dir(sim, inode))
			allowed &= ~(uint32_t)(MODE_SETUID | MODE_SETGID);
	}

	mode = disk_field(&sim->disk, inode, MODE);
	if (attrs->mask & KEEL_ATTR_XATTRS) {
		TRY(set_xattrs(sim, inode, attrs->xattrs, lost));
		if (xattrs_find(attrs->xattrs, XATTR_ACL_ACCESS, &acl)) {
			mode = (mode & ~0777U) | acl_mode(xattr_value(&acl));
			set_mode(sim, inode, mode);
		}
	}
	if (attrs->mask & KEEL_ATTR_MODE || mode != disk_field(&sim->disk, inode, MODE))
		set_mode(sim, inode, (attrs->mask & KEEL_ATTR_MODE ? attrs->mode : mode) & allowed);

	if (attrs->mask & KEEL_ATTR_MTIME)
		set_field(sim, inode, MTIME, sim_time_value(sim, attrs->mtime));
	return KEEL_OK;
}

uint32_t inode_new(struct sim *sim, uint32_t dir, uint32_t kind, uint32_t mode)
{
	struct disk *disk = &sim->disk;
	uint32_t setgid = disk_field(disk, dir, MODE) & MODE_SETGID, number;
	uint32_t acl = disk_get(disk, xattr_cell(sim, dir, XATTR_ACL_DEFAULT));
	struct inode inode = { .kind = (uint8_t)kind };
	struct keel_xattr access = { XATTR_ACL_ACCESS, disk_bytes(disk, acl).ptr,
				     disk_bytes(disk, acl).len };
	struct write write;

	mode &= 0777 & (acl ? acl_mode(xattr_value(&access)) : ~sim->config.umask);
	inode.fields[NOW][UID] = sim->config.uid;
	inode.fields[NOW][GID] = setgid ? disk_field(disk, dir, GID) : sim->config.gid;
	inode.fields[NOW][MODE] =
		kind == KEEL_SYMLINK ? 0777 : mode | (kind == KEEL_DIRECTORY ? setgid : 0);
	number = disk_add_inode(disk, inode);
	if (!acl || kind == KEEL_SYMLINK)
		return number;

	write = xattr_cell(sim, number, XATTR_ACL_ACCESS);
	write.value = stored_value(sim, &access);
	inode_set(sim, write);
	write = xattr_cell(sim, number, XATTR_ACL_DEFAULT);
	write.value = kind == KEEL_DIRECTORY ? acl : 0;
	inode_set(sim, write);
	return number;
}
