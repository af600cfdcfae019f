/* edit_common.h - the settings and steps that the commands of <keel/edit.h> share. */
#ifndef CLI_EDIT_COMMON_H
#define CLI_EDIT_COMMON_H

#include "cli/sync_common.h"

#define EDITS                                                                                  \
	(COMMAND_WRITES | COMMAND_OPENS_ROOTS | COMMAND_OPENS_IMAGES | COMMAND_WRITES_IMAGES | \
	 COMMAND_GROWS)

/* Switches that the library has no flag for. */
enum edit_switch {
	EDIT_IGNORED = 1 << 0, /* it asks for what keel does anyway */
	EDIT_NO_DEREFERENCE = 1 << 1,
	EDIT_LIST_CHANGES = 1 << 2,
	EDIT_ACCESS_TIME = 1 << 3,
	EDIT_MODIFICATION_TIME = 1 << 4,
};

struct editing {
	struct keel_edit_options options;
	struct keel_sync_options common;
	struct keel_sync_result result;
	uint32_t switches; /* enum edit_switch */
	const char *const *operands;
	size_t count;
	const char *dest;
	const char *reference; /* the location to take attributes from */
	const char *date, *stamp; /* touch's -d and -t */
};

#define EDITING_INIT                                                     \
	{                                                                \
		KEEL_EDIT_OPTIONS_INIT, .common = KEEL_SYNC_OPTIONS_INIT \
	}

#define AT(field) offsetof(struct editing, field)

/* Parse the flags into `job`, and give it all the operands. */
MUST_CHECK int editing_parse(struct cli *cli, struct editing *job, struct keel_error *err);

/* Report the result if `rc`, the library's status, is a success. Returns `rc`. */
int editing_finish(struct cli *cli, const struct editing *job, int rc);

#endif
