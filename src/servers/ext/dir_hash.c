/*
 * dir_hash.c - the three htree hashes: legacy, half MD4 and TEA. A superblock flag says whether a
 * name's bytes are signed, since that depended on the machine that made the volume.
 */
#include "servers/ext/dir_hash.h"

#include "servers/ext/super.h"

enum { FLAG_SIGNED = 0x1, FLAG_UNSIGNED = 0x2 };

static uint32_t widen(const struct volume *vol, uint8_t byte)
{
	return byte < 0x80 || super_u32(vol, SUPER_FLAGS) & FLAG_UNSIGNED ? byte : byte | ~0xffU;
}

static uint32_t legacy(const struct volume *vol, struct span name)
{
	uint32_t last = 0x12a3fe2d, before = 0x37abe8f9;

	for (size_t i = 0; i < name.len; i++) {
		uint32_t next = before + (last ^ widen(vol, name.ptr[i]) * 7152373);

		before = last;
		last = next >> 31 ? next - INT32_MAX : next;
	}
	return last << 1;
}

/* The front of a name as words, padded with the length of all that is left of it. */
static void pack(const struct volume *vol, struct span rest, uint32_t *words, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		words[i] = (uint32_t)rest.len * 0x01010101;
		for (size_t at = 4 * i; at < MIN(4 * i + 4, rest.len); at++)
			words[i] = (words[i] << 8) + widen(vol, rest.ptr[at]);
	}
}

/* The three rounds of MD4, over eight words in place of sixteen. */
static void half_md4(uint32_t state[4], const uint32_t words[8])
{
	static const struct round {
		uint32_t constant;
		uint8_t order[8], shifts[4];
	} rounds[] = {
		{ 0, { 0, 1, 2, 3, 4, 5, 6, 7 }, { 3, 7, 11, 19 } },
		{ 0x5a827999, { 1, 3, 5, 7, 0, 2, 4, 6 }, { 3, 5, 9, 13 } },
		{ 0x6ed9eba1, { 3, 7, 2, 6, 1, 5, 0, 4 }, { 3, 9, 11, 15 } },
	};
	uint32_t a = state[0], b = state[1], c = state[2], d = state[3];

	for (size_t step = 0; step < 24; step++) {
		const struct round *round = &rounds[step / 8];
		const uint32_t blends[] = { (b & c) | (~b & d), (b & c) | (b & d) | (c & d),
					    b ^ c ^ d };
		uint32_t sum =
			a + blends[step / 8] + words[round->order[step % 8]] + round->constant;
		unsigned shift = round->shifts[step % 4];

		a = d;
		d = c;
		c = b;
		b = sum << shift | sum >> (32 - shift);
	}
	state[0] += a;
	state[1] += b;
	state[2] += c;
	state[3] += d;
}

/* Sixteen cycles of TEA, with the words as its key. */
static void tea(uint32_t state[4], const uint32_t key[4])
{
	uint32_t left = state[0], right = state[1];

	for (uint32_t cycle = 1; cycle <= 16; cycle++) {
		uint32_t sum = cycle * 0x9e3779b9;

		left += ((right << 4) + key[0]) ^ (right + sum) ^ ((right >> 5) + key[1]);
		right += ((left << 4) + key[2]) ^ (left + sum) ^ ((left >> 5) + key[3]);
	}
	state[0] += left;
	state[1] += right;
}

static uint32_t seeded(const struct volume *vol, bool md4, struct span name)
{
	static const uint8_t no_seed[16];
	const uint8_t *seed = vol->super + SUPER_HASH_SEED;
	uint32_t state[4] = { 0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476 }, words[8];
	size_t count = md4 ? 8 : 4;

	if (mem_compare(seed, no_seed, sizeof(no_seed)) != 0)
		for (size_t i = 0; i < 4; i++)
			state[i] = load_le32(seed + 4 * i);
	for (size_t at = 0; at < name.len; at += 4 * count) {
		pack(vol, span_of(name.ptr + at, name.len - at), words, count);
		if (md4)
			half_md4(state, words);
		else
			tea(state, words);
	}
	return state[md4];
}

uint32_t ext_hash_name(const struct volume *vol, enum hash_version version, struct span name)
{
	uint32_t hash = version == HASH_LEGACY ? legacy(vol, name)
					       : seeded(vol, version == HASH_HALF_MD4, name);

	/* Linux keeps the highest value to mean the end of a directory. */
	return MIN(hash & ~1U, UINT32_MAX - 3);
}

enum hash_version ext_hash_default(const struct volume *vol)
{
	uint8_t version = vol->super[SUPER_HASH_VERSION];

	return version < HASH_VERSIONS ? version : HASH_HALF_MD4;
}

void ext_hash_record_signedness(struct volume *vol)
{
	uint32_t flags = super_u32(vol, SUPER_FLAGS);

	if (HAS_COMPAT(vol, DIR_INDEX) && !(flags & FLAG_UNSIGNED))
		store_le32(vol->super + SUPER_FLAGS, flags | FLAG_SIGNED);
}
