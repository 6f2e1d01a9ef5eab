#include "lib/core/session.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "lib/core/reply.h"
#include "lib/device/device.h"
#include "lib/queue/datapath.h"
#include "lib/session/fork.h"
#include "lib/session/program.h"
#include "proto/text.h"

#define DEVICE_VARIABLE "RDMABROKER_DEVICE"
#define PD_VARIABLE "RDMABROKER_PD"
#define DEFAULT_TIMEOUT_MS 30000
#define GOODBYE_TIMEOUT_MS 5000
#define RETRY_PAUSE_MS 20

int session_forked_error(struct error *error)
{
	return error_set(error, RBK_E_FORKED, NULL,
			 "the session was opened before this process forked");
}

struct rbk_session *session_enter(const void *handle, enum object_kind kind, struct error *error)
{
	struct rbk_session *session = object_session(handle, kind, error);

	if (!session)
		return NULL;
	if (session_is_forked(session)) {
		session_forked_error(error);
		return NULL;
	}
	pthread_mutex_lock(&session->lock);
	return session;
}

void session_leave(struct rbk_session **session)
{
	if (*session)
		pthread_mutex_unlock(&(*session)->lock);
	*session = NULL;
}

static void free_objects(struct rbk_session *session)
{
	/* Users come before what they use. */
	static const enum object_kind order[] = {
		OBJECT_LISTENER, OBJECT_REQUEST, OBJECT_WINDOW, OBJECT_MW, OBJECT_QP,
		OBJECT_CQ,	 OBJECT_POOL,	 OBJECT_REGION, OBJECT_PD,
	};

	for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
		struct object **table = &session->objects[order[i]];

		while (*table)
			(*table)->free(*table);
	}
}

static void session_free(struct rbk_session *session)
{
	/* A child that is forked meanwhile finds the session whole, or not at all. */
	pthread_mutex_lock(&session->lock);
	events_close_fds(&session->events);
	transport_close(session);
	free_objects(session);
	events_free(session);
	devices_free(session);
	object_remove(&session->object);
	pthread_mutex_unlock(&session->lock);
	fork_unwatch(session);
	munmap(session->original, base_page_size());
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
	struct rbk_session *session = calloc(1, sizeof(*session));

	if (!session) {
		error_no_memory(error);
		return NULL;
	}
	session->original = new_fork_flag(error);
	if (!session->original) {
		free(session);
		return NULL;
	}
	pthread_mutex_init(&session->lock, NULL);
	fork_watch(session);
	session->transport.socket = -1;
	session->object =
		(struct object){ .handle = session, .kind = OBJECT_SESSION, .session = session };
	if (events_init(&session->events, error) < 0 || object_add(&session->object, error) < 0) {
		session_free(session);
		return NULL;
	}
	return session;
}

static int take_welcome(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	(void)fds;
	if (reply->welcome->version != WIRE_VERSION)
		return error_limit(&call->error, RBK_E_VERSION, "version", reply->welcome->version,
				   WIRE_VERSION,
				   "the daemon speaks protocol version %u, and this library %d",
				   reply->welcome->version, WIRE_VERSION);
	call->session->transport.epoch = reply->welcome->epoch;
	return 0;
}

static int greet(struct rbk_session *session, const struct rbk_open_opts *opts, int left_ms,
		 struct error *error)
{
	struct call call = { .session = session,
			     .expect = RBK__REPLY__BODY_WELCOME,
			     .on_reply = take_welcome,
			     .extra_ms = left_ms - opts->timeout_ms };
	Rbk__Hello hello = RBK__HELLO__INIT;
	char *backends[DATAPATHS_MAX];
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (getsockopt(session->transport.socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0)
		session->daemon = peer.pid;
	hello.version = WIRE_VERSION;
	hello.resumable = true;
	datapath_offer(&hello, backends);
	hello.domain = api_text(opts->domain ? opts->domain : secure_getenv(WIRE_DOMAIN_VARIABLE));
	hello.device = api_text(opts->device);
	hello.pd_name = api_text(opts->pd_name);
	hello.program = program_identity();
	hello.require_direct = !!(opts->flags & RBK_OPEN_DIRECT);

	pthread_mutex_lock(&session->lock);
	int result = transport_call(&call, REQUEST(HELLO, hello, &hello), error);
	pthread_mutex_unlock(&session->lock);
	/* A daemon that turns the connection away says why, without reading the request. */
	if (result < 0 && session->transport.dismissed)
		*error = session->transport.cause;
	return result < 0 ? -error->errnum : 0;
}

static int read_options(struct rbk_open_opts *opts, const struct rbk_open_opts *given,
			struct error *error)
{
	if (api_read_options(opts, sizeof(*opts), given, error) < 0 ||
	    api_check_flags(opts->flags, RBK_OPEN_DIRECT | RBK_OPEN_ADMIN, error) < 0 ||
	    api_check_timeout(opts->timeout_ms, error) < 0)
		return -error->errnum;
	if (!opts->device || !*opts->device)
		opts->device = secure_getenv(DEVICE_VARIABLE);
	if (!opts->pd_name)
		opts->pd_name = secure_getenv(PD_VARIABLE);
	if (opts->pd_name && *opts->pd_name && name_check(opts->pd_name, "pd_name", error) < 0)
		return -error->errnum;
	if (!opts->timeout_ms)
		opts->timeout_ms = DEFAULT_TIMEOUT_MS;
	if (opts->domain && *opts->domain && name_check(opts->domain, "domain", error) < 0)
		return -error->errnum;
	return device_check_name(opts->device, error);
}

/* `again` tells that the daemon hung up without a reason, as one does that is being replaced. */
static int try_open(const struct rbk_open_opts *opts, int left_ms, struct rbk_session **opened,
		    bool *again, struct error *error)
{
	struct rbk_session *session = session_new(error);

	*again = false;
	if (!session)
		return -error->errnum;
	if (transport_open(&session->transport, wire_runtime_dir(opts->dir),
			   opts->flags & RBK_OPEN_ADMIN ? WIRE_CONTROL_SOCKET : WIRE_BROKER_SOCKET,
			   opts->timeout_ms, error) < 0 ||
	    greet(session, opts, left_ms, error) < 0) {
		*again = session->transport.lost && !session->transport.dismissed &&
			 session->transport.cause.code == RBK_E_SESSION_LOST;
		session_free(session);
		return -error->errnum;
	}
	*opened = session;
	return 0;
}

static int open_session(const struct rbk_open_opts *given, struct rbk_session **opened,
			struct error *error)
{
	struct rbk_open_opts opts;
	bool again;

	if (!opened)
		return api_null("session", error);
	if (read_options(&opts, given, error) < 0)
		return -error->errnum;

	uint64_t deadline = deadline_after(opts.timeout_ms);
	int result = try_open(&opts, opts.timeout_ms, opened, &again, error);
	while (again) {
		poll(NULL, 0, RETRY_PAUSE_MS);

		int left_ms = deadline_left_ms(deadline);
		if (left_ms >= 0 && left_ms < RETRY_PAUSE_MS)
			break;
		result = try_open(&opts, left_ms, opened, &again, error);
	}
	return result;
}

int rbk_open(const struct rbk_open_opts *opts, struct rbk_session **session)
{
	struct error error;

	return api_result(__func__, open_session(opts, session, &error), &error);
}

static int ping(struct rbk_session *handle, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(handle, OBJECT_SESSION, error);
	struct call call = { .session = session, .expect = RBK__REPLY__BODY_DONE };
	Rbk__Empty empty = RBK__EMPTY__INIT;

	if (!session)
		return -error->errnum;
	return transport_call(&call, REQUEST(PING, ping, &empty), error);
}

int rbk_ping(struct rbk_session *session)
{
	struct error error;

	return api_result(__func__, ping(session, &error), &error);
}

void rbk_close(struct rbk_session *session)
{
	struct call call = { .session = session, .expect = RBK__REPLY__BODY_DONE };
	Rbk__Empty empty = RBK__EMPTY__INIT;
	struct error error;
	int saved_errno = errno;

	if (!session)
		return;
	if (!object_session(session, OBJECT_SESSION, &error)) {
		api_result(__func__, -error.errnum, &error);
		return;
	}
	if (!session_is_forked(session)) {
		pthread_mutex_lock(&session->lock);
		/* Unmap first: the daemon may give the addresses out again before it answers. */
		free_objects(session);
		if (transport_submit(&call, REQUEST(GOODBYE, goodbye, &empty)) == 0)
			transport_wait(session, call_is_done, &call,
				       deadline_after(GOODBYE_TIMEOUT_MS));
		pthread_mutex_unlock(&session->lock);
	}
	session_free(session);
	errno = saved_errno;
}
