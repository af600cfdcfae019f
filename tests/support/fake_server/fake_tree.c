/*
 * fake_tree.c - wraps a real filesystem's operations so that its directory "fake" has generated
 * contents, such as a listing that never ends or a file of 8 TiB.
 */
#include <string.h>

#include "base/text.h"
#include "base/xattrs.h"
#include "support/fake_server/fake_server.h"

#define FIRST_FAKE_NODE ((fs_node)1 << 60) /* nodes from here on */
#define HUGE_BYTES ((uint64_t)1 << 43) /* which ext4 can hold */
#define CYCLE_ENTRIES 5000
#define FRAGMENT_GAP_BYTES ((uint64_t)1 << 20)

static const struct filesystem_ops *real;
static fs_node fake_dir;

static bool is_fake(fs_node node)
{
	return node >= FIRST_FAKE_NODE;
}

static bool is_endless(void)
{
	return script->fake_tree <= FAKE_TREE_HEAVY;
}

static struct fs_entry fake_entry(fs_node node)
{
	struct fs_entry entry = { node,
				  .stat = { KEEL_FILE, .mode = 0755, .links = 1, .inode = node } };

	script->lies_told++;
	if (script->fake_tree == FAKE_TREE_HEAVY) {
		entry.stat.kind = KEEL_SYMLINK;
	} else if (script->fake_tree == FAKE_TREE_DEEP) {
		entry.stat.kind = KEEL_DIRECTORY;
	} else if (!is_endless()) {
		entry.stat.size_bytes =
			script->fake_tree == FAKE_TREE_DATA_AT_END ? INT64_MAX : HUGE_BYTES;
		entry.stat.flags = KEEL_STAT_SPARSE;
	}
	return entry;
}

static fs_node first_in(fs_node dir)
{
	return is_fake(dir) ? dir + 1 : FIRST_FAKE_NODE;
}

static int fake_stat(struct filesystem *fs, fs_node node, struct fs_entry *out,
		     struct keel_error *err)
{
	if (!is_fake(node))
		return real->stat(fs, node, out, err);
	*out = fake_entry(node);
	return KEEL_OK;
}

/* Entries are named by their numbers, from 0. */
static int fake_lookup(struct filesystem *fs, fs_node dir, struct span name, struct fs_entry *out,
		       struct keel_error *err)
{
	uint64_t number = 0;

	if (dir != fake_dir && !is_fake(dir))
		return real->lookup(fs, dir, name, out, err);
	for (size_t i = 0; i < name.len; i++)
		number = number * 10 + name.ptr[i] % 16;
	*out = fake_entry(first_in(dir) + number);
	return KEEL_OK;
}

static int fake_readdir(struct filesystem *fs, fs_node dir, uint64_t cursor, fs_emit_fn *emit,
			void *context, struct keel_error *err)
{
	if (dir != fake_dir && !is_fake(dir))
		return real->readdir(fs, dir, cursor, emit, context, err);
	while (!cursor || is_endless()) {
		struct fs_entry entry = fake_entry(first_in(dir) + cursor);
		char name[24];

		text_format(name, sizeof(name), "%ju", (uintmax_t)cursor);
		cursor = script->fake_tree == FAKE_TREE_CYCLIC ? cursor % CYCLE_ENTRIES + 1
							       : cursor + 1;
		if (!emit(context, span_str(name), &entry, cursor))
			break;
	}
	return KEEL_OK;
}

static int fake_read(struct filesystem *fs, fs_node node, uint64_t offset, void *data, size_t bytes,
		     size_t *got, struct keel_error *err)
{
	if (!is_fake(node))
		return real->read(fs, node, offset, data, bytes, got, err);
	memset(data, 'x', *got = bytes);
	return KEEL_OK;
}

static int fake_next_data(struct filesystem *fs, fs_node node, uint64_t offset, uint64_t *start,
			  uint64_t *end, struct keel_error *err)
{
	if (!is_fake(node))
		return real->next_data(fs, node, offset, start, end, err);
	*start = offset;
	if (script->fake_tree == FAKE_TREE_FRAGMENTED)
		*start += -offset % FRAGMENT_GAP_BYTES;
	if (script->fake_tree == FAKE_TREE_DATA_AT_END)
		*start = INT64_MAX - 1;
	*end = script->fake_tree == FAKE_TREE_NO_HOLES ? HUGE_BYTES : *start + 1;
	return KEEL_OK;
}

static struct span filler(size_t bytes)
{
	static char text[KEEL_XATTR_MAX];

	return span_of(memset(text, 'x', bytes), bytes);
}

static int fake_readlink(struct filesystem *fs, fs_node node, struct buf *out,
			 struct keel_error *err)
{
	if (!is_fake(node))
		return real->readlink(fs, node, out, err);
	buf_put(out, filler(KEEL_TARGET_MAX));
	return KEEL_OK;
}

static int fake_xattrs(struct filesystem *fs, fs_node node, struct buf *out, struct keel_error *err)
{
	if (!is_fake(node))
		return real->get_xattrs(fs, node, out, err);
	if (script->fake_tree != FAKE_TREE_HEAVY)
		return KEEL_OK;
	return xattrs_add(out, span_str("trusted.load"), filler(KEEL_XATTR_MAX), err);
}

static int fake_remove(struct filesystem *fs, fs_node dir, struct span name, struct keel_error *err)
{
	script->lies_told++;
	return KEEL_OK;
}

void fake_tree_install(struct filesystem *fs)
{
	static struct filesystem_ops ops;
	struct keel_error err;
	struct fs_entry found;

	real = fs->ops;
	ops = *real;
	fs->ops = &ops;
	if (script->fake_tree == FAKE_TREE_UNDELETABLE) {
		ops.unlink = ops.rmdir = fake_remove;
	} else if (script->fake_tree &&
		   real->lookup(fs, fs->root, span_str("fake"), &found, &err) == KEEL_OK) {
		fake_dir = found.node;
		ops.stat = fake_stat;
		ops.lookup = fake_lookup;
		ops.readdir = fake_readdir;
		ops.read = fake_read;
		ops.next_data = fake_next_data;
		ops.readlink = fake_readlink;
		ops.get_xattrs = fake_xattrs;
	}
}
