/* Clients connect to each other by address, and read the block that the other displays. */
#include "tests/soak/soak.h"

void visits_open(struct client *client)
{
	client->display = make_region(client->session, BLOCK_BYTES, ACCESS_ALL);
	block_fill(client->display->addr, BLOCK_BYTES, describe(client->display).generation);
}

static void admit(struct client *client, struct rbk_request *request)
{
	struct ibv_qp *qp = make_qp(client->session, .access = IBV_ACCESS_REMOTE_READ);
	struct rbk_descriptor display = describe(client->display);
	uint8_t packed[RBK_DESCRIPTOR_SIZE];

	assert_ok(rbk_descriptor_pack(&display, packed));
	assert_ok(rbk_accept_async(request, qp,
				   RBK_OPTS(rbk_connect_opts, .private_data = packed,
					    .private_data_length = sizeof(packed)),
				   NULL));
}

/* Gives an event that is about `own`, a QP or a listener, or about an id. It deals with any other.
 */
static struct rbk_event *serve_one(struct client *client, int timeout_ms, const void *own)
{
	struct rbk_event *event;
	int result = rbk_event_next(client->session, timeout_ms, &event);

	if (result == -ETIMEDOUT)
		return NULL;
	assert_ok(result);
	if (own && (event->qp == own || event->listener == own || event->cm_id))
		return event;
	if (event->type == RBK_EVENT_CONNECT_REQUEST)
		admit(client, event->request);
	else if (event->type == RBK_EVENT_DISCONNECTED || event->type == RBK_EVENT_CONNECT_FAILED)
		assert_ok(rbk_qp_destroy(event->qp));
	else if (event->type != RBK_EVENT_CONNECTED)
		fail_test("event %d: %s", event->type, event->error ? event->error->message : "");
	rbk_event_free(event);
	return NULL;
}

void visits_serve(struct client *client, unsigned duration_ms)
{
	for (uint64_t now, end = monotonic_ms() + duration_ms; (now = monotonic_ms()) < end;)
		serve_one(client, (int)(end - now), NULL);
}

struct rbk_event *visits_await_own(struct client *client, const struct rbk_listener *own)
{
	struct rbk_event *event;

	while (!(event = serve_one(client, -1, own)))
		continue;
	return event;
}

/* NULL, or why it failed. */
static const char *read_display(struct client *client, struct ibv_qp *qp, unsigned port,
				struct ibv_mr *copy)
{
	struct rbk_descriptor display;
	struct rbk_event *event;
	struct ibv_wc wc;

	assert_ok(rbk_connect_async(qp, format("127.0.0.1:%u", port),
				    RBK_OPTS(rbk_connect_opts, .timeout_ms = 2 * WAIT_LIMIT_MS,
					     .ack_timeout = SLOW_ACK_TIMEOUT),
				    NULL));
	/* Two clients may be visiting each other. */
	while (!(event = serve_one(client, -1, qp)))
		continue;

	const char *refusal = event->error ? format("%s", event->error->message) : NULL;
	if (!refusal)
		assert_ok(rbk_descriptor_unpack(event->private_data->bytes,
						event->private_data->length, &display));
	rbk_event_free(event);
	if (refusal)
		return refusal;
	assert_ok(rbk_post_read(qp, 0, copy, copy->addr, BLOCK_BYTES, &display, 0));
	assert_ok(rbk_cq_wait(qp->send_cq, WAIT_LIMIT_MS, &wc));
	if (wc.status != IBV_WC_SUCCESS)
		return ibv_wc_status_str(wc.status);
	block_check(client->crowd, copy->addr, BLOCK_BYTES, display.generation);
	return NULL;
}

bool job_visit(struct client *client)
{
	struct seat *host = &client->crowd->seats[random_below(client->crowd->size)];
	unsigned departures = host->departures, port = host->port;

	if (!port)
		return false;

	struct ibv_mr *copy = make_region(client->session, BLOCK_BYTES, IBV_ACCESS_LOCAL_WRITE);
	struct ibv_qp *qp = make_qp(client->session);
	const char *failure = read_display(client, qp, port, copy);
	if (failure && host->departures == departures && !client->crowd->dispersing)
		fail_test("a visit to a client that is still there failed: %s", failure);
	assert_ok(rbk_qp_destroy(qp));
	assert_ok(rbk_region_release(copy));
	return !failure;
}
