/*
 * fake_server.h - keel-server, in its real jail, as it might behave once it has been taken over.
 *
 * It follows a script: the file beside it that has its name and ".script". That is mapped
 * before the jail closes, so it also carries back which fields were sent and how many lies
 * were told. tests/e2e/lib/fake_server.py has the same structs.
 */
#ifndef TESTS_SUPPORT_FAKE_SERVER_FAKE_SERVER_H
#define TESTS_SUPPORT_FAKE_SERVER_FAKE_SERVER_H

#include "proto/request.h"
#include "servers/filesystem.h"

enum { FIELD_NAME_BYTES = 48, TEXT_BYTES = 8192, MOST_LIES = 4, MOST_FIELDS = 1024 };

enum how {
	LIE_SET, /* to `number`, or for a text to `text` */
	LIE_ADD, /* `number` to the truth */
	LIE_REPEAT, /* what the field held the first time */
	LIE_FLICKER, /* tell the truth, then keep flipping its bytes while the client reads */
	LIE_STALL,
	LIE_EXIT,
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

/* Lies that take more than one field, and are each well formed. */
enum fiction {
	FICTION_NONE,
	FICTION_WIDE, /* a directory that never ends */
	FICTION_ROUND, /* the same, with cursors that go in a circle */
	FICTION_HEAVY, /* the same, of symlinks with the longest targets and large xattrs */
	FICTION_DEEP, /* a new directory in every directory */
	FICTION_FLOOD, /* a vast file that claims to be all holes, and has none */
	FICTION_CRUMBS, /* the same, with its data given out a byte at a time */
	FICTION_ISLANDS, /* the same, with a hole after every byte */
	FICTION_FAR, /* the same, with data only at its very end */
	FICTION_IMMORTAL, /* removals succeed, and remove nothing */
};

struct script {
	uint32_t fiction, lies_told;
	struct lie lies[MOST_LIES];
	struct field fields[MOST_FIELDS];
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
struct flicker fields_retell(struct exchange *exchange, struct ipc_window window);

void fiction_adopt(struct filesystem *fs);

#endif
