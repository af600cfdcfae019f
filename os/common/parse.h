/*
 * parse.h - parses decimal numbers, and the NAME=N settings of the kernel's command line and of a
 * program's arguments.
 */
#ifndef COMMON_PARSE_H
#define COMMON_PARSE_H

#include "base/span.h"

/* False unless `text` is a decimal number of 1 to 15 digits. */
bool number_parse(struct span text, uint64_t *out);

/* Split off what precedes the next `separator`, and drop that. False at the end. */
bool word_next(struct span *text, uint8_t separator, struct span *word);

/* The VALUE of NAME=VALUE in a list separated by spaces. It is empty if there is none. */
struct span setting_text(struct span words, const char *name);

/* The same as a number, or `fallback` if it is not one. */
uint64_t setting_find(struct span words, const char *name, uint64_t fallback);

#endif
