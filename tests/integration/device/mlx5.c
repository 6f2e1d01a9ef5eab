/* What is particular to the direct path on mlx5. */
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "tests/integration/client/tool-helpers.h"
#include "tests/integration/device/mlx5-helpers.h"
#include "tests/integration/queue/qp-helpers.h"
#include "tests/support/broker.h"
#include "tests/support/faulty.h"

static void assert_empty(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	assert_int_equal(ibv_poll_cq(cq, 1, &wc), 0);
}

static struct ibv_wc spin_for_completion(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	wait_until(ibv_poll_cq(cq, 1, &wc) == 1);
	return wc;
}

static void move_data_without_the_kernel(void *argument)
{
	struct pair pair = make_pair(NULL);
	struct ibv_send_wr *send = make_request(IBV_WR_SEND, &pair.a, 8, NULL), *bad_send;
	struct ibv_sge sge = sge_at(&pair.b, 0, 8);
	struct ibv_recv_wr recv = { .sg_list = &sge, .num_sge = 1 }, *bad_recv;
	bool *moved = argument;
	struct ibv_wc wc[2];

	assert_lacks(run_ok("ls", "-l", format("/proc/%d/fd/", getpid()))->out, "/dev/infiniband");
	fill_pattern(pair.a.bytes, 8, 3);
	/* From here on, any system call but read, write and exit is fatal. */
	assert_sys(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));

	bool posted = !ibv_req_notify_cq(pair.b.qp->recv_cq, 0) &&
		      !ibv_post_recv(pair.b.qp, &recv, &bad_recv) &&
		      !ibv_post_send(pair.a.qp, send, &bad_send);
	while (posted && !ibv_poll_cq(pair.a.qp->send_cq, 1, &wc[0]))
		;
	while (posted && !ibv_poll_cq(pair.b.qp->recv_cq, 1, &wc[1]))
		;
	*moved = posted && !wc[0].status && !wc[1].status && !memcmp(pair.a.bytes, pair.b.bytes, 8);
	syscall(SYS_exit, 0);
}

TEST(a_client_keeps_no_context_and_makes_no_system_call, NEEDS_DIRECT)
{
	bool *moved = allocate_shared(sizeof(*moved));

	require_driver("mlx5");
	assert_status(run_with(.function = move_data_without_the_kernel, .argument = moved), 0);
	assert_true(*moved);
}

/* The kernel would give a new QP the record of one whose address the daemon had used again. */
TEST(each_qp_has_its_own_doorbell_record, NEEDS_DIRECT)
{
	struct pair pairs[4];

	require_driver("mlx5");
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		pairs[i] = make_pair(NULL);
	for (size_t i = ARRAY_SIZE(pairs); i-- > 0;)
		assert_data_moves_both_ways(&pairs[i]);
}

TEST(a_reset_or_destroyed_qp_leaves_no_completion_and_takes_no_other, NEEDS_DIRECT)
{
	require_driver("mlx5");

	struct rbk_session *session = open_session();
	struct ibv_cq *cq = make_cq(session, 64);
	struct end ends[3];

	for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
		ends[i] = make_end(session, RBK_OPTS(rbk_qp_opts, .send_cq = cq));
		post_receive(&ends[i], i, 0, 8);
		assert_ok(rbk_disconnect(ends[i].qp));
		wait_until(completions_written(cq) == i + 1);
	}
	assert_ok(rbk_qp_modify(ends[0].qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET },
				IBV_QP_STATE, NULL));
	assert_ok(rbk_qp_destroy(ends[1].qp));
	assert_int_equal(expect_completion(cq, IBV_WC_WR_FLUSH_ERR).wr_id, 2);
	assert_empty(cq);
}

static void flush_receives(const struct end *end, size_t count, size_t already_written)
{
	for (size_t i = 0; i < count; i++)
		post_receive(end, already_written + i, 0, 8);
	assert_ok(rbk_disconnect(end->qp));
	wait_until(completions_written(end->qp->recv_cq) == already_written + count);
}

TEST(dropped_completions_give_their_room_back, NEEDS_DIRECT)
{
	require_driver("mlx5");

	struct rbk_session *session = open_session();
	const struct rbk_qp_opts *opts = RBK_OPTS(rbk_qp_opts, .send_cq = make_cq(session, 15));
	struct end staying = make_end(session, opts);

	flush_receives(&staying, 3, 0);
	/* Several passes over the ring, with no poll. */
	for (int i = 0; i < 7; i++) {
		struct end passing = make_end(session, opts);

		flush_receives(&passing, 11, 3);
		if (i % 2)
			assert_ok(rbk_qp_destroy(passing.qp));
		else
			assert_ok(rbk_qp_modify(passing.qp,
						&(struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET },
						IBV_QP_STATE, NULL));
	}
	for (uint64_t id = 0; id < 3; id++)
		assert_int_equal(expect_completion(opts->send_cq, IBV_WC_WR_FLUSH_ERR).wr_id, id);
	assert_empty(opts->send_cq);
}

/* As another thread would, this polls between the daemon's reply and the library's clean-up. */
TEST(a_destroy_that_the_client_asked_for_flushes_nothing, NEEDS_DIRECT)
{
	require_driver("mlx5");

	struct pair pair = make_pair(NULL);
	const struct transport *transport = &pair.a.session->transport;
	struct raw raw = { .fd = transport->socket, .last_id = UINT32_MAX };
	Rbk__Request *destroy =
		REQUEST(DESTROY_QP, destroy_qp, TARGET(qp_of(pair.a.qp)->object.id));

	post_receive(&pair.a, 1, 0, 8);
	destroy->epoch = transport->epoch;
	assert_reply(raw_call(&raw, destroy), DONE);
	assert_empty(pair.a.qp->recv_cq);
}

TEST(a_send_slot_is_free_once_a_later_completion_is_polled, NEEDS_DIRECT)
{
	require_driver("mlx5");

	struct pair pair = make_pair(RBK_OPTS(rbk_qp_opts, .access = REMOTE_ALL, .send_depth = 4));
	struct ibv_send_wr *write = make_request(IBV_WR_RDMA_WRITE, &pair.a, 8, &pair.b.region),
			   *bad;

	for (int round = 0; round < 10; round++) {
		for (int i = 1; i <= 4; i++) {
			write->send_flags = i == 4 ? IBV_SEND_SIGNALED : 0;
			post(&pair.a, write);
		}
		wait_until(completions_written(pair.a.qp->send_cq) == 1);
		assert_int_equal(ibv_post_send(pair.a.qp, write, &bad), ENOMEM);
		assert_contains(rbk_last_error()->message, "full", "poll");
		expect_success(pair.a.qp->send_cq);
	}
}

TEST(the_deepest_queue_depends_on_its_largest_request, NEEDS_DIRECT)
{
	require_driver("mlx5");

	struct rbk_session *session = open_session();
	struct rbk_device_info device = device_info(session);
	struct rbk_qp_opts *opts =
		RBK_OPTS(rbk_qp_opts, .access = REMOTE_ALL, .send_depth = device.max_queue_depth,
			 .max_inline = device.max_inline);
	struct ibv_qp *qp;

	assert_refused(rbk_qp_create(session, opts, &qp), EINVAL, RBK_E_DEVICE_LIMIT, "inline");
	opts->send_depth = (uint32_t)rbk_last_error()->limit;

	struct pair pair = make_pair(opts);
	struct ibv_send_wr *write =
		make_request(IBV_WR_RDMA_WRITE, &pair.a, device.max_inline, &pair.b.region);
	for (uint32_t i = 1; i <= opts->send_depth; i++) {
		fill_pattern(pair.a.bytes, device.max_inline, i);
		write->send_flags =
			IBV_SEND_INLINE | (i == opts->send_depth ? IBV_SEND_SIGNALED : 0);
		post(&pair.a, write);
	}
	expect_success(pair.a.qp->send_cq);
	assert_pattern(pair.b.bytes, device.max_inline, opts->send_depth);
}

TEST(a_memory_window_of_over_2_gib_is_refused, NEEDS_DIRECT)
{
	require_driver("mlx5");

	struct pair pair = make_pair(NULL);
	struct ibv_mr *mr = make_region(pair.a.session, 4096, ACCESS_ALL | IBV_ACCESS_MW_BIND);
	struct ibv_mw *mw = ibv_alloc_mw(mr->pd, IBV_MW_TYPE_1);
	struct ibv_mw_bind bind = { .bind_info = { mr, (uintptr_t)mr->addr, 4 * GIB + 8,
						   IBV_ACCESS_REMOTE_READ } };

	assert_int_equal(ibv_bind_mw(pair.a.qp, mw, &bind), EINVAL);
	assert_contains(rbk_last_error()->message, "2 GiB", "rbk_window_create");
}

/* An adapter ignores a request for an event whose sequence number is behind. */
TEST(events_keep_coming_whichever_call_reads_them, NEEDS_DIRECT)
{
	require_driver("mlx5");

	struct pair pair = make_pair(NULL);
	struct ibv_cq *cq = pair.a.qp->send_cq;
	struct ibv_send_wr *write = make_request(IBV_WR_RDMA_WRITE, &pair.a, 8, &pair.b.region);
	int fd;

	assert_ok(rbk_cq_fd(cq, &fd));
	for (int i = 0; i < 10; i++) {
		assert_int_equal(ibv_req_notify_cq(cq, 0), 0);
		post(&pair.a, write);
		assert_true(is_readable(fd, WAIT_LIMIT_MS));
		spin_for_completion(cq);
		if (i % 3)
			assert_ok(rbk_cq_ack(cq));
		else
			assert_int_equal(rbk_cq_wait(cq, 20, &(struct ibv_wc){ 0 }), -ETIMEDOUT);
	}
}

TEST(a_restarted_daemon_makes_queues_on_the_same_doorbells, NEEDS_DIRECT)
{
	require_driver("mlx5");

	struct broker *broker = start_broker();
	struct pair old = make_pair(NULL);

	broker_restart(broker, SIGKILL);
	expect_event(old.a.session, RBK_EVENT_RESTARTED);

	struct pair fresh = { make_end(old.a.session, NULL), make_end(open_session(), NULL) };
	connect_ends(&fresh.a, &fresh.b);
	assert_data_moves_both_ways(&fresh);
	assert_data_moves_both_ways(&old);
}

TEST(rings_past_the_memlock_limit_are_refused_by_its_name, NEEDS_DIRECT | NEEDS_GUEST)
{
	require_driver("mlx5");
	daemon_use(start_daemon(.launch = { .uid = OTHER_UID,
					    .limits = { LIMIT(RLIMIT_MEMLOCK, MIB) } }));

	struct ibv_cq *cq;
	assert_refused(rbk_cq_create(open_session(), 30000, NULL, &cq), EPERM, RBK_E_MEMLOCK,
		       "memlock");
}

static const char *backend_for(Rbk__Hello *hello)
{
	struct raw *raw = raw_connect(NULL, WIRE_BROKER_SOCKET);

	hello->version = WIRE_VERSION;
	assert_reply(raw_call(raw, REQUEST(HELLO, hello, hello)), WELCOME);
	return assert_reply(raw_call(raw, REQUEST(OPEN_DEVICE, open_device,
						  MESSAGE(OpenDevice, open_device))),
			    DEVICE)
		->device->backend;
}

TEST(a_client_that_lacks_the_driver_gets_the_relay, NEEDS_DIRECT)
{
	require_driver("mlx5");
	daemon_use(start_daemon(.datapath = "auto"));
	assert_string_equal(backend_for(MESSAGE(Hello, hello, .resumable = true)), "relay");
	assert_string_equal(backend_for(MESSAGE(Hello, hello, .n_backends = 2,
						.backends = (char *[]){ "rxe", "relay" })),
			    "relay");
	assert_string_equal(backend_for(MESSAGE(Hello, hello, .n_backends = 1,
						.backends = (char *[]){ "mlx5" })),
			    "mlx5");
}

/* The adapter writes no completion, and this client reads no event. */
TEST(a_client_that_only_polls_is_flushed_when_the_device_goes, NEEDS_DIRECT | NEEDS_GUEST)
{
	require_model();

	struct pair pair = make_pair(NULL);
	struct ibv_send_wr *send = make_request(IBV_WR_SEND, &pair.a, 8, NULL);

	post_receive(&pair.a, 1, 0, 8);
	send->wr_id = 2;
	send->num_sge = 0;
	post(&pair.a, send);
	run_ok("rmmod", "mlx5_model");
	run_ok("insmod", "/run/mlx5_model.ko", "netdev=net0");

	struct ibv_wc first = spin_for_completion(pair.a.qp->send_cq);
	struct ibv_wc second = spin_for_completion(pair.a.qp->send_cq);
	assert_int_equal(first.status, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(second.status, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(first.wr_id * second.wr_id, 2);
	send->wr_id = 3;
	post(&pair.a, send);
	assert_int_equal(spin_for_completion(pair.a.qp->send_cq).wr_id, 3);
	assert_empty(pair.a.qp->send_cq);
	expect_event(pair.a.session, RBK_EVENT_DEVICE_REMOVED);
	wait_until(daemon_status(shared_daemon())->n_devices == 1);
}

static void *ask_for_state(void *qp)
{
	assert_int_equal(qp_info(qp).state, IBV_QPS_RTS);
	return NULL;
}

/* It is a firmware command, on the relay too. */
TEST(a_slow_query_of_a_qp_stalls_nobody, NEEDS_VERBS)
{
	require_driver("mlx5");
	setenv("RBK_FAULT_GATE", scratch_path("gate"), 1);

	struct daemon *daemon = use_faulty_daemon("qp-queries-wait");
	struct pair pair = connect_pair(NULL);
	struct process *listing = start("rdmabrokerctl", "qps");
	pthread_t asker;

	process_await_output(daemon->process, "a query is held");
	assert_int_equal(pthread_create(&asker, NULL, ask_for_state, pair.a.qp), 0);

	struct pair other = connect_pair(NULL);
	assert_data_moves(&other);
	assert_false(process_has_ended(listing));
	scratch_file("gate", "", 0);
	assert_int_equal(pthread_join(asker, NULL), 0);
	assert_contains(assert_status(listing, 0)->out, "RTS");
}

static void register_much(void *unused)
{
	(void)unused;
	make_region(open_session(), 8 * MIB, ACCESS_ALL);
}

TEST(a_domain_whose_workers_are_all_busy_can_be_listed, NEEDS_VERBS)
{
	require_driver("mlx5");
	setenv("RBK_FAULT_GATE", scratch_path("gate"), 1);

	struct daemon *daemon = use_faulty_daemon("large-registrations-wait");
	struct process *busy[8];

	make_pair(NULL);
	for (size_t i = 0; i < ARRAY_SIZE(busy); i++)
		busy[i] = start_with(.function = register_much);
	wait_until(count_of(daemon_log(daemon), "a registration is held") == ARRAY_SIZE(busy));
	assert_contains(run_ok("rdmabrokerctl", "qps")->out, "RTS");
	scratch_file("gate", "", 0);
	for (size_t i = 0; i < ARRAY_SIZE(busy); i++)
		assert_status(busy[i], 0);
}
