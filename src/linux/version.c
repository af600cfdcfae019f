/* version.c - keel_version(). */
#include <keel/keel.h>

const char *keel_version(void)
{
	return KEEL_VERSION;
}
