/*
 * flush.c - implements a barrier, either as concurrent fsync() calls on the changed files and
 * directories, or as one syncfs(). flush.h has the rules for choosing.
 */
#include "linux/dirstore/flush.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "linux/sys/errno.h"
#include "linux/sys/fd.h"
#include "linux/sys/parallel_for.h"
#include "linux/sys/thread.h"

enum {
	SYNC_THREADS =
		PARALLEL_MAX_THREADS, /* they wait for the disk, so cores do not bound them */
	EARLY_WRITE_BYTES = 128 << 10, /* smaller writes go faster in one batch */
};

/*
 * Once a process has threads, each doubling of its descriptor table waits for an RCU grace
 * period, which takes longer than a small commit. So grow it now, and once.
 */
static void reserve_descriptors(int fd)
{
	int high = fcntl(fd, F_DUPFD_CLOEXEC, 4 * FLUSH_SET_MAX - 1);

	fd_drop(&high);
}

void flush_set_init(struct flush_set *set, int fs_fd, size_t descriptors)
{
	reserve_descriptors(fs_fd);
	*set = (struct flush_set){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.method = FLUSH_EACH,
		.fs_fd = fs_fd,
		.room = MIN(descriptors, FLUSH_SET_MAX),
	};
}

void flush_set_free(struct flush_set *set)
{
	flush_set_forget(set);
	pthread_mutex_destroy(&set->lock);
}

/* FLUSH-3. `result` is that of a system call that has just returned. */
static void record_error(struct flush_set *set, int result)
{
	int none = 0;

	if (result < 0)
		atomic_compare_exchange_strong(&set->errnum, &none, errno);
}

static void close_members(struct flush_set *set)
{
	while (set->count)
		record_error(set, close(set->members[--set->count].fd));
}

static int sync_member(void *context, size_t index, struct keel_error *err)
{
	struct flush_set *set = context;

	record_error(set, fsync(set->members[index].fd));
	return KEEL_OK;
}

/* FLUSH-1. */
static void sync_members(struct flush_set *set)
{
	size_t done;

	/* With all blocks allocated first, one commit of the filesystem's journal serves all. */
	for (size_t i = 0; i < set->count; i++)
		if (set->members[i].has_data)
			sync_file_range(set->members[i].fd, 0, 0, SYNC_FILE_RANGE_WRITE);
	IGNORE(parallel_for(set->count, SYNC_THREADS, sync_member, set, &done, NULL));
	close_members(set);
}

bool flush_set_covers_all(const struct flush_set *set)
{
	return set->method == FLUSH_NOTHING || (set->method == FLUSH_EACH_OR_ALL && set->all);
}

/* FLUSH-2. False if the set has no use for the descriptor. */
static bool add_member(struct flush_set *set, struct flush_member member)
{
	bool wanted;

	pthread_mutex_lock(&set->lock);
	if (set->count == set->room && set->method == FLUSH_EACH) {
		sync_members(set);
	} else if (set->count == set->room) {
		set->all = true;
		close_members(set);
	}
	wanted = !flush_set_covers_all(set);
	if (wanted)
		set->members[set->count++] = member;
	pthread_mutex_unlock(&set->lock);
	return wanted;
}

static void *background_syncfs(void *context)
{
	struct flush_set *set = context;

	record_error(set, syncfs(set->fs_fd));
	return NULL;
}

/* FLUSH-5. The intervals grow, since each call makes the filesystem write its metadata again. */
static void count_file(struct flush_set *set)
{
	pthread_mutex_lock(&set->lock);
	if (++set->file_count >= set->next_sync + FLUSH_EARLY_SYNC_FILES &&
	    (!set->has_sync_thread || pthread_tryjoin_np(set->sync_thread, NULL) == 0)) {
		set->has_sync_thread =
			thread_start(&set->sync_thread, background_syncfs, set, NULL) == KEEL_OK;
		set->next_sync = set->file_count + set->file_count / 2;
	}
	pthread_mutex_unlock(&set->lock);
}

static void join_sync_thread(struct flush_set *set)
{
	if (set->has_sync_thread)
		pthread_join(set->sync_thread, NULL);
	set->has_sync_thread = false;
	set->file_count = set->next_sync = 0;
}

int flush_set_take(struct flush_set *set, int fd, bool has_data, struct keel_error *err)
{
	if (!flush_set_covers_all(set) && add_member(set, (struct flush_member){ fd, has_data }))
		return KEEL_OK;
	if (has_data && set->may_sync_early && set->method == FLUSH_EACH_OR_ALL)
		count_file(set);
	return close(fd) < 0 ? fail_errno(err, errno, NULL) : KEEL_OK;
}

int flush_set_add(struct flush_set *set, int fd, struct keel_error *err)
{
	int copy;

	if (flush_set_covers_all(set))
		return KEEL_OK;
	copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (copy >= 0)
		return flush_set_take(set, copy, false, err);
	/* A rollback must get by without a free descriptor. */
	record_error(set, fsync(fd));
	return KEEL_OK;
}

void flush_set_add_all(struct flush_set *set)
{
	set->all = set->method != FLUSH_NOTHING;
}

/* Without its WAIT flags, sync_file_range() leaves errors for the barrier to find. */
void flush_set_hint(const struct flush_set *set, int fd, uint64_t offset, size_t bytes)
{
	if (set->method != FLUSH_NOTHING && bytes >= EARLY_WRITE_BYTES)
		sync_file_range(fd, (off_t)offset, (off_t)bytes, SYNC_FILE_RANGE_WRITE);
}

int flush_set_barrier(struct flush_set *set, struct keel_error *err)
{
	int errnum;

	if (set->count && !flush_set_covers_all(set))
		sync_members(set);
	close_members(set);
	if (set->all) {
		record_error(set, syncfs(set->fs_fd));
		/* syncfs() writes the last metadata after it has flushed the device's cache. */
		record_error(set, fsync(set->fs_fd));
		if (set->method == FLUSH_EACH_OR_ALL)
			set->room = MIN(set->room, SYNC_THREADS); /* FLUSH-4 */
	}

	join_sync_thread(set);
	errnum = set->errnum;
	flush_set_forget(set);
	if (!errnum)
		return KEEL_OK;
	return fail_errno(err, errnum == EINVAL ? ENOTSUP : errnum, "cannot flush to the disk");
}

void flush_set_forget(struct flush_set *set)
{
	join_sync_thread(set);
	close_members(set);
	set->all = false;
	set->errnum = 0;
}
