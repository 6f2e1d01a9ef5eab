/* The library's calls that listen and connect, in the target `replies`. */
#include <netinet/in.h>
#include <string.h>

#include "tests/fuzz/support/replies.h"

void start_listening(const Fuzz__Call *call)
{
	struct rbk_listener *listener;

	if (ok(rbk_listen(session, ADDRESS, NULL, &listener)))
		keep(LISTENER, listener);
}

void find_route(const Fuzz__Call *call)
{
	struct rbk_device_info info = RBK_INIT(rbk_device_info);

	if (ok(rbk_route(session, ADDRESS, call->number % 2 ? NULL : &info)))
		require(strlen(info.name) < sizeof(info.name) &&
			strlen(info.address) < sizeof(info.address));
}

void connect_qp(const Fuzz__Call *call)
{
	struct ibv_qp *qp = pick(QP, call->object);
	struct rbk_private_data reply;

	ok(call->number % 2 ? rbk_connect_async(qp, ADDRESS, NULL, NULL)
			    : rbk_connect(qp, ADDRESS, NULL, &reply));
}

void answer_request(const Fuzz__Call *call)
{
	struct rbk_request *request = pick(REQUEST, call->other);
	struct ibv_qp *qp = pick(QP, call->object);

	if (request)
		forget(REQUEST, call->other);
	else if (!ok(rbk_listener_next(pick(LISTENER, call->other), 1, &request)))
		return;
	require(rbk_request_data(request)->length <= sizeof(rbk_request_data(request)->bytes));
	require(strlen(rbk_request_device(request)) < RBK_DEVICE_NAME_SIZE);
	require(strlen(rbk_request_peer(request)) < RBK_ADDRESS_SIZE);
	ok(call->number % 3 == 0   ? rbk_accept(request, qp, NULL)
	   : call->number % 3 == 1 ? rbk_accept_async(request, qp, NULL, NULL)
				   : rbk_reject(request, NULL, 0));
}

void check_cm_info(const struct rbk_cm_info *info)
{
	require(memchr(info->device, '\0', sizeof(info->device)) && info->state <= RBK_CM_ENDED);
}

void create_cm_id(const Fuzz__Call *call)
{
	struct rbk_request *request = call->other ? pick(REQUEST, call->other) : NULL;
	struct rbk_cm_id *id;

	if (request)
		forget(REQUEST, call->other);
	if (ok(rbk_cm_create(session,
			     RBK_OPTS(rbk_cm_opts, .request = request, .flags = call->number % 8),
			     &id)))
		keep(CM_ID, id);
}

static int command_cm_id(struct rbk_cm_id *id, const Fuzz__Call *call)
{
	const struct sockaddr *address =
		(struct sockaddr *)&(struct sockaddr_in){ .sin_family = AF_INET };
	struct rbk_cm_param param = { .qpn = call->other };
	struct ibv_qp_attr attr;
	int mask;

	switch (call->number) {
	case 0:
		return rbk_cm_bind(id, address);
	case 1:
		return rbk_cm_resolve(id, call->other ? address : NULL, address, 0);
	case 2:
		return rbk_cm_resolve_route(id, NULL);
	case 3:
		return rbk_cm_connect(id, &param, "a", 1);
	case 4:
		return rbk_cm_accept(id, &param, NULL, 0);
	case 5:
		return rbk_cm_reject(id, "a", 1);
	case 6:
		return rbk_cm_qp_attr(id, call->other % 4, &attr, &mask);
	case 7:
		return rbk_cm_establish(id);
	case 8:
		return rbk_cm_disconnect(id);
	case 9:
		return rbk_cm_join(id, address, (int)call->other);
	default:
		return rbk_cm_leave(id, address);
	}
}

/* Numbers from 11 on listen, or if even destroy it. */
void use_cm_id(const Fuzz__Call *call)
{
	struct rbk_cm_id *id = pick(CM_ID, call->object);
	struct rbk_cm_info info = RBK_INIT(rbk_cm_info);
	struct rbk_listener *listener;

	if (call->number < 11)
		ok(command_cm_id(id, call));
	else if (call->number % 2 && ok(rbk_cm_listen(id, NULL, &listener)))
		keep(LISTENER, listener);
	if (!ok(rbk_cm_query(id, &info)))
		return;
	check_cm_info(&info);
	if (call->number >= 11 && call->number % 2 == 0 && is_destroyed(rbk_cm_destroy(id)))
		forget(CM_ID, call->object);
}
