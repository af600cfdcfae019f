/*
 * streams.c - the index of compressed data, which tells which bytes of a host cluster are in use.
 *
 * The streams of compressed clusters are packed end to end, so they share host clusters and even
 * sectors. An L2 entry gives a stream's first byte, but only its last sector. Where it really ends
 * is found by decompressing it, once, and only if something next to it has to be erased.
 */
#include "base/sort.h"
#include "disks/qcow2/image.h"

/* This bounds the index to 128 MiB. */
#define MAX_STREAMS (1U << 23)

static int by_offset(const void *a, const void *b)
{
	const struct stream *x = a, *y = b;

	return COMPARE(x->at, y->at);
}

static struct stream *seek(const struct qcow2 *image, uint64_t at)
{
	const struct stream key = { .at = at };

	return image->streams.at +
	       sort_seek(image->streams.at, image->streams.count, sizeof(key), by_offset, &key);
}

int qcow2_add_stream(struct qcow2 *image, const struct mapping *mapping, uint32_t references,
		     struct keel_error *err)
{
	const struct stream stream = { mapping->at, references,
				       .bytes = mapping->compressed_bytes & 0xffffff };

	if (image->streams.count == MAX_STREAMS)
		return FAIL(err, KEEL_ELIMIT,
			    "keel erases in no qcow2 image with more than %u compressed clusters",
			    MAX_STREAMS);
	return VEC_PUSH(image->heap, &image->streams, stream) ? KEEL_OK : FAIL_MEMORY(err);
}

static bool are_sorted(const struct stream *streams, size_t count)
{
	for (size_t i = 1; i < count; i++)
		if (streams[i - 1].at > streams[i].at)
			return false;
	return true;
}

/* A stream was added once for each L2 table that has it. */
void qcow2_index_streams(struct qcow2 *image)
{
	struct stream *streams = image->streams.at, *last = NULL;
	size_t kept = 0;

	if (!are_sorted(streams, image->streams.count))
		sort(streams, image->streams.count, sizeof(*streams), by_offset);
	for (size_t i = 0; i < image->streams.count; i++) {
		if (!last || last->at != streams[i].at) {
			last = &streams[kept++];
			*last = streams[i];
			continue;
		}
		last->references += streams[i].references;
		if (streams[i].bytes > last->bytes)
			last->bytes = streams[i].bytes;
	}
	image->streams.count = kept;
}

void qcow2_release_stream(struct qcow2 *image, uint64_t at)
{
	struct stream *stream = seek(image, at);

	/* A program that takes no lock could have changed the tables since they were counted. */
	if (stream < image->streams.at + image->streams.count && stream->at == at &&
	    stream->references)
		stream->references--;
}

/* A stream is at most two clusters long. */
struct gaps qcow2_gaps_of(const struct qcow2 *image, uint64_t cluster)
{
	uint64_t start = cluster * image->cluster_bytes, end = start + image->cluster_bytes;

	return (struct gaps){ .next = seek(image, start - MIN(start, 2ULL * image->cluster_bytes)),
			      .beyond = seek(image, end),
			      .rest = { start, end } };
}

bool qcow2_next_gap(struct gaps *gaps, struct file_run *out)
{
	for (; gaps->next < gaps->beyond; gaps->next++) {
		const struct stream *stream = gaps->next;

		if (!stream->references)
			continue;
		if (stream->at > gaps->rest.start)
			break;
		gaps->rest.start = MAX(gaps->rest.start, stream->at + stream->bytes);
	}
	*out = (struct file_run){ gaps->rest.start,
				  gaps->next < gaps->beyond ? gaps->next->at : gaps->rest.end };
	gaps->rest.start = MAX(out->start, out->end);
	return out->start < out->end;
}

int qcow2_measure_streams(struct qcow2 *image, uint64_t cluster, struct keel_error *err)
{
	const struct gaps gaps = qcow2_gaps_of(image, cluster);

	for (struct stream *stream = gaps.next; stream < gaps.beyond; stream++) {
		struct mapping mapping = { stream->at, .compressed_bytes = stream->bytes };

		if (!stream->references || stream->is_measured ||
		    stream->at + stream->bytes <= gaps.rest.start)
			continue;
		TRY(qcow2_measure_compressed(image, &mapping, err));
		stream->bytes = mapping.compressed_bytes & 0xffffff;
		stream->is_measured = true;
	}
	return KEEL_OK;
}
