/*
 * main.c - keel-archive, the helper process that parses archives and container images, and
 * decompresses disks.
 *
 * It enters the same jail as keel-server, reads its whole input into an index
 * (archive/load/load.h), and then runs the serve loop on that. It is a program of its own because
 * loading libarchive takes longer than all of a `cat` from a disk image.
 */
#include <unistd.h>

#include "linux/archive_server/link.h"
#include "servers/serve.h"

static int open_archive(struct link *link, struct load *load, struct archive_request *request,
			struct keel_error *err)
{
	struct channel *channel = link->channel;
	struct ipc_message message;
	struct cursor body;

	if (!channel_receive(channel, &message, &body))
		_exit(0);
	if (message.code != ARCHIVE_OPEN || !archive_request_decode(&body, request) ||
	    channel->port.window.bytes < ARCHIVE_WINDOW_BYTES)
		return FAIL(err, KEEL_EINVAL, "no archive is open");
	link_init_input(link, request->file_bytes);
	link_init_output(link);
	link_init_disk_output(link);
	link_init_hasher(link);
	link_init_account_ids(link);
	*load = (struct load){
		.request = request,
		.output = &link->output,
		.account_ids = &link->account_ids,
		.hasher = &link->hasher,
		.file = request->input == ARCHIVE_IN_FILE ? &link->file.source : NULL,
		.stream = request->input == ARCHIVE_IN_SLOTS ? &link->slots : NULL,
		.directory = request->input == ARCHIVE_IN_DIRECTORY ? &link->directory : NULL,
	};
	TRY(load_run(load, err));
	TRY(link_send_slot(link, err));
	if (load->outcome == ARCHIVE_MOUNTED)
		archive_summary_encode(&load->summary, &channel->reply);
	if (load->outcome == ARCHIVE_DISK)
		archive_disk_encode(&load->disk, &channel->reply);
	if (load->oci)
		oci_encode_images(load->oci, &channel->reply);
	return KEEL_OK;
}

/* It leaves by _exit(), since exit handlers could make calls that the jail forbids. */
int main(void)
{
	struct channel channel;
	struct link link = { .channel = &channel };
	struct archive_request request;
	struct load load = { 0 };
	struct keel_error err;
	int rc;

	if (!channel_check_started_by_keel(ARCHIVE_HELPER_NAME))
		return 2;
	load_warm_up();
	if (!channel_enter(&channel))
		_exit(1);
	rc = open_archive(&link, &load, &request, &err);
	channel_reply(&channel, load.outcome, rc, &err);
	link.is_serving = true;
	if (rc == KEEL_OK && load.fs)
		serve(&channel.rt, load.fs, &channel.port, FS_RIGHT_READ);
	_exit(0);
}
