/* early_flush.c - starts a thread for each fdatasync(), once the one before has ended. */
#include "linux/image/early_flush.h"

#include <errno.h>
#include <unistd.h>

#include "linux/sys/errno.h"
#include "linux/sys/fd.h"
#include "linux/sys/thread.h"

#define LEAST_BYTES ((uint64_t)4 << 20)

int early_flush_open(struct early_flush *flush, const struct image_file *file, const char *path,
		     struct keel_error *err)
{
	return image_file_reopen(file, path, &flush->fd, err);
}

/* A disk that is full loses writes, which the server's flush reports with a better message. */
static void *flush_main(void *context)
{
	struct early_flush *flush = context;

	if (fdatasync(flush->fd) < 0 && errno != ENOSPC && errno != EDQUOT)
		flush->errnum = errno;
	return NULL;
}

void early_flush_note(struct early_flush *flush, uint64_t bytes)
{
	pthread_mutex_lock(&flush->lock);
	flush->unflushed_bytes += bytes;
	if (flush->has_thread && pthread_tryjoin_np(flush->thread, NULL) == 0)
		flush->has_thread = false;
	if (!flush->has_thread && !flush->errnum && flush->unflushed_bytes >= LEAST_BYTES) {
		flush->unflushed_bytes = 0;
		flush->has_thread =
			thread_start(&flush->thread, flush_main, flush, NULL) == KEEL_OK;
	}
	pthread_mutex_unlock(&flush->lock);
}

int early_flush_wait(struct early_flush *flush, struct keel_error *err)
{
	int errnum;

	pthread_mutex_lock(&flush->lock);
	if (flush->has_thread)
		pthread_join(flush->thread, NULL);
	flush->has_thread = false;
	flush->unflushed_bytes = 0;
	errnum = flush->errnum;
	pthread_mutex_unlock(&flush->lock);
	return errnum ? fail_errno(err, errnum, "flushing the image") : KEEL_OK;
}

void early_flush_close(struct early_flush *flush)
{
	IGNORE(early_flush_wait(flush, NULL));
	fd_drop(&flush->fd);
	pthread_mutex_destroy(&flush->lock);
}
