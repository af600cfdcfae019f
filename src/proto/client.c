/*
 * client.c - packs requests into IPC calls, and validates every field of each reply.
 *
 * After its control area, the shared window has two halves for file data. Data in the first is
 * copied in or out during the call. Data in the second is lent: the caller reads it in place, and
 * calls that only copy do not overwrite it.
 */
#include "proto/client.h"

#include "base/error.h"
#include "base/text.h"
#include "base/xattrs.h"
#include "proto/wire.h"

/* What precedes the fields of a request in a batch: its operation and its node. */
#define RECORD_HEAD_BYTES 9

/* The requests of one call. */
struct packing {
	struct buf records;
	size_t count, copied_bytes, lent_bytes;
};

void fs_client_init(struct fs_client *client, const struct heap *heap,
		    struct ipc_endpoint *endpoint, const char *name, uint64_t timeout_ms)
{
	ASSERT(endpoint->window.bytes > FS_CONTROL_BYTES);
	*client = (struct fs_client){
		.endpoint = endpoint,
		.timeout_ms = timeout_ms,
		.scratch = buf_on(heap),
	};
	text_format(client->name, sizeof(client->name), "%s", name);
}

void fs_client_free(struct fs_client *client)
{
	buf_free(&client->scratch);
}

size_t fs_client_data_bytes(const struct fs_client *client)
{
	return (client->endpoint->window.bytes - FS_CONTROL_BYTES) / 2;
}

static int report_fault(const struct fs_client *client, struct keel_error *err)
{
	int status = client->fault.code;

	ASSERT(status < 0);
	if (err)
		*err = client->fault;
	return status;
}

int fs_client_reject(struct fs_client *client, const char *what, struct keel_error *err)
{
	client->endpoint->ops->stop(client->endpoint);
	error_set(&client->fault, KEEL_ESERVER,
		  "%s broke the protocol, and was stopped: it sent %s", client->name, what);
	return report_fault(client, err);
}

int fs_client_exchange(struct fs_client *client, struct ipc_message *message, struct span body,
		       struct cursor *reply, struct keel_error *err)
{
	struct ipc_endpoint *endpoint = client->endpoint;
	struct ipc_window control = fs_control_area(endpoint->window);
	struct keel_error cause;
	int rc;

	if (client->fault.code)
		return report_fault(client, err);
	ipc_attach(control, message, body);
	rc = endpoint->ops->call(endpoint, message, client->timeout_ms, &cause);
	if (rc < 0) {
		client->fault = cause;
		if (rc == KEEL_ESERVER)
			IGNORE(FAIL_BECAUSE(&client->fault, rc, &cause, "%s ", client->name));
		return report_fault(client, err);
	}
	if (!ipc_fetch(control, message, &client->scratch))
		return fs_client_reject(client, "a reply outside its window", err);
	if (client->scratch.failed)
		return FAIL_MEMORY(err);
	*reply = (struct cursor){ .rest = buf_span(&client->scratch) };
	return KEEL_OK;
}

static bool is_lent(const struct fs_call *call)
{
	return call->request.op == FS_READ && !call->into;
}

/* Give the request's data a place in the window. False if there is none left. */
static bool place_data(const struct fs_client *client, struct packing *packing,
		       struct fs_call *call)
{
	struct fs_request *request = &call->request;
	size_t half = fs_client_data_bytes(client);
	size_t *used = is_lent(call) ? &packing->lent_bytes : &packing->copied_bytes;

	if (!(fs_op_info(request->op)->fields & FS_FIELD_DATA))
		return true;
	if (request->data_bytes > half - *used)
		return false;
	request->data_offset = FS_CONTROL_BYTES + (is_lent(call) ? half : 0) + *used;
	*used += (size_t)request->data_bytes;
	if (request->op != FS_READ)
		mem_copy(client->endpoint->window.ptr + request->data_offset, call->from,
			 (size_t)request->data_bytes);
	return true;
}

static int pack_one(const struct fs_client *client, struct packing *packing, struct fs_call *call,
		    struct keel_error *err)
{
	struct buf *records = &packing->records;
	size_t start = records->len;

	TRY(fs_request_check(&call->request, err));
	if (packing->count < FS_BATCH_REQUESTS && place_data(client, packing, call)) {
		buf_u8(records, (uint8_t)call->request.op);
		buf_u64(records, call->request.node);
		fs_request_encode(&call->request, records);
		if (!records->failed && records->len <= FS_CONTROL_BYTES) {
			packing->count++;
			return KEEL_OK;
		}
	}
	records->len = start;
	if (records->failed)
		return FAIL_MEMORY(err);
	return FAIL(err, KEEL_ELIMIT, "more than fits in one call to %s", client->name);
}

/* Each of these takes one result. They return what is wrong with it, or NULL. */

static const char *take_item(struct cursor *in, struct fs_call *call, struct span *payload)
{
	struct span rest = *payload = wire_span(in);
	struct fs_item item;

	if (!fs_item_next(&rest, &item) || rest.len)
		return "a malformed entry";
	call->entry = item.entry;
	return fs_item_fault(&item, &call->request);
}

static const char *take_listing(struct cursor *in, struct fs_call *call, struct span *payload)
{
	struct span rest = *payload = wire_span(in);
	struct fs_item item;
	size_t count = 0;

	call->listing.more = cursor_u8(in);
	call->listing.next = call->request.offset;
	for (; fs_item_next(&rest, &item); count++) {
		const char *fault = fs_item_fault(&item, &call->request);

		if (fault)
			return fault;
		if (item.next < call->listing.next)
			return "a listing that goes back";
		call->listing.next = item.next;
	}
	if (rest.len || (call->request.limit && count > call->request.limit))
		return "a malformed listing";
	if (call->listing.more && call->listing.next == call->request.offset)
		return "a listing that does not advance";
	return NULL;
}

static const char *take_data(struct fs_client *client, struct cursor *in, struct fs_call *call)
{
	const uint8_t *data = client->endpoint->window.ptr + call->request.data_offset;
	uint64_t bytes = cursor_u64(in);

	if (bytes > call->request.data_bytes)
		return "more data than was asked for";
	if (call->into)
		mem_copy(call->into, data, (size_t)bytes);
	else
		client->lent_bytes += (size_t)call->request.data_bytes;
	call->read.data = call->into ? call->into : data;
	call->read.bytes = (size_t)bytes;
	return NULL;
}

static const char *take_range(struct cursor *in, struct fs_call *call)
{
	uint64_t start = call->range.start = cursor_u64(in);
	uint64_t end = call->range.end = cursor_u64(in);

	if (start == end || (start >= call->request.offset && start < end && end <= INT64_MAX))
		return NULL;
	return "an invalid range";
}

static const char *take_mapping(struct cursor *in, struct fs_call *call)
{
	const struct fs_request *request = &call->request;
	struct fs_mapping *mapping = &call->mapping;

	mapping->layer = cursor_u32(in);
	mapping->node = cursor_u64(in);
	mapping->end = cursor_u64(in);
	if (mapping->layer > FS_MAX_LAYERS || mapping->end < request->offset ||
	    mapping->end > INT64_MAX ||
	    (request->limit && mapping->end - request->offset > request->limit))
		return "an invalid place";
	return NULL;
}

static const char *take_growth(struct cursor *in, struct fs_call *call)
{
	struct fs_growth *growth = &call->growth;

	growth->old_bytes = cursor_u64(in);
	growth->new_bytes = cursor_u64(in);
	growth->added_bytes = cursor_u64(in);
	growth->added_inodes = cursor_u64(in);
	growth->more = cursor_u8(in);
	if (growth->old_bytes > growth->new_bytes || growth->new_bytes > INT64_MAX ||
	    growth->new_bytes > (call->request.offset ? call->request.offset : growth->old_bytes))
		return "invalid sizes";
	return NULL;
}

static const char *take_result(struct fs_client *client, struct cursor *in, struct fs_call *call,
			       struct span *payload)
{
	switch (fs_op_info(call->request.op)->result) {
	case FS_RESULT_NONE:
		break;
	case FS_RESULT_ITEM:
		return take_item(in, call, payload);
	case FS_RESULT_LISTING:
		return take_listing(in, call, payload);
	case FS_RESULT_COUNT:
		return take_data(client, in, call);
	case FS_RESULT_RANGE:
		return take_range(in, call);
	case FS_RESULT_MAPPING:
		return take_mapping(in, call);
	case FS_RESULT_GROWTH:
		return take_growth(in, call);
	case FS_RESULT_TARGET:
		*payload = wire_span(in);
		return target_is_valid(*payload) ? NULL : "an invalid symlink target";
	case FS_RESULT_XATTRS:
		*payload = wire_span(in);
		return xattrs_are_valid(*payload) ? NULL : "invalid xattrs";
	case FS_RESULT_USAGE:
		return fs_usage_decode(in, &call->usage) ? NULL : "invalid sizes";
	case FS_RESULT_DESCRIPTION:
		return fs_description_decode(in, call->description) ? NULL : "a bad description";
	}
	return NULL;
}

static int deliver(struct fs_client *client, struct cursor *in, struct fs_call *call,
		   struct keel_error *err)
{
	struct span payload = { 0 };
	const char *fault = take_result(client, in, call, &payload);

	if (in->overrun || fault)
		return fs_client_reject(client, in->overrun ? "a malformed reply" : fault, err);
	if (call->out)
		buf_put(call->out, payload);
	return call->out && call->out->failed ? FAIL_MEMORY(err) : KEEL_OK;
}

/* CLIENT-2: success finishes some requests, and all of a group; a failure leaves one unfinished. */
static bool count_is_valid(const struct ipc_message *reply, size_t sent, enum fs_run how)
{
	if (reply->code)
		return reply->handle < sent;
	return reply->handle <= sent && reply->handle >= (how == FS_RUN_GROUP ? sent : 1);
}

static int send_packed(struct fs_client *client, const struct packing *packing,
		       struct fs_call *calls, enum fs_run how, size_t *done, struct keel_error *err)
{
	struct ipc_message message = { .code = how == FS_RUN_GROUP ? FS_GROUP : FS_BATCH,
				       .handle = packing->count };
	struct span body = buf_span(&packing->records), head;
	struct cursor reply;
	int status;

	if (packing->count == 1 && how != FS_RUN_GROUP) {
		message.code = calls->request.op;
		message.handle = calls->request.node;
		span_take(&body, RECORD_HEAD_BYTES, &head);
	}
	TRY(fs_client_exchange(client, &message, body, &reply, err));
	if (!count_is_valid(&message, packing->count, how))
		return fs_client_reject(client, "a wrong count of results", err);
	for (size_t i = 0; i < message.handle; i++, ++*done)
		TRY(deliver(client, &reply, &calls[i], err));
	if (fs_status_decode(&message, &reply, &status, err))
		return status;
	*done -= (size_t)message.handle;
	return fs_client_reject(client, "an invalid status", err);
}

/* One call, with as many of the requests as fit. One that cannot be packed starts the next call. */
static int run_some(struct fs_client *client, struct fs_call *calls, size_t count, enum fs_run how,
		    size_t *done, struct keel_error *err)
{
	struct packing packing = { .records = buf_on(client->scratch.heap),
				   .lent_bytes = client->lent_bytes };
	int rc = KEEL_OK;

	while (rc == KEEL_OK && packing.count < count)
		rc = pack_one(client, &packing, &calls[packing.count], err);
	if (rc == KEEL_OK || (packing.count && how != FS_RUN_GROUP))
		rc = send_packed(client, &packing, calls, how, done, err);
	buf_free(&packing.records);
	return rc;
}

int fs_client_run(struct fs_client *client, struct fs_call *calls, size_t count, enum fs_run how,
		  size_t *done, struct keel_error *err)
{
	client->lent_bytes = 0;
	*done = 0;
	while (*done < count && !(*done && how == FS_RUN_SOME))
		TRY(run_some(client, calls + *done, count - *done, how, done, err));
	return KEEL_OK;
}
