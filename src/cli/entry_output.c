/*
 * entry_output.c - formats a directory entry for `ls` and `stat`: the mode as ls(1) shows it, the
 * JSON object, and the warning about xattrs that could not be read.
 */
#include "cli/entry_output.h"

#include <sys/stat.h>

#include "cli/json.h"
#include "cli/report.h"

/* A set-id or sticky bit shows in place of an 'x', and in upper case if there was none. */
static void mark_special(char *letter, bool set, const char *marks)
{
	if (set)
		*letter = marks[*letter != 'x'];
}

struct short_text format_mode(const struct keel_stat *stat)
{
	struct short_text result = { "?rwxrwxrwx" };

	result.text[0] = "?-dlpscb"[stat->kind];
	for (unsigned i = 0; i < 9; i++)
		if (!(stat->mode & 0400U >> i))
			result.text[1 + i] = '-';
	mark_special(&result.text[3], stat->mode & S_ISUID, "sS");
	mark_special(&result.text[6], stat->mode & S_ISGID, "sS");
	mark_special(&result.text[9], stat->mode & S_ISVTX, "tT");
	return result;
}

static void record_xattrs(json_t *array, const struct keel_entry *entry)
{
	for (size_t i = 0; i < entry->xattr_count; i++) {
		json_t *item = json_append_object(array);

		json_put_text(item, "name", entry->xattrs[i].name);
		json_put_bytes(item, "value", entry->xattrs[i].value, entry->xattrs[i].value_bytes);
	}
}

void entry_warn(struct cli *cli, const char *path, const struct keel_entry *entry)
{
	struct keel_error warning;

	if (!(entry->stat.flags & KEEL_STAT_XATTRS_UNREAD))
		return;
	fail(&warning, KEEL_EPERM, path, "left out: xattrs that cannot be read");
	report_warning(cli, &warning);
}

void entry_emit(struct cli *cli, const char *path, const struct keel_entry *entry)
{
	const struct keel_stat *stat = &entry->stat;
	json_t *item = json_object();

	json_put_text(item, "path", path);
	json_put_text(item, "type", keel_kind_name(stat->kind));
	json_object_set_new(item, "mode", json_sprintf("%03o", stat->mode));
	json_put_count(item, "uid", stat->uid);
	json_put_count(item, "gid", stat->gid);
	json_put_count(item, "size", stat->size_bytes);
	json_put_count(item, "allocated", stat->allocated_bytes);
	json_put_count(item, "links", stat->links);
	json_put_count(item, "inode", stat->inode);
	json_put_time(item, "mtime", stat->mtime);
	json_put_time(item, "atime", stat->atime);
	json_put_time(item, "ctime", stat->ctime);
	if (entry->target)
		json_put_text(item, "target", entry->target);
	if (is_device(stat)) {
		json_put_count(item, "major", stat->dev_major);
		json_put_count(item, "minor", stat->dev_minor);
	}
	record_xattrs(json_put_array(item, "xattrs"), entry);
	json_emit(cli, item);
	entry_warn(cli, path, entry);
}
