/* print.h - the helpers with which commands print text, as opposed to JSON. */
#ifndef CLI_PRINT_H
#define CLI_PRINT_H

#include "cli/cli.h"

/* A short string, returned by value so that it can be used in an argument list. */
struct short_text {
	char text[64];
};

/* Tables of these end with a bit of 0. */
struct bit_name {
	uint32_t bit;
	const char *name;
};

/* Print bytes with an escape for each one that is not UTF-8, or is a control character. */
void print_escaped(FILE *stream, const void *bytes, size_t len);

/* Print a name to standard output: escaped on a terminal, and as it is otherwise. */
void print_name(const struct cli *cli, const char *name);

/* Print the names of the bits that are set, with commas between. */
void print_bits(const struct bit_name *names, uint32_t bits);

/* Begin a line of the form "label:  value". */
void print_label(const char *label);

/* A whole such line. The value is printed as a name is. */
PRINTF(3, 4) void print_field(const struct cli *cli, const char *label, const char *format, ...);

/* "1.5 MiB" */
struct short_text format_size(uint64_t bytes);

/* "2024-02-29 13:05:00", in local time; if `exact`, with nanoseconds and the zone. */
struct short_text format_time(struct keel_time time, bool exact);

#endif
