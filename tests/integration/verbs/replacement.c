/*
 * The replacement libibverbs. The tests' own support needs the real one, so they load it beside
 * that, and call it through V().
 */
#include <dlfcn.h>
#include <libgen.h>
#include <signal.h>

#include "tests/integration/client/tool-helpers.h"
#include "tests/support/broker.h"
#include "tests/support/memory.h"

#define V(name) ((__typeof__(&(name)))find(#name))

static void *find(const char *name)
{
	static void *library;
	Dl_info beside;

	if (!library) {
		assert_true(dladdr(rbk_last_error()->name, &beside));
		library = dlopen(format("%s/rdmabroker/libibverbs.so.1",
					dirname(format("%s", beside.dli_fname))),
				 RTLD_LAZY);
	}
	if (!library)
		fail_test("%s", dlerror());

	void *call = dlsym(library, name);
	assert_non_null(call);
	return call;
}

struct objects {
	struct ibv_context *context;
	struct rbk_session *session;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
};

static struct ibv_context *open_device(void)
{
	struct ibv_device **list = V(ibv_get_device_list)(NULL);

	assert_non_null(list);
	assert_non_null(list[0]);

	struct ibv_context *context = V(ibv_open_device)(list[0]);
	assert_non_null(context);
	assert_ptr_equal(context->device, list[0]);
	V(ibv_free_device_list)(list);
	return context;
}

static struct ibv_qp *create_qp(const struct objects *made)
{
	return V(ibv_create_qp)(made->pd, &(struct ibv_qp_init_attr){ .send_cq = made->cq,
								      .recv_cq = made->cq,
								      .cap = { 4, 4, 1, 1, 0 },
								      .qp_type = IBV_QPT_RC });
}

static struct objects make_objects(struct ibv_context *context)
{
	struct objects made = { .context = context, .session = rbk_context_session(context) };

	assert_non_null(made.pd = V(ibv_alloc_pd)(context));
	assert_non_null(made.cq = V(ibv_create_cq)(context, 8, NULL, NULL, 0));
	assert_non_null(made.qp = create_qp(&made));
	return made;
}

static enum ibv_qp_state state_of(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	assert_int_equal(V(ibv_query_qp)(qp, &attr, IBV_QP_STATE, &init), 0);
	return attr.qp_state;
}

static void revoke_qp(struct ibv_qp *qp)
{
	tool_ok("revoke", decimal(qp_info(qp).id));
	assert_true(is_readable(qp->context->async_fd, WAIT_LIMIT_MS));
}

static struct ibv_async_event expect_async(struct ibv_context *context, enum ibv_event_type type)
{
	struct ibv_async_event event;

	assert_int_equal(V(ibv_get_async_event)(context, &event), 0);
	assert_int_equal(event.event_type, type);
	return event;
}

static void assert_no_async(struct ibv_context *context)
{
	assert_sys(fcntl(context->async_fd, F_SETFL, O_NONBLOCK));
	assert_int_equal(V(ibv_get_async_event)(context, &(struct ibv_async_event){ 0 }), -1);
	assert_int_equal(errno, EAGAIN);
	assert_false(is_readable(context->async_fd, 0));
}

/* The test ends by checking that the daemon holds nothing, so closing must end the objects. */
TEST(mixes_with_rbk_calls_on_its_objects)
{
	struct objects made = make_objects(open_device());
	struct rbk_listener *listener = make_listener(made.session);
	struct end client = make_end(open_session(), NULL);
	struct ibv_mr *mr = make_region(made.session, END_BYTES, ACCESS_ALL, .pd = made.pd);
	struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT,
				    .port_num = 1,
				    .qp_access_flags = REMOTE_READ_WRITE | IBV_ACCESS_MW_BIND };

	assert_string_equal(made.context->device->name, device_info(client.session).name);
	assert_int_equal(state_of(made.qp), IBV_QPS_RESET);
	assert_int_equal(V(ibv_modify_qp)(made.qp, &init,
					  IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
						  IBV_QP_ACCESS_FLAGS),
			 0);

	/* The thread behind async_fd must leave the request alone, although it sees it first. */
	int events;
	assert_ok(rbk_event_fd(made.session, &events));
	assert_ok(rbk_connect_async(client.qp, rbk_listener_address(listener), NULL, NULL));
	assert_true(is_readable(events, WAIT_LIMIT_MS));
	tool_ok("--version");
	assert_ok(rbk_accept_async(next_request(listener), made.qp, NULL, NULL));
	expect_event(client.session, RBK_EVENT_CONNECTED);
	expect_event(made.session, RBK_EVENT_CONNECTED);

	struct rbk_descriptor remote = describe(mr);
	fill_pattern(mr->addr, 8, 1);
	assert_int_equal(attempt(IBV_WR_RDMA_READ, &client, &remote), IBV_WC_SUCCESS);
	assert_pattern(client.bytes, 8, 1);
	assert_int_equal(V(ibv_destroy_cq)(made.cq), EBUSY);
	assert_ok(rbk_qp_destroy(made.qp));
	assert_int_equal(V(ibv_dereg_mr)(mr), 0);
	assert_int_equal(V(ibv_close_device)(made.context), 0);
}

TEST(works_on_the_objects_of_a_programs_own_session)
{
	struct end end = make_end(open_session(), NULL);
	struct ibv_context *context = end.qp->context;
	struct ibv_device_attr device;
	union ibv_gid gid;

	assert_int_equal(V(ibv_query_device)(context, &device), 0);
	assert_true(device.max_qp > 0);
	assert_int_equal(V(ibv_get_device_guid)(context->device), device.node_guid);
	assert_int_equal(V(ibv_query_gid)(context, 1, 0, &gid), 0);
	assert_int_equal(V(ibv_query_gid)(context, 9, 0, &gid), -1);
	assert_int_equal(V(ibv_modify_qp)(end.qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
					  IBV_QP_STATE),
			 0);
	assert_int_equal(state_of(end.qp), IBV_QPS_ERR);
	assert_int_equal(V(ibv_destroy_qp)(end.qp), 0);
	assert_int_equal(V(ibv_dereg_mr)(end.mr), 0);
	assert_int_equal(V(ibv_dealloc_pd)(V(ibv_alloc_pd)(context)), 0);
	assert_int_equal(V(ibv_get_async_event)(context, &(struct ibv_async_event){ 0 }), -1);
	assert_int_equal(V(ibv_close_device)(context), -1);
	assert_ok(rbk_ping(end.session));
}

static void *destroy_qp(void *qp)
{
	assert_int_equal(V(ibv_destroy_qp)(qp), 0);
	return NULL;
}

TEST(destroys_a_qp_only_once_its_event_is_acknowledged, NEEDS_LOCAL)
{
	struct objects made = make_objects(open_device());
	pthread_t thread;

	revoke_qp(made.qp);

	struct ibv_async_event event = expect_async(made.context, IBV_EVENT_QP_FATAL);
	assert_ptr_equal(event.element.qp, made.qp);
	assert_int_equal(pthread_create(&thread, NULL, destroy_qp, made.qp), 0);
	/* A process takes longer to start than that thread would need. */
	tool_ok("status");
	assert_int_equal(pthread_tryjoin_np(thread, NULL), EBUSY);
	V(ibv_ack_async_event)(&event);
	assert_int_equal(pthread_join(thread, NULL), 0);
	assert_int_equal(V(ibv_close_device)(made.context), 0);
}

TEST(drops_the_events_of_what_either_interface_destroys, NEEDS_LOCAL)
{
	struct objects made = make_objects(open_device());

	revoke_qp(made.qp);
	assert_int_equal(V(ibv_destroy_qp)(made.qp), 0);
	assert_false(is_readable(made.context->async_fd, 0));

	made.qp = create_qp(&made);
	revoke_qp(made.qp);
	assert_ok(rbk_qp_destroy(made.qp));
	assert_no_async(made.context);
	assert_int_equal(V(ibv_close_device)(made.context), 0);
}

/* Programs that use an SRQ wait for this event before they destroy a QP. */
TEST(reports_the_last_wqe_of_a_qp_with_an_srq, NEEDS_LOCAL)
{
	struct objects made = make_objects(open_device());
	struct ibv_srq *srq =
		V(ibv_create_srq)(made.pd, &(struct ibv_srq_init_attr){ .attr = { 4, 1, 0 } });
	struct ibv_qp *qp = make_qp(made.session, .pd = made.pd, .srq = srq);
	struct ibv_qp_attr failed = { .qp_state = IBV_QPS_ERR };

	assert_int_equal(V(ibv_modify_qp)(qp, &failed, IBV_QP_STATE), 0);

	struct ibv_async_event event = expect_async(made.context, IBV_EVENT_QP_LAST_WQE_REACHED);
	assert_ptr_equal(event.element.qp, qp);
	V(ibv_ack_async_event)(&event);
	assert_no_async(made.context);
	assert_int_equal(V(ibv_destroy_srq)(srq), EBUSY);
	assert_int_equal(V(ibv_destroy_qp)(qp), 0);
	assert_int_equal(V(ibv_destroy_srq)(srq), 0);
	assert_int_equal(V(ibv_close_device)(made.context), 0);
}

static void write_to_dmabuf(const struct objects *made)
{
	const uint64_t iova = 0x7000000, page = base_page_size();
	uint8_t *bytes;
	int fd = make_udmabuf(2 * page, &bytes);
	struct ibv_mr *mr = V(ibv_reg_dmabuf_mr)(made->pd, page, page, iova, fd, ACCESS_ALL);
	struct end client = make_end(open_session(), NULL);
	struct end server = make_end(made->session,
				     RBK_OPTS(rbk_qp_opts, .pd = made->pd, .access = REMOTE_ALL));

	assert_non_null(mr);
	connect_ends(&client, &server);
	fill_pattern(client.bytes, 8, 1);

	struct rbk_descriptor remote = { .address = iova, .length = page, .rkey = mr->rkey };
	assert_int_equal(attempt(IBV_WR_RDMA_WRITE, &client, &remote), IBV_WC_SUCCESS);
	assert_pattern(bytes + page, 8, 1);
	assert_int_equal(V(ibv_dereg_mr)(mr), 0);
}

TEST(registers_a_dmabuf_if_the_device_can)
{
	struct objects made = make_objects(open_device());

	/* NCCL, UCX and libfabric probe in this way. */
	assert_null(V(ibv_reg_dmabuf_mr)(made.pd, 0, 0, 0, -1, 0));
	assert_int_equal(errno, device_traits()->takes_dmabufs ? EBADF : EOPNOTSUPP);
	if (can_register_udmabuf())
		write_to_dmabuf(&made);
	assert_int_equal(V(ibv_close_device)(made.context), 0);
}

/* Long enough for a poller on the relay to look whether the daemon is still there. */
#define IDLE_POLLING_MS 150

static void *work_with_a_cancel_pending(void *argument)
{
	struct pair *pair = argument;
	struct ibv_cq *cq = pair->a.qp->send_cq;
	struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED };
	struct ibv_send_wr *bad;

	pthread_cancel(pthread_self());
	V(ibv_free_device_list)(V(ibv_get_device_list)(NULL));
	state_of(pair->a.qp);
	for (uint64_t end = monotonic_ms() + IDLE_POLLING_MS; monotonic_ms() < end;)
		ibv_poll_cq(cq, 1, &(struct ibv_wc){ 0 });
	ibv_post_send(pair->a.qp, &wr, &bad);
	return pair;
}

/* Programs cancel their pollers and event threads, and rdma-core's calls have no such points. */
TEST(lets_no_thread_be_cancelled_in_the_middle_of_a_call, NEEDS_LOCAL)
{
	struct pair pair = make_pair(NULL);
	pthread_t thread;
	void *result;

	find("ibv_query_qp");
	assert_int_equal(pthread_create(&thread, NULL, work_with_a_cancel_pending, &pair), 0);
	assert_int_equal(pthread_join(thread, &result), 0);
	assert_ptr_equal(result, &pair);
	expect_success(pair.a.qp->send_cq);
}

TEST(reports_a_restart_and_a_lost_session, NEEDS_LOCAL)
{
	struct broker *broker = start_broker();
	struct objects made = make_objects(open_device());

	broker_restart(broker, SIGUSR2);
	for (unsigned seen = 0; seen != (1 << IBV_EVENT_QP_FATAL | 1 << IBV_EVENT_CQ_ERR);) {
		struct ibv_async_event event;

		assert_int_equal(V(ibv_get_async_event)(made.context, &event), 0);
		seen |= 1U << event.event_type;
		V(ibv_ack_async_event)(&event);
	}
	assert_int_equal(V(ibv_destroy_qp)(made.qp), 0);
	assert_int_equal(V(ibv_destroy_cq)(made.cq), 0);
	make_objects(made.context);

	broker_end(broker, SIGTERM);
	expect_async(made.context, IBV_EVENT_DEVICE_FATAL);
	assert_null(V(ibv_alloc_pd)(made.context));
	assert_int_equal(errno, EIO);
	assert_int_equal(V(ibv_close_device)(made.context), 0);
}

static void use_inherited(void *argument)
{
	struct objects *parents = argument;
	struct objects own = make_objects(parents->context);

	assert_int_equal(state_of(own.qp), IBV_QPS_RESET);
	assert_int_equal(V(ibv_destroy_qp)(parents->qp), EPERM);
	assert_int_equal(V(ibv_close_device)(parents->context), 0);
}

/* TSan allows no thread in the child of a process that has several. */
TEST(gives_a_child_of_fork_a_session_of_its_own, NEEDS_LOCAL | NEEDS_ONCE)
{
	struct objects made = make_objects(open_device());

	run_as(0, use_inherited, &made);
	assert_int_equal(state_of(made.qp), IBV_QPS_RESET);
	revoke_qp(made.qp);
	expect_async(made.context, IBV_EVENT_QP_FATAL);
	assert_int_equal(V(ibv_close_device)(made.context), 0);
}

static void be_refused(void *unused)
{
	struct objects made = make_objects(open_device());
	struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT,
				    .port_num = 1,
				    .qp_access_flags = IBV_ACCESS_REMOTE_WRITE };
	struct ibv_send_wr *bad;

	(void)unused;
	assert_null(create_qp(&made));
	assert_int_equal(errno, ENOMEM);
	assert_int_equal(V(ibv_modify_qp)(made.qp, &init,
					  IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
						  IBV_QP_ACCESS_FLAGS),
			 EACCES);
	assert_null(ibv_alloc_mw(made.pd, IBV_MW_TYPE_1));
	assert_int_equal(errno, ENOMEM);
	assert_int_equal(ibv_post_send(made.qp, &(struct ibv_send_wr){ 0 }, &bad), EINVAL);
	assert_int_equal(V(ibv_query_ece)(made.qp, NULL), EOPNOTSUPP);
	errno = 0;
	assert_null(V(ibv_import_pd)(made.context, 1));
	assert_int_equal(errno, EOPNOTSUPP);
	errno = 0;
	assert_null(ibv_open_xrcd(made.context, NULL));
	assert_int_equal(errno, EOPNOTSUPP);
	assert_int_equal(V(ibv_close_device)(made.context), 0);
}

TEST(refuses_with_an_errno_and_says_why_if_asked, NEEDS_LOCAL)
{
	use_own_daemon(.config = "[default]\nmax-qps = 1\nmax-windows = 0\n"
				 "allow-access = local-write, mw-bind\n");
	assert_string_equal(run_as(0, be_refused, NULL)->err, "");
	assert_contains(tool_ok("errors")->out, "max-qps", "allow-access");

	assert_sys(setenv("RDMABROKER_LOG", "1", 1));
	assert_contains(run_as(0, be_refused, NULL)->err, "ibv_create_qp: ", "max-qps",
			"ibv_alloc_mw: ", "ibv_post_send: ", "ibv_import_pd is not supported",
			"ibv_open_xrcd is not supported");
}

TEST(converts_rates_as_rdma_core_does, NEEDS_LOCAL | NEEDS_ONCE)
{
	for (enum ibv_rate rate = 0; rate <= IBV_RATE_600_GBPS; rate++) {
		int mbps = ibv_rate_to_mbps(rate), multiple = ibv_rate_to_mult(rate);

		assert_int_equal(V(ibv_rate_to_mbps)(rate), mbps);
		assert_int_equal(V(ibv_rate_to_mult)(rate), multiple);
		assert_int_equal(V(mbps_to_ibv_rate)(mbps), mbps_to_ibv_rate(mbps));
		assert_int_equal(V(mult_to_ibv_rate)(multiple), mult_to_ibv_rate(multiple));
	}
}
