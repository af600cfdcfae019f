/*
 * compress_libarchive.c - compresses through one of libarchive's filters, as the only entry of a
 * "raw" archive. The archive proper has no filter, so that its headers can be corrected first.
 */
#include <errno.h>

#include "jobs/export/compressor.h"
#include "jobs/export/libarchive.h"
#include "linux/sys/runtime.h"

struct filter {
	struct compressor compressor;
	struct libarchive la;
	struct archive *archive;
	struct archive_entry *header;
};

static struct filter *filter_of(struct compressor *compressor)
{
	return CONTAINER_OF(compressor, struct filter, compressor);
}

static int check(struct filter *filter, la_ssize_t result, struct keel_error *err)
{
	if (result >= ARCHIVE_OK)
		return KEEL_OK;
	if (filter->la.errno_of(filter->archive) == ENOMEM)
		return FAIL_MEMORY(err);
	return FAIL(err, KEEL_EIO, "cannot compress the archive: %s",
		    filter->la.error_string(filter->archive));
}

static la_ssize_t take_output(struct archive *archive, void *context, const void *data,
			      size_t bytes)
{
	compressor_put(context, span_of(data, bytes));
	return (la_ssize_t)bytes;
}

static int filter_write(struct compressor *compressor, struct span bytes, struct keel_error *err)
{
	struct filter *filter = filter_of(compressor);

	return check(filter, filter->la.write_data(filter->archive, bytes.ptr, bytes.len), err);
}

static int filter_finish(struct compressor *compressor, struct keel_error *err)
{
	struct filter *filter = filter_of(compressor);

	return check(filter, filter->la.close(filter->archive), err);
}

static void filter_free(struct compressor *compressor)
{
	struct filter *filter = filter_of(compressor);

	if (filter->archive)
		filter->la.write_free(filter->archive);
	if (filter->header)
		filter->la.entry_free(filter->header);
	heap_free(HOST_HEAP, filter);
}

static int add_codec(struct filter *filter, enum export_codec codec, struct keel_error *err)
{
	const struct libarchive *la = &filter->la;
	const struct {
		int (*add)(struct archive *archive);
		const char *name, *options;
	} codecs[] = {
		[EXPORT_GZIP] = { la->add_gzip, "gzip", "gzip:!timestamp" },
		[EXPORT_BZIP2] = { la->add_bzip2, "bzip2", NULL },
		[EXPORT_XZ] = { la->add_xz, "xz", NULL },
		[EXPORT_ZSTD] = { la->add_zstd, "zstd", NULL },
		[EXPORT_LZ4] = { la->add_lz4, "lz4", NULL },
	};
	int result;

	ASSERT(codec < ARRAY_LEN(codecs) && codecs[codec].add);
	result = codecs[codec].add(filter->archive);
	if (result != ARCHIVE_OK && la->errno_of(filter->archive) == ENOMEM)
		return FAIL_MEMORY(err);
	/* A warning says that it would run another program, once the archive is opened. */
	if (result != ARCHIVE_OK)
		return FAIL(err, KEEL_ENOTSUP, "this host's libarchive was built without %s",
			    codecs[codec].name);
	return check(filter, la->set_options(filter->archive, codecs[codec].options), err);
}

int compressor_open_libarchive(enum export_codec codec, struct compressor_output output,
			       struct compressor **out, struct keel_error *err)
{
	struct filter *filter = HEAP_NEW(HOST_HEAP, struct filter);
	const struct libarchive *la;

	if (!filter)
		return FAIL_MEMORY(err);
	filter->compressor =
		(struct compressor){ filter_write, filter_finish, filter_free, output };
	*out = &filter->compressor;
	TRY(libarchive_load(&filter->la, err));
	la = &filter->la;
	filter->archive = la->write_new();
	filter->header = la->entry_new();
	if (!filter->archive || !filter->header)
		return FAIL_MEMORY(err);

	TRY(check(filter, la->set_format_raw(filter->archive), err));
	TRY(add_codec(filter, codec, err));
	/* Otherwise the stream is padded to a whole block. */
	TRY(check(filter, la->set_block(filter->archive, 0), err));
	TRY(check(filter, la->open(filter->archive, *out, NULL, take_output, NULL), err));
	la->set_mode(filter->header, AE_IFREG);
	return check(filter, la->write_header(filter->archive, filter->header), err);
}
