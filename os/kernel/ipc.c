/*
 * ipc.c - endpoints and message passing. A sender links a struct exchange on its own kernel stack
 * into the endpoint's queue, and sleeps until a receiver takes or answers it.
 */
#include "kernel/ipc.h"

#include "base/text.h"
#include "kernel/runtime.h"
#include "kernel/scheduler.h"

#define PENDING 1

/* IPC-1 */
struct exchange {
	struct exchange *next;
	struct process *sender, *receiver;
	const struct capability *capability;
	struct ipc_message *message;
	uint32_t flags;
	int status; /* or PENDING */
	struct keel_error *err;
};

struct endpoint *endpoint_new(void)
{
	struct endpoint *endpoint = HEAP_NEW(HEAP, struct endpoint);

	if (endpoint)
		endpoint->references = 1;
	return endpoint;
}

void endpoint_put(struct endpoint *endpoint)
{
	if (!--endpoint->references)
		heap_free(HEAP, endpoint);
}

/* The link in the queue that points at `exchange`; for NULL, the last one. */
static struct exchange **link_to(struct endpoint *endpoint, const struct exchange *exchange)
{
	struct exchange **link = &endpoint->queue;

	while (*link != exchange)
		link = &(*link)->next;
	return link;
}

/* IPC-2: after this, nothing points at it. */
static void finish(struct exchange *exchange, int status)
{
	if (exchange->receiver)
		exchange->receiver->answering = NULL;
	else
		*link_to(exchange->capability->endpoint, exchange) = exchange->next;
	exchange->status = status;
	wake(exchange);
}

void endpoint_join(struct endpoint *endpoint, struct process *server)
{
	endpoint->server = server;
	endpoint->exit_reason[0] = 0;
}

void endpoint_leave(struct endpoint *endpoint, const struct process *process)
{
	if (endpoint->server != process)
		return;
	endpoint->server = NULL;
	text_format(endpoint->exit_reason, sizeof(endpoint->exit_reason), "%s",
		    process_is_exiting(process) ? process->exit_reason : "gave up its endpoint");
	while (endpoint->queue)
		finish(endpoint->queue,
		       FAIL(endpoint->queue->err, KEEL_ESERVER, "%s", endpoint->exit_reason));
}

void ipc_fail_unanswered(void)
{
	struct exchange *unanswered = current->answering;

	if (unanswered)
		finish(unanswered,
		       FAIL(unanswered->err, KEEL_ESERVER, "%s",
			    process_is_exiting(current) ? current->exit_reason : "did not reply"));
}

static int may_wait(const struct capability *capability, uint32_t flags, struct keel_error *err)
{
	if (process_is_exiting(current) && !(flags & IPC_UNINTERRUPTIBLE))
		return FAIL_PLAIN(err, KEEL_ECANCELED);
	return capability_allows(capability, 0, err);
}

int ipc_send(const struct capability *to, struct ipc_message *message, uint32_t flags,
	     uint64_t timeout_ms, struct keel_error *err)
{
	struct exchange exchange = { NULL, current, NULL, to, message, flags, PENDING, err };
	uint64_t deadline_ms = deadline_after(timeout_ms);

	if (to->endpoint->exit_reason[0])
		return FAIL(err, KEEL_ESERVER, "%s", to->endpoint->exit_reason);
	*link_to(to->endpoint, NULL) = &exchange;
	wake(to->endpoint);
	while (exchange.status == PENDING) {
		int rc = may_wait(to, flags, err);

		if (rc == KEEL_OK && !wait_for(&exchange, deadline_ms))
			rc = FAIL(err, KEEL_EBUSY, "made no progress for %lu ms", timeout_ms);
		if (rc < 0)
			finish(&exchange, rc);
	}
	return exchange.status;
}

/*
 * The first message that may be delivered. A sender whose capability was revoked is about to
 * withdraw its own.
 */
static struct exchange *first_waiting(const struct endpoint *endpoint)
{
	struct exchange *exchange = endpoint->queue;

	while (exchange && exchange->capability->revoked)
		exchange = exchange->next;
	return exchange;
}

int ipc_receive(const struct capability *from, uint64_t timeout_ms, struct ipc_message *out,
		struct ipc_sender *sender, struct keel_error *err)
{
	uint64_t deadline_ms = deadline_after(timeout_ms);
	struct endpoint *endpoint = from->endpoint;
	struct exchange *exchange;

	ipc_fail_unanswered();
	endpoint_join(endpoint, current);
	current->has_served = true;
	for (;;) {
		TRY(may_wait(from, 0, err));
		exchange = first_waiting(endpoint);
		if (exchange)
			break;
		if (!wait_for(endpoint, deadline_ms))
			return FAIL(err, KEEL_EBUSY, "no message came");
	}
	*out = *exchange->message;
	*sender = (struct ipc_sender){ exchange->sender, exchange->capability->rights };
	if (exchange->flags & IPC_REPLY) {
		*link_to(endpoint, exchange) = exchange->next;
		exchange->receiver = current;
		current->answering = exchange;
	} else {
		finish(exchange, KEEL_OK);
	}
	return KEEL_OK;
}

bool ipc_reply(const struct ipc_message *message)
{
	struct exchange *unanswered = current->answering;

	if (unanswered) {
		*unanswered->message = *message;
		finish(unanswered, KEEL_OK);
	}
	return unanswered != NULL;
}
