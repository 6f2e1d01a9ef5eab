#include "tests/integration/restart/kills-load.h"

#include "tests/integration/service/systemd-helpers.h"
#include "tests/support/support.h"

#define BYTES 4096
#define KEPT_SEED 1000
#define REST_US 10000

struct client {
	struct load *load;
	struct rbk_session *session;
	unsigned phase; /* when the round began */
	struct ibv_mr *source;
	struct ibv_mr *sink;
	struct rbk_window *window; /* on the sink */
	struct rbk_listener *listener;
	struct ibv_qp *lasting[2]; /* connected throughout, on the direct path */
	struct rbk_descriptor kept;
	unsigned kept_seed;
};

static bool is_disturbed(const struct client *client)
{
	return client->phase % 2 || *client->load->phase != client->phase;
}

static void assert_retryable(const struct client *client, const struct rbk_error *error)
{
	if (!error->retry || !is_disturbed(client))
		fail_test("%s failed (%s), %s: %s", error->operation, error->name,
			  error->retry ? "with no kill" : "and not as retryable", error->message);
}

static bool succeeds(const struct client *client, int result)
{
	if (result < 0)
		assert_retryable(client, rbk_last_error());
	return result == 0;
}

#define persist(client, call) wait_until(succeeds(client, call))

/* Only a restart under the relay may cut it short. */
static void transfer(const struct client *client, struct ibv_qp *qp,
		     const struct rbk_descriptor *to, const void *target, unsigned seed)
{
	void *bytes = client->source->addr;
	struct ibv_wc wc;

	fill_pattern(bytes, BYTES, seed);

	int result = rbk_post_write(qp, 0, client->source, bytes, BYTES, to, 0);
	if (result == 0)
		result = rbk_cq_wait(qp->send_cq, WAIT_LIMIT_MS, &wc);
	if ((result || wc.status) && result != -ETIMEDOUT && client->load->relayed &&
	    is_disturbed(client))
		return;
	assert_ok(result);
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
	assert_memory_equal(target, bytes, BYTES);
}

static void transfer_by_window(const struct client *client, struct ibv_qp *qp,
			       const struct rbk_window *window, const void *target, unsigned seed)
{
	struct rbk_descriptor descriptor;

	assert_ok(rbk_window_describe(window, &descriptor));
	transfer(client, qp, &descriptor, target, seed);
}

/* Gives how many ends it has connected, or -1 if the attempt is over. */
static int follow_event(const struct client *client, const struct rbk_event *event,
			struct ibv_qp *qps[2], bool *accepted)
{
	switch (event->type) {
	case RBK_EVENT_CONNECT_REQUEST:
		if (*accepted) {
			succeeds(client, rbk_reject(event->request, NULL, 0));
			return -1;
		}
		*accepted = true;
		return succeeds(client, rbk_accept_async(event->request, qps[1], NULL, NULL)) ? 0
											      : -1;
	case RBK_EVENT_CONNECTED:
		return 1;
	case RBK_EVENT_CONNECT_FAILED:
		assert_retryable(client, event->error);
		return -1;
	case RBK_EVENT_DISCONNECTED:
		assert_true(event->qp == qps[0] || event->qp == qps[1]);
		assert_true(is_disturbed(client));
		return -1;
	case RBK_EVENT_CQ_ERROR:
	case RBK_EVENT_REGION_REKEYED:
	case RBK_EVENT_WINDOW_REKEYED:
		assert_true(client->load->relayed);
		return 0;
	case RBK_EVENT_RESTARTED:
		return 0;
	default:
		fail_test("an event of type %d: %s", event->type,
			  event->error ? event->error->message : "");
	}
}

static bool connect_qps(const struct client *client, const struct rbk_listener *listener,
			struct ibv_qp *qps[2])
{
	bool accepted = false;

	if (!succeeds(client,
		      rbk_connect_async(qps[0], rbk_listener_address(listener), NULL, NULL)))
		return false;
	for (int connected = 0, step; connected < 2; connected += step) {
		struct rbk_event *event;

		assert_ok(rbk_event_next(client->session, WAIT_LIMIT_MS, &event));
		step = follow_event(client, event, qps, &accepted);
		rbk_event_free(event);
		if (step < 0)
			return false;
	}
	return true;
}

static void use_connection(const struct client *client, const struct rbk_window *window,
			   const void *target, unsigned seed)
{
	struct rbk_qp_opts opts =
		RBK_INIT(rbk_qp_opts, .access = REMOTE_ALL, .send_depth = 4, .recv_depth = 4);
	struct rbk_listener *listener;
	struct ibv_qp *qps[2] = { NULL };

	persist(client, rbk_listen(client->session, "127.0.0.1:0", NULL, &listener));
	persist(client, rbk_cq_create(client->session, 16, NULL, &opts.send_cq));
	if (succeeds(client, rbk_qp_create(client->session, &opts, &qps[0])) &&
	    succeeds(client, rbk_qp_create(client->session, &opts, &qps[1])) &&
	    connect_qps(client, listener, qps)) {
		transfer_by_window(client, qps[0], window, target, seed);
		transfer_by_window(client, qps[1], client->window, client->sink->addr, seed + 1);
	}
	for (size_t i = 0; i < ARRAY_SIZE(qps); i++)
		if (qps[i])
			assert_ok(rbk_qp_destroy(qps[i]));
	assert_ok(rbk_cq_destroy(opts.send_cq));
	assert_ok(rbk_listener_destroy(listener));
}

static struct ibv_mr *open_or_create(const struct client *client, const char *name, bool is_new)
{
	struct ibv_mr *mr;

	persist(client,
		rbk_region_open_or_create(client->session, name, BYTES, ACCESS_ALL, NULL, &mr));
	assert_int_equal(!!(region_info(mr).flags & RBK_REGION_CREATED), is_new);
	return mr;
}

/* Between rounds nobody holds it, so only the daemon and the keeper have it. */
static void rewrite_kept_region(struct client *client)
{
	struct ibv_mr *mr = open_or_create(client, "kept", false);

	assert_int_equal(describe(mr).address, client->kept.address);
	assert_pattern(mr->addr, BYTES, client->kept_seed++);
	if (client->load->relayed) {
		fill_pattern(mr->addr, BYTES, client->kept_seed);
	} else {
		assert_int_equal(mr->rkey, client->kept.rkey);
		transfer(client, client->lasting[0], &client->kept, mr->addr, client->kept_seed);
	}
	assert_ok(rbk_region_release(mr));
}

static void delete_region(const struct client *client, const char *name)
{
	persist(client, rbk_region_delete(client->session, name));
}

static void do_round(struct client *client)
{
	struct rbk_window *window;

	client->phase = *client->load->phase;
	rewrite_kept_region(client);

	struct ibv_mr *mr = open_or_create(client, "passing", true);

	assert_true(is_zero(mr->addr, BYTES));
	persist(client, rbk_window_create(mr, 0, BYTES, IBV_ACCESS_REMOTE_WRITE, NULL, &window));
	use_connection(client, window, mr->addr, 2 * client->load->rounds);
	assert_ok(rbk_window_revoke(window));
	assert_ok(rbk_region_release(mr));
	delete_region(client, "passing");
}

static void set_up(struct client *client)
{
	struct ibv_mr *kept = open_or_create(client, "kept", true);

	fill_pattern(kept->addr, BYTES, client->kept_seed);
	client->kept = describe(kept);
	assert_ok(rbk_region_release(kept));
	client->source = make_region(client->session, BYTES, ACCESS_ALL);
	client->sink = make_region(client->session, BYTES, ACCESS_ALL);
	assert_ok(rbk_window_create(client->sink, 0, BYTES, IBV_ACCESS_REMOTE_WRITE, NULL,
				    &client->window));
	/* While it is bound to the device, each daemon's librdmacm has a context and a PD there. */
	assert_ok(rbk_listen(client->session, format("%s:0", device_info(client->session).address),
			     NULL, &client->listener));
	if (client->load->relayed)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(client->lasting); i++)
		client->lasting[i] = make_qp(client->session, .access = REMOTE_ALL);
	assert_true(connect_qps(client, client->listener, client->lasting));
}

void load_run(void *argument)
{
	struct load *load = argument;
	struct client client = { .load = load, .kept_seed = KEPT_SEED * load->uid };

	if (test_offers() & NEEDS_SYSTEMD)
		become_member(load->uid);
	else
		become_user(load->uid);
	client.session = open_session();
	assert_int_equal(device_info(client.session).datapath,
			 load->relayed ? RBK_DATAPATH_RELAY : RBK_DATAPATH_DIRECT);
	set_up(&client);
	while (!load->finish) {
		load->resting = load->rounds >= load->round_limit;
		if (load->resting) {
			usleep(REST_US);
		} else {
			do_round(&client);
			load->rounds++;
		}
	}
	client.phase = *load->phase;
	rewrite_kept_region(&client);
	delete_region(&client, "kept");
}
