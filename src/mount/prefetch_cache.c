/* prefetch_cache.c - a ring of pieces. One leaves when it has been read, or to make room for a new
 * one. */
#include "mount/prefetch_cache.h"

#include <stdlib.h>

#include "linux/sys/thread.h"

enum { SLOTS = 512, BATCH_PIECES = 64 };
#define BUDGET_BYTES (24 * AHEAD_PIECE_BYTES)

enum state { EMPTY, QUEUED, RUNNING, READY };

struct slot {
	enum state state;
	struct piece piece;
	uint8_t *data;
	size_t taken_bytes;
};

struct ahead {
	struct volume *volume;
	pthread_t threads[IMAGE_MAX_SERVERS];
	size_t thread_count;

	pthread_mutex_t lock; /* over the rest */
	pthread_cond_t queued, fetched;
	struct slot slots[SLOTS];
	uint64_t oldest, unclaimed, end; /* places in the ring, which only grow */
	size_t held_bytes;
	bool ending;
};

static struct slot *slot_at(struct ahead *ahead, uint64_t place)
{
	return &ahead->slots[place % SLOTS];
}

static void empty(struct ahead *ahead, struct slot *slot)
{
	ahead->held_bytes -= slot->piece.bytes;
	free(slot->data);
	*slot = (struct slot){ 0 };
}

static size_t claim_batch(struct ahead *ahead, uint64_t first, struct fs_call calls[BATCH_PIECES])
{
	const struct image *image = slot_at(ahead, first)->piece.image;
	size_t count = 0, bytes = 0;

	for (; count < BATCH_PIECES && first + count < ahead->end; count++) {
		struct slot *slot = slot_at(ahead, first + count);

		bytes += slot->piece.bytes;
		if (slot->state != QUEUED || slot->piece.image != image ||
		    bytes > AHEAD_PIECE_BYTES)
			break;
		slot->state = RUNNING;
		calls[count] = (struct fs_call){ .request = { .op = FS_READ,
							      .node = slot->piece.node,
							      .offset = slot->piece.offset,
							      .data_bytes = slot->piece.bytes },
						 .into = slot->data };
	}
	return count;
}

/* Fetch the queued piece at `first` and those after it. The lock is let go meanwhile. */
static void run_batch(struct ahead *ahead, uint64_t first)
{
	struct image *image = slot_at(ahead, first)->piece.image;
	struct fs_call calls[BATCH_PIECES];
	size_t count = claim_batch(ahead, first, calls);
	int rc;

	pthread_mutex_unlock(&ahead->lock);
	rc = volume_run_on(ahead->volume, image, calls, count);
	pthread_mutex_lock(&ahead->lock);
	for (size_t i = 0; i < count; i++) {
		struct slot *slot = slot_at(ahead, first + i);

		slot->state = READY;
		if (rc < 0 || calls[i].read.bytes != slot->piece.bytes)
			empty(ahead, slot);
	}
	pthread_cond_broadcast(&ahead->fetched);
}

static void *work(void *context)
{
	struct ahead *ahead = context;

	pthread_mutex_lock(&ahead->lock);
	while (!ahead->ending) {
		ahead->unclaimed = MAX(ahead->unclaimed, ahead->oldest);
		if (ahead->unclaimed == ahead->end)
			pthread_cond_wait(&ahead->queued, &ahead->lock);
		else if (slot_at(ahead, ahead->unclaimed)->state == QUEUED)
			run_batch(ahead, ahead->unclaimed);
		else
			ahead->unclaimed++;
	}
	pthread_mutex_unlock(&ahead->lock);
	return NULL;
}

/* A thread that cannot be started is no loss: a reader fetches what it finds queued. */
struct ahead *ahead_new(struct volume *volume, size_t threads)
{
	struct ahead *ahead = calloc(1, sizeof(*ahead));

	if (!ahead)
		return NULL;
	ahead->volume = volume;
	pthread_mutex_init(&ahead->lock, NULL);
	pthread_cond_init(&ahead->queued, NULL);
	pthread_cond_init(&ahead->fetched, NULL);
	while (ahead->thread_count < MIN(threads, ARRAY_LEN(ahead->threads)) &&
	       thread_start(&ahead->threads[ahead->thread_count], work, ahead, NULL) == KEEL_OK)
		ahead->thread_count++;
	return ahead;
}

void ahead_free(struct ahead *ahead)
{
	if (!ahead)
		return;
	pthread_mutex_lock(&ahead->lock);
	ahead->ending = true;
	pthread_cond_broadcast(&ahead->queued);
	pthread_mutex_unlock(&ahead->lock);
	for (size_t i = 0; i < ahead->thread_count; i++)
		pthread_join(ahead->threads[i], NULL);
	for (size_t i = 0; i < SLOTS; i++)
		free(ahead->slots[i].data);
	free(ahead);
}

static bool make_room(struct ahead *ahead, size_t bytes)
{
	for (; ahead->oldest < ahead->end; ahead->oldest++) {
		struct slot *slot = slot_at(ahead, ahead->oldest);

		if (slot->state != EMPTY && ahead->end - ahead->oldest < SLOTS &&
		    ahead->held_bytes + bytes <= BUDGET_BYTES)
			break;
		if (slot->state == RUNNING)
			return false;
		empty(ahead, slot);
	}
	return true;
}

void ahead_fetch(struct ahead *ahead, const struct piece *pieces, size_t count)
{
	if (!count)
		return;
	pthread_mutex_lock(&ahead->lock);
	for (size_t i = 0; i < count && make_room(ahead, pieces[i].bytes); i++) {
		uint8_t *data = malloc(pieces[i].bytes);

		if (!data)
			break;
		*slot_at(ahead, ahead->end++) = (struct slot){ QUEUED, pieces[i], data, 0 };
		ahead->held_bytes += pieces[i].bytes;
	}
	pthread_mutex_unlock(&ahead->lock);
	pthread_cond_broadcast(&ahead->queued);
}

static bool find(struct ahead *ahead, const struct piece *wanted, uint64_t *place)
{
	for (*place = ahead->end; (*place)-- > ahead->oldest;) {
		const struct piece *piece = &slot_at(ahead, *place)->piece;

		if (piece->node == wanted->node && piece->image == wanted->image &&
		    wanted->offset - piece->offset < piece->bytes)
			return true;
	}
	return false;
}

static size_t copy_out(struct ahead *ahead, struct slot *slot, const struct piece *wanted,
		       uint8_t *into)
{
	size_t skip = (size_t)(wanted->offset - slot->piece.offset);
	size_t bytes = MIN(wanted->bytes, slot->piece.bytes - skip);

	mem_copy(into, slot->data + skip, bytes);
	slot->taken_bytes += bytes;
	if (slot->taken_bytes >= slot->piece.bytes)
		empty(ahead, slot);
	return bytes;
}

size_t ahead_take(struct ahead *ahead, struct piece wanted, uint8_t *into)
{
	size_t done = 0;
	uint64_t place;

	pthread_mutex_lock(&ahead->lock);
	while (wanted.bytes && find(ahead, &wanted, &place)) {
		struct slot *slot = slot_at(ahead, place);

		if (slot->state == QUEUED) {
			run_batch(ahead, place);
		} else if (slot->state == RUNNING) {
			pthread_cond_wait(&ahead->fetched, &ahead->lock);
		} else {
			size_t bytes = copy_out(ahead, slot, &wanted, into + done);

			done += bytes;
			wanted.offset += bytes;
			wanted.bytes -= bytes;
		}
	}
	pthread_mutex_unlock(&ahead->lock);
	return done;
}
