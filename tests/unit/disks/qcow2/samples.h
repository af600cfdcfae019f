/* samples.h - qcow2 images that QEMU's tools make, and those tools' verdicts on keel's work. */
#ifndef TESTS_UNIT_DISKS_QCOW2_SAMPLES_H
#define TESTS_UNIT_DISKS_QCOW2_SAMPLES_H

#include "support/long_run.h"
#include "support/random.h"
#include "support/tool.h"
#include "unit/disks/qcow2/rig.h"

#define KIB ((size_t)1024)
#define SECTOR ((size_t)512)

/* The file on which the tools work, in the current directory. */
#define SAMPLE_FILE "image"

enum {
	COMPRESSED = 1 << 0,
	SNAPSHOT = 1 << 1, /* with a machine's state, and taken before the last writes */
	BITMAP = 1 << 2,
	DIRTY = 1 << 3, /* QEMU is killed after the last writes */
	DENSE = 1 << 4, /* data throughout the first 1900 KiB, and none after */
};

struct recipe {
	const char *options; /* for qemu-img's -o */
	size_t cluster_bytes, disk_bytes;
	unsigned flags;
};

struct sample {
	struct recipe recipe;
	struct blob file, disk, snapshot; /* the last two as QEMU reads them */
};

/* A group's setup and teardown: a directory to work in. */
int samples_enter(void **state);
int samples_leave(void **state);

struct sample sample_make(struct recipe recipe);
void sample_free(struct sample *sample);

void save_file(const char *path, struct span bytes);
struct blob load_file(const char *path);

/* Random data at a random place, in whole sectors if `unit` is SECTOR. One in four is zeros. */
struct change {
	uint64_t at;
	struct span data; /* valid until the next call */
	bool calls_zero; /* rather than write */
};
struct change random_change(uint64_t *seed, const struct recipe *recipe, size_t unit);
int change_make(struct rig *rig, struct change change);

/* The exit status of `qemu-img check`, on a copy in SAMPLE_FILE. */
enum { CHECK_CLEAN = 0, CHECK_ERRORS = 2, CHECK_LEAKS = 3 };
int qemu_check(struct span file);

/* Require that QEMU finds the file clean, with this disk, and with the sample's snapshot. */
void require_qemu_agrees(const struct sample *sample, struct span file, struct span disk);

#endif
