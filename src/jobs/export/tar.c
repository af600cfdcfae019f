/* tar.c - headers, hard links and holes, in libarchive's terms. */
#include "jobs/export/tar.h"

#include <locale.h>
#include <string.h>

#include "base/arena.h"
#include "base/table.h"
#include "base/text.h"
#include "base/vec.h"
#include "base/xattrs.h"
#include "jobs/export/libarchive.h"
#include "linux/host.h"

enum { RECORD_BYTES = 512, OUTPUT_BYTES = 256 << 10 };
enum { USTAR_NAME_BYTES = 100, USTAR_PREFIX_BYTES = 155 };

struct range {
	uint64_t start, end;
};

/* The first name of an inode that has several. */
struct first_name {
	uint64_t device, inode;
	const char *name;
};

struct tar {
	struct libarchive la;
	struct archive *archive;
	struct archive_entry *header;
	locale_t utf8;
	bool output_failed;

	tar_progress_fn *progress;
	void *context;

	struct arena arena;
	struct table first_names;
	uint64_t seed;
	VEC(struct range) ranges; /* of the current file's data */
	uint8_t zeros[1 << 20];
};

/* A warning means only that a name is not UTF-8, and was marked as binary. */
static int check(struct tar *tar, la_ssize_t result, struct keel_error *err)
{
	int errnum;

	if (result >= ARCHIVE_WARN)
		return KEEL_OK;
	errnum = tar->la.errno_of(tar->archive);
	tar->output_failed = result == ARCHIVE_FATAL && errnum > 0;
	if (tar->output_failed)
		return fail_errno(err, errnum, "cannot write the archive");
	return FAIL(err, KEEL_ELIMIT, "cannot go in a tar archive: %s",
		    tar->la.error_string(tar->archive));
}

int tar_open(int fd, tar_progress_fn *progress, void *context, struct tar **out,
	     struct keel_error *err)
{
	struct tar *tar = *out = HEAP_NEW(HOST_HEAP, struct tar);

	if (!tar)
		return FAIL_MEMORY(err);
	tar->progress = progress;
	tar->context = context;
	tar->arena = arena_on(HOST_HEAP);
	tar->seed = host_runtime.random(&host_runtime);
	tar->utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
	TRY(libarchive_load(&tar->la, err));
	tar->archive = tar->la.write_new();
	tar->header = tar->la.entry_new();
	if (!tar->archive || !tar->header)
		return FAIL_MEMORY(err);

	TRY(check(tar, tar->la.set_format_pax(tar->archive), err));
	/* The form of xattrs that GNU tar and container runtimes read. */
	TRY(check(tar, tar->la.set_options(tar->archive, "xattrheader=SCHILY"), err));
	TRY(check(tar, tar->la.set_block(tar->archive, OUTPUT_BYTES), err));
	TRY(check(tar, tar->la.set_last_block(tar->archive, RECORD_BYTES), err));
	return check(tar, tar->la.open_fd(tar->archive, fd), err);
}

static bool is_same_inode(const void *item, const void *key)
{
	const struct first_name *first = item;
	const struct tree_entry *entry = key;

	return first->device == entry->device && first->inode == entry->stat.inode;
}

/* `*out` is NULL if this is the inode's first name. */
static int find_first_name(struct tar *tar, const char *name, const struct tree_entry *entry,
			   const char **out, struct keel_error *err)
{
	uint64_t hash = hash_u64(tar->seed, entry->stat.inode);
	struct first_name *first = table_find(&tar->first_names, hash, is_same_inode, entry);

	*out = first ? first->name : NULL;
	if (first || entry->stat.kind == KEEL_DIRECTORY || entry->stat.links < 2)
		return KEEL_OK;
	first = ARENA_NEW(&tar->arena, struct first_name);
	if (!first)
		return FAIL_MEMORY(err);
	*first = (struct first_name){ entry->device, entry->stat.inode,
				      arena_copy(&tar->arena, span_str(name)) };
	return first->name && table_add(&tar->first_names, HOST_HEAP, hash, first)
		       ? KEEL_OK
		       : FAIL_MEMORY(err);
}

static int add_range(struct tar *tar, struct range range, struct keel_error *err)
{
	tar->la.add_range(tar->header, (int64_t)range.start, (int64_t)(range.end - range.start));
	return VEC_PUSH(HOST_HEAP, &tar->ranges, range) ? KEEL_OK : FAIL_MEMORY(err);
}

/* libarchive gives a sparse file only as much of its name as the ustar fields hold. */
static bool can_name_sparse(const char *name)
{
	size_t len = strlen(name);
	const char *slash;

	if (len < USTAR_NAME_BYTES)
		return true;
	for (size_t i = 0; i < len; i++)
		if (name[i] & 0x80)
			return false;
	slash = strchr(name + len - USTAR_NAME_BYTES, '/');
	return slash && slash - name <= USTAR_PREFIX_BYTES;
}

static int find_ranges(struct tar *tar, const char *name, const struct keel_stat *stat,
		       struct tree_reader *reader, struct tree_ref file, struct keel_error *err)
{
	bool sparse = stat->flags & KEEL_STAT_SPARSE && can_name_sparse(name);
	struct range range = { 0, stat->size_bytes };

	for (uint64_t at = 0; at < stat->size_bytes; at = range.end) {
		if (sparse)
			TRY(reader->ops->next_data(reader, file, at, &range.start, &range.end,
						   err));
		range.end = MIN(range.end, stat->size_bytes);
		if (range.start >= range.end)
			break;
		TRY(add_range(tar, range, err));
	}
	/* libarchive writes the map of holes with the first data, so there has to be some. */
	return stat->size_bytes && !tar->ranges.count ? add_range(tar, (struct range){ 0, 1 }, err)
						      : KEEL_OK;
}

/*
 * libarchive would rewrite a pair of surrogates, which is how Java stores an emoji. It leaves
 * a header alone if any text in it is not UTF-8, and no reader finds a user of this name.
 */
static void keep_surrogates(struct tar *tar, const char *text)
{
	for (; (text = strchr(text, '\xed')); text++)
		if ((uint8_t)text[1] >= 0xa0)
			tar->la.set_uname(tar->header, "\xff");
}

static void describe(struct tar *tar, const char *name, const struct tree_entry *entry)
{
	static const mode_t types[] = {
		[KEEL_FILE] = AE_IFREG,	       [KEEL_DIRECTORY] = AE_IFDIR,
		[KEEL_SYMLINK] = AE_IFLNK,     [KEEL_FIFO] = AE_IFIFO,
		[KEEL_CHAR_DEVICE] = AE_IFCHR, [KEEL_BLOCK_DEVICE] = AE_IFBLK,
	};
	const struct keel_stat *stat = &entry->stat;
	struct archive_entry *header = tar->la.entry_clear(tar->header);
	char target[KEEL_TARGET_MAX + 1];
	struct keel_xattr xattr;

	tar->la.set_pathname(header, name);
	tar->la.set_mode(header, types[stat->kind] | stat->mode);
	tar->la.set_uid(header, stat->uid);
	tar->la.set_gid(header, stat->gid);
	/* Before 1970, libarchive would count the fraction backwards. */
	tar->la.set_mtime(header, stat->mtime.sec, stat->mtime.sec < 0 ? 0 : stat->mtime.nsec);
	tar->la.set_major(header, stat->dev_major);
	tar->la.set_minor(header, stat->dev_minor);
	tar->la.set_size(header, stat->kind == KEEL_FILE ? (int64_t)stat->size_bytes : 0);
	if (text_format(target, sizeof(target), "%.*s", SPAN_ARG(entry->target)))
		tar->la.set_symlink(header, target);
	keep_surrogates(tar, name);
	keep_surrogates(tar, target);
	for (struct span rest = entry->xattrs; xattrs_next(&rest, &xattr);)
		tar->la.add_xattr(header, xattr.name, xattr.value, xattr.value_bytes);
}

/* libarchive takes names to be in the thread's locale, and the archive must not depend on that. */
static int write_header(struct tar *tar, struct keel_error *err)
{
	locale_t callers = uselocale(tar->utf8);
	int result = tar->la.write_header(tar->archive, tar->header);

	uselocale(callers);
	return check(tar, result, err);
}

static int write_bytes(struct tar *tar, const void *data, size_t bytes, size_t counted,
		       struct keel_error *err)
{
	TRY(check(tar, tar->la.write_data(tar->archive, data, bytes), err));
	return tar->progress ? tar->progress(tar->context, counted, err) : KEEL_OK;
}

/* libarchive wants to be given the holes before each range too, and drops them. */
static int write_data(struct tar *tar, struct tree_reader *reader, struct tree_ref file,
		      struct keel_error *err)
{
	struct tree_piece piece = { .file = file };

	for (size_t i = 0; i < tar->ranges.count; i++) {
		const struct range *range = &tar->ranges.at[i];

		for (; piece.offset < range->start; piece.offset += piece.bytes) {
			piece.bytes = MIN(range->start - piece.offset, sizeof(tar->zeros));
			TRY(write_bytes(tar, tar->zeros, piece.bytes, 0, err));
		}
		for (; piece.offset < range->end; piece.offset += piece.bytes) {
			piece.bytes = MIN(range->end - piece.offset, TREE_BATCH_BYTES);
			TRY(reader->ops->read(reader, &piece, 1, err));
			TRY(write_bytes(tar, piece.data, piece.bytes, piece.bytes, err));
		}
	}
	return KEEL_OK;
}

int tar_add(struct tar *tar, const char *name, const struct tree_entry *entry,
	    struct tree_reader *reader, struct tree_ref file, struct keel_error *err)
{
	const char *first_name;

	ASSERT(entry->stat.kind != KEEL_SOCKET);
	tar->ranges.count = 0;
	describe(tar, name, entry);
	TRY(find_first_name(tar, name, entry, &first_name, err));
	if (first_name) {
		tar->la.set_hardlink(tar->header, first_name);
		keep_surrogates(tar, first_name);
		tar->la.set_size(tar->header, 0);
	} else if (entry->stat.kind == KEEL_FILE) {
		TRY(find_ranges(tar, name, &entry->stat, reader, file, err));
	}
	TRY(write_header(tar, err));
	return write_data(tar, reader, file, err);
}

int tar_finish(struct tar *tar, struct keel_error *err)
{
	return check(tar, tar->la.close(tar->archive), err);
}

bool tar_output_failed(const struct tar *tar)
{
	return tar->output_failed;
}

void tar_free(struct tar *tar)
{
	if (!tar)
		return;
	if (tar->archive) {
		tar->la.fail(tar->archive);
		tar->la.write_free(tar->archive);
	}
	if (tar->header)
		tar->la.entry_free(tar->header);
	if (tar->utf8)
		freelocale(tar->utf8);
	VEC_FREE(HOST_HEAP, &tar->ranges);
	table_free(&tar->first_names, HOST_HEAP);
	arena_free(&tar->arena);
	heap_free(HOST_HEAP, tar);
}
