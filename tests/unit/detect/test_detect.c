/* test_detect.c - however a container is damaged, its volumes stay inside the image. */
#include <elf.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/bytes.h"
#include "linux/server/blkid.h"
#include "linux/server/fd_block.h"
#include "linux/sys/fd.h"
#include "support/random.h"
#include "unit/detect/volume_bounds.h"

enum { IMAGE_BYTES = 8192, PAYLOAD_AT = 4096, ROUNDS = 1500 };

struct sample {
	const char *container;
	size_t from, to; /* the bytes that describe the payload */
	uint8_t bytes[IMAGE_BYTES];
};

static void put(struct sample *sample, size_t at, const char *text)
{
	mem_copy(sample->bytes + at, text, strlen(text));
}

/* Whether the payload was found. */
static bool examine(const struct sample *sample, size_t size_bytes)
{
	CLEANUP(fd_drop) int fd = memfd_create("image", 0);
	struct fd_block file;
	const struct detect_image image = { &file.device, .name_unknown = libblkid_name_volume };
	struct detect_volume volume;
	struct detect_layout layout;
	struct keel_error err;

	assert_int_equal(write(fd, sample->bytes, size_bytes), size_bytes);
	fd_block_init(&file, fd, size_bytes, true);
	if (detect_at(&image, PAYLOAD_AT, &volume, &err) == KEEL_OK)
		check_inside(&volume, size_bytes);
	if (detect_layout(&image, &layout, &err) < 0)
		return false;
	for (size_t i = 0; i < layout.count; i++)
		check_inside(&layout.volumes[i], size_bytes);
	return detect_choose(&layout, 0, &volume, &err) == KEEL_OK &&
	       volume.offset_bytes == PAYLOAD_AT && volume.format == format_named("squashfs") &&
	       strcmp(layout.container, sample->container) == 0;
}

static void run_mutations(struct sample *good)
{
	uint64_t seed = 0, found = 0;

	put(good, PAYLOAD_AT, "hsqs");
	assert_true(examine(good, IMAGE_BYTES));
	for (int round = 0; round < ROUNDS; round++) {
		struct sample bad = *good;

		for (uint64_t left = 1 + draw(&seed, 3); left; left--) {
			uint8_t *at = bad.bytes + bad.from + draw(&seed, bad.to - bad.from);
			int value = draw(&seed, 2) ? 0xff : (int)draw(&seed, 256);

			memset(at, value, (size_t)1 << draw(&seed, 4));
		}
		found += examine(&bad, draw(&seed, 4) ? IMAGE_BYTES : draw(&seed, IMAGE_BYTES));
	}
	assert_in_range(found, 1, ROUNDS - 1);
}

static void test_mutated_mbr(void **state)
{
	struct sample disk = { .container = "mbr", .from = 446, .to = 490 };

	disk.bytes[450] = 0x83;
	store_le32(disk.bytes + 454, PAYLOAD_AT / 512);
	store_le32(disk.bytes + 458, (IMAGE_BYTES - PAYLOAD_AT) / 512);
	store_le16(disk.bytes + 510, 0xaa55);
	run_mutations(&disk);
}

static void test_mutated_appimage(void **state)
{
	struct sample app = { .container = "appimage", .from = SELFMAG, .to = 128 };
	uint8_t *section = app.bytes + sizeof(Elf64_Ehdr);

	put(&app, 0, ELFMAG "\2\1\1\3AI\2");
	store_le64(app.bytes + offsetof(Elf64_Ehdr, e_shoff), sizeof(Elf64_Ehdr));
	store_le16(app.bytes + offsetof(Elf64_Ehdr, e_shentsize), sizeof(Elf64_Shdr));
	store_le16(app.bytes + offsetof(Elf64_Ehdr, e_shnum), 1);
	store_le64(section + offsetof(Elf64_Shdr, sh_size), PAYLOAD_AT);
	run_mutations(&app);
}

static void test_mutated_sif(void **state)
{
	struct sample sif = { .container = "sif", .from = 88, .to = 164 };
	uint8_t *descriptor = sif.bytes + 128;

	put(&sif, 32, "SIF_MAGIC");
	store_le64(sif.bytes + 88, 2);
	store_le64(sif.bytes + 96, 128);
	store_le32(descriptor, 0x4004);
	descriptor[4] = descriptor[5] = 1; /* in use, and its id */
	store_le64(descriptor + 17, PAYLOAD_AT);
	store_le64(descriptor + 25, IMAGE_BYTES - PAYLOAD_AT);
	run_mutations(&sif);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_mutated_mbr),
		cmocka_unit_test(test_mutated_appimage),
		cmocka_unit_test(test_mutated_sif),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
