/* listing.c - prints a simulator's tree as text, and rebuilds one with the same inode numbers. */
#include "unit/tx/recovery/listing.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "support/sim/internal.h"

enum { PATH_BYTES = 128, MAX_PATHS = 128 };
enum { INODE_AT, GENERATION_AT, KIND_AT, MODE_AT, UID_AT, GID_AT, MTIME_AT, NUMBERS };

static void print_hex(FILE *out, struct span bytes)
{
	fputs(bytes.len ? " " : " -", out);
	for (size_t i = 0; i < bytes.len; i++)
		fprintf(out, "%02x", bytes.ptr[i]);
}

static void print_entry(FILE *out, const struct sim *sim, const char *path)
{
	CLEANUP(buf_free) struct buf xattrs = buf_on(&sim_heap);
	uint32_t inode = sim_lookup(sim, path);
	struct keel_stat stat;

	inode_describe(sim, inode, &stat);
	if (stat.kind == KEEL_DIRECTORY && disk_field(&sim->disk, inode, MTIME) & TICK)
		stat.mtime.sec = 0;
	fprintf(out, "%s %u %ju %u %o %u %u %jd", path, inode, (uintmax_t)stat.generation,
		stat.kind, stat.mode, stat.uid, stat.gid, (intmax_t)stat.mtime.sec);
	print_hex(out, sim_contents(sim, path));
	sim_xattrs(sim, inode, &xattrs);
	print_hex(out, buf_span(&xattrs));
	fputc('\n', out);
}

static int by_path(const void *a, const void *b)
{
	return strcmp(a, b);
}

char *listing_of(const struct sim *sim)
{
	char paths[MAX_PATHS][PATH_BYTES] = { "." }, *text = NULL;
	size_t count = 1, bytes;
	FILE *out = open_memstream(&text, &bytes);

	for (size_t i = 0; i < count; i++) {
		FOR_SLOTS(slot, &sim->disk, sim_inode(sim, sim_lookup(sim, paths[i]))->entries) {
			ASSERT(count < MAX_PATHS);
			if (slot->values[NOW])
				text_format(paths[count++], PATH_BYTES, "%s/%s", paths[i],
					    disk_text(&sim->disk, slot->name));
		}
	}
	qsort(paths, count, sizeof(*paths), by_path);
	SURELY(out);
	for (size_t i = 0; i < count; i++)
		print_entry(out, sim, paths[i]);
	SURELY(fclose(out) == 0);
	return text;
}

/* Decodes in place. */
static struct span take_hex(char **rest)
{
	char *word = strsep(rest, " \n");
	size_t len = word ? strlen(word) / 2 : 0;

	for (size_t i = 0; i < len; i++) {
		const char digits[] = { word[2 * i], word[2 * i + 1], 0 };

		word[i] = (char)strtoul(digits, NULL, 16);
	}
	return span_of(word, len);
}

/* The inode has no name yet, so all that it is given is durable at once. */
static void load_inode(struct sim *sim, const uint32_t *numbers, char *rest)
{
	struct span contents = take_hex(&rest);
	struct attrs attrs = { ATTR_ALL,	numbers[MODE_AT],	  numbers[UID_AT],
			       numbers[GID_AT], { numbers[MTIME_AT], 0 }, take_hex(&rest) };
	uint32_t number = numbers[INODE_AT];
	struct inode *inode = sim_inode(sim, number);

	inode->kind = (uint8_t)numbers[KIND_AT];
	inode->ctime = TICK;
	inode->born = numbers[GENERATION_AT] | TICK;
	inode->fields[NOW][MODE] = inode->fields[DURABLE][MODE] = attrs.mode;
	inode->fields[NOW][MTIME] = inode->fields[DURABLE][MTIME] = TICK;
	if (contents.len)
		inode_set(sim, (struct write){ number, DATA,
					       .value = disk_intern(&sim->disk, contents) });
	if (!attrs.mtime.sec)
		attrs.mask &= ~(uint32_t)KEEL_ATTR_MTIME;
	sim->outside = true;
	SURELY(inode_set_attrs(sim, number, &attrs, NULL) == KEEL_OK);
	sim->outside = false;
}

static void load_name(struct sim *sim, char *path, uint32_t inode)
{
	char *slash = strrchr(path, '/');
	struct write name = { .cell = ENTRY, .value = inode };
	uint32_t time;

	if (!slash)
		return;
	*slash = 0;
	name.inode = sim_lookup(sim, path);
	name.name = disk_intern(&sim->disk, span_str(slash + 1));
	time = disk_field(&sim->disk, name.inode, MTIME);
	disk_set(&sim->disk, NOW, name, time);
	disk_set(&sim->disk, DURABLE, name, time);
	sim_inode(sim, inode)->links++;
}

bool listing_load(struct sim *sim, char *line)
{
	char *rest = line, *path;
	uint32_t numbers[NUMBERS];

	if (line[0] != '.')
		return false;
	path = strsep(&rest, " ");
	for (size_t i = 0; i < NUMBERS; i++) {
		ASSERT(rest);
		numbers[i] = (uint32_t)strtoul(strsep(&rest, " "), NULL, i == MODE_AT ? 8 : 10);
	}
	while (sim->disk.inodes.count <= numbers[INODE_AT])
		SURELY(VEC_PUSH(&sim_heap, &sim->disk.inodes, (struct inode){ 0 }));
	load_inode(sim, numbers, rest);
	load_name(sim, path, numbers[INODE_AT]);
	return true;
}
