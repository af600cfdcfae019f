/*
 * fake_server.h - a keel-server that runs in the real jail but sends false replies, as one might
 * after an exploit. It tests that the client trusts nothing that a server says.
 *
 * A script says which "lies" to tell: a lie changes one named field of a reply. The script is the
 * file with the program's name plus ".script". It is mapped shared before the jail is entered, so
 * it also reports back which fields were sent and how many lies were told.
 * tests/e2e/lib/fake_server.py has the same structs.
 */
#ifndef TESTS_SUPPORT_FAKE_SERVER_FAKE_SERVER_H
#define TESTS_SUPPORT_FAKE_SERVER_FAKE_SERVER_H

#include "proto/request.h"
#include "servers/filesystem.h"

enum { FIELD_NAME_BYTES = 48, TEXT_BYTES = 8192, MAX_LIES = 4, MAX_FIELDS = 1024 };

enum how {
	LIE_SET, /* to `number`, or for a text to `text` */
	LIE_ADD, /* `number` to the truth */
	LIE_REPEAT, /* what the field held the first time */
	LIE_FLICKER, /* tell the truth, then keep flipping its bytes while the client reads */
	LIE_STALL,
	LIE_EXIT,
	LIE_DAWDLE, /* send heartbeats, and never the reply */
};

struct lie {
	char field[FIELD_NAME_BYTES]; /* such as "readdir.size", or "overlay.locate.end" */
	uint32_t how;
	uint32_t nth; /* time that the field is sent, from 1; or 0 for every time */
	uint64_t number;
	uint64_t text_bytes;
	char text[TEXT_BYTES];
};

struct field {
	char name[FIELD_NAME_BYTES];
	uint32_t is_text, times_sent;
};

/* Hostile trees. Each reply about one is well formed, and the harm is in their sum. */
enum fake_tree {
	FAKE_TREE_NONE,
	FAKE_TREE_WIDE, /* a directory that never ends */
	FAKE_TREE_CYCLIC, /* the same, with cursors that go in a circle */
	FAKE_TREE_HEAVY, /* the same, of symlinks with the longest targets and large xattrs */
	FAKE_TREE_DEEP, /* a new directory in every directory */
	FAKE_TREE_NO_HOLES, /* a huge file that is reported as all holes, and has none */
	FAKE_TREE_BYTEWISE, /* the same, with its data given out a byte at a time */
	FAKE_TREE_FRAGMENTED, /* the same, with a hole after every byte */
	FAKE_TREE_DATA_AT_END, /* the same, with data only at its very end */
	FAKE_TREE_UNDELETABLE, /* removals succeed, and remove nothing */
};

struct script {
	uint32_t fake_tree, lies_told;
	struct lie lies[MAX_LIES];
	struct field fields[MAX_FIELDS];
};

extern struct script *script;

/* One exchange, with the request and the true reply copied out of the window. */
struct exchange {
	bool by_overlay;
	struct ipc_message request, reply;
	struct span request_body, reply_body;
};

/* Where in the window a lie wants bytes flipped. */
struct flicker {
	size_t offset, bytes;
};

/* Put the reply in `window` as the script has it, and change its four words to match. */
struct flicker reply_rewrite(struct exchange *exchange, struct ipc_window window);

void fake_tree_install(struct filesystem *fs);

#endif
