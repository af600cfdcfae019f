/* messages.c - IPC and shared memory between a parent and its children. */
#include "scenario.h"

enum { ADD, DIE, DELAY, TOUCH_REGION, WRITE_REGION, LEAVE };

struct pair {
	sys_handle endpoint, region, lent;
	uint64_t child;
};

static void serve(void)
{
	struct ipc_message message;
	struct ipc_window region;
	uint64_t rights;

	OK(sys_map(granted("region"), &region, &error));
	for (;;) {
		OK(sys_receive(granted("port"), IPC_FOREVER, &message, &rights, &error));
		if (message.code == LEAVE)
			break;
		if (message.code == DIE)
			panic("as asked");
		if (message.code == DELAY)
			sys_yield(message.handle);
		if (message.code == WRITE_REGION)
			*(volatile uint8_t *)region.ptr = 1;
		sys_reply((struct ipc_message){ message.code,
						message.handle + message.offset + message.bytes,
						rights,
						message.code == TOUCH_REGION ? *region.ptr : 0 },
			  NULL);
		EXPECT(sys_reply(message, &error), KEEL_EBADF);
	}
	EXPECT(sys_reply(message, &error), KEEL_EBADF);
}

static struct pair start_server(void)
{
	struct pair pair;

	OK(SYS(SYS_NEW_ENDPOINT, &pair.endpoint, &error, granted("system")));
	OK(SYS(SYS_NEW_REGION, &pair.region, &error, granted("system"), PAGE));
	OK(sys_derive(pair.region, RIGHT_READ, &pair.lent, &error));
	pair.child = start_child("/messages.flat", "serve",
				 (struct sys_grant[]){ { pair.endpoint, RIGHT_SERVE, "port" },
						       { pair.lent, RIGHT_READ, "region" } },
				 2);
	return pair;
}

static int order(const struct pair *pair, uint64_t code)
{
	return sys_call(pair->endpoint, &(struct ipc_message){ .code = code }, IPC_FOREVER, &error);
}

static void calls(void)
{
	struct ipc_message message = { ADD, 1, 20, (uint64_t)3 << 60 };
	struct pair pair = start_server();
	sys_handle narrow;

	OK(sys_derive(pair.endpoint, RIGHT_READ, &narrow, &error));
	OK(sys_call(narrow, &message, IPC_FOREVER, &error));
	CHECK(message.handle == 21 + ((uint64_t)3 << 60) && message.offset == RIGHT_READ);
	EXPECT(SYS(SYS_STOP_SERVER, NULL, &error, narrow), KEEL_EACCES);
	EXPECT(sys_receive(narrow, 0, &message, NULL, &error), KEEL_EACCES);
	OK(sys_send(narrow, (struct ipc_message){ .code = LEAVE }, IPC_FOREVER, &error));
	OK(sys_wait(pair.child, IPC_FOREVER, &error));
	EXPECT(order(&pair, ADD), KEEL_ESERVER);
	EXPECT(sys_receive(pair.endpoint, 1, &message, NULL, &error), KEEL_EBUSY);
}

static void late_reply(void)
{
	struct ipc_message slow = { DELAY, 300, 0, 0 }, next = { ADD, 7, 0, 0 };
	struct pair pair = start_server();

	OK(order(&pair, ADD));
	EXPECT(sys_call(pair.endpoint, &slow, 20, &error), KEEL_EBUSY);
	OK(sys_call(pair.endpoint, &next, IPC_FOREVER, &error));
	CHECK(next.code == ADD && next.handle == 7);
	OK(SYS(SYS_STOP_SERVER, NULL, &error, pair.endpoint));
	expect_exit_reason(pair.child, "was stopped");
}

static void dead_server(void)
{
	struct pair pair = start_server();

	EXPECT(order(&pair, DIE), KEEL_ESERVER);
	CHECK(str_compare(error.message, "failed: as asked") == 0);
	expect_exit_reason(pair.child, "failed: as asked");
}

static void regions(void)
{
	struct ipc_message message = { .code = TOUCH_REGION };
	struct pair pair = start_server();
	struct ipc_window region;

	OK(sys_map(pair.region, &region, &error));
	*region.ptr = 99;
	OK(sys_call(pair.endpoint, &message, IPC_FOREVER, &error));
	CHECK(message.bytes == 99);
	OK(sys_revoke(pair.lent, &error));
	EXPECT(order(&pair, TOUCH_REGION), KEEL_ESERVER);
	expect_exit_reason(pair.child, "faulted: page fault");
	CHECK(*region.ptr == 99);

	pair = start_server();
	EXPECT(order(&pair, WRITE_REGION), KEEL_ESERVER);
	expect_exit_reason(pair.child, "faulted: page fault");
}

static void revoked_port(void)
{
	struct pair pair = start_server();

	OK(order(&pair, ADD));
	OK(sys_revoke(pair.endpoint, &error));
	expect_exit_reason(pair.child, "failed: line");
	EXPECT(order(&pair, ADD), KEEL_EACCES);
}

/* A machine with little memory has not enough for these, unless each gives all of it back. */
static void churn(void)
{
	for (int i = 0; i < 100; i++) {
		struct pair pair = start_server();

		sys_drop(&pair.region);
		OK(SYS(SYS_NEW_REGION, &pair.region, &error, granted("system"), 512 << 10));
		OK(order(&pair, ADD));
		OK(sys_kill(granted("system"), pair.child, SIGNAL_KILL, &error));
		expect_exit_reason(pair.child, "was killed");
		sys_drop(&pair.endpoint);
		sys_drop(&pair.region);
		sys_drop(&pair.lent);
	}
}

const struct scenario scenarios[] = {
	{ "serve", serve },	      { "calls", calls },
	{ "late-reply", late_reply }, { "dead-server", dead_server },
	{ "regions", regions },	      { "revoked-port", revoked_port },
	{ "churn", churn },	      { 0 },
};
