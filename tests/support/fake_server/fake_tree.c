/* fake_tree.c - a real filesystem, whose directory "fiction" has made-up contents. */
#include <string.h>

#include "base/text.h"
#include "base/xattrs.h"
#include "support/fake_server/fake_server.h"

#define MADE_UP ((fs_node)1 << 60) /* nodes from here on */
#define VAST_BYTES ((uint64_t)1 << 43) /* which ext4 can hold */
#define ROUND_ENTRIES 5000
#define ISLAND_GAP_BYTES ((uint64_t)1 << 20)

static const struct filesystem_ops *real;
static fs_node home;

static bool is_made_up(fs_node node)
{
	return node >= MADE_UP;
}

static bool is_endless(void)
{
	return script->fiction <= FICTION_HEAVY;
}

static struct fs_entry invent(fs_node node)
{
	struct fs_entry entry = { node,
				  .stat = { KEEL_FILE, .mode = 0755, .links = 1, .inode = node } };

	script->lies_told++;
	if (script->fiction == FICTION_HEAVY) {
		entry.stat.kind = KEEL_SYMLINK;
	} else if (script->fiction == FICTION_DEEP) {
		entry.stat.kind = KEEL_DIRECTORY;
	} else if (!is_endless()) {
		entry.stat.size_bytes = script->fiction == FICTION_FAR ? INT64_MAX : VAST_BYTES;
		entry.stat.flags = KEEL_STAT_SPARSE;
	}
	return entry;
}

static fs_node first_in(fs_node dir)
{
	return is_made_up(dir) ? dir + 1 : MADE_UP;
}

static int tell_stat(struct filesystem *fs, fs_node node, struct fs_entry *out,
		     struct keel_error *err)
{
	if (!is_made_up(node))
		return real->stat(fs, node, out, err);
	*out = invent(node);
	return KEEL_OK;
}

/* Entries are named by their numbers, from 0. */
static int tell_lookup(struct filesystem *fs, fs_node dir, struct span name, struct fs_entry *out,
		       struct keel_error *err)
{
	uint64_t number = 0;

	if (dir != home && !is_made_up(dir))
		return real->lookup(fs, dir, name, out, err);
	for (size_t i = 0; i < name.len; i++)
		number = number * 10 + name.ptr[i] % 16;
	*out = invent(first_in(dir) + number);
	return KEEL_OK;
}

static int tell_readdir(struct filesystem *fs, fs_node dir, uint64_t cursor, fs_emit_fn *emit,
			void *context, struct keel_error *err)
{
	if (dir != home && !is_made_up(dir))
		return real->readdir(fs, dir, cursor, emit, context, err);
	while (!cursor || is_endless()) {
		struct fs_entry entry = invent(first_in(dir) + cursor);
		char name[24];

		text_format(name, sizeof(name), "%ju", (uintmax_t)cursor);
		cursor = script->fiction == FICTION_ROUND ? cursor % ROUND_ENTRIES + 1 : cursor + 1;
		if (!emit(context, span_str(name), &entry, cursor))
			break;
	}
	return KEEL_OK;
}

static int tell_read(struct filesystem *fs, fs_node node, uint64_t offset, void *data, size_t bytes,
		     size_t *got, struct keel_error *err)
{
	if (!is_made_up(node))
		return real->read(fs, node, offset, data, bytes, got, err);
	memset(data, 'x', *got = bytes);
	return KEEL_OK;
}

static int tell_next_data(struct filesystem *fs, fs_node node, uint64_t offset, uint64_t *start,
			  uint64_t *end, struct keel_error *err)
{
	if (!is_made_up(node))
		return real->next_data(fs, node, offset, start, end, err);
	*start = offset;
	if (script->fiction == FICTION_ISLANDS)
		*start += -offset % ISLAND_GAP_BYTES;
	if (script->fiction == FICTION_FAR)
		*start = INT64_MAX - 1;
	*end = script->fiction == FICTION_FLOOD ? VAST_BYTES : *start + 1;
	return KEEL_OK;
}

static struct span filler(size_t bytes)
{
	static char text[KEEL_XATTR_MAX];

	return span_of(memset(text, 'x', bytes), bytes);
}

static int tell_readlink(struct filesystem *fs, fs_node node, struct buf *out,
			 struct keel_error *err)
{
	if (!is_made_up(node))
		return real->readlink(fs, node, out, err);
	buf_put(out, filler(KEEL_TARGET_MAX));
	return KEEL_OK;
}

static int tell_xattrs(struct filesystem *fs, fs_node node, struct buf *out, struct keel_error *err)
{
	if (!is_made_up(node))
		return real->get_xattrs(fs, node, out, err);
	if (script->fiction != FICTION_HEAVY)
		return KEEL_OK;
	return xattrs_add(out, span_str("trusted.load"), filler(KEEL_XATTR_MAX), err);
}

static int feign_removal(struct filesystem *fs, fs_node dir, struct span name,
			 struct keel_error *err)
{
	script->lies_told++;
	return KEEL_OK;
}

void fiction_adopt(struct filesystem *fs)
{
	static struct filesystem_ops ops;
	struct keel_error err;
	struct fs_entry found;

	real = fs->ops;
	ops = *real;
	fs->ops = &ops;
	if (script->fiction == FICTION_IMMORTAL) {
		ops.unlink = ops.rmdir = feign_removal;
	} else if (script->fiction &&
		   real->lookup(fs, fs->root, span_str("fiction"), &found, &err) == KEEL_OK) {
		home = found.node;
		ops.stat = tell_stat;
		ops.lookup = tell_lookup;
		ops.readdir = tell_readdir;
		ops.read = tell_read;
		ops.next_data = tell_next_data;
		ops.readlink = tell_readlink;
		ops.get_xattrs = tell_xattrs;
	}
}
