/* samples.c - runs qemu-img and qemu-io for samples.h. */
#include "unit/disks/qcow2/samples.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_CHANGE_BYTES (8 * KIB * KIB)

static char directory[] = "/dev/shm/keel-qcow2-XXXXXX";

int samples_enter(void **state)
{
	return mkdtemp(directory) ? chdir(directory) : -1;
}

int samples_leave(void **state)
{
	return run_tool("rm -r %s", directory);
}

void save_file(const char *path, struct span bytes)
{
	FILE *file = fopen(path, "we");

	REQUIRE(file && fwrite(bytes.ptr, 1, bytes.len, file) == bytes.len, "writing %s", path);
	MUST(fclose(file));
}

struct blob load_file(const char *path)
{
	FILE *file = fopen(path, "re");
	struct stat status;
	struct blob blob;

	REQUIRE(file && fstat(fileno(file), &status) == 0, "opening %s", path);
	blob = (struct blob){ malloc((size_t)status.st_size + 1), (size_t)status.st_size };
	REQUIRE(blob.ptr && fread(blob.ptr, 1, blob.len, file) == blob.len, "reading %s", path);
	MUST(fclose(file));
	return blob;
}

/* No two sectors are alike, and each compresses well. */
static void fill(uint64_t *seed, uint8_t *to, size_t bytes)
{
	uint8_t word[8];

	for (size_t i = 0; i < bytes; i += sizeof(word)) {
		if (i % 128 == 0)
			store_le64(word, draw(seed, UINT64_MAX));
		mem_copy(to + i, word, MIN(sizeof(word), bytes - i));
	}
}

struct change random_change(uint64_t *seed, const struct recipe *recipe, size_t unit)
{
	static uint8_t data[MAX_CHANGE_BYTES];
	size_t most = draw(seed, 2) ? 2 * SECTOR : MAX(3 * recipe->cluster_bytes, 24 * KIB);
	size_t at = (size_t)draw(seed, recipe->disk_bytes / unit) * unit;
	size_t bytes = (1 + (size_t)draw(seed, most / unit)) * unit;
	uint64_t kind = draw(seed, 8);

	bytes = MIN(bytes, recipe->disk_bytes - at);
	if (kind > 1)
		fill(seed, data, bytes);
	else
		mem_zero(data, bytes);
	return (struct change){ at, span_of(data, bytes), .calls_zero = !kind };
}

int change_make(struct rig *rig, struct change change)
{
	return change.calls_zero ? rig_zero(rig, change.at, change.data.len)
				 : rig_write(rig, change.at, change.data);
}

/* Runs of data and of zeros. */
static struct blob first_disk(const struct recipe *recipe)
{
	struct blob disk = { calloc(1, recipe->disk_bytes), recipe->disk_bytes };
	size_t run = MAX(recipe->disk_bytes / 16, recipe->cluster_bytes);
	uint64_t seed = 1;

	REQUIRE(disk.ptr, "out of memory");
	if (recipe->flags & DENSE)
		fill(&seed, disk.ptr, 1900 * KIB);
	else
		for (size_t at = 0; at < disk.len; at += 3 * run)
			fill(&seed, disk.ptr + at, MIN(run * 3 / 2, disk.len - at));
	return disk;
}

#define QEMU_IO "qemu-io", "-f", "qcow2", "-t", "writethrough", SAMPLE_FILE

/* This leaves zero clusters with and without a host cluster, and a cluster that is partly written.
 */
static void write_with_qemu(const struct recipe *recipe)
{
	const size_t cluster = recipe->cluster_bytes;
	char commands[4][64];
	const char *const words[] = { QEMU_IO,
				      "-c",
				      commands[0],
				      "-c",
				      commands[1],
				      "-c",
				      commands[2],
				      "-c",
				      commands[3],
				      "-c",
				      recipe->flags & DIRTY ? "sigraise 9" : "flush",
				      NULL };

	snprintf(commands[0], sizeof(commands[0]), "write -z 0 %zu", cluster + SECTOR);
	snprintf(commands[1], sizeof(commands[1]), "write -z -u %zu %zu", 3 * cluster, cluster);
	snprintf(commands[2], sizeof(commands[2]), "write -P 1 %zu 512",
		 recipe->disk_bytes / 32 * 5);
	snprintf(commands[3], sizeof(commands[3]), "write -P 2 %zu %zu", recipe->disk_bytes / 8 * 7,
		 recipe->flags & DIRTY ? recipe->disk_bytes / 8 : SECTOR);
	REQUIRE(run_words(words) == (recipe->flags & DIRTY ? -1 : 0), "%s", tool_output());
}

static struct blob read_with_qemu(const char *options)
{
	REQUIRE(run_tool("qemu-img convert -f qcow2 -O raw %s " SAMPLE_FILE " raw", options) == 0,
		"%s", tool_output());
	return load_file("raw");
}

struct sample sample_make(struct recipe recipe)
{
	struct sample sample = { recipe, .snapshot = first_disk(&recipe) };
	int status;

	save_file("raw", blob_span(sample.snapshot));
	status =
		run_tool("qemu-img convert -f raw -O qcow2 -S 512 %s -o cluster_size=%zu,%s raw %s",
			 recipe.flags & COMPRESSED ? "-c" : "", recipe.cluster_bytes,
			 recipe.options, SAMPLE_FILE);
	REQUIRE(status == 0, "%s", tool_output());
	if (recipe.flags & SNAPSHOT) {
		MUST_RUN("qemu-io", "-f", "qcow2", "-c", "write -b -P 9 0 4096", SAMPLE_FILE);
		MUST_RUN("qemu-img", "snapshot", "-c", "old", SAMPLE_FILE);
	}
	if (recipe.flags & BITMAP)
		MUST_RUN("qemu-img", "bitmap", "--add", SAMPLE_FILE, "backup");
	write_with_qemu(&recipe);
	sample.file = load_file(SAMPLE_FILE);
	sample.disk = read_with_qemu("");
	return sample;
}

void sample_free(struct sample *sample)
{
	blob_free(&sample->file);
	blob_free(&sample->disk);
	blob_free(&sample->snapshot);
}

int qemu_check(struct span file)
{
	save_file(SAMPLE_FILE, file);
	return run_tool("qemu-img check -f qcow2 " SAMPLE_FILE);
}

void require_qemu_agrees(const struct sample *sample, struct span file, struct span disk)
{
	const char *options = sample->recipe.options;

	REQUIRE(qemu_check(file) == CHECK_CLEAN, "%s: %s", options, tool_output());
	save_file("raw", disk);
	MUST_RUN("qemu-img", "compare", "-f", "qcow2", "-F", "raw", SAMPLE_FILE, "raw");
	if (sample->recipe.flags & SNAPSHOT) {
		CLEANUP(blob_free) struct blob snapshot = read_with_qemu("-l old");

		/* QEMU shows it with the size that the disk has now. */
		snapshot.len = MIN(snapshot.len, sample->snapshot.len);
		REQUIRE(span_equal(blob_span(snapshot), blob_span(sample->snapshot)),
			"%s: the snapshot has changed", options);
	}
}
