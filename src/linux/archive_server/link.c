/* link.c - sends one event to keel, in place of a reply, and receives the answer. */
#include "linux/archive_server/link.h"

#include <sched.h>
#include <unistd.h>

struct cursor link_call(struct link *link, enum archive_event event, struct span body)
{
	struct channel *channel = link->channel;
	uint64_t core = (uint32_t)(sched_getcpu() + 1);
	struct ipc_message message;
	struct keel_error unused;
	struct cursor answer;

	buf_put(&channel->reply, body);
	channel_reply(channel, event | core << ARCHIVE_CORE_SHIFT, KEEL_OK, &unused);
	if (!channel_receive(channel, &message, &answer) || message.code != ARCHIVE_CONTINUE)
		_exit(1);
	link->last_event_ms = channel->rt.monotonic_ms(&channel->rt);
	return answer;
}
