/*
 * account_ids.c - asks keel for the number of a user or group, since the jail has no /etc/passwd,
 * and remembers the answers.
 */
#include "linux/archive_server/link.h"
#include "linux/sys/runtime.h"
#include "proto/wire.h"

struct account {
	struct span question;
	bool exists;
	uint32_t id;
};

static bool has_question(const void *account, const void *question)
{
	return span_equal(((const struct account *)account)->question,
			  *(const struct span *)question);
}

static int ask(struct link *link, struct span question, uint64_t hash, const struct account **out,
	       struct keel_error *err)
{
	struct account *account;
	struct cursor answer;

	if (link->accounts.count == ARCHIVE_MAX_ACCOUNTS)
		return FAIL(err, KEEL_ELIMIT, "the ACLs name more than %d users and groups",
			    ARCHIVE_MAX_ACCOUNTS);
	answer = link_call(link, ARCHIVE_NEED_ID, question);
	*out = account = ARENA_NEW(&link->account_arena, struct account);
	if (!account)
		return FAIL_MEMORY(err);
	account->question = span_of(arena_copy(&link->account_arena, question), question.len);
	account->exists = cursor_u8(&answer);
	account->id = cursor_u32(&answer);
	if (!account->question.ptr || !table_add(&link->accounts, HOST_HEAP, hash, account))
		return FAIL_MEMORY(err);
	return KEEL_OK;
}

static int find_id(struct account_ids *ids, bool is_user, struct span name, uint32_t *out,
		   struct keel_error *err)
{
	struct link *link = CONTAINER_OF(ids, struct link, account_ids);
	uint8_t storage[5 + ARCHIVE_ACCOUNT_BYTES - 1];
	struct buf body = buf_fixed(storage, sizeof(storage));
	const struct account *account;
	struct span question;
	uint64_t hash;

	buf_u8(&body, is_user);
	wire_put_span(&body, name);
	if (body.failed)
		return FAIL_PLAIN(err, KEEL_ENOENT);
	question = buf_span(&body);
	hash = hash_bytes(0, question);
	account = table_find(&link->accounts, hash, has_question, &question);
	if (!account)
		TRY(ask(link, question, hash, &account, err));
	*out = account->id;
	return account->exists ? KEEL_OK : FAIL_PLAIN(err, KEEL_ENOENT);
}

void link_init_account_ids(struct link *link)
{
	link->account_ids.find = find_id;
	link->account_arena = arena_on(HOST_HEAP);
}
