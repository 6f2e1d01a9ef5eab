/* The calls that take an id through several steps at once, and the address records for them. */
#include <netdb.h>
#include <rdma/rdma_verbs.h>
#include <string.h>

#include "lib/rdmacm/id.h"

#define RESOLVE_TIMEOUT_MS 2000

/* Programs replace and free the members one by one, so each has its own allocation. */
static int set_address(struct sockaddr **to, socklen_t *length, const struct sockaddr *from,
		       socklen_t from_length)
{
	if (*to || !from || !from_length)
		return 0;
	*to = malloc(from_length);
	if (!*to)
		return -1;
	memcpy(*to, from, from_length);
	*length = from_length;
	return 0;
}

/* It fails as getaddrinfo() does. */
static int look_up(const char *node, const char *service, struct rdma_addrinfo *info)
{
	bool is_passive = info->ai_flags & RAI_PASSIVE;
	struct addrinfo hints = {
		.ai_flags = (is_passive ? AI_PASSIVE : 0) |
			    (info->ai_flags & RAI_NUMERICHOST ? AI_NUMERICHOST : 0),
		.ai_family = info->ai_family,
		.ai_socktype = info->ai_qp_type == IBV_QPT_UD ? SOCK_DGRAM : SOCK_STREAM,
	};
	struct addrinfo *found;
	int result = getaddrinfo(node, service, &hints, &found);

	if (result)
		return result;
	info->ai_family = found->ai_family;
	result = is_passive ? set_address(&info->ai_src_addr, &info->ai_src_len, found->ai_addr,
					  found->ai_addrlen)
			    : set_address(&info->ai_dst_addr, &info->ai_dst_len, found->ai_addr,
					  found->ai_addrlen);
	freeaddrinfo(found);
	return result;
}

EXPORT int rdma_getaddrinfo(const char *node, const char *service,
			    const struct rdma_addrinfo *hints, struct rdma_addrinfo **result)
{
	static const struct rdma_addrinfo none;

	if (!result || (!node && !service && !hints))
		return REFUSED(EINVAL);
	if (!hints)
		hints = &none;
	if (hints->ai_family == AF_IB)
		return UNSUPPORTED("addresses must be of AF_INET or AF_INET6");

	struct rdma_addrinfo *info = calloc(1, sizeof(*info));
	if (!info)
		return -1;

	bool is_datagram = hints->ai_qp_type == IBV_QPT_UD || hints->ai_port_space == RDMA_PS_UDP;
	info->ai_flags = hints->ai_flags;
	info->ai_family = hints->ai_family;
	info->ai_qp_type = hints->ai_qp_type ? hints->ai_qp_type
			   : is_datagram     ? IBV_QPT_UD
					     : IBV_QPT_RC;
	info->ai_port_space = hints->ai_port_space ? hints->ai_port_space
			      : is_datagram	   ? RDMA_PS_UDP
						   : RDMA_PS_TCP;

	int failure = node || service ? look_up(node, service, info) : 0;
	if (!failure && (set_address(&info->ai_src_addr, &info->ai_src_len, hints->ai_src_addr,
				     hints->ai_src_len) < 0 ||
			 set_address(&info->ai_dst_addr, &info->ai_dst_len, hints->ai_dst_addr,
				     hints->ai_dst_len) < 0))
		failure = -1;
	if (failure)
		rdma_freeaddrinfo(info);
	else
		*result = info;
	return failure;
}

EXPORT void rdma_freeaddrinfo(struct rdma_addrinfo *list)
{
	for (struct rdma_addrinfo *next; list; list = next) {
		next = list->ai_next;
		free(list->ai_src_addr);
		free(list->ai_dst_addr);
		free(list->ai_src_canonname);
		free(list->ai_dst_canonname);
		free(list->ai_route);
		free(list->ai_connect);
		free(list);
	}
}

static int prepare_passive(struct id *id, const struct rdma_addrinfo *info, struct ibv_pd *pd,
			   const struct ibv_qp_init_attr *attr)
{
	if (rdma_bind_addr(&id->public, info->ai_src_addr) < 0)
		return -1;
	if (pd)
		id->public.pd = pd;
	if (!attr)
		return 0;
	id->qp_attr = malloc(sizeof(*attr));
	if (!id->qp_attr)
		return -1;
	*id->qp_attr = *attr;
	id->qp_attr->qp_type = id->public.qp_type;
	return 0;
}

static int prepare_active(struct rdma_cm_id *id, const struct rdma_addrinfo *info,
			  struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	if (rdma_resolve_addr(id, info->ai_src_addr, info->ai_dst_addr, RESOLVE_TIMEOUT_MS) < 0 ||
	    rdma_resolve_route(id, RESOLVE_TIMEOUT_MS) < 0)
		return -1;
	if (!attr)
		return 0;
	attr->qp_type = id->qp_type;
	return rdma_create_qp(id, pd, attr);
}

static int give_up(struct rdma_cm_id *id)
{
	int saved = errno;

	rdma_destroy_ep(id);
	return REFUSED(saved);
}

EXPORT int rdma_create_ep(struct rdma_cm_id **result, struct rdma_addrinfo *info, struct ibv_pd *pd,
			  struct ibv_qp_init_attr *attr)
{
	struct rdma_cm_id *id;

	if (!result || !info)
		return REFUSED(EINVAL);
	if (rdma_create_id(NULL, &id, NULL, (enum rdma_port_space)info->ai_port_space) < 0)
		return -1;
	if (info->ai_qp_type && info->ai_qp_type != (int)id->qp_type) {
		rbkv_unsupported(__func__,
				 "RDMA_PS_TCP takes RC QPs, and RDMA_PS_UDP takes UD ones");
		return give_up(id);
	}
	if (info->ai_flags & RAI_PASSIVE ? prepare_passive(id_of(id), info, pd, attr) < 0
					 : prepare_active(id, info, pd, attr) < 0)
		return give_up(id);
	*result = id;
	return 0;
}

EXPORT void rdma_destroy_ep(struct rdma_cm_id *id)
{
	if (id->qp)
		rdma_destroy_qp(id);
	rdma_destroy_srq(id);
	rdma_destroy_id(id);
}

EXPORT int rdma_get_request(struct rdma_cm_id *public, struct rdma_cm_id **result)
{
	struct id *listener = id_of(public);

	if (!result || !listener->is_synchronous || !listener->listener)
		return REFUSED(EINVAL);
	if (id_complete(listener) < 0)
		return -1;

	struct rdma_cm_id *id = public->event->id;
	id->event = public->event;
	public->event = NULL;
	if (listener->qp_attr) {
		struct ibv_qp_init_attr attr = *listener->qp_attr;

		if (rdma_create_qp(id, public->pd, &attr) < 0)
			return give_up(id);
	}
	*result = id;
	return 0;
}
