/*
 * disk.c - the ring-3 program that serves a disk, in any format of servers/formats.h.
 *
 * Started as PROBE_PROGRAM, it first finds the format and tells the kernel (common/probe_abi.h).
 * The kernel then names the process after the format. A replacement is started under that name, and
 * mounts without probing.
 */
#include "base/text.h"
#include "block/byte_io.h"
#include "common/parse.h"
#include "common/probe_abi.h"
#include "runtime/block_client.h"
#include "runtime/time_zone.h"
#include "servers/formats.h"
#include "servers/server.h"

static struct time_zone zone;

/* The formats that fit the disk best. Of two that fit equally, one of `preferred` wins. */
static int find_formats(struct block_device *device, format_set allowed, format_set preferred,
			format_set *out, struct keel_error *err)
{
	uint8_t head[PROBE_HEAD_BYTES];
	struct format_matches matches;

	TRY(block_read_bytes(device, 0, head, sizeof(head), err));
	matches = formats_probe(span_of(head, sizeof(head)), device);
	*out = allowed & (matches.superblock & allowed ? matches.superblock : matches.magic_only);
	if (*out & preferred)
		*out &= preferred;
	return KEEL_OK;
}

static int check_not_read_only(struct block_device *device, struct keel_error *err)
{
	format_set found = 0;

	IGNORE(find_formats(device, ~formats_writable(), FORMATS_ALL, &found, NULL));
	if (!found)
		return KEEL_OK;
	return FAIL(err, KEEL_EFORMAT, "it holds %s, and a data volume must be %s",
		    formats_first(found)->title,
		    formats_list(formats_writable(), TITLE_PLAIN, "or").text);
}

static int choose_format(struct block_device *device, uint64_t role, const struct format **out,
			 struct keel_error *err)
{
	format_set allowed = role == ROLE_DATA ? formats_writable() : FORMATS_ALL, found = 0;

	if (role == ROLE_UNKNOWN)
		TRY(find_formats(device, allowed, allowed, &found, err));
	else
		IGNORE(find_formats(device, allowed,
				    role == ROLE_ROOT ? ~formats_writable() : allowed, &found,
				    NULL));
	if (role == ROLE_DATA && !found)
		TRY(check_not_read_only(device, err));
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

/* Answer the kernel's call. `*out` stays NULL if the disk was refused. */
static int answer_probe(struct block_device *device, uint64_t role, const struct format **out,
			struct keel_error *err)
{
	struct probe_reply reply = { .role = ROLE_UNKNOWN };
	struct ipc_message message;
	struct ipc_window window;

	TRY(sys_map(sys_find("window").handle, &window, err));
	TRY(sys_receive(sys_find("port").handle, IPC_FOREVER, &message, NULL, err));
	if (choose_format(device, role, out, err) < 0) {
		text_format(reply.refusal, sizeof(reply.refusal), "%s", err->message);
	} else {
		reply.role = role != ROLE_ROOT && (*out)->writable ? ROLE_DATA : ROLE_ROOT;
		text_format(reply.format, sizeof(reply.format), "%s", (*out)->name);
	}
	mem_copy(window.ptr, &reply, sizeof(reply));
	return sys_reply(message, err);
}

static int32_t utc_offset(const struct runtime *rt, int64_t sec)
{
	return time_zone_offset(&zone, sec);
}

int program_main(size_t count, char **words, struct keel_error *err)
{
	const struct format *format = format_named(words[0]);
	struct span settings = span_str(words[count - 1]);
	struct runtime rt = program_runtime;
	struct filesystem *fs;
	struct disk disk;

	TRY(disk_open(&disk, err));
	if (str_compare(words[0], PROBE_PROGRAM) == 0) {
		uint64_t role = setting_find(settings, "role", ROLE_UNKNOWN);

		TRY(answer_probe(&disk.device, role, &format, err));
		if (role == ROLE_UNKNOWN)
			return KEEL_OK;
	}
	if (!format)
		return FAIL(err, KEEL_EFORMAT, "no format fits the disk");
	if (!time_zone_parse(setting_text(settings, "zone"), &zone))
		return FAIL(err, KEEL_EINVAL, "the kernel's setting 'zone' is malformed");
	rt.utc_offset = utc_offset;
	TRY(format->mount(&rt, &disk.device, &fs, err));
	return server_run(fs, NULL, err);
}
