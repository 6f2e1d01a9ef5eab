#include "lib/verbs/context.h"

#include <fcntl.h>
#include <utlist.h>

#include "lib/verbs/async.h"
#include "lib/verbs/devices.h"
#include "lib/verbs/private.h"
#include "lib/verbs/pump.h"
#include "lib/verbs/unsupported.h"

static struct pump *cm_pump;

/*
 * verbs.h calls these operations inline. They pass through here for context_current(), and for the
 * errno and the log.
 */

static struct verbs_context inner(struct ibv_context *verbs)
{
	state_lock();

	struct verbs_context operations = context_find(verbs)->inner;
	state_unlock();
	return operations;
}

static int query_port(struct ibv_context *verbs, uint8_t port, struct ibv_port_attr *attr,
		      size_t size)
{
	int result = inner(verbs).query_port(context_current(verbs), port, attr, size);

	return result ? rbkv_failed("ibv_query_port") : 0;
}

static int query_device_ex(struct ibv_context *verbs, const struct ibv_query_device_ex_input *input,
			   struct ibv_device_attr_ex *attr, size_t size)
{
	int result = inner(verbs).query_device_ex(context_current(verbs), input, attr, size);

	return result ? rbkv_failed("ibv_query_device_ex") : 0;
}

static void *made(const char *call, void *object)
{
	if (!object)
		rbkv_failed(call);
	return object;
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *verbs, struct ibv_cq_init_attr_ex *attr)
{
	return made("ibv_create_cq_ex", inner(verbs).create_cq_ex(context_current(verbs), attr));
}

static struct ibv_qp *create_qp_ex(struct ibv_context *verbs, struct ibv_qp_init_attr_ex *attr)
{
	return made("ibv_create_qp_ex", inner(verbs).create_qp_ex(context_current(verbs), attr));
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	return made("ibv_alloc_mw", inner(pd->context).context.ops.alloc_mw(pd, type));
}

static int dealloc_mw(struct ibv_mw *mw)
{
	return inner(mw->context).context.ops.dealloc_mw(mw) ? rbkv_failed("ibv_dealloc_mw") : 0;
}

/* A full queue is no fault, and would flood the log. */
static int posted(const char *call, int result)
{
	if (!result || result == ENOMEM)
		return result;
	rbkv_failed(call);
	return errno = result;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	return posted("ibv_post_send", inner(qp->context).context.ops.post_send(qp, wr, bad_wr));
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	return posted("ibv_post_recv", inner(qp->context).context.ops.post_recv(qp, wr, bad_wr));
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	return posted("ibv_post_srq_recv",
		      inner(srq->context).context.ops.post_srq_recv(srq, wr, bad_wr));
}

static void take_operations(struct context *context)
{
	struct verbs_context *extended = verbs_get_ctx(context->verbs);
	struct ibv_context_ops *basic = &context->verbs->ops;

	context->inner = *extended;
	extended->query_port = query_port;
	extended->query_device_ex = query_device_ex;
	extended->create_cq_ex = create_cq_ex;
	extended->create_qp_ex = create_qp_ex;
	basic->alloc_mw = alloc_mw;
	basic->dealloc_mw = dealloc_mw;
	unsupported_fill(extended);
	/* Only on request does the data path take this slower way. */
	if (log_is_wanted()) {
		basic->post_send = post_send;
		basic->post_recv = post_recv;
		basic->post_srq_recv = post_srq_recv;
	}
}

/* Makes a context of the pump's session look like one of libibverbs, unless it does already. */
static struct ibv_context *adopt(const char *call, struct pump *pump, const char *name)
{
	struct ibv_context *verbs;

	if (rbk_device_context(pump->session, name, &verbs) < 0) {
		rbkv_failed(call);
		return NULL;
	}
	name = rbk_context_device(verbs);

	struct ibv_device *device = devices_find(pump->session, name);
	struct context *context = device ? malloc(sizeof(*context)) : NULL;
	if (!context)
		return NULL;
	*context = (struct context){ .verbs = verbs, .pump = pump, .device = name };
	state_lock();
	if (context_find(verbs)) {
		free(context);
	} else if (async_open(context) < 0) {
		free(context);
		verbs = NULL;
	} else {
		verbs->device = device;
		/* Programs copy it to share the context, and then learn that they cannot. */
		verbs->cmd_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
		take_operations(context);
		DL_APPEND(contexts, context);
	}
	state_unlock();
	return verbs;
}

static struct ibv_context *open_context(const char *name)
{
	struct pump *pump = name ? pump_open("ibv_open_device", name, NULL) : NULL;
	struct ibv_context *verbs = pump ? adopt("ibv_open_device", pump, name) : NULL;
	int errnum = errno;

	if (pump && !verbs)
		pump_close(pump);
	errno = errnum;
	return verbs;
}

EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	return open_context(devices_broker_name(device));
}

/* Gives its twin, if it has one. */
static struct ibv_context *close_context(struct context *context)
{
	struct ibv_context *twin = context->twin;

	close_fd(&context->verbs->cmd_fd);
	async_close(context);
	pump_close(context->pump);
	free(context);
	return twin;
}

EXPORT int ibv_close_device(struct ibv_context *verbs)
{
	while (verbs) {
		state_lock();

		struct context *context = context_find(verbs);
		bool is_of_cm = context && context->pump->on_event;
		if (context && !is_of_cm)
			DL_DELETE(contexts, context);
		state_unlock();
		if (!context)
			break;
		verbs = is_of_cm ? NULL : close_context(context);
		if (!verbs)
			return 0;
	}
	refuse(__func__, EINVAL, "the context is not from ibv_open_device(), or is closed already");
	return -1;
}

/* Gives NULL, and the end of the chain of twins in `inherited`, if this process has none yet. */
static struct ibv_context *find_current(struct ibv_context *verbs, struct context **inherited)
{
	for (; verbs; verbs = (*inherited)->twin) {
		*inherited = context_find(verbs);
		if (!*inherited || !pump_is_inherited((*inherited)->pump))
			break;
	}
	return verbs;
}

struct ibv_context *context_current(struct ibv_context *verbs)
{
	struct context *inherited = NULL;

	state_lock();

	struct ibv_context *current = find_current(verbs, &inherited);
	state_unlock();
	if (current || !inherited)
		return current;

	struct ibv_context *opened = open_context(inherited->device);
	if (!opened)
		return verbs;
	state_lock();
	current = find_current(verbs, &inherited);
	if (!current) {
		inherited->twin = opened;
		/* The program polls the fd that it knows. */
		fcntl(opened->async_fd, F_SETFL, fcntl(verbs->async_fd, F_GETFL));
		dup3(opened->async_fd, verbs->async_fd, O_CLOEXEC);
	}
	state_unlock();
	if (current)
		ibv_close_device(opened);
	return current ? current : opened;
}

/* It needs the lock. */
static bool is_usable(const struct pump *pump)
{
	return pump && !pump_is_inherited(pump) && !pump->is_lost;
}

struct rbk_session *rbkv_session(void (*on_event)(const struct rbk_event *event))
{
	struct pump *opened = NULL;

	state_lock();
	if (!is_usable(cm_pump)) {
		state_unlock();
		opened = pump_open("librdmacm", NULL, on_event);
		if (!opened)
			return NULL;
		state_lock();
	}
	/* The one before stays, since the program may still have objects of it. */
	if (opened && !is_usable(cm_pump)) {
		opened->earlier = cm_pump;
		cm_pump = opened;
		opened = NULL;
	}

	struct rbk_session *session = cm_pump->session;
	state_unlock();
	if (opened)
		pump_close(opened);
	return session;
}

struct ibv_context *rbkv_context(const char *device)
{
	state_lock();

	struct pump *pump = cm_pump;
	state_unlock();
	return adopt("librdmacm", pump, device);
}
