/* header.c - parses the header and its extensions, and refuses the features that keel lacks. */
#include "base/escape.h"
#include "disks/qcow2/image.h"

#define CONVERT "`qemu-img convert -f qcow2 -O qcow2 IMAGE whole.qcow2`"

/* The upper limits are QEMU's. */
enum { MIN_CLUSTER_BITS = 9, MIN_EXTENDED_CLUSTER_BITS = 14, MAX_CLUSTER_BITS = 21 };
enum { V2_REFCOUNT_ORDER = 4, MAX_REFCOUNT_ORDER = 6 };
enum { COMPRESSION_ZLIB, COMPRESSION_ZSTD };
enum { ENCRYPTION_NONE, ENCRYPTION_AES, ENCRYPTION_LUKS };
enum { AUTOCLEAR_BITMAPS = 1 };
enum { EXTENSION_BITMAPS = 0x23852875, EXTENSION_DATA_FILE = 0x44415441 };

/* The extensions that keel reads. One that is absent is empty. */
struct extensions {
	struct span bitmaps, data_file;
};

/* The start of a name from the image, safe to print. */
struct shown_name {
	char text[200];
};

static struct shown_name show_name(struct span name)
{
	struct shown_name shown = { 0 };
	struct escaped next;

	for (size_t len = 0; name.len && len + sizeof(next.text) < sizeof(shown.text);) {
		name = span_after(name, escape_next(name.ptr, name.len, ESCAPE_HEX, &next));
		mem_copy(shown.text + len, next.text, next.len);
		len += next.len;
	}
	return shown;
}

static int check_version(uint32_t version, struct keel_error *err)
{
	if (version == 1)
		return FAIL(err, KEEL_EFORMAT,
			    "qcow version 1 is not supported; convert it with "
			    "`qemu-img convert -f qcow -O qcow2 IMAGE new.qcow2`");
	if (version != 2 && version != 3)
		return FAIL(err, KEEL_EFORMAT, "qcow2 version %u is not supported", version);
	return KEEL_OK;
}

static void decode_fields(const uint8_t *raw, struct qcow2_header *out)
{
	*out = (struct qcow2_header){
		.version = load_be32(raw + HEADER_VERSION),
		.cluster_bits = load_be32(raw + HEADER_CLUSTER_BITS),
		.size_bytes = load_be64(raw + HEADER_SIZE),
		.l1_entries = load_be32(raw + HEADER_L1_ENTRIES),
		.l1_at = load_be64(raw + HEADER_L1),
		.refcount_table_at = load_be64(raw + HEADER_REFCOUNT_TABLE),
		.refcount_clusters = load_be32(raw + HEADER_REFCOUNT_CLUSTERS),
		.snapshot_count = load_be32(raw + HEADER_SNAPSHOT_COUNT),
		.snapshots_at = load_be64(raw + HEADER_SNAPSHOTS),
		.refcount_order = V2_REFCOUNT_ORDER,
	};
	if (out->version == 2)
		return;
	out->incompatible = load_be64(raw + HEADER_INCOMPATIBLE);
	out->autoclear = load_be64(raw + HEADER_AUTOCLEAR);
	out->refcount_order = load_be32(raw + HEADER_REFCOUNT_ORDER);
}

static int set_geometry(struct qcow2 *image, struct keel_error *err)
{
	const struct qcow2_header *header = &image->header;
	uint32_t least = has_extended_l2(image) ? MIN_EXTENDED_CLUSTER_BITS : MIN_CLUSTER_BITS;

	if (header->cluster_bits < least || header->cluster_bits > MAX_CLUSTER_BITS)
		return QCOW2_DAMAGED(err, "clusters of 2^%u bytes", header->cluster_bits);
	if (header->refcount_order > MAX_REFCOUNT_ORDER)
		return QCOW2_DAMAGED(err, "refcounts of 2^%u bits", header->refcount_order);
	image->cluster_bytes = 1U << header->cluster_bits;
	image->l2_entry_bytes = has_extended_l2(image) ? 2 * ENTRY_BYTES : ENTRY_BYTES;
	image->l2_entries = image->cluster_bytes / image->l2_entry_bytes;
	if (header->l1_entries > MAX_L1_ENTRIES)
		return FAIL(err, KEEL_ELIMIT, "the qcow2 image's L1 table is larger than 32 MiB");
	if (clusters_for(image, header->size_bytes) >
	    (uint64_t)header->l1_entries * image->l2_entries)
		return QCOW2_DAMAGED(err, "the L1 table is too small for the disk");
	return KEEL_OK;
}

/* `area` is what follows the header in its cluster. Unknown extensions are skipped. */
static int find_extensions(struct span area, struct extensions *out, struct keel_error *err)
{
	struct span head, body;

	while (span_take(&area, 8, &head) && load_be32(head.ptr)) {
		if (!span_take(&area, load_be32(head.ptr + 4), &body))
			return QCOW2_DAMAGED(err, "a header extension overruns the first cluster");
		area = span_after(area, -body.len % 8);
		if (load_be32(head.ptr) == EXTENSION_BITMAPS)
			out->bitmaps = body;
		else if (load_be32(head.ptr) == EXTENSION_DATA_FILE)
			out->data_file = body;
	}
	return KEEL_OK;
}

static int refuse_backing_file(struct span cluster, struct keel_error *err)
{
	uint64_t at = load_be64(cluster.ptr + HEADER_BACKING_FILE);
	uint32_t bytes = load_be32(cluster.ptr + HEADER_BACKING_FILE_BYTES);
	struct span name = span_after(cluster, (size_t)MIN(at, cluster.len));

	if (!at || !bytes)
		return KEEL_OK;
	name.len = MIN(name.len, bytes);
	return FAIL(
		err, KEEL_EFORMAT,
		"a qcow2 image with a backing file ('%s'), and keel opens no path that an image "
		"names; if you trust it, merge the two with " CONVERT,
		show_name(name).text);
}

static int refuse_encryption(uint32_t method, struct keel_error *err)
{
	if (method == ENCRYPTION_NONE)
		return KEEL_OK;
	return FAIL(
		err, KEEL_EFORMAT,
		"an encrypted qcow2 image (%s encryption), which keel does not read; decrypt it "
		"with `qemu-img convert --object secret,... --image-opts ...`",
		method == ENCRYPTION_AES    ? "AES"
		: method == ENCRYPTION_LUKS ? "LUKS"
					    : "unknown");
}

static int refuse_incompatible(uint64_t features, struct span data_file, struct keel_error *err)
{
	uint64_t unknown = features & ~(uint64_t)INCOMPATIBLE_KNOWN;

	if (features & INCOMPATIBLE_DATA_FILE)
		return FAIL(
			err, KEEL_EFORMAT,
			"a qcow2 image with an external data file ('%s'), and keel opens no path "
			"that an image names; if you trust it, merge the two with " CONVERT,
			show_name(data_file).text);
	if (unknown)
		return FAIL(
			err, KEEL_EFORMAT,
			"a qcow2 image with the unknown incompatible feature bit %d; a newer QEMU "
			"may convert it with " CONVERT,
			__builtin_ctzll(unknown));
	return KEEL_OK;
}

static int set_compression(struct qcow2_header *header, uint8_t type, struct keel_error *err)
{
	if (type > COMPRESSION_ZSTD)
		return FAIL(err, KEEL_EFORMAT,
			    "a qcow2 image with the unknown compression type %u; a newer QEMU may "
			    "convert it with " CONVERT,
			    type);
	header->is_zstd = type == COMPRESSION_ZSTD;
	if (header->is_zstd != !!(header->incompatible & INCOMPATIBLE_COMPRESSION))
		return QCOW2_DAMAGED(err, "the compression type and its feature bit disagree");
	return KEEL_OK;
}

static void set_bitmaps(struct qcow2_header *header, struct span extension)
{
	if (!(header->autoclear & AUTOCLEAR_BITMAPS) || extension.len < 24)
		return;
	header->bitmap_count = load_be32(extension.ptr);
	header->bitmaps_bytes = load_be64(extension.ptr + 8);
	header->bitmaps_at = load_be64(extension.ptr + 16);
}

static int decode_features(struct qcow2_header *header, struct span cluster, struct keel_error *err)
{
	bool is_v2 = header->version == 2;
	uint32_t length = is_v2 ? HEADER_INCOMPATIBLE : load_be32(cluster.ptr + HEADER_LENGTH);
	struct extensions extensions = { 0 };

	TRY(refuse_backing_file(cluster, err));
	TRY(refuse_encryption(load_be32(cluster.ptr + HEADER_ENCRYPTION), err));
	if (!is_v2 && (length < HEADER_COMPRESSION || length > cluster.len))
		return QCOW2_DAMAGED(err, "a header of %u bytes", length);
	TRY(find_extensions(span_after(cluster, length), &extensions, err));
	TRY(refuse_incompatible(header->incompatible, extensions.data_file, err));
	set_bitmaps(header, extensions.bitmaps);
	return set_compression(
		header, length > HEADER_COMPRESSION ? cluster.ptr[HEADER_COMPRESSION] : 0, err);
}

int qcow2_read_header(struct qcow2 *image, struct keel_error *err)
{
	uint8_t fields[HEADER_COMPRESSION], *cluster;
	int rc;

	if (image->file->size_bytes < sizeof(fields))
		return FAIL(err, KEEL_ECORRUPT, "truncated qcow2 image: it ends in its header");
	TRY(block_read_bytes(image->file, 0, fields, sizeof(fields), err));
	decode_fields(fields, &image->header);
	TRY(check_version(image->header.version, err));
	TRY(set_geometry(image, err));

	cluster = heap_alloc(image->heap, image->cluster_bytes);
	if (!cluster)
		return FAIL_MEMORY(err);
	rc = block_read_bytes(image->file, 0, cluster, image->cluster_bytes, err);
	if (rc == KEEL_OK)
		rc = decode_features(&image->header, span_of(cluster, image->cluster_bytes), err);
	heap_free(image->heap, cluster);
	return rc;
}
