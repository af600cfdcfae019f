/* platform.h - compares platforms, which are written "OS/ARCH[/VARIANT]". */
#ifndef ARCHIVE_OCI_PLATFORM_H
#define ARCHIVE_OCI_PLATFORM_H

#include "base/compiler.h"

/* In lower case, and with aliases replaced: "Linux/aarch64" is linux, arm64 and v8. */
struct platform {
	char os[32], architecture[32], variant[32];
	bool takes_older, takes_newer; /* variants, if the very one is not offered */
};

/* False if `text` does not have the form. Without a variant, it takes any. */
bool platform_parse(const char *text, struct platform *out);

/* The one that keel was compiled for. It takes older variants. */
const char *platform_of_host(struct platform *out);

enum { PLATFORM_SAME = 1000 };

/* How well `offered` does for `wanted`: from 0 for not at all, up to PLATFORM_SAME. */
unsigned platform_fit(const struct platform *wanted, const char *offered);

#endif
