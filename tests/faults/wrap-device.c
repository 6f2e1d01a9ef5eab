/* The daemon's calls to libibverbs and librdmacm, and its own uverbs commands. */
#include <infiniband/verbs.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_user_ioctl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "tests/faults/fabric.h"
#include "tests/faults/injector.h"

#define DEVICE(type, name, parameters, arguments, failure)                                         \
	FALLIBLE(type, name, parameters, arguments, CALL_DEVICE, ENOMEM, failure)
#define CM(name, parameters, arguments) DEVICE(int, name, parameters, arguments, -1)

/* What these make counts as a block, since the library has allocated for it. */
#define CREATES(type, name, parameters, arguments)                                                 \
	WRAP(name);                                                                                \
	type wrapped_##name parameters                                                             \
	{                                                                                          \
		return STRIKES(name, CALL_DEVICE, ENOMEM)                                          \
			       ? NULL                                                              \
			       : block_add(real_##name arguments, CALLER);                         \
	}
#define DESTROYS(name, parameters, object)                                                         \
	WRAP(name);                                                                                \
	int wrapped_##name parameters                                                              \
	{                                                                                          \
		return STRIKES(name, CALL_DESTROYS, EIO) ? EIO                                     \
							 : forget(object, real_##name(object));    \
	}

static int forget(const void *object, int result)
{
	if (result == 0)
		block_remove(object);
	return result;
}

CREATES(struct ibv_mr *, ibv_reg_mr_iova2,
	(struct ibv_pd * pd, void *start, size_t length, uint64_t iova, unsigned int access),
	(pd, start, length, iova, access))
CREATES(struct ibv_mr *, ibv_reg_dmabuf_mr,
	(struct ibv_pd * pd, uint64_t offset, size_t length, uint64_t iova, int fd, int access),
	(pd, offset, length, iova, fd, access))
CREATES(struct ibv_cq *, ibv_create_cq,
	(struct ibv_context * verbs, int entries, void *owner, struct ibv_comp_channel *channel,
	 int vector),
	(verbs, entries, owner, channel, vector))
CREATES(struct ibv_qp *, ibv_create_qp, (struct ibv_pd * pd, struct ibv_qp_init_attr *attr),
	(pd, attr))
CREATES(struct ibv_srq *, ibv_create_srq, (struct ibv_pd * pd, struct ibv_srq_init_attr *attr),
	(pd, attr))
CREATES(struct ibv_ah *, ibv_create_ah, (struct ibv_pd * pd, struct ibv_ah_attr *attr), (pd, attr))
DESTROYS(ibv_destroy_srq, (struct ibv_srq * srq), srq)
DESTROYS(ibv_destroy_ah, (struct ibv_ah * ah), ah)
DESTROYS(ibv_dereg_mr, (struct ibv_mr * mr), mr)
DESTROYS(ibv_destroy_cq, (struct ibv_cq * cq), cq)
DESTROYS(ibv_destroy_qp, (struct ibv_qp * qp), qp)

FALLIBLE(int, ibv_dealloc_pd, (struct ibv_pd * pd), (pd), CALL_DESTROYS, EIO, EIO)
DEVICE(struct ibv_pd *, ibv_alloc_pd, (struct ibv_context * verbs), (verbs), NULL)
DEVICE(struct ibv_comp_channel *, ibv_create_comp_channel, (struct ibv_context * verbs), (verbs),
       NULL)
DEVICE(int, ibv_modify_qp, (struct ibv_qp * qp, struct ibv_qp_attr *attr, int mask),
       (qp, attr, mask), ENOMEM)
DEVICE(int, ibv_modify_srq, (struct ibv_srq * srq, struct ibv_srq_attr *attr, int mask),
       (srq, attr, mask), ENOMEM)
DEVICE(int, ibv_query_srq, (struct ibv_srq * srq, struct ibv_srq_attr *attr), (srq, attr), ENOMEM)
DEVICE(int, ibv_attach_mcast, (struct ibv_qp * qp, const union ibv_gid *gid, uint16_t lid),
       (qp, gid, lid), ENOMEM)
FALLIBLE(int, ibv_detach_mcast, (struct ibv_qp * qp, const union ibv_gid *gid, uint16_t lid),
	 (qp, gid, lid), CALL_DESTROYS, EIO, EIO)
DEVICE(int, ibv_query_qp,
       (struct ibv_qp * qp, struct ibv_qp_attr *attr, int mask, struct ibv_qp_init_attr *init),
       (qp, attr, mask, init), ENOMEM)
DEVICE(int, ibv_query_pkey, (struct ibv_context * verbs, uint8_t port, int index, __be16 *pkey),
       (verbs, port, index, pkey), -1)
DEVICE(int, _ibv_query_gid_ex,
       (struct ibv_context * verbs, uint32_t port, uint32_t index, struct ibv_gid_entry *entry,
	uint32_t flags, size_t size),
       (verbs, port, index, entry, flags, size), ENOMEM)
DEVICE(ssize_t, _ibv_query_gid_table,
       (struct ibv_context * verbs, struct ibv_gid_entry *entries, size_t count, uint32_t flags,
	size_t size),
       (verbs, entries, count, flags, size), -ENOMEM)

FALLIBLE(struct rdma_event_channel *, rdma_create_event_channel, (void), (), CALL_DEVICE, EMFILE,
	 NULL)
CM(rdma_accept, (struct rdma_cm_id * id, struct rdma_conn_param *param), (id, param))
CM(rdma_bind_addr, (struct rdma_cm_id * id, struct sockaddr *address), (id, address))
CM(rdma_connect, (struct rdma_cm_id * id, struct rdma_conn_param *param), (id, param))
CM(rdma_create_id,
   (struct rdma_event_channel * channel, struct rdma_cm_id **id, void *owner,
    enum rdma_port_space space),
   (channel, id, owner, space))
CM(rdma_establish, (struct rdma_cm_id * id), (id))
CM(rdma_get_cm_event, (struct rdma_event_channel * channel, struct rdma_cm_event **event),
   (channel, event))
CM(rdma_join_multicast_ex,
   (struct rdma_cm_id * id, struct rdma_cm_join_mc_attr_ex *attr, void *owner), (id, attr, owner))
CM(rdma_listen, (struct rdma_cm_id * id, int backlog), (id, backlog))
CM(rdma_migrate_id, (struct rdma_cm_id * id, struct rdma_event_channel *channel), (id, channel))
CM(rdma_reject, (struct rdma_cm_id * id, const void *data, uint8_t length), (id, data, length))
CM(rdma_resolve_addr,
   (struct rdma_cm_id * id, struct sockaddr *from, struct sockaddr *to, int timeout_ms),
   (id, from, to, timeout_ms))
CM(rdma_set_option, (struct rdma_cm_id * id, int level, int name, void *value, size_t size),
   (id, level, name, value, size))

WRAP(rdma_init_qp_attr);
int wrapped_rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *attr, int *mask)
{
	if (STRIKES(rdma_init_qp_attr, CALL_DEVICE, ENOMEM) ||
	    real_rdma_init_qp_attr(id, attr, mask) < 0)
		return -1;
	fabric_choose_partition(attr, *mask);
	return 0;
}

WRAP(rdma_resolve_route);
int wrapped_rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms)
{
	return STRIKES(rdma_resolve_route, CALL_DEVICE, ENOMEM) || fabric_query_path() < 0
		       ? -1
		       : real_rdma_resolve_route(id, timeout_ms);
}

/* verbs.h makes these four inline, through the context. All contexts are of one provider here. */
static struct verbs_context provider;

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	return STRIKES(ibv_alloc_mw, CALL_DEVICE, ENOMEM)
		       ? NULL
		       : block_add(provider.context.ops.alloc_mw(pd, type), CALLER);
}

static int dealloc_mw(struct ibv_mw *mw)
{
	return STRIKES(ibv_dealloc_mw, CALL_DESTROYS, EIO)
		       ? EIO
		       : forget(mw, provider.context.ops.dealloc_mw(mw));
}

static struct ibv_qp *create_qp_ex(struct ibv_context *verbs, struct ibv_qp_init_attr_ex *attr)
{
	return STRIKES(ibv_create_qp, CALL_DEVICE, ENOMEM)
		       ? NULL
		       : block_add(provider.create_qp_ex(verbs, attr), CALLER);
}

static int query_port(struct ibv_context *verbs, uint8_t port, struct ibv_port_attr *attr,
		      size_t size)
{
	return STRIKES(ibv_query_port, CALL_DEVICE, ENOMEM)
		       ? ENOMEM
		       : provider.query_port(verbs, port, attr, size);
}

WRAP(ibv_open_device);
struct ibv_context *wrapped_ibv_open_device(struct ibv_device *adapter)
{
	struct ibv_context *verbs = STRIKES(ibv_open_device, CALL_DEVICE, EMFILE)
					    ? NULL
					    : real_ibv_open_device(adapter);

	if (!verbs || !getenv(ORDERS_VARIABLE))
		return verbs;
	if (!provider.query_port)
		provider = *verbs_get_ctx(verbs);
	verbs_get_ctx(verbs)->query_port = query_port;
	if (provider.create_qp_ex)
		verbs_get_ctx(verbs)->create_qp_ex = create_qp_ex;
	if (verbs->ops.alloc_mw) {
		verbs->ops.alloc_mw = alloc_mw;
		verbs->ops.dealloc_mw = dealloc_mw;
	}
	return verbs;
}

/* proto/uverbs.c puts the command in the first attribute. */
static bool destroys(const struct ib_uverbs_ioctl_hdr *header)
{
	switch (header->attrs[0].data) {
	case IB_USER_VERBS_CMD_DEALLOC_PD:
	case IB_USER_VERBS_CMD_DEREG_MR:
	case IB_USER_VERBS_CMD_DEALLOC_MW:
	case IB_USER_VERBS_CMD_DESTROY_CQ:
	case IB_USER_VERBS_CMD_DESTROY_QP:
	case IB_USER_VERBS_CMD_DESTROY_SRQ:
	case IB_USER_VERBS_CMD_DESTROY_AH:
	case IB_USER_VERBS_CMD_DETACH_MCAST:
		return true;
	default:
		return false;
	}
}

WRAP(ioctl);
int wrapped_ioctl(int fd, unsigned long request, ...)
{
	va_list arguments;

	va_start(arguments, request);
	void *argument = va_arg(arguments, void *);
	va_end(arguments);
	/* The daemon's only other one reads a socket's counter. */
	if (request == RDMA_VERBS_IOCTL &&
	    (destroys(argument) ? STRIKES(ioctl, CALL_DESTROYS, EIO)
				: STRIKES(ioctl, CALL_DEVICE, ENOMEM)))
		return -1;
	return real_ioctl(fd, request, argument);
}

/* The relay sends one command this way. The daemon's other writes go through. */
WRAP(write);
ssize_t wrapped_write(int fd, const void *bytes, size_t length)
{
	const struct ib_uverbs_cmd_hdr *header = bytes;

	if (length == sizeof(*header) + sizeof(struct ib_uverbs_rereg_mr) &&
	    header->command == IB_USER_VERBS_CMD_REREG_MR && STRIKES(write, CALL_DEVICE, ENOMEM))
		return -1;
	return real_write(fd, bytes, length);
}
