/* cmd_browse.c - the commands that only read: mount, ls, cat, stat and crc32. */
#include <libdeflate.h>

#include "shell/column.h"
#include "shell/file_ops.h"

typedef int show_fn(struct path_ref ref, struct arguments args, struct keel_error *err);

static int show_each(struct shell *shell, struct arguments args, show_fn *show,
		     struct keel_error *err)
{
	for (size_t i = 0; i < args.count; i++) {
		struct path_ref ref;

		TRY(path_ref_init(shell, args.at[i], false, &ref, err));
		TRY(set_error_path(show(ref, args, err), ref.path, err));
	}
	return KEEL_OK;
}

static int print_mount(const struct mount *mount, enum sys_stream stream, struct keel_error *err)
{
	struct fs_description about;
	struct fs_call describe = { .request.op = FS_DESCRIBE, .description = &about };
	struct fs_call statfs = { .request.op = FS_STATFS };

	TRY(files_call_at(mount->handle, "/", NULL, 0, &describe, err));
	TRY(files_call_at(mount->handle, "/", NULL, 0, &statfs, err));
	print_line(stream, "%s %s %s%s, %lu of %lu KiB free%s%s",
		   column(-6, "%s", mount->path).text, column(-8, "%s", about.format).text,
		   about.read_only[0] ? "ro" : "rw", about.journaled ? ", journaled" : "",
		   statfs.usage.free_bytes >> 10, statfs.usage.total_bytes >> 10,
		   about.read_only[0] ? ": " : "", about.read_only);
	return KEEL_OK;
}

int mounts_check(const struct shell *shell, struct keel_error *err)
{
	for (const struct mount *mount = shell->mounts; mount < shell->mounts + SHELL_MOUNTS;
	     mount++) {
		struct fs_call statfs = { .request.op = FS_STATFS };
		int rc = mount->handle ? files_call_at(mount->handle, "/", NULL, 0, &statfs, err)
				       : KEEL_OK;

		/* KEEL_EBADF is from a mount that was given no disk. */
		if (rc < 0 && rc != KEEL_EBADF)
			return error_at(err, rc, mount->path);
	}
	return KEEL_OK;
}

void mounts_print(const struct shell *shell, enum sys_stream stream)
{
	struct keel_error err;

	for (const struct mount *mount = shell->mounts; mount < shell->mounts + SHELL_MOUNTS;
	     mount++)
		if (mount->handle && print_mount(mount, stream, &err) < 0)
			print_line(stream, "%s %s %s", column(-6, "%s", mount->path).text,
				   column(-8, "down").text, err.message);
}

int command_mount(struct shell *shell, struct arguments args, struct keel_error *err)
{
	mounts_print(shell, STREAM_OUTPUT);
	return KEEL_OK;
}

static void print_entry(const char *name, const struct keel_stat *stat, const char *target,
			uint32_t flags)
{
	if (!(flags & SHELL_FLAG('l')))
		print_line(STREAM_OUTPUT, "%s", name);
	else
		print_line(STREAM_OUTPUT, "%s %04o %s %s%s%s",
			   column(-9, "%s", keel_kind_name(stat->kind)).text, stat->mode,
			   column(10, "%lu", stat->size_bytes).text, name, *target ? " -> " : "",
			   target);
}

static int print_child(struct path_ref dir, struct entry *entry, uint32_t flags,
		       struct keel_error *err)
{
	char path[SYS_PATH_BYTES + 1], target[KEEL_TARGET_MAX + 1] = "";
	struct path_ref ref;

	if (flags & SHELL_FLAG('l') && entry->stat.kind == KEEL_SYMLINK) {
		TRY(path_join(dir.path, span_str(entry->name), path, err));
		TRY(path_ref_init(dir.shell, path, false, &ref, err));
		TRY(ref.ops->stat(ref, false, &entry->stat, target, err));
	}
	print_entry(entry->name, &entry->stat, target, flags);
	return KEEL_OK;
}

static int list(struct path_ref ref, struct arguments args, struct keel_error *err)
{
	CLEANUP(listing_free) struct listing listing = { 0 };
	char target[KEEL_TARGET_MAX + 1];
	struct keel_stat stat;
	int rc = ref.ops->stat(ref, true, &stat, target, err);

	if (rc < 0 && rc != KEEL_ENOENT && rc != KEEL_ELOOP)
		return rc;
	if (rc < 0 || stat.kind != KEEL_DIRECTORY) {
		TRY(ref.ops->stat(ref, false, &stat, target, err));
		print_entry(ref.path, &stat, target, args.flags);
		return KEEL_OK;
	}
	TRY(list_sorted(ref, &listing, err));
	if (args.count > 1)
		print_line(STREAM_OUTPUT, "%s:", ref.path);
	for (size_t i = 0; i < listing.entries.count; i++)
		TRY(print_child(ref, &listing.entries.at[i], args.flags, err));
	return KEEL_OK;
}

int command_ls(struct shell *shell, struct arguments args, struct keel_error *err)
{
	char root[] = "/", *roots[] = { root };

	return show_each(shell, args.count ? args : (struct arguments){ roots, 1, args.flags },
			 list, err);
}

static int print_chunk(void *context, struct span chunk, struct keel_error *err)
{
	print_bytes(STREAM_OUTPUT, chunk);
	return KEEL_OK;
}

static int print_file(struct path_ref ref, struct arguments args, struct keel_error *err)
{
	return ref.ops->read(ref, print_chunk, NULL, err);
}

int command_cat(struct shell *shell, struct arguments args, struct keel_error *err)
{
	return show_each(shell, args, print_file, err);
}

static int describe(struct path_ref ref, struct arguments args, struct keel_error *err)
{
	char target[KEEL_TARGET_MAX + 1];
	struct keel_stat stat;

	TRY(ref.ops->stat(ref, false, &stat, target, err));
	print_line(STREAM_OUTPUT,
		   "%s: %s size=%lu mode=%04o owner=%u:%u links=%u inode=%lu mtime=%ld%s%s",
		   ref.path, keel_kind_name(stat.kind), stat.size_bytes, stat.mode, stat.uid,
		   stat.gid, stat.links, stat.inode, stat.mtime.sec, *target ? " target=" : "",
		   target);
	return KEEL_OK;
}

int command_stat(struct shell *shell, struct arguments args, struct keel_error *err)
{
	return show_each(shell, args, describe, err);
}

static int add_to_sum(void *context, struct span chunk, struct keel_error *err)
{
	uint32_t *sum = context;

	*sum = libdeflate_crc32(*sum, chunk.ptr, chunk.len);
	return KEEL_OK;
}

static int print_sum(struct path_ref ref, struct arguments args, struct keel_error *err)
{
	uint32_t sum = 0;

	TRY(ref.ops->read(ref, add_to_sum, &sum, err));
	print_line(STREAM_OUTPUT, "%08x  %s", sum, ref.path);
	return KEEL_OK;
}

int command_crc32(struct shell *shell, struct arguments args, struct keel_error *err)
{
	return show_each(shell, args, print_sum, err);
}
