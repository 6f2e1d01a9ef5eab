#include "lib/cm/cm-id.h"

#include "lib/cm/listener.h"
#include "lib/cm/request.h"
#include "lib/core/lifecycle.h"
#include "lib/queue/queues.h"
#include "proto/cm.h"
#include "proto/qp.h"

struct rbk_cm_id {
	struct object object;
	void *user_data;
	uint32_t flags;
	struct rbk_cm_info info;
};

struct cm_event {
	struct event event;
	struct rbk_cm_info info;
};

#define COMMAND(OP, ...)                                                                           \
	MESSAGE(CmCommand, cm_command, .op = RBK__CM_COMMAND__OP__##OP, __VA_ARGS__)

static void read_gid(union ibv_gid *gid, const ProtobufCBinaryData *wire)
{
	if (wire->len == sizeof(*gid))
		memcpy(gid, wire->data, sizeof(*gid));
}

static void read_info(struct rbk_cm_info *info, const Rbk__CmId *wire)
{
	/* Programs index tables by it. */
	info->state = MIN(wire->state, RBK_CM_ENDED);
	info->pkey = wire->pkey;
	info->remote = cm_param_from_wire(wire->remote);
	copy_string(info->device, sizeof(info->device), wire->device);
	socket_address_from_wire(&info->local, wire->local);
	socket_address_from_wire(&info->peer, wire->peer);
	read_gid(&info->gid, &wire->gid);
	read_gid(&info->peer_gid, &wire->peer_gid);
}

static int take_info(struct rbk_cm_id *id, const Rbk__CmId *wire, struct error *error)
{
	read_info(&id->info, wire);
	/* The session now uses that device, and is to hear of it. */
	if (*wire->device && !device_get(id->object.session, wire->device, error))
		return error_result(error);
	return 0;
}

static int init_id(void *self, const Rbk__Reply *reply, struct wire_fds *fds, struct error *error)
{
	struct rbk_cm_id *id = self;

	id->info.id = id->object.id;
	return take_info(id, reply->cm_id, error);
}

static void report(struct rbk_cm_id *id, enum rbk_event_type type, const struct rbk_cm_info *info,
		   const Rbk__Event *wire)
{
	struct cm_event *made = calloc(1, sizeof(*made));
	struct error error;

	if (!made)
		return;
	made->info = *info;
	made->event.public = (struct rbk_event){ .type = type,
						 .user_data = id->user_data,
						 .private_data = &made->event.private_data,
						 .cm_id = id,
						 .cm_info = &made->info };
	reply_read_private_data(&made->event.private_data, &wire->private_data);
	if (wire->error)
		event_set_error(&made->event,
				reply_read_error(&error, wire->error, RBK_E_CONNECTION_LOST),
				"rbk_event_next");
	events_push(id->object.session, &made->event, &id->object.events);
}

static void read_with_vector(struct rbk_cm_info *info, const Rbk__CmId *wire)
{
	read_info(info, wire);
	if (wire->qp_attr)
		vector_from_wire(&info->ah_attr, wire->qp_attr->ah_attr);
}

/*
 * A new daemon reports each connection again, which is news only to an accept that still waits. It
 * may also speak of an id whose end the old one had reported, but not yet saved.
 */
static bool is_repeated(const struct rbk_cm_id *id, const Rbk__CmId *wire)
{
	if (id->info.state == RBK_CM_ENDED)
		return true;
	return wire && wire->state == RBK_CM_ESTABLISHED &&
	       (id->info.state == RBK_CM_RESPONDED || id->info.state == RBK_CM_ESTABLISHED);
}

static void take_change(struct rbk_session *session, const Rbk__Event *wire)
{
	struct rbk_cm_id *id = object_find(session, &cm_id_type, wire->object);

	if (!id || is_repeated(id, wire->cm_id))
		return;
	if (wire->cm_id) {
		/* On iWARP the kernel moves the QP. */
		struct qp *qp = object_find(session, &qp_type, wire->cm_id->qp);

		read_with_vector(&id->info, wire->cm_id);
		if (qp && id->info.state == RBK_CM_ESTABLISHED)
			qp_set_state(qp, IBV_QPS_RTS);
	} else {
		/* A new daemon could not take it over. */
		id->object.dead = true;
		id->info.state = RBK_CM_ENDED;
	}
	report(id, RBK_EVENT_CM, &id->info, wire);
}

static void take_joined(struct rbk_session *session, const Rbk__Event *wire)
{
	struct rbk_cm_id *id = object_find(session, &cm_id_type, wire->object);

	if (!id || !wire->cm_id)
		return;

	struct rbk_cm_info info = id->info;
	read_with_vector(&info, wire->cm_id);
	report(id, RBK_EVENT_CM_JOINED, &info, wire);
}

const struct object_type cm_id_type = {
	.argument = "id",
	.noun = "rdma_cm id",
	.reply = RBK__REPLY__BODY_CM_ID,
	.id_offset = offsetof(Rbk__CmId, id),
	.destroy_request = RBK__REQUEST__BODY_DESTROY_CM_ID,
	.init = init_id,
	.on_event[RBK__EVENT__KIND__CM] = take_change,
	.on_event[RBK__EVENT__KIND__CM_JOINED] = take_joined,
};

static int create(struct rbk_session *session, const struct rbk_cm_opts *opts,
		  struct rbk_cm_id **result, struct error *error)
{
	Rbk__CreateCmId *wire = MESSAGE(CreateCmId, create_cm_id, .flags = opts->flags,
					.request = opts->request ? opts->request->object.id : 0);

	if (api_require(result, "id", error) < 0 || api_check_reserved(opts->reserved, error) < 0)
		return error_result(error);

	struct rbk_cm_id *id = object_new(session, &cm_id_type, sizeof(*id), error);
	if (!id)
		return error_result(error);
	id->user_data = opts->user_data;
	id->flags = opts->flags;
	if (object_create(&id->object, REQUEST(CREATE_CM_ID, create_cm_id, wire), 0, error) < 0)
		return error_result(error);
	*result = id;
	return 0;
}

int rbk_cm_create(struct rbk_session *session, const struct rbk_cm_opts *opts,
		  struct rbk_cm_id **id)
{
	struct rbk_cm_opts options;
	struct error error;
	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);

	if (!entered || api_read_options(&options, sizeof(options), opts, &error) < 0 ||
	    (options.request &&
	     object_check(session, options.request, &request_type, "request", &error) < 0))
		return api_fail(__func__, &error);

	int result = create(session, &options, id, &error);
	/* The daemon has rejected the peer already, unless the failure was this side's. */
	if (options.request && result < 0 &&
	    (!id || options.reserved || error.code == RBK_E_NO_MEMORY))
		request_post_reject(session, options.request->object.id);
	if (options.request)
		object_free(&options.request->object);
	return api_result(__func__, result, &error);
}

int rbk_cm_destroy(struct rbk_cm_id *id)
{
	return object_destroy_call(__func__, id, &cm_id_type);
}

int rbk_cm_query(struct rbk_cm_id *id, struct rbk_cm_info *info)
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(id, &cm_id_type, &error);

	if (!session || api_write_info(info, &id->info, sizeof(id->info), &error) < 0)
		return api_fail(__func__, &error);
	return 0;
}

static int take_reply(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	struct error ignored;

	/* Without the device's events the id still works, and the command has been carried out. */
	take_info(call->data, reply->cm_id, &ignored);
	return 0;
}

/* The whole of a public call. `reply` may be NULL. */
static int run(const char *operation, struct rbk_cm_id *id, Rbk__CmCommand *command,
	       Rbk__Reply **reply)
{
	bool ends = command->op == RBK__CM_COMMAND__OP__REJECT ||
		    command->op == RBK__CM_COMMAND__OP__DISCONNECT;
	struct error error;
	ENTERED struct rbk_session *session = session_enter(id, &cm_id_type, &error);

	if (!session)
		return api_fail(operation, &error);
	command->id = id->object.id;

	int result = id->object.dead ? object_dead_error(&id->object, "id", &error)
				     : call_run(CALL(session, CM_ID, .on_reply = take_reply,
						     .data = id, .reply = reply),
						REQUEST(CM_COMMAND, cm_command, command), &error);
	/* A new daemon knows nothing of an id that had ended. */
	if (result < 0 && ends && object_is_unknown(&error))
		return 0;
	return api_result(operation, result, &error);
}

static int check_address(const struct sockaddr *address, const char *field, Rbk__Address *wire,
			 struct error *error)
{
	if (!address)
		return api_null(field, error);
	if (!socket_address_to_wire(address, wire))
		return error_limit(error, RBK_E_BAD_ADDRESS, field, address->sa_family, 0,
				   "the address family is %u; give AF_INET or AF_INET6",
				   address->sa_family);
	return 0;
}

static int run_with_address(const char *operation, struct rbk_cm_id *id, Rbk__CmCommand *command,
			    const struct sockaddr *address, const char *field)
{
	Rbk__Address wire;
	struct error error;

	if (check_address(address, field, &wire, &error) < 0)
		return api_fail(operation, &error);

	Rbk__CmCommand whole = *command;
	whole.address = &wire;
	return run(operation, id, &whole, NULL);
}

/* The daemon has the exact limits on private data, which depend on the kind of id. */
static int run_with_data(const char *operation, struct rbk_cm_id *id, Rbk__CmCommand *command,
			 const void *data, size_t length)
{
	struct error error;

	if (api_check_private_data(data, length, RBK_ACCEPT_DATA_MAX, &error) < 0)
		return api_fail(operation, &error);
	command->private_data = (ProtobufCBinaryData){ length, (uint8_t *)data };
	return run(operation, id, command, NULL);
}

static int run_with_param(const char *operation, struct rbk_cm_id *id, Rbk__CmCommand *command,
			  const struct rbk_cm_param *param, const void *data, size_t length)
{
	Rbk__CmParam wire;
	struct error error;

	if (api_require(param, "param", &error) < 0)
		return api_fail(operation, &error);

	Rbk__CmCommand whole = *command;
	whole.param = cm_param_to_wire(param, &wire);
	return run_with_data(operation, id, &whole, data, length);
}

int rbk_cm_bind(struct rbk_cm_id *id, const struct sockaddr *address)
{
	return run_with_address(__func__, id, COMMAND(BIND), address, "address");
}

int rbk_cm_listen(struct rbk_cm_id *id, const struct rbk_listen_opts *opts,
		  struct rbk_listener **listener)
{
	struct rbk_listen_opts options;
	Rbk__Address address;
	struct error error;
	ENTERED struct rbk_session *session = session_enter(id, &cm_id_type, &error);

	if (!session || api_require(listener, "listener", &error) < 0 ||
	    listener_read_options(&options, opts, &error) < 0)
		return api_fail(__func__, &error);
	if (id->info.state != RBK_CM_BOUND) {
		error_limit(
			&error, RBK_E_INVALID_ARGUMENT, "id", id->info.state, 0,
			"the rdma_cm id is in the state \"%s\"; listen right after rbk_cm_bind()",
			cm_state_name(id->info.state));
		return api_fail(__func__, &error);
	}

	struct sockaddr_storage local = id->info.local;
	socket_address_to_wire((struct sockaddr *)&local, &address);

	struct rbk_listener *created =
		listener_submit(session,
				MESSAGE(Listen, listen, .address = &address, .cm_id = id->object.id,
					.cm_flags = id->flags),
				&options, NULL, &error);
	if (!created)
		return api_fail(__func__, &error);
	id->info.state = RBK_CM_ENDED;
	*listener = created;
	return 0;
}

static int check_timeout(int timeout_ms, struct error *error)
{
	if (timeout_ms >= 0)
		return 0;
	return error_limit(
		error, RBK_E_INVALID_ARGUMENT, "timeout_ms", (uint64_t)(int64_t)timeout_ms, 0,
		"the timeout is %d; give milliseconds, or 0 for the default", timeout_ms);
}

int rbk_cm_resolve(struct rbk_cm_id *id, const struct sockaddr *source, const struct sockaddr *peer,
		   int timeout_ms)
{
	Rbk__Address wire;
	struct error error;

	if (check_timeout(timeout_ms, &error) < 0 ||
	    (source && check_address(source, "source", &wire, &error) < 0))
		return api_fail(__func__, &error);
	return run_with_address(__func__, id,
				COMMAND(RESOLVE, .source = source ? &wire : NULL,
					.timeout_ms = (uint32_t)timeout_ms),
				peer, "peer");
}

int rbk_cm_resolve_route(struct rbk_cm_id *id, const struct rbk_connect_opts *opts)
{
	struct rbk_connect_opts options;
	struct error error;

	if (api_read_options(&options, sizeof(options), opts, &error) < 0 ||
	    check_timeout(options.timeout_ms, &error) < 0 ||
	    api_check_number(options.traffic_class, "traffic_class", &error) < 0 ||
	    api_check_number(options.ack_timeout, "ack_timeout", &error) < 0)
		return api_fail(__func__, &error);

	Rbk__Tuning *tuning =
		MESSAGE(Tuning, tuning, .traffic_class = api_number(options.traffic_class),
			.ack_timeout = api_number(options.ack_timeout));
	return run(__func__, id,
		   COMMAND(RESOLVE_ROUTE, .tuning = tuning,
			   .timeout_ms = (uint32_t)options.timeout_ms),
		   NULL);
}

int rbk_cm_connect(struct rbk_cm_id *id, const struct rbk_cm_param *param, const void *private_data,
		   size_t length)
{
	return run_with_param(__func__, id, COMMAND(CONNECT), param, private_data, length);
}

int rbk_cm_accept(struct rbk_cm_id *id, const struct rbk_cm_param *param, const void *private_data,
		  size_t length)
{
	return run_with_param(__func__, id, COMMAND(ACCEPT), param, private_data, length);
}

int rbk_cm_reject(struct rbk_cm_id *id, const void *private_data, size_t length)
{
	return run_with_data(__func__, id, COMMAND(REJECT), private_data, length);
}

int rbk_cm_qp_attr(struct rbk_cm_id *id, enum ibv_qp_state state, struct ibv_qp_attr *attr,
		   int *mask)
{
	CLEANUP(reply_free) Rbk__Reply *reply = NULL;
	struct error error;

	if (api_require(attr, "attr", &error) < 0 || api_require(mask, "mask", &error) < 0)
		return api_fail(__func__, &error);

	int result = run(__func__, id, COMMAND(QP_ATTR, .qp_state = state), &reply);
	if (result < 0 || !reply)
		return result;
	if (!reply->cm_id->qp_attr || qp_attr_from_wire(attr, reply->cm_id->qp_attr)) {
		reply_malformed(&error, "has no attributes that fit a QP");
		return api_fail(__func__, &error);
	}
	attr->qp_state = state;
	*mask = (int)reply->cm_id->qp_attr->mask;
	return 0;
}

int rbk_cm_establish(struct rbk_cm_id *id)
{
	return run(__func__, id, COMMAND(ESTABLISH), NULL);
}

int rbk_cm_disconnect(struct rbk_cm_id *id)
{
	return run(__func__, id, COMMAND(DISCONNECT), NULL);
}

int rbk_cm_join(struct rbk_cm_id *id, const struct sockaddr *group, int send_only)
{
	return run_with_address(__func__, id, COMMAND(JOIN, .send_only = !!send_only), group,
				"group");
}

int rbk_cm_leave(struct rbk_cm_id *id, const struct sockaddr *group)
{
	return run_with_address(__func__, id, COMMAND(LEAVE), group, "group");
}
