/*
 * disk.c - the ring-3 program that holds every format of servers/formats.h.
 *
 * Its name says what it does. Under the name of a format it mounts its disk as that format and
 * serves it, so the process is called after the format. Under PROBE_PROGRAM it tells the kernel
 * which format the disk has (common/probe_abi.h).
 */
#include "base/text.h"
#include "block/byte_io.h"
#include "common/parse.h"
#include "common/probe_abi.h"
#include "runtime/block_client.h"
#include "servers/formats.h"
#include "servers/server.h"

/* The formats of `allowed` that fit the disk best. */
static int find_formats(struct block_device *device, format_set allowed, format_set *out,
			struct keel_error *err)
{
	uint8_t head[PROBE_HEAD_BYTES];
	struct format_matches matches;

	TRY(block_read_bytes(device, 0, head, sizeof(head), err));
	matches = formats_probe(span_of(head, sizeof(head)), device);
	*out = allowed & (matches.superblock & allowed ? matches.superblock : matches.magic_only);
	return KEEL_OK;
}

static int choose_format(struct block_device *device, uint64_t role, const struct format **out,
			 struct keel_error *err)
{
	format_set allowed = FORMATS_ALL, found = 0;

	if (role == ROLE_UNKNOWN) {
		TRY(find_formats(device, allowed, &found, err));
	} else {
		allowed = role == ROLE_DATA ? formats_writable() : ~formats_writable();
		IGNORE(find_formats(device, allowed, &found, NULL));
	}
	if (formats_are_several(found))
		return FAIL(err, KEEL_EFORMAT, "it looks like both %s",
			    formats_list(found, TITLE_PLAIN, "and").text);
	/* A disk that was given a role gets a server even so, which then names the damage. */
	*out = formats_first(found || role == ROLE_UNKNOWN ? found : allowed);
	if (!*out)
		return FAIL(err, KEEL_EFORMAT, "it looks like neither %s",
			    formats_list(FORMATS_ALL, TITLE_PLAIN, "nor").text);
	return KEEL_OK;
}

static int probe(struct block_device *device, struct span settings, struct keel_error *err)
{
	struct probe_reply reply = { .role = ROLE_UNKNOWN };
	const struct format *format;
	struct ipc_window result;

	TRY(sys_map(sys_find("result").handle, &result, err));
	if (choose_format(device, setting_find(settings, "role", ROLE_UNKNOWN), &format, err) < 0) {
		text_format(reply.refusal, sizeof(reply.refusal), "%s", err->message);
	} else {
		reply.role = format->writable ? ROLE_DATA : ROLE_ROOT;
		text_format(reply.format, sizeof(reply.format), "%s", format->name);
	}
	mem_copy(result.ptr, &reply, sizeof(reply));
	return KEEL_OK;
}

int program_main(size_t count, char **words, struct keel_error *err)
{
	const struct format *format = format_named(words[0]);
	struct filesystem *fs;
	struct disk disk;

	TRY(disk_open(&disk, err));
	if (str_compare(words[0], PROBE_PROGRAM) == 0)
		return probe(&disk.device, span_str(words[count - 1]), err);
	if (!format)
		return FAIL(err, KEEL_EFORMAT, "there is no server for %s", words[0]);
	TRY(format->mount(&program_runtime, &disk.device, &fs, err));
	return server_run(fs, NULL, err);
}
