/*
 * foreign_changes.c - randomly creates, overwrites, deletes, moves and links entries in the
 * simulator, and checks that a recovery has kept what it must.
 */
#include "crash/foreign_changes.h"

#include <string.h>

#include "base/entry.h"
#include "base/text.h"

enum { PATH_BYTES = 256, MAX_TRIES = 20 };

static bool one_in(struct foreign_writer *writer, uint32_t n)
{
	return !sim_below(&writer->random, n);
}

static bool is_own_name(const struct disk *disk, uint32_t name)
{
	return span_starts_with(disk_bytes(disk, name), PRIVATE_NAME);
}

/* NOLINTBEGIN(misc-no-recursion): the simulator's trees are a few levels deep. */
static void mark_below(const struct sim *sim, uint32_t inode, bool with_private, bool *marks)
{
	ASSERT(inode < MAX_INODES);
	marks[inode] = true;
	FOR_SLOTS(slot, &sim->disk, disk_inode(&sim->disk, inode)->entries)
	if (slot->values[NOW] && (with_private || !is_own_name(&sim->disk, slot->name)))
		mark_below(sim, slot->values[NOW], with_private, marks);
}

/* FOREIGN-2 */
static void check_names(const struct foreign_writer *writer, const struct process *proc,
			const struct sim *sim, uint32_t dir)
{
	const struct disk *old = &proc->trial->base->disk;

	FOR_SLOTS(slot, old, disk_inode(old, dir)->entries)
	{
		struct sim_link link = { dir, slot->name, slot->values[NOW] };

		if (!link.inode || writer->disturbed[link.inode] || is_own_name(old, link.name))
			continue;
		check(proc, sim, sim_has_link(sim, link), "the name %s of #%u was not restored",
		      disk_text(old, link.name), link.inode);
		check_names(writer, proc, sim, link.inode);
	}
}
/* NOLINTEND(misc-no-recursion) */

/* Lengthen the path of a directory, by names that exist or by one that may be new. */
static void extend_path(struct foreign_writer *writer, const struct sim *sim, char path[PATH_BYTES],
			bool to_new_name)
{
	const struct disk *disk = &sim->disk;
	uint32_t at = sim_lookup(sim, path);

	while (disk_inode(disk, at)->kind == KEEL_DIRECTORY) {
		char letter[] = { (char)('a' + sim_below(&writer->random, 3)), 0 };
		const char *name = letter;
		size_t len = strlen(path);
		uint32_t count = 0;

		if (!to_new_name || one_in(writer, 2))
			FOR_SLOTS(slot, disk, disk_inode(disk, at)->entries)
		if (slot->values[NOW] && !is_own_name(disk, slot->name) && one_in(writer, ++count))
			name = disk_text(disk, slot->name);
		text_format(path + len, PATH_BYTES - len, "/%s", name);
		at = one_in(writer, 3) ? 0 : sim_lookup(sim, path);
	}
}

static int disturb(struct foreign_writer *writer, const struct sim *sim, const char *path)
{
	uint32_t inode = sim_lookup(sim, path);

	if (!inode)
		return KEEL_ENOENT;
	mark_below(sim, inode, true, writer->disturbed);
	return KEEL_OK;
}

static int delete_entry(struct foreign_writer *writer, struct sim *sim, const char *path)
{
	TRY(disturb(writer, sim, path));
	mark_below(sim, sim_lookup(sim, path), true, writer->unlinked);
	return sim_remove_all(sim, path);
}

static int put(struct foreign_writer *writer, struct sim *sim, const char *path)
{
	static const uint32_t kinds[] = { KEEL_FILE, KEEL_FILE, KEEL_DIRECTORY, KEEL_SYMLINK };
	uint32_t kind = kinds[sim_below(&writer->random, ARRAY_LEN(kinds))];

	if (sim_lookup(sim, path))
		TRY(delete_entry(writer, sim, path));
	TRY(sim_put(sim, path, kind, kind == KEEL_DIRECTORY ? NULL : "theirs", NULL));
	writer->theirs[sim_lookup(sim, path)] = true;
	return KEEL_OK;
}

static int tamper(struct foreign_writer *writer, struct sim *sim)
{
	char path[PATH_BYTES];
	bool adds = one_in(writer, 3);

	text_format(path, sizeof(path), ".keel/tx-*/%s%s", one_in(writer, 2) ? "backup" : "staged",
		    adds ? "/x" : "");
	if (adds)
		return put(writer, sim, path);
	if (!one_in(writer, 4))
		extend_path(writer, sim, path, false);
	return delete_entry(writer, sim, path);
}

static int change_once(struct foreign_writer *writer, struct sim *sim)
{
	const struct attrs attrs = { KEEL_ATTR_MODE, .mode = 0741 };
	char path[PATH_BYTES] = ".", other[PATH_BYTES] = ".";
	uint32_t choice = sim_below(&writer->random, writer->tampers ? 11 : 10);

	extend_path(writer, sim, path, choice < 3);
	extend_path(writer, sim, other, true);
	if (choice < 4)
		return put(writer, sim, path);
	if (choice == 4)
		return sim_set_attrs(sim, path, &attrs);
	if (choice == 5) {
		TRY(sim_overwrite(sim, path, span_str("edited")));
		writer->theirs[sim_lookup(sim, path)] = true;
		return KEEL_OK;
	}
	if (choice == 10)
		return tamper(writer, sim);
	if (choice < 8)
		return delete_entry(writer, sim, path);
	/* The simulator would let an outsider rename a lower directory, and overlayfs would not. */
	if (sim_lookup(sim, other) || disk_inode(&sim->disk, sim_lookup(sim, path))->lower)
		return KEEL_EPERM;
	TRY(disturb(writer, sim, path));
	return choice == 8 ? sim_rename(sim, path, other) : sim_hard_link(sim, path, other);
}

void foreign_writer_act(void *context, struct sim *sim)
{
	struct foreign_writer *writer = context;
	uint32_t count = 1 + sim_below(&writer->random, 3);

	for (unsigned tries = 0; count && tries < MAX_TRIES; tries++)
		count -= change_once(writer, sim) == KEEL_OK;
}

void foreign_writer_finish(struct foreign_writer *writer, const struct sim *sim)
{
	for (uint32_t i = ROOT_INODE; i < sim->disk.inodes.count; i++)
		if (writer->disturbed[i])
			mark_below(sim, i, true, writer->disturbed);
}

static bool is_old(const struct process *proc, const struct sim *sim, uint32_t inode)
{
	return disk_inode(&sim->disk, inode)->born <= sim_clock(proc->trial->base);
}

static bool is_intact(const struct sim *before, const struct sim *sim, uint32_t inode)
{
	return disk_inode(&before->disk, inode)->born == disk_inode(&sim->disk, inode)->born &&
	       disk_field(&before->disk, inode, DATA) == disk_field(&sim->disk, inode, DATA);
}

void foreign_writer_check(const struct foreign_writer *writer, const struct process *proc,
			  const struct sim *before, const struct sim *sim)
{
	bool had[MAX_INODES] = { 0 }, has[MAX_INODES] = { 0 }, in_tree[MAX_INODES] = { 0 };

	mark_below(before, ROOT_INODE, true, had);
	mark_below(sim, ROOT_INODE, true, has);
	mark_below(sim, ROOT_INODE, false, in_tree);
	for (uint32_t i = ROOT_INODE; i < MAX_INODES; i++) {
		bool old = had[i] && is_old(proc, before, i);

		/*
		 * Once it is unlinked, its only name may be a hard link that the transaction made.
		 */
		if (had[i] && (old || writer->theirs[i]) && !writer->unlinked[i])
			check(proc, sim, has[i] && is_intact(before, sim, i), "#%u was lost", i);
		if (in_tree[i] && !writer->theirs[i] && !writer->disturbed[i])
			check(proc, sim, is_old(proc, sim, i), "the new #%u is left in the tree",
			      i);
	}
	check_names(writer, proc, sim, ROOT_INODE);
}
