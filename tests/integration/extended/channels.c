/* Completion channels that CQs share. */
#include <fcntl.h>
#include <pthread.h>

#include "tests/integration/extended/extended-helpers.h"
#include "tests/support/broker.h"

/* More than the relay's socket has room for. */
#define MANY_CQS 100

struct source {
	struct ibv_cq *cq;
	struct ibv_qp *qp;
};

static struct ibv_comp_channel *make_channel(struct rbk_session *session)
{
	struct ibv_comp_channel *channel;

	assert_ok(rbk_channel_create(context_of(session), &channel));
	return channel;
}

static struct source make_source(struct ibv_comp_channel *channel)
{
	struct rbk_session *session = rbk_context_session(channel->context);
	uint32_t vector = (uint32_t)(channel->refcnt % channel->context->num_comp_vectors);
	struct source source;

	assert_ok(rbk_cq_create(session, 16,
				RBK_OPTS(rbk_cq_opts, .channel = channel, .vector = vector),
				&source.cq));
	source.qp = make_failed_qp(session, source.cq);
	return source;
}

static void raise_event(const struct source *source)
{
	assert_int_equal(ibv_req_notify_cq(source->cq, 0), 0);
	complete_one(source->qp, 1);
	poll_next(source->cq);
}

static struct ibv_cq *take_event(struct ibv_comp_channel *channel)
{
	struct ibv_cq *cq;

	assert_true(is_readable(channel->fd, WAIT_LIMIT_MS));
	assert_ok(rbk_channel_next(channel, &cq));
	assert_ok(rbk_cq_ack(cq));
	return cq;
}

static void destroy_source(const struct source *source)
{
	assert_ok(rbk_qp_destroy(source->qp));
	assert_ok(rbk_cq_destroy(source->cq));
}

TEST(name_the_cq_of_each_event_and_none_that_is_gone)
{
	struct ibv_comp_channel *channel = make_channel(open_session());
	struct source sources[] = { make_source(channel), make_source(channel) };
	struct ibv_cq *cq;

	for (int i = 0; i < 4; i++) {
		raise_event(&sources[i % 2]);
		assert_ptr_equal(take_event(channel), sources[i % 2].cq);
	}
	raise_event(&sources[0]);
	assert_true(is_readable(channel->fd, WAIT_LIMIT_MS));
	destroy_source(&sources[0]);
	assert_false(is_readable(channel->fd, 0));
	assert_sys(fcntl(channel->fd, F_SETFL, O_NONBLOCK));
	assert_refused(rbk_channel_next(channel, &cq), EAGAIN, RBK_E_NOT_READY);

	/* This one's event is behind another. */
	sources[0] = make_source(channel);
	raise_event(&sources[1]);
	assert_true(is_readable(channel->fd, WAIT_LIMIT_MS));
	raise_event(&sources[0]);
	destroy_source(&sources[0]);
	assert_ptr_equal(take_event(channel), sources[1].cq);
	assert_false(is_readable(channel->fd, 0));

	raise_event(&sources[1]);
	assert_true(is_readable(channel->fd, WAIT_LIMIT_MS));
	assert_refused(rbk_channel_destroy(channel), EBUSY, RBK_E_IN_USE);
	destroy_source(&sources[1]);
	assert_false(is_readable(channel->fd, 0));
	assert_ok(rbk_channel_destroy(channel));
}

TEST(lose_no_event_that_is_read_late, NEEDS_LOCAL)
{
	struct ibv_comp_channel *channel = make_channel(open_session());
	struct source sources[MANY_CQS];

	for (int i = 0; i < MANY_CQS; i++) {
		sources[i] = make_source(channel);
		raise_event(&sources[i]);
	}
	/* Its event has found no room. */
	destroy_source(&sources[MANY_CQS - 2]);
	for (int i = 0; i < MANY_CQS; i++)
		if (i != MANY_CQS - 2)
			assert_ptr_equal(take_event(channel), sources[i].cq);
	assert_false(is_readable(channel->fd, 0));
}

struct waiter {
	struct ibv_comp_channel *channel;
	pthread_t thread;
	_Atomic pid_t tid;
	int result;
};

static _Atomic int signals_handled;

static void count_signal(int signal)
{
	signals_handled++;
}

static void *wait_on_channel(void *argument)
{
	struct waiter *waiter = argument;
	struct ibv_cq *cq;

	waiter->tid = gettid();
	waiter->result = rbk_channel_next(waiter->channel, &cq);
	return NULL;
}

/* Gives how a wait ends that gets a signal, and then an event. */
static int wait_through_signal(const struct source *source, int flags)
{
	struct waiter waiter = { .channel = source->cq->channel };

	assert_sys(sigaction(SIGUSR1,
			     &(struct sigaction){ .sa_handler = count_signal, .sa_flags = flags },
			     NULL));
	assert_int_equal(pthread_create(&waiter.thread, NULL, wait_on_channel, &waiter), 0);
	wait_until(thread_is_asleep(waiter.tid));
	signals_handled = 0;
	pthread_kill(waiter.thread, SIGUSR1);
	wait_until(signals_handled);
	raise_event(source);
	pthread_join(waiter.thread, NULL);
	return waiter.result;
}

TEST(wait_through_a_signal_only_with_sa_restart)
{
#ifdef __SANITIZE_THREAD__
	test_not_applicable("TSan holds a signal back until a restarted read returns");
#endif
	struct source source = make_source(make_channel(open_session()));

	assert_int_equal(wait_through_signal(&source, SA_RESTART), 0);
	assert_int_equal(wait_through_signal(&source, 0), -EINTR);
}

TEST(keep_a_cq_until_its_events_are_acknowledged, NEEDS_LOCAL)
{
	struct ibv_comp_channel *channel = make_channel(open_session(.timeout_ms = 1500));
	struct source source = make_source(channel);
	struct ibv_cq *cq;

	assert_refused(rbk_cq_ack(source.cq), EAGAIN, RBK_E_NOT_READY);
	raise_event(&source);
	assert_ok(rbk_channel_next(channel, &cq));
	assert_ok(rbk_qp_destroy(source.qp));
	assert_refused(rbk_cq_destroy(cq), EBUSY, RBK_E_IN_USE, "acknowledged");
	/* That of libibverbs. */
	ibv_ack_cq_events(cq, 1);
	assert_ok(rbk_cq_destroy(cq));
}

TEST(are_counted_listed_and_checked, NEEDS_LOCAL)
{
	daemon_use(start_daemon(.config = "[default]\nmax-channels = 1\n"));

	struct rbk_session *session = open_session();
	struct ibv_comp_channel *channel = make_channel(session), *second;
	struct source source = make_source(channel);
	struct ibv_cq *cq;
	struct ibv_wc wc;
	int fd;

	assert_refused(rbk_channel_create(channel->context, &second), EDQUOT, RBK_E_QUOTA,
		       "max-channels");
	json_object *listed = json_parse(run_ok("rdmabrokerctl", "channels", "--json")->out);
	assert_int_equal(json_count(listed, "channels"), 1);
	assert_int_equal(json_number(json_item(listed, "channels", 0), "cqs"), 1);

	assert_refused(rbk_cq_create(session, 1, RBK_OPTS(rbk_cq_opts, .vector = 1), &cq), EINVAL,
		       RBK_E_DEVICE_LIMIT, "vector");
	assert_refused(
		rbk_cq_create(open_session(), 1, RBK_OPTS(rbk_cq_opts, .channel = channel), &cq),
		EINVAL, RBK_E_BAD_HANDLE);
	assert_refused(rbk_cq_fd(source.cq, &fd), EINVAL, RBK_E_INVALID_ARGUMENT, "channel");
	assert_refused(rbk_cq_wait(source.cq, 1, &wc), EINVAL, RBK_E_INVALID_ARGUMENT, "channel");
	destroy_source(&source);
	assert_ok(rbk_channel_destroy(channel));
	make_channel(session);
}

TEST(outlast_a_crash_on_the_direct_path, NEEDS_DIRECT)
{
	struct broker *broker = start_broker();
	struct rbk_session *session = open_session();
	struct ibv_comp_channel *channel = make_channel(session);
	struct source before = make_source(channel);

	await_keeper(broker->daemon);
	broker_restart(broker, SIGKILL);
	expect_event(session, RBK_EVENT_RESTARTED);

	struct source after = make_source(channel);
	raise_event(&before);
	assert_ptr_equal(take_event(channel), before.cq);
	raise_event(&after);
	assert_ptr_equal(take_event(channel), after.cq);

	json_object *listed = json_parse(run_ok("rdmabrokerctl", "channels", "--json")->out);
	assert_int_equal(json_number(json_item(listed, "channels", 0), "cqs"), 2);
}

TEST(wake_each_cq_once_when_the_relay_ends, NEEDS_LOCAL)
{
	struct broker *broker = start_broker();
	struct rbk_session *session = open_session();
	struct ibv_comp_channel *channel = make_channel(session);
	struct source sources[] = { make_source(channel), make_source(channel) };
	struct ibv_qp *waiting = make_qp(session, .send_cq = sources[0].cq, .recv_depth = 1);
	struct ibv_cq *cq;

	complete_one(waiting, 7);
	await_keeper(broker->daemon);
	broker_restart(broker, SIGKILL);
	assert_ptr_equal(take_event(channel), sources[0].cq);
	assert_int_equal(poll_next(sources[0].cq).wr_id, 7);
	assert_ptr_equal(take_event(channel), sources[1].cq);
	assert_refused(rbk_channel_next(channel, &cq), ERESTART, RBK_E_RESTARTED);
	assert_ok(rbk_qp_destroy(waiting));
	destroy_source(&sources[0]);
	destroy_source(&sources[1]);
	assert_ok(rbk_channel_destroy(channel));
}
