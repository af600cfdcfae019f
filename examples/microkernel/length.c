/*
 * length.c - read a file to its end, and print how long it was.
 *
 *	keel> run -g / /length.flat /version
 *	15
 *
 * Without `-g /` it holds no Filesystem capability, and is refused.
 */
#include "runtime/program.h"

int program_main(size_t count, char **words, struct keel_error *err)
{
	static uint8_t chunk[SYS_TRANSFER_BYTES];
	size_t total = 0, got;
	sys_handle file;

	if (count != 2)
		return FAIL(err, KEEL_EINVAL, "usage: %s PATH", words[0]);
	TRY(sys_open(sys_find("/").handle, words[1], RIGHT_READ, 0, 0, &file, err));
	do {
		TRY(sys_read(file, chunk, sizeof(chunk), &got, err));
		total += got;
	} while (got == sizeof(chunk));
	print_line(STREAM_OUTPUT, "%zu", total);
	return KEEL_OK;
}
