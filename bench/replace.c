/*
 * replace.c - rewrite COUNT files of 4 KiB, ten to a directory, in one of three ways.
 *
 *	bench-replace keel|fsync|syncfs DIR COUNT
 */
#include <err.h>
#include <fcntl.h>
#include <keel/tx.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct file {
	char dir[32], path[64], temporary[64];
	char data[4096];
};

/* The new contents are the file's number, padded with NULs. */
static struct file file_number(long number)
{
	struct file file = { 0 };

	snprintf(file.dir, sizeof(file.dir), "%ld", number / 10);
	snprintf(file.path, sizeof(file.path), "%s/%ld", file.dir, number);
	snprintf(file.temporary, sizeof(file.temporary), "%s/new", file.dir);
	snprintf(file.data, sizeof(file.data), "%ld", number);
	return file;
}

static void replace_in_a_transaction(long count)
{
	struct keel_error error;
	struct keel_tx *tx;
	int rc = keel_tx_begin(".", NULL, &tx, &error);

	for (long i = 0; rc == KEEL_OK && i < count; i++) {
		struct file file = file_number(i);

		rc = keel_tx_write(tx, file.path, file.data, sizeof(file.data), NULL, &error);
	}
	if (rc < 0 || keel_tx_commit(tx, &error) < 0)
		errx(EXIT_FAILURE, "%s: %s", error.path, error.message);
	keel_tx_free(tx);
}

static void flush_directory(const char *path, int (*flush)(int fd))
{
	int fd = open(path, O_RDONLY | O_DIRECTORY);

	if (fd < 0 || flush(fd) < 0 || close(fd) < 0)
		err(EXIT_FAILURE, "%s", path);
}

static void replace_by_renaming(long count, int sync_each)
{
	for (long i = 0; i < count; i++) {
		struct file file = file_number(i);
		int fd = open(file.temporary, O_WRONLY | O_CREAT | O_EXCL, 0644);

		if (fd < 0 || write(fd, file.data, sizeof(file.data)) != sizeof(file.data) ||
		    (sync_each && fsync(fd) < 0) || close(fd) < 0 ||
		    rename(file.temporary, file.path) < 0)
			err(EXIT_FAILURE, "%s", file.path);
		if (sync_each)
			flush_directory(file.dir, fsync);
	}
	if (!sync_each)
		flush_directory(".", syncfs);
}

int main(int argc, char **argv)
{
	long count = argc == 4 ? strtol(argv[3], NULL, 10) : 0;

	if (count <= 0)
		errx(EXIT_FAILURE, "usage: bench-replace keel|fsync|syncfs DIR COUNT");
	if (chdir(argv[2]) < 0)
		err(EXIT_FAILURE, "%s", argv[2]);
	if (strcmp(argv[1], "keel") == 0)
		replace_in_a_transaction(count);
	else
		replace_by_renaming(count, strcmp(argv[1], "fsync") == 0);
	return EXIT_SUCCESS;
}
