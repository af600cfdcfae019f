/*
 * tree_spec.c - builds a directory tree from a one-line description, and describes a tree in the
 * same form. It uses libc alone, so that the tests do not check keel against itself.
 */
#include <fts.h>
#include <limits.h>

#include "unit/linux/dirstore/fs_matrix.h"

static void make_entry(int dir, char *word)
{
	size_t len = strcspn(word, "=>|");
	const char *rest = word + len + 1;
	char mark = word[len];
	int fd;

	word[len] = 0;
	if (!mark) {
		MUST(mkdirat(dir, word, 0755));
	} else if (mark == '>') {
		MUST(symlinkat(rest, dir, word));
	} else if (mark == '|') {
		MUST(mkfifoat(dir, word, 0644));
	} else {
		fd = openat(dir, word, O_WRONLY | O_CREAT | O_TRUNC, 0644);
		MUST(fd);
		assert_int_equal(write(fd, rest, strlen(rest)), strlen(rest));
		close(fd);
	}
}

void make_tree(const char *dir, const char *spec)
{
	char words[PATH_MAX], *rest = words;
	int fd = open(dir, O_PATH);

	MUST(fd);
	snprintf(words, sizeof(words), "%s", spec);
	while (rest)
		make_entry(fd, strsep(&rest, " "));
	close(fd);
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void append_entry(FILE *out, const FTSENT *entry)
{
	char text[64] = "";
	int fd;

	if (entry->fts_info == FTS_D) {
		fputc('/', out);
	} else if (entry->fts_info == FTS_SL) {
		MUST(readlink(entry->fts_path, text, sizeof(text) - 1));
		fprintf(out, ">%s", text);
	} else if (entry->fts_info == FTS_F) {
		fd = open(entry->fts_path, O_RDONLY);
		MUST(read(fd, text, sizeof(text) - 1));
		close(fd);
		fprintf(out, "=%s", text);
	} else {
		fputc('|', out);
	}
}

const char *tree_spec_of(const char *dir)
{
	static char spec[16 << 10];
	char *const roots[] = { (char *)dir, NULL };
	FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR, by_name);
	FILE *out = fmemopen(spec, sizeof(spec), "w");

	REQUIRE(walk && out && S_ISDIR(stat_of(dir).st_mode), "cannot walk %s", dir);
	spec[0] = 0;
	for (const FTSENT *entry; (entry = fts_read(walk));) {
		if (!entry->fts_level || entry->fts_info == FTS_DP)
			continue;
		fprintf(out, "%s%s", ftell(out) ? " " : "", entry->fts_path + strlen(dir) + 1);
		append_entry(out, entry);
	}
	fclose(out);
	fts_close(walk);
	return spec;
}

struct stat stat_of(const char *path)
{
	struct stat stat;

	REQUIRE(lstat(path, &stat) == 0, "%s: %s", path, strerror(errno));
	return stat;
}
