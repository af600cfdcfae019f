/*
 * version.c - keel_version(), which returns the version of the library that is loaded, as opposed
 * to that of the headers.
 */
#include <keel/keel.h>

const char *keel_version(void)
{
	return KEEL_VERSION;
}
