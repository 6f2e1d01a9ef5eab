/* The calls of libibverbs that make, change and query objects, in the target `verbs`. */
#include <fcntl.h>
#include <string.h>

#include "proto/qp.h"
#include "tests/fuzz/support/verbs-objects.h"

#define ALL_RIGHTS 0x1f

/* In a script, 0 stands for what programs usually give, and 31 for 0. */
static uint32_t or_usual(uint64_t number, uint32_t usual)
{
	return number == 31 ? 0 : number ? (uint32_t)number : usual;
}

static void set_nonblocking(int fd)
{
	require(fcntl(fd, F_SETFL, O_NONBLOCK) == 0);
}

static void open_device(const Fuzz__Arguments *arguments)
{
	struct ibv_device **list = has_room(CONTEXT) ? ibv_get_device_list(NULL) : NULL;
	struct ibv_context *context = list ? ibv_open_device(*list) : NULL;

	if (list && keep(CONTEXT, context, context)) {
		require(strcmp(ibv_get_device_name(*list), "local") == 0 &&
			ibv_get_device_guid(*list));
		set_nonblocking(context->async_fd);
	}
	ibv_free_device_list(list);
}

static void query(const Fuzz__Arguments *arguments)
{
	struct ibv_context *context = pick(CONTEXT, arguments->object);
	uint8_t port = (uint8_t)or_usual(arguments->other, 1);
	int index = (int)arguments->number;
	size_t capacity = arguments->flags % 4;
	CLEANUP(free_pointer) struct ibv_gid_entry *table = calloc(capacity, sizeof(*table));
	struct ibv_device_attr_ex device;
	struct ibv_port_attr attr;
	struct ibv_gid_entry entry;
	union ibv_gid gid;
	__be16 pkey;

	require(ibv_query_device(context, &device.orig_attr) == 0);
	require(ibv_query_device_ex(context, NULL, &device) == 0);
	require(gives_zero(ibv_query_port(context, port, &attr)) == (port == 1));
	if (gives_zero(ibv_query_gid_ex(context, port, (uint32_t)index, &entry, 0)))
		require(ibv_query_gid(context, port, index, &gid) == 0 &&
			memcmp(&gid, &entry.gid, sizeof(gid)) == 0);
	require(ibv_query_gid_table(context, table, capacity, (uint32_t)arguments->length) <=
		(ssize_t)capacity);
	if (succeeds(ibv_query_pkey(context, port, index, &pkey)))
		require(ibv_get_pkey_index(context, port, pkey) == index);
	require(ibv_wc_status_str((uint32_t)index) && ibv_event_type_str((uint32_t)index) &&
		ibv_port_state_str((uint32_t)index) && ibv_node_type_str(index));
	if (ibv_rate_to_mbps((uint32_t)index) > 0)
		require(ibv_rate_to_mbps(mbps_to_ibv_rate(ibv_rate_to_mbps((uint32_t)index))) > 0);
	require(mult_to_ibv_rate(index) == IBV_RATE_MAX ||
		ibv_rate_to_mult(mult_to_ibv_rate(index)) == index);
}

static void alloc_pd(const Fuzz__Arguments *arguments)
{
	struct ibv_context *context = pick(CONTEXT, arguments->object);

	if (has_room(PD))
		keep(PD, ibv_alloc_pd(context), context);
}

/* Its range is within `memory`, or else at no mapping at all. `flags` takes rights away. */
static void reg_mr(const Fuzz__Arguments *arguments)
{
	struct ibv_pd *pd = pick(PD, arguments->object);
	size_t offset = arguments->number % MEMORY_SIZE;
	size_t length = MEMORY_SIZE - offset - arguments->length % (MEMORY_SIZE - offset + 1);
	uint8_t *start = arguments->other == 7 ? (uint8_t *)offset : memory + offset;
	unsigned int access = arguments->flags ^ ALL_RIGHTS;

	if (!has_room(MR))
		return;

	struct ibv_mr *mr = arguments->iova
				    ? ibv_reg_mr_iova2(pd, start, length, arguments->iova, access)
				    : (ibv_reg_mr)(pd, start, length, (int)access);
	struct made *made = keep(MR, mr, pd->context);
	if (!made)
		return;
	require(mr->addr == start && start >= memory && mr->length == length && mr->pd == pd);
	made->is_writable = access & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
}

static void alloc_mw(const Fuzz__Arguments *arguments)
{
	struct ibv_pd *pd = pick(PD, arguments->object);

	if (has_room(MW))
		keep(MW, ibv_alloc_mw(pd, or_usual(arguments->number, IBV_MW_TYPE_2)), pd->context);
}

static void create_channel(const Fuzz__Arguments *arguments)
{
	struct ibv_context *context = pick(CONTEXT, arguments->object);

	if (has_room(CHANNEL) && keep(CHANNEL, ibv_create_comp_channel(context), context))
		set_nonblocking(((struct ibv_comp_channel *)pick(CHANNEL, 0))->fd);
}

static void create_cq(const Fuzz__Arguments *arguments)
{
	struct ibv_context *context = pick(CONTEXT, arguments->object);
	struct ibv_cq_init_attr_ex attr = {
		.cqe = or_usual(arguments->length, 8),
		.cq_context = memory,
		.channel = arguments->other ? pick(CHANNEL, arguments->other - 1) : NULL,
		.comp_vector = (uint32_t)arguments->number,
		.wc_flags = arguments->flags,
		.comp_mask = arguments->mask,
	};

	if (!has_room(CQ))
		return;

	struct ibv_cq *cq = arguments->extended
				    ? ibv_cq_ex_to_cq(ibv_create_cq_ex(context, &attr))
				    : ibv_create_cq(context, (int)attr.cqe, memory, attr.channel,
						    (int)attr.comp_vector);
	if (!keep(CQ, cq, context))
		return;
	require((uint32_t)cq->cqe >= attr.cqe && cq->channel == attr.channel);
	pick_made(CQ, 0)->is_extended = arguments->extended;
}

static void use_cq(const Fuzz__Arguments *arguments)
{
	struct ibv_cq *cq = pick(CQ, arguments->object);

	if (cq && !arguments->length)
		gives_zero(ibv_req_notify_cq(cq, (int)arguments->flags));
	else if (cq && gives_zero(ibv_resize_cq(cq, (int)arguments->length)))
		require(cq->cqe >= (int)arguments->length);
}

static void create_srq(const Fuzz__Arguments *arguments)
{
	struct ibv_pd *pd = pick(PD, arguments->object);
	struct ibv_srq_attr asked = { or_usual(arguments->length, 4),
				      or_usual(arguments->number, 2), arguments->flags };
	struct ibv_srq_init_attr init = { .attr = asked };

	if (has_room(SRQ) && keep(SRQ, ibv_create_srq(pd, &init), pd->context))
		require(init.attr.max_wr >= asked.max_wr && init.attr.max_sge >= asked.max_sge);
}

static void modify_srq(const Fuzz__Arguments *arguments)
{
	struct ibv_srq *srq = pick(SRQ, arguments->object);
	struct ibv_srq_attr attr = { (uint32_t)arguments->length,
				     .srq_limit = (uint32_t)arguments->number };

	if (srq &&
	    gives_zero(ibv_modify_srq(srq, &attr, (int)or_usual(arguments->mask, IBV_SRQ_LIMIT))))
		require(ibv_query_srq(srq, &attr) == 0 && attr.srq_limit <= attr.max_wr);
}

struct ibv_qp_init_attr qp_attributes(const Fuzz__Arguments *arguments)
{
	return (struct ibv_qp_init_attr){
		.send_cq = pick(CQ, 0),
		.recv_cq = pick(CQ, arguments->other),
		.srq = arguments->length ? pick(SRQ, (uint32_t)arguments->length - 1) : NULL,
		.cap = arguments->caps ? qp_caps_from_wire(arguments->caps)
				       : (struct ibv_qp_cap){ 4, 4, 2, 2, 32 },
		.qp_type = or_usual(arguments->number, IBV_QPT_RC),
		.sq_sig_all = !arguments->iova,
	};
}

static void create_qp(const Fuzz__Arguments *arguments)
{
	struct ibv_pd *pd = pick(PD, arguments->object);
	struct ibv_qp_init_attr init = qp_attributes(arguments);
	struct ibv_qp_init_attr_ex extended = {
		.comp_mask =
			arguments->mask ^ (IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS),
		.pd = pd,
		.send_ops_flags = arguments->flags,
	};
	const struct ibv_qp_cap *granted = arguments->extended ? &extended.cap : &init.cap;
	struct ibv_qp_cap asked = init.cap;

	memcpy(&extended, &init, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
	if (!has_room(QP) || !keep(QP,
				   arguments->extended ? ibv_create_qp_ex(pd->context, &extended)
						       : ibv_create_qp(pd, &init),
				   pd->context))
		return;
	require(granted->max_send_wr >= asked.max_send_wr);
	require(granted->max_send_sge >= asked.max_send_sge);
	require(granted->max_inline_data >= asked.max_inline_data);
	require(init.srq || granted->max_recv_wr >= asked.max_recv_wr);
}

static struct ibv_ah_attr address_of(const Fuzz__Arguments *arguments)
{
	struct ibv_ah_attr address = { .dlid = 1, .is_global = 1, .port_num = 1 };

	if (arguments->vector)
		vector_from_wire(&address, arguments->vector);
	else
		ibv_query_gid(pick(CONTEXT, 0), 1, 0, &address.grh.dgid);
	return address;
}

/* A move that is refused leaves the state as it was, unless the QP fails meanwhile. */
static void move(struct ibv_qp *qp, struct ibv_qp_attr attr, int mask)
{
	struct ibv_qp_attr before, after;
	struct ibv_qp_init_attr init;

	require(ibv_query_qp(qp, &before, IBV_QP_STATE, &init) == 0 && init.send_cq == qp->send_cq);

	bool moved = gives_zero(ibv_modify_qp(qp, &attr, mask)) && mask & IBV_QP_STATE;
	require(ibv_query_qp(qp, &after, IBV_QP_STATE, &init) == 0);
	require(after.qp_state == (moved ? attr : before).qp_state ||
		after.qp_state == IBV_QPS_ERR);
}

static void modify_qp(const Fuzz__Arguments *arguments)
{
	struct ibv_qp *qp = pick(QP, arguments->object);
	struct ibv_qp_attr attr = { .qp_state = (uint32_t)arguments->number };

	if (arguments->attributes)
		qp_attr_from_wire(&attr, arguments->attributes);
	if (qp)
		move(qp, attr,
		     arguments->attributes ? (int)arguments->attributes->mask : IBV_QP_STATE);
}

/* To RTS, with `other` as its peer. `mask` and `flags` spoil that. */
static void ready_qp(const Fuzz__Arguments *arguments)
{
	static const int path = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	static const int masks[][3] = {
		[IBV_QPT_RC] = { IBV_QP_ACCESS_FLAGS,
				 path | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
				 IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					 IBV_QP_MAX_QP_RD_ATOMIC },
		[IBV_QPT_UC] = { IBV_QP_ACCESS_FLAGS, path },
		[IBV_QPT_UD] = { IBV_QP_QKEY },
	};
	static const int always[] = { IBV_QP_PKEY_INDEX | IBV_QP_PORT, 0, IBV_QP_SQ_PSN };
	struct ibv_qp *qp = pick(QP, arguments->object);
	struct ibv_qp *peer = pick(QP, arguments->other);

	for (unsigned int i = 0; qp && i < ARRAY_SIZE(always); i++)
		gives_zero(ibv_modify_qp(
			qp,
			&(struct ibv_qp_attr){ IBV_QPS_INIT + i, .path_mtu = IBV_MTU_1024,
					       .dest_qp_num = peer->qp_num,
					       .qp_access_flags = arguments->flags ^ ALL_RIGHTS,
					       .ah_attr = address_of(arguments), .max_rd_atomic = 1,
					       .max_dest_rd_atomic = 1, .port_num = 1,
					       .timeout = 14,
					       .rnr_retry = (uint8_t)arguments->number },
			(IBV_QP_STATE | always[i] | masks[qp->qp_type][i]) ^ (int)arguments->mask));
}

/* With `extended`, from the route header in the first bytes of the memory. */
static void create_ah(const Fuzz__Arguments *arguments)
{
	struct ibv_pd *pd = pick(PD, arguments->object);
	struct ibv_ah_attr address = address_of(arguments);
	struct ibv_wc wc = { .wc_flags = arguments->flags ^ IBV_WC_GRH };
	struct ibv_grh header;

	memcpy(&header, memory, sizeof(header));
	if (arguments->data.len)
		memcpy(&header, arguments->data.data, MIN(arguments->data.len, sizeof(header)));
	if (has_room(AH))
		keep(AH,
		     arguments->extended ? ibv_create_ah_from_wc(pd, &wc, &header, 1)
					 : ibv_create_ah(pd, &address),
		     pd->context);
}

union ibv_gid group_of(uint64_t number)
{
	return (union ibv_gid){ .raw = { number < 4 ? 0xff : 0, 0x0e, [15] = (uint8_t)number } };
}

static void attach(const Fuzz__Arguments *arguments)
{
	struct ibv_qp *qp = pick(QP, arguments->object);
	union ibv_gid gid = group_of(arguments->number);

	if (qp)
		gives_zero((arguments->flags ? ibv_detach_mcast : ibv_attach_mcast)(qp, &gid, 0));
}

verbs_call *object_call(Fuzz__VerbsStep__StepCase step)
{
	static verbs_call *const calls[] = {
		[STEP(OPEN)] = open_device, [STEP(QUERY)] = query,
		[STEP(PD)] = alloc_pd,	    [STEP(MR)] = reg_mr,
		[STEP(MW)] = alloc_mw,	    [STEP(CHANNEL)] = create_channel,
		[STEP(CQ)] = create_cq,	    [STEP(USE_CQ)] = use_cq,
		[STEP(SRQ)] = create_srq,   [STEP(MODIFY_SRQ)] = modify_srq,
		[STEP(QP)] = create_qp,	    [STEP(MODIFY_QP)] = modify_qp,
		[STEP(READY)] = ready_qp,   [STEP(AH)] = create_ah,
		[STEP(ATTACH)] = attach,
	};

	return step < ARRAY_SIZE(calls) ? calls[step] : NULL;
}
