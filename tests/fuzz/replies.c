/* The library, used as a program would use it, against a daemon that says anything. */
#include <rdmabroker.h>
#include <signal.h>
#include <string.h>

#include "proto/text.h"
#include "tests/fuzz/support/files.h"
#include "tests/fuzz/support/mock-daemon.h"
#include "tests/fuzz/support/replies.h"
#include "tests/fuzz/support/simulation.h"

#define OBJECTS_MAX 64
#define LENGTH (64 * KIB)
#define STEP(NAME) FUZZ__REPLY_STEP__STEP_##NAME

const struct script_language script_language = {
	.step = &fuzz__reply_step__descriptor,
	.words = (const char *const[]){ "", "a", "b", "relay", "rxe", ADDRESS, "; ", NULL },
};

static struct {
	size_t count;
	void *handles[OBJECTS_MAX];
} objects[KINDS];
struct rbk_session *session;
static struct rbk_pool *pool;

static void check_error(const struct rbk_error *error)
{
	if (fuzz_tracing)
		dprintf(STDERR_FILENO, "  %s: %s\n", error->operation, error->message);
	require(error->code != RBK_OK && error->errnum > 0);
	require(text_is_printable(error->name) && text_is_printable(error->field) &&
		text_is_printable(error->message));
}

bool ok(int result)
{
	if (result == 0)
		return true;
	require(result == -errno && errno == rbk_last_error()->errnum);
	check_error(rbk_last_error());
	return false;
}

bool is_destroyed(int result)
{
	return ok(result) || rbk_last_error()->code == RBK_E_DEVICE_FAILURE ||
	       rbk_last_error()->code == RBK_E_SESSION_LOST;
}

/* Those past the limit are left to rbk_close(). */
void keep(enum kind kind, void *handle)
{
	require(handle);
	if (objects[kind].count < OBJECTS_MAX)
		objects[kind].handles[objects[kind].count++] = handle;
}

void *pick(enum kind kind, uint32_t number)
{
	return objects[kind].count ? objects[kind].handles[number % objects[kind].count] : NULL;
}

void forget(enum kind kind, uint32_t number)
{
	size_t last = objects[kind].count - 1;

	objects[kind].handles[number % objects[kind].count--] = objects[kind].handles[last];
}

/* A region that the library has accepted can be used from end to end. */
static void touch(const struct ibv_mr *mr)
{
	struct rbk_region_info info = RBK_INIT(rbk_region_info);
	char text[RBK_REGION_STRING_SIZE];
	volatile char *bytes = mr->addr;
	char byte = bytes[mr->length - 1];

	require(ok(rbk_region_query(mr, &info)) && ok(rbk_region_format(mr, text)));
	if (!(info.flags & RBK_REGION_READ_ONLY))
		bytes[0] = byte;
}

static void keep_region(struct ibv_mr *mr)
{
	touch(mr);
	keep(REGION, mr);
}

static void query_device(const Fuzz__Call *call)
{
	const char *name = call->object % 2 ? "b" : NULL;
	struct ibv_gid_entry gid;
	uint16_t pkey;

	if (call->number % 2 == 0)
		ok(rbk_device_query(session, name, RBK_OPTS(rbk_device_info)));
	else if (ok(rbk_device_gid(session, name, 0, &gid)) && ok(rbk_ping(session)))
		ok(rbk_device_pkey(session, name, 0, &pkey));
}

static void create_region(const Fuzz__Call *call)
{
	CLEANUP(close_fd) int fd = call->object % 2 ? file_open(NULL) : -1;
	struct rbk_region_opts opts = RBK_INIT(rbk_region_opts, .flags = call->number % 4);
	struct ibv_mr *mr;

	if (ok(fd < 0 ? rbk_region_create(session, LENGTH, RBK_ACCESS_DEFAULT, &opts, &mr)
		      : rbk_region_import(session, fd, 0, LENGTH, RBK_ACCESS_DEFAULT, &opts, &mr)))
		keep_region(mr);
}

static void start_region(const Fuzz__Call *call)
{
	ok(rbk_region_create_async(session, LENGTH, RBK_ACCESS_DEFAULT,
				   RBK_OPTS(rbk_region_opts, .flags = RBK_REGION_PROGRESS), NULL));
	if (call->number % 2)
		ok(rbk_region_cancel(session, NULL));
}

static void open_region(const Fuzz__Call *call)
{
	struct ibv_mr *mr;

	if (ok(call->number % 3 == 0 ? rbk_region_open(session, "r", NULL, &mr)
	       : call->number % 3 == 1
		       ? rbk_region_open_or_create(session, "r", LENGTH, 0, NULL, &mr)
		       : rbk_region_register(pick(REGION, call->object), "b", &mr)))
		keep_region(mr);
}

static void register_memory(const Fuzz__Call *call)
{
	static char bytes[LENGTH];
	const struct ibv_mr *other = pick(REGION, call->object);
	char *start = other && call->number % 2 ? other->addr : bytes;
	struct ibv_mr *mr;

	if (!other || !ok(rbk_memory_register(other->pd, start, 1, (uintptr_t)start, 0, &mr)))
		return;
	/* A region may be unmapped before an MR inside it ends. */
	if (start == bytes)
		keep_region(mr);
	else
		ok(rbk_region_release(mr));
}

static void use_batch(const Fuzz__Call *call)
{
	static const uint64_t lengths[] = { LENGTH, LENGTH, LENGTH };
	struct ibv_mr *mrs[ARRAY_SIZE(lengths)];

	if (!ok(rbk_region_create_batch(session, ARRAY_SIZE(mrs), lengths, 0, NULL, mrs)))
		return;
	if (call->number % 2)
		ok(rbk_region_release_batch(mrs, ARRAY_SIZE(mrs)));
	for (size_t i = 0; i < ARRAY_SIZE(mrs); i++)
		if (mrs[i])
			keep_region(mrs[i]);
}

static void use_region(const Fuzz__Call *call)
{
	struct ibv_mr *mr = pick(REGION, call->object);
	struct rbk_descriptor descriptor;
	CLEANUP(close_fd) int fd = -1;

	if (!ok(rbk_region_describe(mr, &descriptor)))
		return;
	touch(mr);
	if (call->number % 2 == 0 && ok(rbk_region_fd(mr, &fd)))
		ok(rbk_descriptor_check(session, &descriptor));
	else if (ok(rbk_region_share(session, "r", "a", RBK_SHARE_WRITABLE)) &&
		 ok(rbk_region_unshare(session, "r", "a")))
		ok(rbk_region_delete(session, "r"));
}

static void create_window(const Fuzz__Call *call)
{
	struct rbk_window *window;

	if (ok(rbk_window_create(pick(REGION, call->object), 0, 8, 0, NULL, &window)))
		keep(WINDOW, window);
}

static void bind_mw(const Fuzz__Call *call)
{
	struct ibv_mr *mr = pick(REGION, call->object);
	struct ibv_qp *qp = pick(QP, call->other);
	struct ibv_mw *mw = mr ? ibv_alloc_mw(mr->pd, IBV_MW_TYPE_1) : NULL;

	if (!mw)
		return;
	keep(MW, mw);
	ibv_bind_mw(qp, mw,
		    &(struct ibv_mw_bind){ .bind_info = { mr, (uintptr_t)mr->addr, 1, 0 } });
}

static void use_pool(const Fuzz__Call *call)
{
	size_t size = LENGTH >> call->object % 12;
	struct rbk_buffer *buffer;

	if (!pool &&
	    !ok(rbk_pool_create(session, 0, RBK_OPTS(rbk_pool_opts, .slab_size = LENGTH), &pool)))
		return;
	if (!ok(rbk_pool_get(pool, size, &buffer)))
		return;
	require((uintptr_t)buffer->addr - (uintptr_t)buffer->mr->addr + size <= buffer->mr->length);
	((char *)buffer->addr)[size - 1] = 1;
	if (call->number % 4 > 0)
		ok(rbk_pool_put(pool, buffer));
	if (call->number % 4 == 2)
		ok(rbk_pool_trim(pool));
	if (call->number % 4 == 3 && ok(rbk_pool_destroy(pool)))
		pool = NULL;
}

static void create_cq(const Fuzz__Call *call)
{
	struct ibv_cq *cq;

	if (ok(rbk_cq_create(session, 8, NULL, &cq)))
		keep(CQ, cq);
}

static void read_attributes(const Fuzz__Call *call)
{
	struct rbk_device_entry device;
	struct ibv_device_attr_ex attr;
	struct ibv_context *context;
	struct ibv_port_attr port;
	struct ibv_gid_entry gid;
	size_t count;

	ok(rbk_device_list(session, &device, 1, &count));
	if (!ok(rbk_device_context(session, NULL, &context)))
		return;
	ok(rbk_device_attributes(context, &attr, sizeof(attr)));
	ok(rbk_port_attributes(context, &port));
	ok(rbk_port_gids(context, &gid, 1, &count));
}

/* The channel is left to rbk_close(). */
static void use_channel(const Fuzz__Call *call)
{
	struct ibv_comp_channel *channel;
	struct ibv_context *context;
	struct ibv_cq *cq;

	if (!ok(rbk_device_context(session, NULL, &context)) ||
	    !ok(rbk_channel_create(context, &channel)) ||
	    !ok(rbk_cq_create(session, 8, RBK_OPTS(rbk_cq_opts, .channel = channel), &cq)))
		return;
	keep(CQ, cq);
	ok(rbk_cq_resize(cq, call->number));
}

static struct rbk_qp_opts qp_options(const Fuzz__Call *call)
{
	return RBK_INIT(rbk_qp_opts, .send_cq = pick(CQ, call->object),
			.recv_cq = pick(CQ, call->other), .send_depth = 4, .recv_depth = 4);
}

static void create_qp(const Fuzz__Call *call)
{
	struct rbk_qp_opts opts = qp_options(call);
	struct ibv_qp *qp;

	if (ok(rbk_qp_create(session, &opts, &qp)))
		keep(QP, qp);
}

static void create_pair(const Fuzz__Call *call)
{
	struct rbk_qp_opts opts = qp_options(call);
	struct ibv_qp *a;
	struct ibv_qp *b;

	if (!ok(rbk_qp_pair(session, &opts, &a, &b)))
		return;
	keep(QP, a);
	keep(QP, b);
}

static void use_qp(const Fuzz__Call *call)
{
	struct ibv_wc wc = { .status = call->other % (IBV_WC_GENERAL_ERR + 1) };
	struct rbk_descriptor remote = { .length = 8 };
	struct ibv_qp *qp = pick(QP, call->object);
	struct rbk_endpoint endpoint;

	switch (call->number % 5) {
	case 0:
		ok(rbk_qp_query(qp, RBK_OPTS(rbk_qp_info)));
		break;
	case 1:
		ok(rbk_qp_modify(qp, &(struct ibv_qp_attr){ 0 }, IBV_QP_STATE,
				 RBK_OPTS(rbk_qp_faults)));
		break;
	case 2:
		if (ok(rbk_qp_endpoint(qp, NULL, &endpoint)))
			ok(rbk_qp_connect(qp, &endpoint));
		break;
	case 3:
		ok(rbk_disconnect(qp));
		break;
	default:
		wc.qp_num = qp ? qp->qp_num : 0;
		ok(rbk_wc_explain(qp, &wc, &remote, RBK_OPTS(rbk_explanation)));
	}
}

static void post(const Fuzz__Call *call)
{
	struct rbk_descriptor remote = { .length = 8, .access = IBV_ACCESS_REMOTE_WRITE };
	struct ibv_mr *mr = pick(REGION, call->other);
	struct ibv_qp *qp = pick(QP, call->object);
	struct ibv_wc wc;

	if (!mr || !qp)
		return;
	remote.address = (uintptr_t)mr->addr + 8;
	remote.rkey = mr->rkey;
	for (uint32_t i = 0; i <= call->number % 8; i++) {
		ok(rbk_post_recv(qp, 0, mr, mr->addr, 1));
		ok(rbk_post_write(qp, 0, mr, mr->addr, 1, &remote, 0));
	}
	if (ok(rbk_cq_wait(qp->send_cq, 1, &wc)))
		ok(rbk_wc_explain(qp, &wc, call->number % 2 ? &remote : NULL,
				  RBK_OPTS(rbk_explanation)));
}

/* The SRQ is left for the session's end, and so is the AH if the number is even. */
static void use_datagrams(const Fuzz__Call *call)
{
	struct ibv_send_wr send = { .opcode = IBV_WR_SEND };
	struct ibv_recv_wr *bad, receive = { 0 };
	struct rbk_qp_opts opts = qp_options(call);
	struct ibv_srq_attr limits;
	struct ibv_qp_attr attr;
	struct ibv_qp *qp;

	opts.type = IBV_QPT_UD;
	if (!ok(rbk_srq_create(session, NULL, &opts.srq)))
		return;
	ibv_post_srq_recv(opts.srq, &receive, &bad);
	ok(rbk_srq_query(opts.srq, &limits));
	if (!ok(rbk_qp_create(session, &opts, &qp)))
		return;
	keep(QP, qp);
	ok(rbk_qp_attributes(qp, &attr, NULL));
	ok(rbk_qp_attach(qp, &(union ibv_gid){ 0 }, 0));
	if (!ok(rbk_ah_create(qp->pd, &(struct ibv_ah_attr){ 0 }, &send.wr.ud.ah)))
		return;
	ok(rbk_post_send_list(qp, &send, NULL));
	if (call->number % 2)
		ok(rbk_ah_destroy(send.wr.ud.ah));
}

/* Whatever an event points to is still there. */
static void take_event(const struct rbk_event *event)
{
	struct rbk_descriptor descriptor;
	int fd;

	if (event->error)
		check_error(event->error);
	if (event->mr)
		touch(event->mr);
	require(!event->cq || event->cq->channel || ok(rbk_cq_fd(event->cq, &fd)));
	require(!event->qp || event->qp->qp_type == IBV_QPT_RC || event->qp->qp_type == IBV_QPT_UD);
	require(!event->window || ok(rbk_window_describe(event->window, &descriptor)));
	require(!event->listener || rbk_listener_address(event->listener));
	require(!event->private_data ||
		event->private_data->length <= sizeof(event->private_data->bytes));
	require(!event->cm_id || ok(rbk_cm_query(event->cm_id, RBK_OPTS(rbk_cm_info))));
	if (event->cm_info)
		check_cm_info(event->cm_info);
	if (event->type == RBK_EVENT_REGION_READY)
		keep(REGION, event->mr);
	if (event->type == RBK_EVENT_CONNECT_REQUEST)
		keep(REQUEST, event->request);
}

static void take_events(const Fuzz__Call *call)
{
	struct rbk_event *event;
	int fd;

	if (call->number % 2)
		ok(rbk_event_fd(session, &fd));
	while (ok(rbk_event_next(session, (int)(call->object % 2), &event))) {
		take_event(event);
		rbk_event_free(event);
	}
}

static void destroy(const Fuzz__Call *call)
{
	enum kind kind = call->number % REQUEST;
	void *handle = pick(kind, call->object);

	if (!handle)
		return;

	int result = kind == REGION   ? rbk_region_release(handle)
		     : kind == WINDOW ? rbk_window_revoke(handle)
		     : kind == MW     ? -ibv_dealloc_mw(handle)
		     : kind == CQ     ? rbk_cq_destroy(handle)
		     : kind == QP     ? rbk_qp_destroy(handle)
				      : rbk_listener_destroy(handle);
	if (is_destroyed(result))
		forget(kind, call->object);
}

static void close_session(const Fuzz__Call *call)
{
	rbk_close(session);
	session = NULL;
	pool = NULL;
	memset(objects, 0, sizeof(objects));
}

static void (*const calls[])(const Fuzz__Call *call) = {
	[STEP(DEVICE)] = query_device,
	[STEP(REGION)] = create_region,
	[STEP(REGION_ASYNC)] = start_region,
	[STEP(REGION_OPEN)] = open_region,
	[STEP(BATCH)] = use_batch,
	[STEP(USE_REGION)] = use_region,
	[STEP(MEMORY)] = register_memory,
	[STEP(WINDOW)] = create_window,
	[STEP(MW)] = bind_mw,
	[STEP(POOL)] = use_pool,
	[STEP(CQ)] = create_cq,
	[STEP(ATTRIBUTES)] = read_attributes,
	[STEP(CHANNEL)] = use_channel,
	[STEP(QP)] = create_qp,
	[STEP(PAIR)] = create_pair,
	[STEP(USE_QP)] = use_qp,
	[STEP(POST)] = post,
	[STEP(DATAGRAMS)] = use_datagrams,
	[STEP(ROUTE)] = find_route,
	[STEP(LISTEN)] = start_listening,
	[STEP(CONNECT)] = connect_qp,
	[STEP(ACCEPT)] = answer_request,
	[STEP(CM_ID)] = create_cm_id,
	[STEP(USE_CM_ID)] = use_cm_id,
	[STEP(EVENTS)] = take_events,
	[STEP(DESTROY)] = destroy,
	[STEP(REOPEN)] = close_session,
};

static void run_step(const struct item *item, const void *message)
{
	const Fuzz__ReplyStep *step = message;
	struct rbk_open_opts opts =
		RBK_INIT(rbk_open_opts, .device = "a", .domain = "", .timeout_ms = MOCK_TIMEOUT_MS);

	if (!calls[step->step_case])
		mock_plan(item);
	else if (session || ok(rbk_open(&opts, &session)))
		/* The calls are all of one type, and share a union. */
		calls[step->step_case](step->device);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct holdings before = holdings_now();

	/* A script can give the library a dead socket for a doorbell. */
	signal(SIGPIPE, SIG_IGN);
	simulation_reset();
	script_run(data, size, run_step);
	close_session(NULL);
	mock_reset();
	require_holdings(before);
	return 0;
}
