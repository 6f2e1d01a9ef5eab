/* serve: accepts peers and hands each a descriptor. The device does the rest. */
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>

#include "client/cli/arguments.h"
#include "client/cli/report.h"
#include "client/output/json-output.h"
#include "client/query/session.h"
#include "client/transfer/file-message.h"
#include "client/transfer/file-server.h"
#include "client/transfer/gate.h"
#include "proto/access.h"
#include "proto/text.h"

/* The daemon's timers run on a coarser clock than ours. */
#define CLOCK_SLACK_MS 100
#define PUT_TIMEOUT_MS 30000

struct window_request {
	bool wanted;
	uint64_t offset;
	uint64_t length;
	uint32_t access;
	uint64_t lifetime_ms;
};

/* What is served through one device, which has keys of its own. */
struct outlet {
	char device[RBK_DEVICE_NAME_SIZE];
	struct ibv_pd *pd;	  /* has the peers' QPs, and nothing but what is served */
	struct ibv_pd *region_pd; /* the same, unless that is a window */
	struct ibv_mr *mr;
	struct rbk_window *part; /* NULL if all of the region is served */
	struct ibv_cq *cq;	 /* of the peers that only read and write, so always empty */
};

struct server {
	struct window_request window;
	struct rbk_session *session;
	struct rbk_region_info region;
	struct outlet outlets[DEVICES_MAX]; /* the first from the start, others as peers arrive */
	size_t outlet_count;
	uint32_t qp_access;
	struct rbk_listener *listener;
	struct gate gate;
	struct file_peer *file_peers;
	uint64_t put_timeout_ms;
	int signals;
	uint64_t began_ms; /* before the first window was made */
	bool window_ended;
};

static void server_close(struct server *server)
{
	file_peers_stop(&server->file_peers);
	session_close(&server->session);
	close_fd(&server->signals);
}

static int parse_qp_access(struct server *server, const struct invocation *call)
{
	int status = option_access(call, OPTION_QP_ACCESS, &server->qp_access);
	struct error error;

	if (!status && access_check_qp(server->qp_access, &error) < 0)
		return fail_usage("--qp-access: " ERROR_FORMAT, ERROR_WORDS(&error));
	return status;
}

static int parse_put_timeout(struct server *server, const struct invocation *call)
{
	server->put_timeout_ms = PUT_TIMEOUT_MS;

	int status = option_milliseconds(call, OPTION_PUT_TIMEOUT, &server->put_timeout_ms);
	if (!status && server->put_timeout_ms < FILE_SILENCE_MIN_MS)
		return fail_usage("--put-timeout is too short; give %d seconds or more",
				  FILE_SILENCE_MIN_MS / 1000);
	return status;
}

static int parse_window(struct window_request *window, const struct invocation *call)
{
	*window = (struct window_request){ .length = RBK_TO_END };
	for (unsigned int id = 0; id < OPTION_COUNT; id++)
		if (call->option[id] && WINDOW_OPTIONS & OPTION_BIT(id))
			window->wanted = true;

	int status = option_size(call, OPTION_OFFSET, &window->offset);
	if (!status)
		status = option_size(call, OPTION_LENGTH, &window->length);
	if (!status)
		status = option_access(call, OPTION_ACCESS, &window->access);
	return status ? status : option_milliseconds(call, OPTION_TTL, &window->lifetime_ms);
}

/* It ends with the session, or when the first one's lifetime does. */
static int make_window(struct server *server, struct outlet *outlet)
{
	const struct window_request *request = &server->window;
	struct rbk_window_opts opts = RBK_INIT(rbk_window_opts, .pd = outlet->pd);
	uint64_t now_ms = monotonic_ms();

	if (!server->began_ms)
		server->began_ms = now_ms;
	if (request->lifetime_ms)
		opts.lifetime_ms = request->lifetime_ms -
				   MIN(now_ms - server->began_ms, request->lifetime_ms - 1);
	return rbk_window_create(outlet->mr, request->offset, request->length, request->access,
				 &opts, &outlet->part);
}

static int make_pds(struct server *server, struct outlet *outlet)
{
	struct rbk_pd_opts opts = RBK_INIT(rbk_pd_opts, .device = outlet->device);

	if (!outlet->pd && rbk_pd_create(server->session, &opts, &outlet->pd) < 0)
		return -1;
	if (!server->window.wanted)
		outlet->region_pd = outlet->pd;
	return outlet->region_pd ? 0 : rbk_pd_create(server->session, &opts, &outlet->region_pd);
}

/* Makes what it lacks: it is new, or a failure or the daemon's restart has left it so. */
static int complete_outlet(struct server *server, struct outlet *outlet)
{
	if (make_pds(server, outlet) < 0 ||
	    (!outlet->mr &&
	     rbk_pd_register(outlet->region_pd, server->outlets[0].mr, &outlet->mr) < 0))
		return -1;
	if (server->window.wanted && !outlet->part && make_window(server, outlet) < 0)
		return -1;
	return outlet->cq ? 0
			  : rbk_cq_create(server->session, 1,
					  RBK_OPTS(rbk_cq_opts, .device = outlet->device),
					  &outlet->cq);
}

/* NULL if there is no room for one more. */
static struct outlet *find_outlet(struct server *server, const char *device)
{
	struct outlet *outlet = server->outlets;

	for (; outlet < server->outlets + server->outlet_count; outlet++)
		if (strcmp(outlet->device, device) == 0)
			return outlet;
	if (server->outlet_count == ARRAY_SIZE(server->outlets))
		return NULL;
	server->outlet_count++;
	copy_string(outlet->device, sizeof(outlet->device), device);
	return outlet;
}

static int describe(const struct outlet *outlet, struct rbk_descriptor *descriptor)
{
	return outlet->part ? rbk_window_describe(outlet->part, descriptor)
			    : rbk_region_describe(outlet->mr, descriptor);
}

static int open_region(struct server *server, const struct invocation *call)
{
	struct rbk_region_opts opts = RBK_INIT(rbk_region_opts, .flags = RBK_REGION_READ_ONLY,
					       .owner = call->option[OPTION_OWNER]);
	struct outlet *first = &server->outlets[0];
	struct rbk_descriptor descriptor;

	if (make_pds(server, first) < 0)
		return fail_library();
	opts.pd = first->region_pd;
	if (rbk_region_open(server->session, call->operand[0], &opts, &first->mr) < 0 ||
	    rbk_region_query(first->mr, &server->region) < 0)
		return fail_library();
	find_outlet(server, server->region.device);
	if (!call->option[OPTION_ACCESS])
		server->window.access = server->region.access & ACCESS_REMOTE;
	if (complete_outlet(server, first) < 0 || describe(first, &descriptor) < 0)
		return fail_library();
	if (!call->option[OPTION_QP_ACCESS])
		server->qp_access = descriptor.access & ACCESS_REMOTE;
	if (!(descriptor.access & ACCESS_REMOTE))
		report("warning: %s\"%s\" has no remote rights, so peers can neither read nor "
		       "write it",
		       server->window.wanted ? "the window of " : "", server->region.name);
	return 0;
}

/* This comes first, so that the address decides the device on which the region is opened. */
static int start_listening(struct server *server, const struct invocation *call)
{
	struct rbk_listen_opts opts =
		RBK_INIT(rbk_listen_opts, .flags = gate_listen_flags(&server->gate));
	int status = session_open(call, &server->session);

	if (!status &&
	    rbk_listen(server->session, call->option[OPTION_LISTEN], &opts, &server->listener) < 0)
		return fail_library();
	return status;
}

static int catch_signals(struct server *server)
{
	sigset_t endings;

	sigemptyset(&endings);
	sigaddset(&endings, SIGINT);
	sigaddset(&endings, SIGTERM);
	sigprocmask(SIG_BLOCK, &endings, NULL);
	server->signals = signalfd(-1, &endings, SFD_CLOEXEC);
	return server->signals < 0 ? fail("cannot catch signals: %s", strerror(errno)) : 0;
}

static int announce(const struct server *server, bool json)
{
	const char *address = rbk_listener_address(server->listener);
	char name[4 * sizeof(server->region.name)];
	int status = 0;

	text_escape(name, sizeof(name), server->region.name);
	if (json) {
		json_object *object = json_object_new_object();

		object = json_with(object, "name", json_object_new_string(name));
		object = json_with(object, "address", json_object_new_string(address));
		status = json_write(stdout, object, "\n");
	} else {
		printf("serving %s on %s\n", name, address);
	}
	return status ? status : flush_stdout();
}

static int start_file_peer(struct server *server, const struct outlet *outlet, struct ibv_qp *qp,
			   const struct rbk_descriptor *served, struct error *error)
{
	struct file file = { .mr = outlet->mr,
			     .offset = server->window.offset,
			     .room = served->length };

	return file_peer_start(&server->file_peers, server->session, qp, file,
			       served->access & server->qp_access, error);
}

/* The descriptor is read for each peer, since a restart of the daemon may have changed the keys. */
static int send_accept(struct server *server, const struct outlet *outlet,
		       struct rbk_request *request, struct ibv_qp *qp, struct error *error)
{
	uint8_t packed[RBK_DESCRIPTOR_SIZE + FILE_GREETING_SIZE];
	bool knows_files = has_file_greeting(rbk_request_data(request), 0);
	struct rbk_descriptor descriptor;
	struct rbk_connect_opts opts =
		RBK_INIT(rbk_connect_opts, .private_data = packed,
			 .private_data_length = knows_files ? sizeof(packed) : RBK_DESCRIPTOR_SIZE);
	int result = 0;

	memcpy(packed + RBK_DESCRIPTOR_SIZE, FILE_GREETING, FILE_GREETING_SIZE);
	if (describe(outlet, &descriptor) < 0 || rbk_descriptor_pack(&descriptor, packed) < 0)
		result = error_from_library(error);
	else if (knows_files)
		result = start_file_peer(server, outlet, qp, &descriptor, error);
	if (result < 0) {
		rbk_reject(request, NULL, 0);
		return result;
	}
	return rbk_accept_async(request, qp, &opts, NULL) < 0 ? error_from_library(error) : 0;
}

static int make_qp(struct server *server, struct outlet *outlet, const struct rbk_request *request,
		   struct ibv_qp **qp)
{
	bool knows_files = has_file_greeting(rbk_request_data(request), 0);

	if (complete_outlet(server, outlet) < 0)
		return -1;
	return rbk_qp_create(server->session,
			     RBK_OPTS(rbk_qp_opts, .pd = outlet->pd,
				      .send_cq = knows_files ? NULL : outlet->cq, .send_depth = 1,
				      .recv_depth = 1, .access = server->qp_access),
			     qp);
}

static void accept_peer(struct server *server, struct rbk_request *request)
{
	struct outlet *outlet = find_outlet(server, rbk_request_device(request));
	char peer[RBK_ADDRESS_SIZE];
	struct error error;
	struct ibv_qp *qp;

	copy_string(peer, sizeof(peer), rbk_request_peer(request));
	if (!outlet) {
		report("cannot accept %s: the region is already served through %zu devices", peer,
		       server->outlet_count);
		rbk_reject(request, NULL, 0);
	} else if (make_qp(server, outlet, request, &qp) < 0) {
		report("cannot accept %s: " ERROR_FORMAT, peer, ERROR_WORDS(rbk_last_error()));
		rbk_reject(request, NULL, 0);
	} else if (send_accept(server, outlet, request, qp, &error) < 0) {
		report("cannot accept %s: " ERROR_FORMAT, peer, ERROR_WORDS(&error));
		file_peer_destroy_qp(&server->file_peers, qp);
	} else {
		server->gate.peers++;
	}
}

static int end_with_window(struct server *server, bool revoked)
{
	uint64_t lifetime_ms = server->window.lifetime_ms;

	if (revoked)
		return fail("\"%s\" is no longer served: an administrator revoked the window or "
			    "its region [%s]",
			    server->region.name, error_kind(RBK_E_REVOKED)->name);
	if (!lifetime_ms || monotonic_ms() - server->began_ms + CLOCK_SLACK_MS < lifetime_ms)
		return fail("\"%s\" is no longer served: the window did not survive the daemon's "
			    "restart [%s]",
			    server->region.name, error_kind(RBK_E_RESTARTED)->name);
	report("the window's lifetime is over");
	server->window_ended = true;
	return 0;
}

/* The next peer on that device gets a new one. */
static int drop_cq(struct server *server, const struct rbk_event *event)
{
	if (event->error->code != RBK_E_RESTARTED)
		return fail_error(event->error);
	for (size_t i = 0; i < server->outlet_count; i++)
		if (server->outlets[i].cq == event->cq)
			server->outlets[i].cq = NULL;
	if (rbk_cq_destroy(event->cq) < 0)
		report(ERROR_FORMAT, ERROR_WORDS(rbk_last_error()));
	return 0;
}

static void drop_peer(struct server *server, struct ibv_qp *qp)
{
	server->gate.peers--;
	if (file_peer_destroy_qp(&server->file_peers, qp) < 0)
		report(ERROR_FORMAT, ERROR_WORDS(rbk_last_error()));
}

/* RDMA itself never tells of a host that has vanished. */
static void drop_silent_puts(struct server *server)
{
	struct ibv_qp *qp;

	while ((qp = file_peers_find_silent(server->file_peers, server->put_timeout_ms))) {
		report("dropped a peer: its put was silent for longer than --put-timeout");
		drop_peer(server, qp);
	}
}

static int handle_event(struct server *server, const struct rbk_event *event)
{
	switch (event->type) {
	case RBK_EVENT_CONNECT_REQUEST:
		if (gate_admits(&server->gate, event->request))
			accept_peer(server, event->request);
		return 0;
	case RBK_EVENT_CONNECT_FAILED:
	case RBK_EVENT_QP_ERROR:
	case RBK_EVENT_DISCONNECTED:
		if (event->error)
			report("dropped a peer: " ERROR_FORMAT, ERROR_WORDS(event->error));
		drop_peer(server, event->qp);
		return 0;
	case RBK_EVENT_WINDOW_ENDED:
		if (event->error && event->error->code == RBK_E_DEVICE_FAILURE)
			return fail_error(event->error);
		return end_with_window(server, event->error != NULL);
	case RBK_EVENT_REGION_REVOKED:
		return fail("\"%s\" is no longer served: " ERROR_FORMAT, server->region.name,
			    ERROR_WORDS(event->error));
	case RBK_EVENT_CQ_ERROR:
		return drop_cq(server, event);
	case RBK_EVENT_LISTENER_ERROR:
	case RBK_EVENT_SESSION_LOST:
		return fail_error(event->error);
	default:
		return 0;
	}
}

/* One event for each poll, so that a flood of peers cannot put off a signal. */
static int serve_until_ended(struct server *server)
{
	struct pollfd fds[] = { { .fd = server->signals, .events = POLLIN }, { .events = POLLIN } };
	int status = 0;

	if (rbk_event_fd(server->session, &fds[1].fd) < 0)
		return fail_library();
	while (!status && !server->window_ended) {
		struct rbk_event *event;

		drop_silent_puts(server);

		int timeout_ms = server->file_peers ? FILE_ALIVE_MS : -1;
		if (TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), timeout_ms)) < 0)
			return fail("cannot wait for peers: %s", strerror(errno));
		if (fds[0].revents)
			break;

		int result = rbk_event_next(server->session, 0, &event);
		if (result == -EAGAIN)
			continue;
		if (result < 0)
			return fail_library();
		status = handle_event(server, event);
		rbk_event_free(event);
	}
	return status;
}

int run_serve(const struct invocation *call)
{
	CLEANUP(server_close)
	struct server server = { .region = RBK_INIT(rbk_region_info), .signals = -1 };
	int status = parse_qp_access(&server, call);

	if (!status)
		status = parse_window(&server.window, call);
	if (!status)
		status = gate_parse(&server.gate, call);
	if (!status)
		status = parse_put_timeout(&server, call);
	if (!status)
		status = start_listening(&server, call);
	if (!status)
		status = open_region(&server, call);
	if (!status)
		status = catch_signals(&server);
	if (!status)
		status = announce(&server, call->option[OPTION_JSON]);
	return status ? status : serve_until_ended(&server);
}
