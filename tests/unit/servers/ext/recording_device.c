/*
 * recording_device.c - records writes and flushes, and builds each crash state as a copy of the
 * flushed image with some of the later writes applied.
 */
#include "unit/servers/ext/recording_device.h"

#include "block/byte_io.h"
#include "linux/sys/runtime.h"

enum { ATOM_BYTES = 512, SUPER_AT = 1024, SUPER_BYTES = 1024 };

/* The writes between two flushes. */
struct epoch {
	const struct recorder *recorder;
	const struct recorded_write *writes;
	size_t count;
};

static struct block_device *inner(struct block_device *device)
{
	return &CONTAINER_OF(device, struct recorder, device)->image->device;
}

static int pass_read(struct block_device *device, uint64_t first, size_t count, void *data,
		     struct keel_error *err)
{
	return inner(device)->ops->read(inner(device), first, count, data, err);
}

static int pass_next_data(struct block_device *device, uint64_t at, uint64_t *start, uint64_t *end,
			  struct keel_error *err)
{
	return block_next_data(inner(device), at, device->size_bytes, start, end, err);
}

static int record_write(struct block_device *device, uint64_t first, size_t count, const void *data,
			struct keel_error *err)
{
	struct recorder *recorder = CONTAINER_OF(device, struct recorder, device);
	struct recorded_write write = { first * device->block_bytes, recorder->data.len,
					count * device->block_bytes, recorder->flushes };

	TRY(inner(device)->ops->write(inner(device), first, count, data, err));
	buf_put(&recorder->data, span_of(data, write.bytes));
	REQUIRE(!recorder->data.failed && VEC_PUSH(HOST_HEAP, &recorder->writes, write),
		"out of memory");
	return KEEL_OK;
}

static int record_flush(struct block_device *device, struct keel_error *err)
{
	TRY(inner(device)->ops->flush(inner(device), err));
	CONTAINER_OF(device, struct recorder, device)->flushes++;
	return KEEL_OK;
}

void recorder_start(struct recorder *recorder, struct image *image)
{
	static const struct block_ops ops = {
		.read = pass_read,
		.write = record_write,
		.flush = record_flush,
		.next_data = pass_next_data,
	};

	*recorder = (struct recorder){ image->device, .image = image, .data = buf_on(HOST_HEAP) };
	recorder->device.ops = &ops;
	REQUIRE(VEC_RESERVE(HOST_HEAP, &recorder->writes, 1), "out of memory");
	image_copy(&recorder->before, image->fd);
}

void recorder_free(struct recorder *recorder)
{
	image_free(&recorder->before);
	VEC_FREE(HOST_HEAP, &recorder->writes);
	buf_free(&recorder->data);
}

static void apply(const struct epoch *epoch, size_t index, size_t from, size_t to,
		  struct image *image)
{
	const struct recorded_write *write = &epoch->writes[index];

	image_write(image, write->offset + from,
		    span_of(epoch->recorder->data.ptr + write->data_at + from, to - from));
}

static void apply_torn(const struct epoch *epoch, size_t index, uint64_t *seed, uint64_t eighths,
		       struct image *image)
{
	const struct recorded_write *write = &epoch->writes[index];

	for (size_t from = 0, to; from < write->bytes; from = to) {
		to = MIN(write->bytes,
			 from + (write->offset + from == SUPER_AT ? SUPER_BYTES : ATOM_BYTES));
		if (draw(seed, 8) < eighths)
			apply(epoch, index, from, to, image);
	}
}

/* The first samples keep only one write, or lose only one, starting from the last. */
static void apply_sample(const struct epoch *epoch, size_t sample, size_t samples, uint64_t *seed,
			 struct image *image)
{
	bool single = sample < MIN(2 * epoch->count, samples * 2 / 3), torn = draw(seed, 2);
	uint64_t eighths = 1 + draw(seed, 7);

	for (size_t i = 0; i < epoch->count; i++) {
		if (!single && torn)
			apply_torn(epoch, i, seed, eighths, image);
		else if (single ? (i == epoch->count - 1 - sample / 2) == (sample % 2 == 0)
				: draw(seed, 8) < eighths)
			apply(epoch, i, 0, epoch->writes[i].bytes, image);
	}
}

/* More than this would only repeat states. */
static size_t useful_samples(const struct epoch *epoch)
{
	size_t atoms = 0;

	for (size_t i = 0; i < epoch->count; i++)
		atoms += (epoch->writes[i].bytes + ATOM_BYTES - 1) / ATOM_BYTES;
	return atoms < 16 ? ((size_t)1 << atoms) - 1 : SIZE_MAX;
}

size_t recorder_explore(const struct recorder *recorder, size_t samples, uint64_t seed,
			crash_visit_fn *visit, void *context)
{
	struct image durable, crashed;
	size_t states = 0, done = 0;

	image_copy(&durable, recorder->before.fd);
	for (size_t flushes = 0; flushes <= recorder->flushes; flushes++) {
		struct epoch epoch = { recorder, recorder->writes.at + done, 0 };
		size_t wanted;

		for (;
		     done < recorder->writes.count && recorder->writes.at[done].flushes == flushes;
		     done++)
			epoch.count++;
		wanted = MIN(samples, useful_samples(&epoch));
		for (size_t i = 0; i <= wanted; i++, states++) {
			image_copy(&crashed, durable.fd);
			if (i)
				apply_sample(&epoch, i - 1, wanted, &seed, &crashed);
			visit(context, &crashed, flushes);
			image_free(&crashed);
		}
		for (size_t i = 0; i < epoch.count; i++)
			apply(&epoch, i, 0, epoch.writes[i].bytes, &durable);
	}
	image_free(&durable);
	return states;
}
