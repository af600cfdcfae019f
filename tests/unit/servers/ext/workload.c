/*
 * workload.c - chooses and runs the random operations. On a nearly full volume, any of them may
 * fail for lack of space.
 */
#include "unit/servers/ext/workload.h"

#include <stdio.h>

#include "base/acl.h"
#include "base/entry.h"
#include "base/xattrs.h"
#include "linux/sys/runtime.h"
#include "unit/servers/ext/sample_tree.h"

enum { MAX_DATA_BYTES = 200000, LOW_BLOCKS = 16 };

static uint64_t pick(struct workload *work, uint64_t bound)
{
	return draw(&work->seed, bound);
}

/* The earliest are favoured, so that some directories and files grow large. NULL if none is. */
static struct model_inode *any_inode(struct workload *work, uint32_t kind)
{
	size_t count = work->model.inodes.count, start = pick(work, 2) ? pick(work, count) : 0;

	for (size_t i = 0; i < count; i++) {
		struct model_inode *inode = work->model.inodes.at[(start + i) % count];

		if (!kind || inode->stat.kind == kind)
			return inode;
	}
	return NULL;
}

static struct model_name any_name(struct workload *work, unsigned percent_existing)
{
	struct model_name name = { any_inode(work, KEEL_DIRECTORY), NULL, "" };
	uint64_t number = pick(work, 2000);

	if (work->model.names.count && pick(work, 100) < percent_existing)
		return work->model.names.at[pick(work, work->model.names.count)];
	snprintf(name.text, sizeof(name.text), "%c%0*ju", number % 3 ? 'n' : '\xe9',
		 (int)(number % 4 ? number % 20 : number % 255), number);
	model_resolve(&work->model, &name);
	return name;
}

/* Whether the operation took place. */
static bool agree(struct workload *work, int got, int want)
{
	struct fs_usage usage = rig_usage(&work->rig);

	if (got == KEEL_ENOSPC && want == KEEL_OK) {
		REQUIRE(!usage.free_inodes ||
				usage.free_bytes < MAX_DATA_BYTES + LOW_BLOCKS * usage.block_bytes,
			"step %zu ran out of space with %ju bytes free", work->steps,
			usage.free_bytes);
		work->out_of_space++;
		return false;
	}
	REQUIRE(got == want, "step %zu gave %s, not %s: %s", work->steps, keel_status_name(got),
		keel_status_name(want), got ? work->rig.err.message : "");
	return got == KEEL_OK;
}

static void any_xattrs(struct workload *work, uint32_t kind, struct attrs *attrs, struct buf *set)
{
	static const char *const names[] = { "security.keel", "trusted.\xe9", "user.a", "user.bb" };
	struct sample_acl acl = sample_acl((uint32_t)pick(work, 100000), attrs->mode);
	bool plain = kind == KEEL_FILE || kind == KEEL_DIRECTORY;

	for (size_t i = 0; i < (plain ? 4 : 2); i++)
		if (pick(work, 2))
			assert_ok(xattrs_add(
				set, span_str(names[i]),
				noise(work->seed, pick(work, pick(work, 2) ? 20 : 150)), NULL));
	if (plain && attrs->mask & KEEL_ATTR_MODE && pick(work, 2))
		assert_ok(xattrs_add(set, span_str(XATTR_ACL_ACCESS), span_of(&acl, sizeof(acl)),
				     NULL));
	if (kind == KEEL_DIRECTORY && pick(work, 2))
		assert_ok(xattrs_add(set, span_str(XATTR_ACL_DEFAULT), span_of(&acl, sizeof(acl)),
				     NULL));
	assert_ok(xattrs_sort(set, NULL));
	attrs->xattrs = buf_span(set);
}

static struct attrs any_attrs(struct workload *work, uint32_t kind, struct buf *set)
{
	struct attrs attrs = { .mask = (uint32_t)pick(work, UINT32_MAX) & ATTR_ALL };

	attrs.mode = (uint32_t)pick(work, MODE_ALL + 1);
	attrs.uid = (uint32_t)pick(work, UINT32_MAX);
	attrs.gid = (uint32_t)pick(work, 70000);
	/* e2fsck takes a time after 2310 for a mistake. */
	attrs.mtime.sec =
		INT32_MIN + 1 + (int64_t)pick(work, (work->coarse_times ? 4000 : 12000) * MIB);
	attrs.mtime.nsec = work->coarse_times ? 0 : (uint32_t)pick(work, 1000000000);
	if (kind == KEEL_SYMLINK)
		attrs.mask &= ~(uint32_t)KEEL_ATTR_MODE;
	any_xattrs(work, kind, &attrs, set);
	return attrs;
}

static void do_create(struct workload *work)
{
	CLEANUP(buf_free) struct buf set = buf_on(HOST_HEAP);
	struct model_name name = any_name(work, 3);
	struct fs_new_node node = { .kind = pick(work, 2) ? KEEL_FILE : KEEL_DIRECTORY };
	struct fs_entry entry;

	if (pick(work, 2))
		node.kind = KEEL_FILE + (uint32_t)pick(work, KEEL_BLOCK_DEVICE);
	node.attrs = any_attrs(work, node.kind, &set);
	if (node.kind == KEEL_SYMLINK)
		node.target = noise(work->seed, 1 + pick(work, pick(work, 2) ? 70 : 1023));
	if (kind_is_device(node.kind)) {
		node.dev_major = (uint32_t)pick(work, pick(work, 2) ? 256 : 4096);
		node.dev_minor = (uint32_t)pick(work, pick(work, 2) ? 256 : 1 << 20);
	}
	if (agree(work,
		  CALL(&work->rig, create, name.dir->node, span_str(name.text), &node, &entry),
		  model_may_add(&name)))
		model_link(&work->model, &name, model_create(&work->model, entry.node, &node));
}

static void do_link(struct workload *work)
{
	struct model_inode *inode = any_inode(work, pick(work, 4) ? KEEL_FILE : 0);
	struct model_name name = any_name(work, 3);
	int want = model_may_add(&name);

	if (!inode)
		return;
	if (want == KEEL_OK && inode->stat.kind == KEEL_DIRECTORY)
		want = KEEL_EPERM;
	if (want == KEEL_OK && !inode->stat.links)
		want = KEEL_ENOENT;
	if (agree(work, CALL(&work->rig, link, inode->node, name.dir->node, span_str(name.text)),
		  want))
		model_link(&work->model, &name, inode);
}

static void do_remove(struct workload *work)
{
	struct model_name name = any_name(work, 95);
	bool directory = (name.inode && name.inode->stat.kind == KEEL_DIRECTORY) != !pick(work, 20);
	int got = directory ? CALL(&work->rig, rmdir, name.dir->node, span_str(name.text))
			    : CALL(&work->rig, unlink, name.dir->node, span_str(name.text));

	assert_int_not_equal(got, KEEL_ENOSPC);
	if (agree(work, got, model_may_remove(&work->model, &name, directory)))
		model_remove(&work->model, &name);
}

static void do_rename(struct workload *work)
{
	struct model_name from = any_name(work, 95), to = any_name(work, 50);
	enum fs_rename how = (enum fs_rename)pick(work, 3);
	int got = CALL(&work->rig, rename, from.dir->node, span_str(from.text), to.dir->node,
		       span_str(to.text), how);

	assert_false(got == KEEL_ENOSPC && to.inode);
	if (agree(work, got, model_may_rename(&work->model, &from, &to, how)))
		model_rename(&work->model, &from, &to, how);
}

static void do_set_attrs(struct workload *work)
{
	CLEANUP(buf_free) struct buf set = buf_on(HOST_HEAP);
	struct model_inode *inode = any_inode(work, 0);
	struct attrs attrs = any_attrs(work, inode->stat.kind, &set);

	if (!agree(work, CALL(&work->rig, set_attrs, inode->node, &attrs), KEEL_OK))
		return;
	model_set_attrs(inode, &attrs);
	acl_chmod(&inode->xattrs, inode->stat.mode);
}

/* Near the start or the end, or where a block map gains a level, or at 4 GiB. */
static uint64_t any_offset(struct workload *work, const struct model_inode *file)
{
	static const uint64_t bases[] = { 0, 0, 0, 4 * MIB, 64 * MIB, 4096 * MIB - 200000 };

	if (pick(work, 3) == 0)
		return file->stat.size_bytes;
	return bases[pick(work, ARRAY_LEN(bases))] + pick(work, pick(work, 2) ? 20000 : 900000);
}

static size_t any_length(struct workload *work)
{
	return 1 + pick(work, pick(work, 8) ? 5000 : MAX_DATA_BYTES);
}

/* Learn how much of a write that ran out of space took place. */
static void keep_prefix(struct workload *work, struct model_inode *file, uint64_t offset,
			struct span data)
{
	static uint8_t now[MAX_DATA_BYTES];
	struct attrs time = { .mask = KEEL_ATTR_MTIME, .mtime = work->model.now };
	size_t got, same = 0;

	DO(&work->rig, read, file->node, offset, now, data.len, &got);
	while (same < got && now[same] == data.ptr[same])
		same++;
	model_write(&work->model, file, offset, span_of(data.ptr, same));
	if (work->atomic)
		return;
	DO(&work->rig, set_attrs, file->node, &time);
	model_set_attrs(file, &time);
}

static void do_write(struct workload *work)
{
	struct model_inode *file = any_inode(work, KEEL_FILE);
	uint64_t offset, unit = rig_usage(&work->rig).block_bytes;
	struct span data = noise(work->seed, any_length(work));

	if (!file)
		return;
	offset = any_offset(work, file);
	if (work->atomic) {
		offset = work->overwrites ? offset : MAX(offset, file->stat.size_bytes);
		data.len = MIN(data.len, unit - offset % unit);
	}
	if (agree(work, CALL(&work->rig, write, file->node, offset, data), KEEL_OK))
		model_write(&work->model, file, offset, data);
	else
		keep_prefix(work, file, offset, data);
}

static void do_read(struct workload *work)
{
	static uint8_t want[MAX_DATA_BYTES], data[MAX_DATA_BYTES];
	const struct model_inode *file = any_inode(work, KEEL_FILE);
	size_t bytes = any_length(work), got;
	uint64_t offset;

	if (!file)
		return;
	offset = any_offset(work, file);
	memset(data, 0xff, bytes);
	DO(&work->rig, read, file->node, offset, data, bytes, &got);
	assert_int_equal(got,
			 MIN(bytes, file->stat.size_bytes - MIN(offset, file->stat.size_bytes)));
	memset(want, 0, got);
	model_read(file, offset, want, got);
	REQUIRE(memcmp(data, want, got) == 0, "step %zu read the wrong bytes", work->steps);
}

static void do_truncate(struct workload *work)
{
	struct model_inode *file = any_inode(work, KEEL_FILE);
	uint64_t size_bytes;

	if (!file)
		return;
	size_bytes = any_offset(work, file);
	if (work->atomic && !work->overwrites)
		size_bytes -= size_bytes % rig_usage(&work->rig).block_bytes;
	DO(&work->rig, truncate, file->node, size_bytes);
	model_truncate(&work->model, file, size_bytes);
}

/* To be atomic, it reserves or punches one whole block. */
static void do_fallocate(struct workload *work)
{
	struct model_inode *file = any_inode(work, KEEL_FILE);
	enum fs_fallocate how = (enum fs_fallocate)pick(work, FS_FALLOCATE_PUNCH + 3);
	uint64_t offset, bytes = any_length(work), unit = rig_usage(&work->rig).block_bytes;
	struct attrs time = { .mask = KEEL_ATTR_MTIME, .mtime = work->model.now };
	bool has_extents = strstr(rig_describe(&work->rig).features, " extent");

	if (!file)
		return;
	how = MIN(how, FS_FALLOCATE_PUNCH);
	offset = any_offset(work, file);
	if (work->atomic) {
		how = how == FS_FALLOCATE_PUNCH ? how : FS_FALLOCATE_RESERVE_KEEP_SIZE;
		offset -= offset % unit;
		bytes = unit;
	}
	if (agree(work, CALL(&work->rig, fallocate, file->node, how, offset, bytes),
		  has_extents || how == FS_FALLOCATE_PUNCH ? KEEL_OK : KEEL_ENOTSUP)) {
		model_fallocate(&work->model, file, how, offset, offset + bytes);
	} else if (!work->atomic) { /* It may have reserved a part, and so moved the time. */
		DO(&work->rig, set_attrs, file->node, &time);
		model_set_attrs(file, &time);
	}
}

static void do_open_or_close(struct workload *work)
{
	struct model_inode *inode = any_inode(work, 0);

	/* e2fsck leaks the xattr block of an orphan that has no block map. */
	if (work->atomic && inode->stat.kind > KEEL_DIRECTORY)
		return;
	if (inode->opens && pick(work, 4)) {
		DO(&work->rig, close, inode->node);
		model_close(&work->model, inode);
	} else {
		DO(&work->rig, open, inode->node);
		inode->opens++;
	}
}

void workload_start(struct workload *work, struct block_device *device)
{
	rig_mount(&work->rig, device);
	model_init(&work->model, work->rig.fs->root);
}

void workload_step(struct workload *work)
{
	static void (*const steps[])(struct workload *) = {
		do_create,    do_create,    do_create,	  do_create,   do_link,
		do_remove,    do_remove,    do_remove,	  do_rename,   do_rename,
		do_rename,    do_set_attrs, do_write,	  do_write,    do_write,
		do_write,     do_write,	    do_read,	  do_truncate, do_open_or_close,
		do_fallocate, do_fallocate, do_fallocate,
	};

	work->steps++;
	work->rig.now.sec++;
	work->rig.now.nsec = work->coarse_times ? 0 : (uint32_t)pick(work, 1000000000);
	work->model.now = work->rig.now;
	steps[pick(work, ARRAY_LEN(steps))](work);
}

void workload_unmount(struct workload *work)
{
	rig_unmount(&work->rig);
	for (size_t i = work->model.inodes.count; i-- > 0;) {
		struct model_inode *inode = work->model.inodes.at[i];

		inode->opens = 1;
		model_close(&work->model, inode);
	}
}
