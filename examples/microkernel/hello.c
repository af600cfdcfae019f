/*
 * hello.c - the smallest program for the microkernel.
 *
 *	keel> run /hello.flat world
 *	hello, world
 */
#include "runtime/program.h"

int program_main(size_t count, char **words, struct keel_error *err)
{
	if (count > 2)
		return FAIL(err, KEEL_EINVAL, "usage: %s [NAME]", words[0]);
	print_line(STREAM_OUTPUT, "hello, %s", count == 2 ? words[1] : "ring 3");
	return KEEL_OK;
}
