/* Binding, listening, resolving, and multicast groups. */
#include <string.h>

#include "lib/rdmacm/id.h"

/* The kernel has a peer ask again when the backlog is full. The daemon would reject it. */
#define BACKLOG 1024

static int check_family(const char *call, const struct sockaddr *address)
{
	if (address && address->sa_family == AF_IB)
		return rbkv_unsupported(call, "addresses must be of AF_INET or AF_INET6"), -1;
	return address_size(address) ? 0 : REFUSED(address ? EAFNOSUPPORT : EINVAL);
}

static int bind_to(struct id *id, const struct sockaddr *address)
{
	struct rbk_cm_info info = RBK_INIT(rbk_cm_info);
	struct sockaddr_storage told = address_for_daemon(address, &id->shown_local);

	if (id_open(id, NULL) < 0)
		return -1;
	if (rbk_cm_bind(id->cm, (struct sockaddr *)&told) < 0 || rbk_cm_query(id->cm, &info) < 0) {
		rbkv_failed("rdma_bind_addr");
		if (rbk_last_error()->code == RBK_E_BAD_ADDRESS)
			errno = EADDRNOTAVAIL;
	} else if (id_update(id, &info) == 0) {
		id->bound = id->public.route.addr.src_storage;
		id->state = RBK_CM_BOUND;
		return 0;
	}
	id->shown_local.ss_family = AF_UNSPEC;
	id_close(id);
	return -1;
}

/* A failure takes the daemon's id away, and the program's is bound all the same. */
static int bind_again(struct id *id)
{
	return id->cm || !id->bound.ss_family ? 0 : bind_to(id, (struct sockaddr *)&id->bound);
}

static bool is_unused(const struct id *id)
{
	return id->state <= RBK_CM_BOUND && !id->listener;
}

EXPORT int rdma_bind_addr(struct rdma_cm_id *public, struct sockaddr *address)
{
	struct id *id = id_of(public);

	if (check_family(__func__, address) < 0)
		return -1;
	return is_unused(id) && !id->bound.ss_family ? bind_to(id, address) : REFUSED(EINVAL);
}

EXPORT int rdma_listen(struct rdma_cm_id *public, int backlog)
{
	struct id *id = id_of(public);
	struct rbk_listen_opts options =
		RBK_INIT(rbk_listen_opts,
			 .user_data = (void *)id->serial, /* NOLINT(performance-no-int-to-ptr) */
			 .backlog = BACKLOG);

	if (!is_unused(id))
		return REFUSED(EINVAL);
	if (!id->bound.ss_family)
		id->bound.ss_family = AF_INET;
	if (bind_again(id) < 0)
		return -1;

	int result = rbk_cm_listen(id->cm, &options, &id->listener) < 0 ? FAILED() : 0;
	id_close(id);
	return result;
}

/* A peer that cannot be reached is told of by an event, and a refusal by the call. */
static int fail_resolving(struct id *id)
{
	struct rbk_error error = *rbk_last_error();
	struct id *waiting = id_if_synchronous(id);

	rbkv_failed("rdma_resolve_addr");
	if (error.code == RBK_E_NO_ROUTE && channel_post_end(id->serial, &error) == 0)
		return id_complete(waiting);
	if (error.code == RBK_E_BAD_ADDRESS)
		errno = EADDRNOTAVAIL;
	id_close(id);
	id->state = RBK_CM_NEW;
	return -1;
}

EXPORT int rdma_resolve_addr(struct rdma_cm_id *public, struct sockaddr *source,
			     struct sockaddr *peer, int timeout_ms)
{
	struct id *id = id_of(public);
	struct id *waiting = id_if_synchronous(id);
	struct sockaddr_storage from = { 0 };

	if (id->bound.ss_family || (source && source->sa_family == AF_UNSPEC))
		source = NULL;
	if (check_family(__func__, peer) < 0 || (source && check_family(__func__, source) < 0))
		return -1;
	if (!is_unused(id))
		return REFUSED(EINVAL);
	if (source)
		from = address_for_daemon(source, &id->shown_local);
	if (*address_port(&from) ? bind_to(id, source) < 0 : bind_again(id) < 0)
		return -1;
	if (!id->cm && id_open(id, NULL) < 0)
		return -1;

	id->shown_peer.ss_family = AF_UNSPEC;
	struct sockaddr_storage to = address_for_daemon(peer, &id->shown_peer);
	if (!id->shown_local.ss_family)
		id->shown_local = id->shown_peer;
	memcpy(&public->route.addr.dst_storage, peer, address_size(peer));
	id->state = RBK_CM_RESOLVING;
	if (rbk_cm_resolve(id->cm, source && !id->bound.ss_family ? (struct sockaddr *)&from : NULL,
			   (struct sockaddr *)&to, MAX(timeout_ms, 0)) < 0)
		return fail_resolving(id);
	return id_complete(waiting);
}

EXPORT int rdma_resolve_route(struct rdma_cm_id *public, int timeout_ms)
{
	struct id *id = id_of(public);
	struct id *waiting = id_if_synchronous(id);

	if (id->state != RBK_CM_RESOLVED)
		return REFUSED(EINVAL);
	id->state = RBK_CM_ROUTING;
	if (rbk_cm_resolve_route(id->cm,
				 RBK_OPTS(rbk_connect_opts, .timeout_ms = MAX(timeout_ms, 0),
					  .ack_timeout = id->ack_timeout,
					  .traffic_class = id->traffic_class)) == 0)
		return id_complete(waiting);
	id->state = RBK_CM_RESOLVED;
	return FAILED();
}

static int join(struct id *id, const struct sockaddr *address, bool send_only, void *context)
{
	struct id *waiting = id_if_synchronous(id);

	if (check_family("rdma_join_multicast", address) < 0)
		return -1;
	if (!id->cm)
		return REFUSED(EINVAL);

	struct group *group = calloc(1, sizeof(*group));
	if (!group)
		return -1;
	memcpy(&group->address, address, address_size(address));
	group->context = context;
	group->send_only = send_only;
	lock();
	LL_APPEND(id->groups, group);
	unlock();
	if (rbk_cm_join(id->cm, address, send_only) == 0)
		return id_complete(waiting);
	lock();
	LL_DELETE(id->groups, group);
	unlock();
	free(group);
	return rbkv_failed("rdma_join_multicast"), -1;
}

EXPORT int rdma_join_multicast(struct rdma_cm_id *id, struct sockaddr *address, void *context)
{
	return join(id_of(id), address, false, context);
}

EXPORT int rdma_join_multicast_ex(struct rdma_cm_id *id, struct rdma_cm_join_mc_attr_ex *attr,
				  void *context)
{
	if (attr && attr->comp_mask >= RDMA_CM_JOIN_MC_ATTR_RESERVED)
		return UNSUPPORTED("comp_mask has an unknown bit");
	if (!attr ||
	    attr->comp_mask != (RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS) ||
	    attr->join_flags >= RDMA_MC_JOIN_FLAG_RESERVED)
		return REFUSED(EINVAL);
	return join(id_of(id), attr->addr,
		    attr->join_flags == RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER, context);
}

EXPORT int rdma_leave_multicast(struct rdma_cm_id *public, struct sockaddr *address)
{
	struct id *id = id_of(public);
	struct group *group;

	if (check_family(__func__, address) < 0)
		return -1;
	lock();
	LL_FOREACH(id->groups, group)
		if (same_host((struct sockaddr *)&group->address, address))
			break;
	if (group)
		LL_DELETE(id->groups, group);
	unlock();
	if (!group)
		return REFUSED(EADDRNOTAVAIL);
	if (group->attached && group->attached == public->qp)
		ibv_detach_mcast(public->qp, &group->gid, group->lid);
	free(group);
	return id->state == RBK_CM_ENDED || rbk_cm_leave(id->cm, address) == 0 ? 0 : FAILED();
}
