/*
 * formats.h - the table of the filesystem formats that keel has a server for.
 *
 * keel-server on Linux and the disk server on the microkernel both recognize and mount a
 * volume through this table. No other code outside a format's own directory names it, not even
 * in a message: tests/layers checks that.
 */
#ifndef SERVERS_FORMATS_H
#define SERVERS_FORMATS_H

#include "servers/filesystem.h"

struct format {
	/* Up to 15 lower-case letters and digits. It is the volume's type and the server's name. */
	const char *name;
	filesystem_probe_fn *probe;
	filesystem_mount_fn *mount;
	/*
	 * For messages: "SquashFS". `long_title` is optional, and names the versions: "ext2/3/4".
	 */
	const char *title, *long_title;
	filesystem_identify_fn *identify;
	/* Optional. Another name that users may give it. */
	const char *alias;
	/* A volume has at least one of these. A search probes only where it finds one. */
	struct magic magics[9];
	/* Its server has FS_TRAIT_WRITABLE. The microkernel must know that before it mounts. */
	bool writable;
	/* It keeps copies of its superblock, which a search must not take for more volumes. */
	bool copies_superblock;
	/* Beside a volume of another format, it is taken for the boot partition. */
	bool is_for_booting;
	/* Its labels match in any case, since the tools that make them may change it. */
	bool ignores_case;
};

/* A set of formats, in which bit N stands for row N of the table. */
typedef uint32_t format_set;

#define FORMATS_ALL UINT32_MAX

/* Which formats gave each positive answer to a probe. */
struct format_matches {
	format_set superblock, magic_only;
};

/* Run every format's probe. The arguments are those of filesystem_probe_fn. */
struct format_matches formats_probe(struct span head, struct block_device *volume);

/* The first format of `set`, or NULL. */
const struct format *formats_first(format_set set);

/* The set of this one format, or the empty set for NULL. */
format_set formats_only(const struct format *format);

bool formats_are_several(format_set set);

format_set formats_writable(void);

/* NULL if no format has this name. */
const struct format *format_named(const char *name);

enum title_style {
	TITLE_NAME,
	TITLE_PLAIN,
	TITLE_LONG,
	TITLE_WITH_ARTICLE,
	TITLE_FIRST_WITH_ARTICLE
};

struct format_list {
	char text[160];
};

/* The titles of `set`, for a message: "A, B or C", if `conjunction` is "or". */
struct format_list formats_list(format_set set, enum title_style style, const char *conjunction);

/*
 * Use each library of the servers once, while the process is not yet jailed. A failure is ignored:
 * it recurs, with a message, when that library is needed.
 */
void formats_warm_up(const struct heap *heap);

#endif
