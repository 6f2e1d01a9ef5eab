/* Opening and closing a session. */
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "lib/core/wait.h"
#include "lib/extended/context.h"
#include "lib/queue/datapath.h"
#include "lib/session/control.h"
#include "lib/session/fork.h"
#include "lib/session/program.h"
#include "lib/session/types.h"
#include "proto/text.h"

#define DEVICE_VARIABLE "RDMABROKER_DEVICE"
#define PD_VARIABLE "RDMABROKER_PD"
#define DEFAULT_TIMEOUT_MS 30000
#define GOODBYE_TIMEOUT_MS 5000
#define RETRY_PAUSE_MS 20

static void session_free(struct rbk_session *session)
{
	/* A child that is forked meanwhile finds the session whole, or not at all. */
	pthread_mutex_lock(&session->lock);
	/* These go first, since a child of fork() shares them with its parent. */
	close_fd(&session->events.main.epoll_fd);
	close_fd(&session->events.main.queued_fd);
	close_fd(&session->events.async.epoll_fd);
	close_fd(&session->events.async.queued_fd);
	transport_close(session);
	objects_free_all(session);
	events_drop(session, &session->events.main.list);
	events_drop(session, &session->events.async.list);
	free(session->events.last);
	devices_free(session);
	object_remove(&session->object);
	pthread_mutex_unlock(&session->lock);
	fork_unwatch(session);
	munmap(session->unforked, base_page_size());
	free(session);
}

static bool *new_fork_flag(struct error *error)
{
	bool *flag = mmap(NULL, base_page_size(), PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (flag == MAP_FAILED) {
		error_system(error, errno, "map a page");
		return NULL;
	}
	if (madvise(flag, base_page_size(), MADV_WIPEONFORK) < 0) {
		error_system(error, errno, "mark a page to be wiped on fork");
		munmap(flag, base_page_size());
		return NULL;
	}
	*flag = true;
	return flag;
}

static struct rbk_session *session_new(struct error *error)
{
	struct rbk_session *session = object_new(
		NULL, &session_type,
		sizeof(*session) + (object_type_count + 1) * sizeof(*session->tables), error);

	if (!session)
		return NULL;
	session->unforked = new_fork_flag(error);
	if (!session->unforked) {
		free(session);
		return NULL;
	}
	session->object.session = session;
	session->transport.socket = -1;
	session->events.main = (struct event_queue){ .epoll_fd = -1, .queued_fd = -1 };
	session->events.async = session->events.main;
	session->on_event = session_take_event;
	session->verbs_ops = &datapath_common_ops;
	session->extended_slots = &extended_slots;
	session->open_datapath = datapath_open;
	for (size_t i = 0; i < object_type_count; i++)
		session->tables[i].type = object_types[i];
	pthread_mutex_init(&session->lock, NULL);
	fork_watch(session);
	session->events.last = event_make(
		EVENT(SESSION_LOST, .async = ASYNC(IBV_EVENT_DEVICE_FATAL, port_num, 0)));
	if (session->events.last && object_add(&session->object, error) == 0)
		return session;
	error_no_memory(error);
	session_free(session);
	return NULL;
}

static int take_welcome(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	struct control *control = call->session->control;

	if (reply->welcome->version != WIRE_VERSION)
		return error_limit(&call->error, RBK_E_VERSION, "version", reply->welcome->version,
				   WIRE_VERSION,
				   "the daemon speaks protocol version %u, and this library %d",
				   reply->welcome->version, WIRE_VERSION);
	call->session->transport.epoch = reply->welcome->epoch;
	if (control) {
		control->id = reply->welcome->session;
		copy_string(control->domain, sizeof(control->domain), reply->welcome->domain);
	}
	return 0;
}

static int say_hello(struct rbk_session *session, const struct rbk_open_opts *opts, int left_ms,
		     struct error *error)
{
	struct call *call = CALL(session, WELCOME, .on_reply = take_welcome,
				 .extra_ms = left_ms - opts->timeout_ms);
	Rbk__Hello hello = RBK__HELLO__INIT;
	char *backends[DATAPATHS_MAX];
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (getsockopt(session->transport.socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0)
		session->daemon = peer.pid;
	hello.version = WIRE_VERSION;
	hello.resumable = !session->control;
	if (!session->control)
		datapath_offer(&hello, backends);
	hello.domain = api_text(opts->domain ? opts->domain : secure_getenv(WIRE_DOMAIN_VARIABLE));
	hello.device = api_text(opts->device);
	hello.pd_name = api_text(opts->pd_name);
	hello.program = program_identity();
	hello.require_direct = !!(opts->flags & RBK_OPEN_DIRECT);

	pthread_mutex_lock(&session->lock);
	int result = call_run(call, REQUEST(HELLO, hello, &hello), error);
	pthread_mutex_unlock(&session->lock);
	/* A daemon that turns the connection away says why, without reading the request. */
	if (result < 0 && session->transport.state == TRANSPORT_CLOSED_BY_DAEMON)
		*error = session->transport.cause;
	return result < 0 ? -error->errnum : 0;
}

static int read_options(struct rbk_open_opts *opts, const struct rbk_open_opts *given,
			struct error *error)
{
	if (api_read_options(opts, sizeof(*opts), given, error) < 0 ||
	    api_check_flags(opts->flags, RBK_OPEN_DIRECT | RBK_OPEN_ADMIN, error) < 0 ||
	    api_check_timeout(opts->timeout_ms, error) < 0)
		return error_result(error);
	if (!opts->device || !*opts->device)
		opts->device = secure_getenv(DEVICE_VARIABLE);
	if (!opts->pd_name)
		opts->pd_name = secure_getenv(PD_VARIABLE);
	if (opts->pd_name && *opts->pd_name && name_check(opts->pd_name, "pd_name", error) < 0)
		return error_result(error);
	if (!opts->timeout_ms)
		opts->timeout_ms = DEFAULT_TIMEOUT_MS;
	if (opts->domain && *opts->domain && name_check(opts->domain, "domain", error) < 0)
		return error_result(error);
	return device_check_name(opts->device, error);
}

static const char *socket_for(const struct rbk_open_opts *opts, const struct control *control)
{
	if (control && control->is_monitor)
		return WIRE_MONITOR_SOCKET;
	return opts->flags & RBK_OPEN_ADMIN ? WIRE_CONTROL_SOCKET : WIRE_BROKER_SOCKET;
}

static int try_open(const struct rbk_open_opts *opts, struct control *control, int left_ms,
		    struct rbk_session **opened, bool *again, struct error *error)
{
	struct rbk_session *session = session_new(error);

	*again = false;
	if (!session)
		return error_result(error);
	session->control = control;
	if (transport_open(&session->transport, wire_runtime_dir(opts->dir),
			   socket_for(opts, control), opts->timeout_ms, error) < 0 ||
	    say_hello(session, opts, left_ms, error) < 0) {
		*again = transport_was_cut(&session->transport);
		session_free(session);
		return error_result(error);
	}
	*opened = session;
	return 0;
}

static int open_session(const struct rbk_open_opts *given, struct control *control,
			struct rbk_session **session)
{
	struct rbk_open_opts opts;
	struct error error;
	bool again;

	if (api_require(session, "session", &error) < 0 || read_options(&opts, given, &error) < 0)
		return api_fail("rbk_open", &error);
	/* A device in the environment must not keep anyone from looking at the daemon. */
	if (control)
		opts.device = given->device;

	uint64_t deadline = deadline_after(opts.timeout_ms);
	int result = try_open(&opts, control, opts.timeout_ms, session, &again, &error);
	while (again) {
		poll(NULL, 0, RETRY_PAUSE_MS);

		int left_ms = deadline_left_ms(deadline);
		if (left_ms >= 0 && left_ms < RETRY_PAUSE_MS)
			break;
		result = try_open(&opts, control, left_ms, session, &again, &error);
	}
	return api_result("rbk_open", result, &error);
}

int rbk_open(const struct rbk_open_opts *opts, struct rbk_session **session)
{
	cancel_hold();

	int result = open_session(opts, NULL, session);
	cancel_release();
	return result;
}

int control_open(struct control *control, const struct rbk_open_opts *opts)
{
	int result = open_session(opts, control, &control->session);

	if (!opts->domain)
		*control->domain = '\0';
	return result;
}

int control_open_monitor(struct control *control, const struct rbk_open_opts *opts)
{
	control->is_monitor = true;

	int result = control_open(control, opts);
	control->is_monitor = result == 0;
	return result;
}

int rbk_ping(struct rbk_session *session)
{
	struct error error;
	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);

	if (!entered || call_run(CALL(session, DONE), REQUEST(PING, ping, EMPTY), &error) < 0)
		return api_fail(__func__, &error);
	return 0;
}

void rbk_close(struct rbk_session *session)
{
	struct call *call = CALL(session, DONE);
	int saved_errno = errno;

	if (!session || !object_is_live(__func__, session, &session_type))
		return;
	cancel_hold();
	if (*session->unforked) {
		pthread_mutex_lock(&session->lock);
		/* Unmap first: the daemon may give the addresses out again before it answers. */
		objects_free_all(session);
		if (call_submit(call, REQUEST(GOODBYE, goodbye, EMPTY)) == 0)
			wait_for(session, call_is_done, call, deadline_after(GOODBYE_TIMEOUT_MS));
		pthread_mutex_unlock(&session->lock);
	}
	session_free(session);
	cancel_release();
	errno = saved_errno;
}
