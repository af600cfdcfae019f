/* inode.c - maps nodes to entries, caches the chains of files, and keeps orphans. */
#include "servers/fat/inode.h"

#include "servers/fat/erase.h"
#include "servers/fat/timestamp.h"
#include "servers/fat/undo.h"

#define ROW_FREE UINT32_MAX
#define ROW_ORPHAN (UINT32_MAX - 1)

struct file {
	struct treap treap;
	fs_node node;
	struct chain chain;
	uint8_t orphan_entry[SLOT_BYTES]; /* if the chain is unlinked */
};

static uint64_t place_number(uint32_t dir_cluster, uint32_t slot)
{
	return ((uint64_t)dir_cluster + 1) << SLOT_BITS | slot;
}

static int stale(struct volume *vol)
{
	return FAIL(vol->err, KEEL_ENOENT, "the entry no longer exists");
}

static int compare_node(struct treap *item, const void *key)
{
	return COMPARE(CONTAINER_OF(item, struct file, treap)->node, *(const fs_node *)key);
}

static struct file *find_file(const struct volume *vol, fs_node node)
{
	struct treap *found = treap_seek(vol->files, compare_node, &node);

	return found && !compare_node(found, &node) ? CONTAINER_OF(found, struct file, treap)
						    : NULL;
}

/* A chain may be longer than its file. A reader follows it only far enough to rule out a loop. */
static int load_chain(struct volume *vol, const struct inode *inode, struct chain *out)
{
	uint32_t first = entry_cluster(inode->entry, vol->layout.bits);
	uint32_t length = clusters_for(&vol->layout, entry_size(inode->entry));

	if (inode_is_dir(inode))
		return KEEL_OK;
	if (first)
		TRY(fat_chain_load(vol, first, vol->writable ? UINT32_MAX : 3 * length + 1, out));
	if (out->length >= length)
		return KEEL_OK;
	fat_chain_free(vol, out);
	return CORRUPT(vol, "a file of %u bytes has too few clusters", entry_size(inode->entry));
}

static int get_file(struct volume *vol, const struct inode *inode, struct file **out)
{
	struct chain chain = { 0 };
	struct file *file = *out = find_file(vol, inode->node);

	if (file)
		return KEEL_OK;
	TRY(load_chain(vol, inode, &chain));
	file = *out = HEAP_NEW(vol->heap, struct file);
	if (!file) {
		fat_chain_free(vol, &chain);
		return FAIL_MEMORY(vol->err);
	}
	file->node = inode->node;
	file->chain = chain;
	file->treap.priority = hash_u64(vol->seed, file->node);
	treap_add(&vol->files, compare_node, &file->node, &file->treap);
	vol->cached_bytes += sizeof(*file) + MAX(chain.extents.room, 16U) * sizeof(struct extent);
	return KEEL_OK;
}

static void free_file(struct volume *vol, struct file *file)
{
	fat_chain_free(vol, &file->chain);
	heap_free(vol->heap, file);
}

void fat_files_trim(struct volume *vol, bool all)
{
	struct treap *old = vol->files;

	vol->files = NULL;
	for (struct treap *item; (item = treap_drain(&old));) {
		struct file *file = CONTAINER_OF(item, struct file, treap);

		if (file->chain.is_unlinked && !all)
			treap_add(&vol->files, compare_node, &file->node, item);
		else
			free_file(vol, file);
	}
}

int fat_orphans_erase(struct volume *vol)
{
	struct treap *item;

	for (fs_node from = 0; (item = treap_seek(vol->files, compare_node, &from));) {
		const struct file *file = CONTAINER_OF(item, struct file, treap);

		for (size_t i = 0; file->chain.is_unlinked && i < file->chain.extents.count; i++)
			TRY(fat_erase_run(vol, file->chain.extents.at[i].run));
		from = file->node + 1;
	}
	return KEEL_OK;
}

static int edit_row(struct volume *vol, uint32_t number, struct row **out)
{
	*out = &vol->rows.at[number];
	return UNDO_SAVE_ITEMS(vol, vol->rows.at, number, 1);
}

static int free_row(struct volume *vol, uint32_t number)
{
	struct row *row;

	TRY(edit_row(vol, number, &row));
	*row = (struct row){ vol->live.free_row, ROW_FREE, row->generation + 1, 0 };
	vol->live.free_row = number;
	return KEEL_OK;
}

/* A row that an undone change added stays in the array, and is used again. */
static int new_row(struct volume *vol, uint32_t *out)
{
	struct counters *live = &vol->live;

	if (live->free_row) {
		*out = live->free_row;
		live->free_row = vol->rows.at[*out].dir_cluster;
		return KEEL_OK;
	}
	if (live->row_count == vol->rows.count &&
	    !VEC_PUSH(vol->heap, &vol->rows, (struct row){ .slot = ROW_FREE }))
		return FAIL_MEMORY(vol->err);
	*out = live->row_count++;
	return KEEL_OK;
}

int fat_rows_reset(struct volume *vol)
{
	uint32_t number;

	vol->live.row_count = vol->live.free_row = 0;
	for (size_t i = 0; i < vol->rows.count; i++)
		vol->rows.at[i] = (struct row){ 0, ROW_FREE, vol->rows.at[i].generation + 1, 0 };
	while (vol->live.row_count <= ROOT_NODE)
		TRY(new_row(vol, &number));
	return KEEL_OK;
}

int fat_row_place(struct volume *vol, uint32_t number, struct dir *dir, uint32_t slot)
{
	struct row *row;

	TRY(fat_dir_set_row(vol, dir, slot, number));
	TRY(edit_row(vol, number, &row));
	row->dir_cluster = dir->cluster;
	row->slot = slot;
	return KEEL_OK;
}

uint32_t fat_row_slot_in(const struct volume *vol, uint32_t number, const struct dir *dir)
{
	if (!number || number >= vol->live.row_count)
		return NO_SLOT;
	return dir_row(dir, vol->rows.at[number].slot) == number ? vol->rows.at[number].slot
								 : NO_SLOT;
}

static fs_node node_of_row(const struct volume *vol, uint32_t number)
{
	return (fs_node)vol->rows.at[number].generation << 32 | number;
}

/* A change that was undone may have given this node to another entry, and cached its chain. */
static void forget_file(struct volume *vol, fs_node node)
{
	struct file *file = find_file(vol, node);

	if (!file)
		return;
	treap_remove(&vol->files, compare_node, &node);
	free_file(vol, file);
}

static int give_row(struct volume *vol, struct dir *dir, uint32_t slot)
{
	struct counters before = vol->live;
	uint32_t number;
	int rc;

	TRY(new_row(vol, &number));
	forget_file(vol, node_of_row(vol, number));
	rc = fat_row_place(vol, number, dir, slot);
	if (rc < 0)
		vol->live = before; /* a lookup has no undo */
	return rc;
}

int fat_inode_at(struct volume *vol, struct dir *dir, uint32_t slot, struct inode *out)
{
	*out = (struct inode){ place_number(dir->cluster, slot), dir, slot, { 0 } };
	mem_copy(out->entry, dir->slots[slot], SLOT_BYTES);
	if (!vol->writable)
		return KEEL_OK;
	if (!dir_row(dir, slot))
		TRY(give_row(vol, dir, slot));
	out->node = node_of_row(vol, dir_row(dir, slot));
	return KEEL_OK;
}

static int get_by_place(struct volume *vol, uint64_t cluster, uint32_t slot, struct inode *out)
{
	struct dir *dir;

	if (cluster >= vol->layout.cluster_end)
		return stale(vol);
	TRY(fat_dir_get(vol, (uint32_t)cluster, &dir));
	if (slot >= dir->end || !slot_is_entry(dir->slots[slot]))
		return stale(vol);
	return fat_inode_at(vol, dir, slot, out);
}

/* Trimming keeps these. */
static struct file *orphan_of(const struct volume *vol, fs_node node)
{
	struct file *file = find_file(vol, node);

	ASSERT(file);
	return file;
}

static int get_by_row(struct volume *vol, fs_node node, struct inode *out)
{
	const struct row *row;

	if (row_of(node) >= vol->live.row_count)
		return stale(vol);
	row = &vol->rows.at[row_of(node)];
	if (row->slot == ROW_FREE || row->generation != node >> 32)
		return stale(vol);
	if (row->slot != ROW_ORPHAN)
		return get_by_place(vol, row->dir_cluster, row->slot, out);
	mem_copy(out->entry, orphan_of(vol, node)->orphan_entry, SLOT_BYTES);
	return KEEL_OK;
}

int fat_inode_get(struct volume *vol, fs_node node, struct inode *out)
{
	*out = (struct inode){ .node = node };
	if (node == ROOT_NODE) {
		out->entry[ENTRY_ATTRIBUTES] = FAT_DIRECTORY;
		entry_set_cluster(out->entry, vol->layout.bits, vol->layout.root_cluster);
		return KEEL_OK;
	}
	if (vol->writable)
		return get_by_row(vol, node, out);
	return get_by_place(vol, (node >> SLOT_BITS) - 1, node & ((1U << SLOT_BITS) - 1), out);
}

int fat_inode_store(struct volume *vol, const struct inode *inode)
{
	struct file *file;

	if (inode->parent)
		return fat_dir_update(vol, inode->parent, inode->slot, inode->entry);
	if (inode->node == ROOT_NODE)
		return KEEL_OK;
	file = orphan_of(vol, inode->node);
	TRY(UNDO_SAVE(vol, file->orphan_entry));
	mem_copy(file->orphan_entry, inode->entry, SLOT_BYTES);
	return KEEL_OK;
}

/*
 * Two entries that lead to one directory get one number, by which a walk notices a loop. FAT-1
 * rules that out on a volume that is written.
 */
static uint64_t inode_number(const struct volume *vol, const struct inode *inode)
{
	if (vol->writable)
		return row_of(inode->node);
	if (inode_is_dir(inode))
		return place_number(entry_cluster(inode->entry, vol->layout.bits), MAX_HELD_SLOTS);
	return inode->node;
}

void fat_inode_describe(const struct volume *vol, const struct inode *inode, struct fs_entry *out)
{
	const struct layout *layout = &vol->layout;
	const uint8_t *entry = inode->entry;
	uint32_t size_bytes = inode_is_dir(inode) ? 0 : entry_size(entry);
	uint32_t accessed = (uint32_t)load_le16(entry + ENTRY_ACCESSED_DATE) << 16;
	struct keel_stat *stat = &out->stat;

	*out = (struct fs_entry){ inode->node, .order = entry_cluster(entry, layout->bits) };
	stat->kind = inode_is_dir(inode) ? KEEL_DIRECTORY : KEEL_FILE;
	stat->mode = inode_is_dir(inode) ? 0755 : 0644;
	stat->links = !inode_is_orphan(inode);
	stat->flags = KEEL_STAT_NO_XATTRS;
	stat->inode = inode_number(vol, inode);
	stat->generation = vol->writable ? (inode->node >> 32) + 1 : 0;
	stat->size_bytes = size_bytes;
	stat->allocated_bytes = (uint64_t)clusters_for(layout, size_bytes) * layout->cluster_bytes;
	if (inode->node == ROOT_NODE)
		return;
	stat->mtime = stat->ctime = fat_time_decode(vol->rt, load_le32(entry + ENTRY_MODIFIED));
	stat->atime = accessed ? fat_time_decode(vol->rt, accessed) : stat->mtime;
}

void fat_inode_set_mtime(const struct volume *vol, struct inode *inode, struct keel_time time)
{
	store_le32(inode->entry + ENTRY_MODIFIED, fat_time_encode(vol->rt, time));
}

void fat_inode_set_atime(const struct volume *vol, struct inode *inode, struct keel_time time)
{
	store_le16(inode->entry + ENTRY_ACCESSED_DATE,
		   (uint16_t)(fat_time_encode(vol->rt, time) >> 16));
}

int fat_inode_dir(struct volume *vol, const struct inode *inode, struct dir **out)
{
	uint32_t cluster = entry_cluster(inode->entry, vol->layout.bits);

	if (!inode_is_dir(inode))
		return FAIL_PLAIN(vol->err, KEEL_ENOTDIR);
	if (inode_is_orphan(inode))
		return FAIL(vol->err, KEEL_ENOENT, "the directory has been removed");
	if (inode->parent && cluster == vol->layout.root_cluster)
		return CORRUPT(vol, "a directory leads back to the root");
	TRY(fat_dir_get(vol, cluster, out));
	(*out)->node = inode->node;
	return KEEL_OK;
}

int fat_inode_chain(struct volume *vol, const struct inode *inode, struct chain **out)
{
	struct file *file;

	TRY(get_file(vol, inode, &file));
	*out = &file->chain;
	return KEEL_OK;
}

static int make_orphan(struct volume *vol, const struct inode *inode)
{
	struct file *file;
	struct row *row;

	TRY(get_file(vol, inode, &file));
	TRY(fat_chain_unlink(vol, &file->chain));
	mem_copy(file->orphan_entry, inode->entry, SLOT_BYTES);
	TRY(edit_row(vol, row_of(inode->node), &row));
	row->slot = ROW_ORPHAN;
	return KEEL_OK;
}

static int destroy(struct volume *vol, const struct inode *inode)
{
	struct chain *chain;

	TRY(fat_inode_chain(vol, inode, &chain));
	TRY(fat_chain_resize(vol, chain, 0));
	TRY(UNDO_SAVE(vol, chain->is_unlinked));
	chain->is_unlinked = false;
	return free_row(vol, row_of(inode->node));
}

int fat_inode_drop(struct volume *vol, const struct inode *inode)
{
	struct dir *dir;

	if (inode_is_dir(inode)) {
		TRY(fat_inode_dir(vol, inode, &dir));
		for (uint32_t slot = 0; slot < dir->end; slot++)
			if (slot_is_entry(dir->slots[slot]))
				return FAIL_PLAIN(vol->err, KEEL_ENOTEMPTY);
		TRY(fat_dir_delete(vol, dir));
	}
	return vol->rows.at[row_of(inode->node)].opens ? make_orphan(vol, inode)
						       : destroy(vol, inode);
}

int fat_inode_open(struct volume *vol, fs_node node)
{
	struct inode inode;

	TRY(fat_inode_get(vol, node, &inode));
	if (vol->writable)
		vol->rows.at[row_of(node)].opens++;
	return KEEL_OK;
}

int fat_inode_close(struct volume *vol, fs_node node)
{
	struct inode inode;
	struct row *row;

	TRY(fat_inode_get(vol, node, &inode));
	TRY(edit_row(vol, row_of(node), &row));
	if (!row->opens)
		return FAIL(vol->err, KEEL_EBADF, "the file is not open");
	return --row->opens || !inode_is_orphan(&inode) ? KEEL_OK : destroy(vol, &inode);
}
