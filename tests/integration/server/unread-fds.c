/* The kernel counts fds that a client has not read against the daemon, so its domain pays. */
#include <sys/socket.h>

#include "tests/support/support.h"

#define REQUESTS 60

static uint64_t fds_in_use(const struct daemon *daemon)
{
	const Rbk__Status *status = daemon_status(daemon);

	for (size_t i = 0; i < status->n_usage; i++)
		if (strcmp(status->usage[i]->key, "max-fds") == 0)
			return status->usage[i]->used;
	fail_test("the status has no max-fds");
}

static struct raw *ask_without_reading(const struct daemon *daemon)
{
	struct raw *raw = raw_open(daemon->dir, WIRE_BROKER_SOCKET);
	Rbk__CreateRegion *create = MESSAGE(CreateRegion, create_region, .length = 4096);
	uint64_t hold =
		assert_reply(raw_call(raw, REQUEST(CREATE_REGION, create_region, create)), REGION)
			->region->hold;

	for (int i = 0; i < REQUESTS; i++)
		raw_send(raw, REQUEST(GET_REGION_FD, get_region_fd, TARGET(hold)), NULL);
	return raw;
}

TEST(past_the_quota_a_request_is_refused_and_the_session_goes_on, NEEDS_ONCE)
{
	struct daemon *daemon = start_daemon(.config = "[default]\nmax-fds = 30\n");
	struct raw *raw = ask_without_reading(daemon);
	int refused = 0;

	wait_until(daemon_status(daemon)->n_refusals > 0);
	for (int i = 0; i < REQUESTS; i++) {
		Rbk__Reply *reply = raw_receive(raw);

		if (reply->body_case == RBK__REPLY__BODY_ERROR && ++refused)
			assert_error_reply(reply, RBK_E_FD_LIMIT, "max-fds");
	}
	assert_in_range(refused, 1, REQUESTS - 1);
	assert_reply(
		raw_call(raw, REQUEST(OPEN_DEVICE, open_device, MESSAGE(OpenDevice, open_device))),
		DEVICE);
}

TEST(they_are_paid_for_after_the_session_until_the_client_closes, NEEDS_ONCE)
{
	struct daemon *daemon = start_daemon();
	struct raw *raw = ask_without_reading(daemon);

	assert_sys(shutdown(raw->fd, SHUT_WR));
	wait_until(daemon_status(daemon)->sessions == 0);
	assert_true(fds_in_use(daemon) >= REQUESTS);
	raw_close(raw);
	wait_until(fds_in_use(daemon) == 0);
}

TEST(those_that_were_read_cost_nothing_after_a_goodbye, NEEDS_ONCE)
{
	struct daemon *daemon = start_daemon();
	struct raw *raw = raw_open(daemon->dir, WIRE_BROKER_SOCKET);
	Rbk__CreateRegion *create = MESSAGE(CreateRegion, create_region, .length = 4096);

	assert_reply(raw_call(raw, REQUEST(CREATE_REGION, create_region, create)), REGION);
	raw_send(raw, REQUEST(GOODBYE, goodbye, EMPTY), NULL);
	wait_until(daemon_status(daemon)->sessions == 0);
	wait_until(fds_in_use(daemon) == 0);
}

TEST(a_request_that_was_under_way_is_not_answered_after_closing, NEEDS_ONCE)
{
	struct raw *raw = raw_open(NULL, WIRE_BROKER_SOCKET);
	Rbk__CreateRegion *create = MESSAGE(CreateRegion, create_region, .length = 64 * MIB);
	Rbk__Reply *reply;

	raw_send(raw, REQUEST(CREATE_REGION, create_region, create), NULL);
	raw_send_bytes(raw, "\xff", 1, NULL);
	do
		reply = raw_receive(raw);
	while (reply->body_case != RBK__REPLY__BODY_EVENT ||
	       reply->event->kind != RBK__EVENT__KIND__CLOSING);
	/* A client stops reading here, and a further packet would be charged as unread fds. */
	assert_null(raw_receive(raw));
}

TEST(an_open_that_is_refused_for_them_does_not_keep_the_region, NEEDS_ONCE)
{
	struct daemon *daemon = start_daemon(.config = "[default]\nmax-fds = 30\n");
	struct raw *owner = raw_open(daemon->dir, WIRE_BROKER_SOCKET);
	Rbk__CreateRegion *create =
		MESSAGE(CreateRegion, create_region, .length = 4096, .name = "passing");

	assert_reply(raw_call(owner, REQUEST(CREATE_REGION, create_region, create)), REGION);

	struct raw *raw = ask_without_reading(daemon);
	create->keep = create->reopen = true;
	raw_send(raw, REQUEST(CREATE_REGION, create_region, create), NULL);
	assert_sys(shutdown(raw->fd, SHUT_WR));
	wait_until(daemon_status(daemon)->sessions == 1);
	raw_close(owner);
	wait_until(daemon_status(daemon)->regions == 0);
}
