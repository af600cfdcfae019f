/*
 * load.c - chooses the reader for an input. A tar, a cpio archive and their compressed forms are
 * known by their first bytes, and only then is a zip looked for, from the end. Whether a tar is a
 * container image shows once all of it has been read. A compressed file that holds no archive is
 * taken for a disk, and so may a zip be (disk.h).
 */
#include "archive/load/load.h"

#include <string.h>

#include "archive/load/disk.h"
#include "archive/load/head.h"
#include "archive/load/members.h"
#include "archive/stream/decompress.h"
#include "archive/tar/tar.h"
#include "base/text.h"
#include "linux/sys/runtime.h"

/* The further servers of a zip may take this much memory for their indexes, in all. */
#define REPLICAS_BYTES ((uint64_t)16 << 20)

/* Most archives are made without ACLs. Their absence counts only in one that has some. */
#define TAR_TRAITS (FS_TRAITS_POSIX & ~FS_TRAIT_ACLS)
#define ZIP_TRAITS (FS_TRAIT_MODES | FS_TRAIT_SYMLINKS | FS_TRAIT_SEQUENTIAL)

static bool is_pinned_to(const struct load *load, const char *format)
{
	return strcmp(load->request->format, format) == 0;
}

static bool may_be(const struct load *load, const char *format)
{
	return is_pinned_to(load, "") || is_pinned_to(load, format);
}

static bool must_be_container(const struct load *load)
{
	return is_pinned_to(load, "oci") || is_pinned_to(load, "docker");
}

static bool may_be_container(const struct load *load)
{
	return is_pinned_to(load, "") || must_be_container(load);
}

static struct index_options options_for(const struct load *load, enum index_mode mode)
{
	const struct archive_request *request = load->request;

	return (struct index_options){
		.mode = mode,
		.strip_components = request->strip_components,
		.max_depth = request->max_depth,
		.max_entries = request->max_entries,
		.max_replaced_bytes = request->max_dropped_bytes,
		.first_node = load->index ? index_summarize(load->index).next_node : 1,
		.seed = host_runtime.random(&host_runtime),
	};
}

/* Its nodes follow those of the index that it replaces, which keel has been told of. */
static int begin_index(struct load *load, enum index_mode mode, struct keel_error *err)
{
	struct index_options options = options_for(load, mode);

	options.on_replaced = load->output->note_replaced;
	options.context = load->output;
	index_drop(&load->index);
	load->summary.is_layer = mode == INDEX_ONE_LAYER;
	return index_new(&options, &load->index, err);
}

static int begin_archive(struct load *load, struct keel_error *err)
{
	return begin_index(load, load->request->as_layer ? INDEX_ONE_LAYER : INDEX_PLAIN, err);
}

static int mount_index(struct load *load, const char *format, uint32_t traits,
		       struct keel_error *err)
{
	const struct index_summary index = index_summarize(load->index);
	struct fs_description *description = &load->description;
	struct archive_summary *summary = &load->summary;

	if (!load->oci &&
	    (load->request->tag[0] || (load->request->platform[0] && !load->request->as_layer)))
		return FAIL(err, KEEL_EINVAL,
			    "is a %s archive and no container image, so it has no %s", format,
			    load->request->tag[0] ? "tags or partitions" : "platforms");
	text_format(summary->format, sizeof(summary->format), "%s", format);
	text_format(description->format, sizeof(description->format), "%s", format);
	text_format(description->read_only, sizeof(description->read_only),
		    "keel does not write into %s", load->oci ? "container images" : "archives");
	summary->traits.flags = traits | (index.has_acls ? FS_TRAIT_ACLS : 0);
	description->traits = summary->traits;
	summary->is_container = load->oci;
	summary->next_strip = load->oci ? 0 : index.next_strip;
	summary->most_replicas =
		load->zip ? 1 + (uint32_t)(REPLICAS_BYTES / MAX(index.memory_bytes, 1)) : 1;

	TRY(index_mount(load->index, load->zip ? zip_data(load->zip) : &load->data, description,
			&load->fs, err));
	load->index = NULL;
	load->outcome = ARCHIVE_MOUNTED;
	return KEEL_OK;
}

/* As opposed to naming a tag or platform that fits nothing. `rc` is that of oci_choose(). */
static bool leaves_choice_open(const struct archive_request *request, int rc,
			       const struct keel_error *err)
{
	if (rc == KEEL_EINVAL)
		return error_has_reason(err, KEEL_REASON_CHOOSE_TAG);
	return error_has_reason(err, KEEL_REASON_CHOOSE_PLATFORM) && !request->platform[0];
}

static int load_container(struct load *load, struct keel_error *err)
{
	const struct archive_request *request = load->request;
	int rc = oci_choose(load->oci, request->tag, request->platform, err);

	if (rc < 0 && request->may_only_list && leaves_choice_open(request, rc, err)) {
		load->outcome = ARCHIVE_LISTED;
		return KEEL_OK;
	}
	TRY(rc);
	TRY(begin_index(load, INDEX_MERGED_LAYERS, err));
	TRY(oci_unpack(load->oci, load->index, &load->sink, err));
	return mount_index(load, oci_format(load->oci), TAR_TRAITS, err);
}

static int load_directory(struct load *load, struct keel_error *err)
{
	if (may_be_container(load))
		TRY(oci_open(load->directory, &load->oci, err));
	return load->oci ? load_container(load, err) : KEEL_OK;
}

static int load_zip(struct load *load, struct keel_error *err)
{
	bool is_zip = false;

	if (may_be(load, "zip"))
		TRY(zip_probe(load->file, &is_zip, err));
	if (!is_zip)
		return KEEL_OK;
	TRY(zip_open(load->file, load->index, &load->zip, err));
	TRY(load_zipped_disk(load, err));
	if (load->outcome == ARCHIVE_DISK)
		return KEEL_OK;
	zip_features(load->zip, load->description.features, sizeof(load->description.features));
	return mount_index(load, "zip", ZIP_TRAITS, err);
}

/* DETECT-2, for an input that keel-server has not seen. Only its first slot can be looked at. */
static int refuse_ambiguous(struct stream *input, struct keel_error *err)
{
	struct detect_layout layout;
	struct keel_error verdict;
	struct span head;

	TRY(stream_peek(input, 1, &head, err));
	if (head_detect_layout(head, &layout, &verdict) < 0 &&
	    verdict.reason == KEEL_REASON_AMBIGUOUS_FORMAT)
		return error_repeat(&verdict, err);
	return KEEL_OK;
}

/*
 * Anything else needs a copy that can be read at any offset. A pipe may never end, so it is copied
 * only if its start shows a reason to.
 */
static int ask_for_copy(struct load *load, struct stream *input, struct keel_error *err)
{
	struct span head;

	TRY(stream_peek(input, 1, &head, err));
	if (head.len < ARCHIVE_SLOT_BYTES || load->request->file_bytes || !is_pinned_to(load, "") ||
	    memmem(head.ptr, head.len, "PK\3\4", 4) || head_may_start_disk(head))
		load->outcome = ARCHIVE_NOT_A_STREAM;
	return KEEL_OK;
}

static int finish_stream(struct load *load, const struct stream_archive *archive,
			 struct keel_error *err)
{
	if (archive->compression)
		text_format(load->description.features, sizeof(load->description.features),
			    "compression=%s", archive->compression);
	if (load->layout_index && archive->format == STREAM_TAR) {
		TRY(load->output->flush(load->output, err));
		TRY(oci_open(&load->layout, &load->oci, err));
	}
	if (load->oci)
		return load_container(load, err);
	if (must_be_container(load))
		return FAIL(err, KEEL_EFORMAT, "is an archive, but no container image");
	index_drop(&load->layout_index);
	return mount_index(load, archive->format == STREAM_TAR ? "tar" : "cpio", TAR_TRAITS, err);
}

static enum stream_format pinned_stream_format(const struct load *load)
{
	if (is_pinned_to(load, "cpio"))
		return STREAM_CPIO;
	return is_pinned_to(load, "tar") || must_be_container(load) ? STREAM_TAR : STREAM_UNKNOWN;
}

static int load_stream(struct load *load, struct stream *input, struct keel_error *err)
{
	struct stream_archive archive = { pinned_stream_format(load),
					  .is_whole = load->request->is_whole };
	struct index_options as_they_are = options_for(load, INDEX_PLAIN);
	CLEANUP(stream_drop) struct stream *other = NULL;
	int rc;

	as_they_are.strip_components = 0;
	if (may_be_container(load))
		TRY(index_new(&as_they_are, &load->layout_index, err));
	TRY(begin_archive(load, err));
	if (archive.format || is_pinned_to(load, "")) {
		rc = stream_archive_read(&archive, input, &load->sink, err);
		other = archive.other;
		if (rc == KEEL_OK)
			return finish_stream(load, &archive, err);
		if (rc != KEEL_EFORMAT || archive.format)
			return rc;
	}
	if (other)
		return load_compressed_disk(load, archive.compression, input, other, err);
	return load->file ? load_zip(load, err) : ask_for_copy(load, input, err);
}

static int load_decompressed(struct load *load, const struct codec *codec, struct stream *input,
			     struct keel_error *err)
{
	CLEANUP(stream_drop) struct stream *contents = NULL;
	struct span head;

	TRY(stream_decompress(codec, input, &contents, err));
	TRY(stream_peek(contents, TAR_HEAD_BYTES, &head, err));
	if (!load_wants(load, WANT_WHOLE_DISK) && (tar_probe(head) || cpio_probe(head)))
		return KEEL_OK;
	/* keel-server would say the same, but only after all of it had been decompressed. */
	if (!load->request->compression[0] && (tar_probe(head) || cpio_probe(head)))
		return FAIL(err, KEEL_EFORMAT, "in the %s data: a %s archive, and no disk image",
			    codec_name(codec), tar_probe(head) ? "tar" : "cpio");
	return load_compressed_disk(load, codec_name(codec), input, contents, err);
}

static bool may_be_compressed_with(const struct load *load, const char *name)
{
	return !load->request->compression[0] || strcmp(load->request->compression, name) == 0;
}

/* Under WANT_NO_ARCHIVE. */
static int load_disk_only(struct load *load, struct stream *input, struct keel_error *err)
{
	const struct codec *codec;
	struct span head;

	TRY(stream_peek(input, TAR_HEAD_BYTES, &head, err));
	if (load_wants(load, WANT_AS_IT_IS))
		return load_plain_disk(load, input, err);
	codec = tar_probe(head) ? NULL : codec_detect(head);
	if (codec && may_be_compressed_with(load, codec_name(codec)))
		return load_decompressed(load, codec, input, err);
	if (!load->file && load_wants(load, WANT_WHOLE_DISK) && !load->request->compression[0] &&
	    !zip_starts_with_member(head))
		return load_plain_disk(load, input, err);
	if (!load->file)
		load->outcome = ARCHIVE_NOT_A_STREAM;
	if (!load->file || !zip_starts_with_member(head) || !may_be_compressed_with(load, "zip"))
		return KEEL_OK;
	TRY(begin_archive(load, err));
	TRY(zip_open(load->file, load->index, &load->zip, err));
	return load_zipped_disk(load, err);
}

static int look_at_pipe(struct load *load, struct keel_error *err)
{
	struct span head;

	TRY(stream_peek(load->stream, 1, &head, err));
	load->may_have_index = codec_may_have_index(head);
	return is_pinned_to(load, "") ? refuse_ambiguous(load->stream, err) : KEEL_OK;
}

int load_run(struct load *load, struct keel_error *err)
{
	CLEANUP(stream_drop) struct stream *of_file = NULL;

	load->outcome = ARCHIVE_UNKNOWN;
	load->path = buf_on(HOST_HEAP);
	members_init(load);
	if (load->directory)
		return load_directory(load, err);
	if (load->stream)
		TRY(look_at_pipe(load, err));
	if (load->file)
		TRY(stream_on_source(load->file, 0, load->file->size_bytes, &of_file, err));
	if (load_wants(load, WANT_NO_ARCHIVE))
		return load_disk_only(load, of_file ? of_file : load->stream, err);
	return load_stream(load, of_file ? of_file : load->stream, err);
}

void load_free(struct load *load)
{
	if (load->fs)
		IGNORE(load->fs->ops->unmount(load->fs, NULL));
	oci_drop(&load->oci);
	zip_drop(&load->zip);
	index_drop(&load->index);
	index_drop(&load->layout_index);
	buf_free(&load->path);
}

void load_warm_up(void)
{
	codecs_warm_up();
	tar_warm_up();
	zip_warm_up();
	oci_warm_up();
}
