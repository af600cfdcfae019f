/* feed.c - the thread that fills the input slots in turn, and its hand-over to the caller. */
#include "linux/image/feed.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "linux/sys/errno.h"
#include "linux/sys/thread.h"

enum { STOP_CHECK_MS = 20, PIPE_BYTES = 1 << 20 };

/*
 * Read until the slot is full or the input ends. Unless `wants_full`, also return what a slow pipe
 * has given so far, so that the helper can get on with it.
 */
static int fill_slot(struct feed *feed, uint8_t *slot, bool wants_full, size_t *bytes, bool *ended,
		     struct keel_error *err)
{
	struct pollfd input = { .fd = feed->fd, .events = POLLIN };

	while (*bytes < ARCHIVE_SLOT_BYTES && !*ended && !feed->stopped) {
		bool may_return = *bytes && !wants_full;
		ssize_t got;

		if (poll(&input, 1, may_return ? 0 : STOP_CHECK_MS) == 0) {
			if (may_return)
				break;
			continue;
		}
		got = read(feed->fd, slot + *bytes, ARCHIVE_SLOT_BYTES - *bytes);
		if (got < 0 && errno != EAGAIN && errno != EINTR)
			return fail_errno(err, errno, "cannot read it");
		*ended = got == 0;
		*bytes += (size_t)MAX(got, 0);
	}
	return KEEL_OK;
}

/* The slot that was taken last is still in use. */
static bool await_free_slot(struct feed *feed)
{
	pthread_mutex_lock(&feed->lock);
	while (feed->filled - feed->taken == ARCHIVE_INPUT_SLOTS - 1 && !feed->stopped)
		pthread_cond_wait(&feed->changed, &feed->lock);
	pthread_mutex_unlock(&feed->lock);
	return !feed->stopped;
}

static void *feed_main(void *context)
{
	struct core_avoidance avoidance = { 0 };
	struct feed *feed = context;

	while (!feed->has_ended && await_free_slot(feed)) {
		size_t slot = feed->filled % ARCHIVE_INPUT_SLOTS, bytes = 0;
		uint8_t *data = archive_input_slot(feed->window, slot);
		struct keel_error err;
		bool ended = false;
		int rc;

		thread_avoid_core(&avoidance, feed->helper_core);
		rc = fill_slot(feed, data, !feed->filled, &bytes, &ended, &err);
		if (feed->hashes) /* FEED-1 */
			sha256_update(&feed->digest, bytes, data);
		pthread_mutex_lock(&feed->lock);
		if (rc < 0)
			feed->failure = err;
		feed->slot_bytes[slot] = bytes;
		feed->filled += bytes != 0;
		feed->has_ended = ended || rc < 0;
		pthread_cond_signal(&feed->changed);
		pthread_mutex_unlock(&feed->lock);
	}
	return NULL;
}

int feed_start(struct feed *feed, int fd, struct ipc_window window, bool hashes,
	       struct keel_error *err)
{
	*feed = (struct feed){ fd, window, .hashes = hashes, .lock = PTHREAD_MUTEX_INITIALIZER,
			       .changed = PTHREAD_COND_INITIALIZER };
	sha256_init(&feed->digest);
	/* A larger pipe means fewer switches to its writer. It fails for anything but a pipe. */
	if (fcntl(fd, F_GETPIPE_SZ) < PIPE_BYTES)
		fcntl(fd, F_SETPIPE_SZ, PIPE_BYTES);
	TRY(thread_start(&feed->thread, feed_main, feed, err));
	feed->is_running = true;
	return KEEL_OK;
}

void feed_stop(struct feed *feed)
{
	if (!feed->is_running)
		return;
	pthread_mutex_lock(&feed->lock);
	feed->stopped = true;
	pthread_cond_signal(&feed->changed);
	pthread_mutex_unlock(&feed->lock);
	pthread_join(feed->thread, NULL);
	pthread_cond_destroy(&feed->changed);
	pthread_mutex_destroy(&feed->lock);
	feed->is_running = false;
}

static bool has_chunk(const struct feed *feed)
{
	return feed->taken < feed->filled || feed->has_ended;
}

bool feed_is_ready(struct feed *feed)
{
	bool is_ready;

	pthread_mutex_lock(&feed->lock);
	if (!has_chunk(feed))
		thread_wait_briefly(&feed->changed, &feed->lock);
	is_ready = has_chunk(feed);
	pthread_mutex_unlock(&feed->lock);
	return is_ready;
}

int feed_take(struct feed *feed, struct feed_chunk *out, struct keel_error *err)
{
	int rc;

	pthread_mutex_lock(&feed->lock);
	*out = (struct feed_chunk){ .slot = (uint32_t)(feed->taken % ARCHIVE_INPUT_SLOTS) };
	if (feed->taken < feed->filled) {
		out->bytes = span_of(archive_input_slot(feed->window, out->slot),
				     feed->slot_bytes[out->slot]);
		feed->taken++;
	}
	rc = error_repeat(&feed->failure, err);
	pthread_cond_signal(&feed->changed);
	pthread_mutex_unlock(&feed->lock);
	return rc;
}

int feed_check_digest(struct feed *feed, const char *hex, struct keel_error *err)
{
	return input_digest_check(&feed->digest, hex, err);
}

void feed_get_digest(const struct feed *feed, uint8_t out[SHA256_DIGEST_SIZE])
{
	struct sha256_ctx copy = feed->digest; /* nettle resets the one that it is given */

	sha256_digest(&copy, SHA256_DIGEST_SIZE, out);
}
