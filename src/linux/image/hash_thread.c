/* hash_thread.c - hashes the slots in the order in which they are queued. */
#include "linux/image/hash_thread.h"

#include "linux/sys/thread.h"

static void *hash_main(void *context)
{
	struct core_avoidance avoidance = { 0 };
	struct hash_thread *hasher = context;

	pthread_mutex_lock(&hasher->lock);
	while (!hasher->stopped) {
		size_t slot = hasher->hashed % ARCHIVE_HASH_SLOTS, bytes = hasher->slot_bytes[slot];

		if (hasher->hashed == hasher->queued) {
			pthread_cond_wait(&hasher->changed, &hasher->lock);
			continue;
		}
		pthread_mutex_unlock(&hasher->lock);
		thread_avoid_core(&avoidance, hasher->helper_core);
		sha256_update(&hasher->digest, bytes, archive_hash_slot(hasher->window, slot));
		pthread_mutex_lock(&hasher->lock);
		hasher->hashed++;
		pthread_cond_signal(&hasher->changed);
	}
	pthread_mutex_unlock(&hasher->lock);
	return NULL;
}

static int start(struct hash_thread *hasher, struct ipc_window window, struct keel_error *err)
{
	*hasher = (struct hash_thread){ window, .lock = PTHREAD_MUTEX_INITIALIZER,
					.changed = PTHREAD_COND_INITIALIZER };
	sha256_init(&hasher->digest);
	TRY(thread_start(&hasher->thread, hash_main, hasher, err));
	hasher->is_running = true;
	return KEEL_OK;
}

static void await_backlog(struct hash_thread *hasher, uint64_t most_slots)
{
	pthread_mutex_lock(&hasher->lock);
	while (hasher->queued - hasher->hashed > most_slots)
		pthread_cond_wait(&hasher->changed, &hasher->lock);
	pthread_mutex_unlock(&hasher->lock);
}

int hash_thread_add(struct hash_thread *hasher, struct ipc_window window, size_t bytes,
		    struct keel_error *err)
{
	if (!hasher->is_running)
		TRY(start(hasher, window, err));
	pthread_mutex_lock(&hasher->lock);
	hasher->slot_bytes[hasher->queued++ % ARCHIVE_HASH_SLOTS] = bytes;
	pthread_cond_signal(&hasher->changed);
	pthread_mutex_unlock(&hasher->lock);
	await_backlog(hasher, ARCHIVE_HASH_SLOTS - 1);
	return KEEL_OK;
}

void hash_thread_finish(struct hash_thread *hasher, uint8_t out[SHA256_DIGEST_SIZE])
{
	await_backlog(hasher, 0);
	sha256_digest(&hasher->digest, SHA256_DIGEST_SIZE, out); /* which also resets it */
}

void hash_thread_stop(struct hash_thread *hasher)
{
	if (!hasher->is_running)
		return;
	pthread_mutex_lock(&hasher->lock);
	hasher->stopped = true;
	pthread_cond_signal(&hasher->changed);
	pthread_mutex_unlock(&hasher->lock);
	pthread_join(hasher->thread, NULL);
	pthread_cond_destroy(&hasher->changed);
	pthread_mutex_destroy(&hasher->lock);
	hasher->is_running = false;
}
