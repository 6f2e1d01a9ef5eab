/*
 * The replacement libibverbs and librdmacm, called with any arguments, over the whole daemon on the
 * local device. As a program must, it passes only objects that exist and buffers of the right size.
 */
#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "proto/qp.h"
#include "proto/work-request.h"
#include "tests/fuzz/support/broker.h"
#include "tests/fuzz/support/program.h"
#include "tests/fuzz/support/script.h"
#include "tests/fuzz/support/simulation.h"
#include "tests/fuzz/support/verbs-objects.h"

#define OBJECTS_MAX 6
#define MEMORY_SIZE (16 * KIB)
#define SGES_MAX 40
#define CHAIN_MAX 5
#define POSTS_MAX 1024
#define ALL_RIGHTS 0x1f

const struct script_language script_language = {
	.step = &fuzz__verbs_step__descriptor,
	.words = (const char *const[]){ "", "127.0.0.1", "::1", "7000", "\x7f\x01\x01\x01",
					"\xef\x01\x01\x01", NULL },
};

static struct {
	size_t count;
	struct made all[OBJECTS_MAX];
} objects[KINDS];

/* MRs lie in `memory`, of which `shadow` has the bytes that no request may change. */
static _Alignas(64 * KIB) uint8_t memory[MEMORY_SIZE];
static uint8_t shadow[MEMORY_SIZE];
/* By wr_id. */
static bool is_outstanding[POSTS_MAX];
static size_t posts;

bool has_room(enum kind kind)
{
	return objects[kind].count < OBJECTS_MAX;
}

size_t count_of(enum kind kind)
{
	return objects[kind].count;
}

bool gives_zero(int result)
{
	if (result && fuzz_tracing)
		dprintf(STDERR_FILENO, "  %s\n", strerror(result));
	require(result >= 0 && result <= EHWPOISON);
	return result == 0;
}

bool succeeds(int result)
{
	require(result == 0 || (result == -1 && errno));
	return gives_zero(result ? errno : 0);
}

struct made *keep(enum kind kind, void *handle, struct ibv_context *context)
{
	if (!succeeds(handle ? 0 : -1))
		return NULL;
	require(has_room(kind));
	objects[kind].all[objects[kind].count] = (struct made){ handle, .context = context };
	return &objects[kind].all[objects[kind].count++];
}

static struct made *pick_made(enum kind kind, uint32_t number)
{
	size_t count = objects[kind].count;

	return count ? &objects[kind].all[count - 1 - number % count] : NULL;
}

void *pick(enum kind kind, uint32_t number)
{
	return objects[kind].count ? pick_made(kind, number)->handle : NULL;
}

void forget(enum kind kind, const void *handle)
{
	size_t kept = 0;

	for (size_t i = 0; i < objects[kind].count; i++)
		if (objects[kind].all[i].handle != handle)
			objects[kind].all[kept++] = objects[kind].all[i];
	objects[kind].count = kept;
}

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

static union ibv_gid group_of(uint64_t number)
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

/* A key below 8 is that of an MR, and an address is an offset in the memory. */
static uint32_t key_of(uint32_t number, bool is_remote)
{
	const struct ibv_mr *mr = number < 8 ? pick(MR, number) : NULL;
	const struct ibv_mw *mw = number >= 8 && number < 16 ? pick(MW, number) : NULL;

	return mr ? (is_remote ? mr->rkey : mr->lkey) : mw ? ibv_inc_rkey(mw->rkey) : number;
}

static int fill_list(struct ibv_sge *list, Fuzz__Sge *const *given, size_t count, uint32_t more,
		     bool is_inline)
{
	size_t total = count ? MIN(count + more % SGES_MAX, SGES_MAX) : 0;

	for (size_t i = 0; i < total; i++) {
		const Fuzz__Sge *sge = given[MIN(i, count - 1)];

		list[i] = (struct ibv_sge){ (uintptr_t)memory +
						    (is_inline ? sge->address % KIB : sge->address),
					    sge->length, key_of(sge->key, false) };
	}
	return (int)total;
}

static uint64_t next_wr_id(void)
{
	is_outstanding[posts] = true;
	return posts++;
}

/* From the request that was refused on, none may complete. */
static void withdraw(uint64_t wr_id)
{
	require(wr_id < posts);
	memset(is_outstanding + wr_id, false, posts - wr_id);
}

static void start_request(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	uint64_t address = wr->wr.rdma.remote_addr;
	uint32_t rkey = opcode_is_atomic(wr->opcode) ? wr->wr.atomic.rkey : wr->wr.rdma.rkey;

	switch (wr->opcode) {
	case IBV_WR_RDMA_WRITE:
		return ibv_wr_rdma_write(qp, rkey, address);
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		return ibv_wr_rdma_write_imm(qp, rkey, address, wr->imm_data);
	case IBV_WR_SEND_WITH_IMM:
		return ibv_wr_send_imm(qp, wr->imm_data);
	case IBV_WR_RDMA_READ:
		return ibv_wr_rdma_read(qp, rkey, address);
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		return ibv_wr_atomic_cmp_swp(qp, rkey, address, wr->wr.atomic.compare_add,
					     wr->wr.atomic.swap);
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return ibv_wr_atomic_fetch_add(qp, rkey, address, wr->wr.atomic.compare_add);
	case IBV_WR_LOCAL_INV:
		return ibv_wr_local_inv(qp, wr->invalidate_rkey);
	case IBV_WR_BIND_MW:
		return ibv_wr_bind_mw(qp, wr->bind_mw.mw, wr->bind_mw.rkey, &wr->bind_mw.bind_info);
	case IBV_WR_SEND_WITH_INV:
		return ibv_wr_send_inv(qp, wr->invalidate_rkey);
	case IBV_WR_ATOMIC_WRITE:
		return ibv_wr_atomic_write(qp, rkey, address, memory);
	default:
		return ibv_wr_send(qp);
	}
}

static void set_data(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	const struct ibv_sge *sge = wr->sg_list;
	struct ibv_data_buf pieces[SGES_MAX];

	if (wr->opcode == IBV_WR_LOCAL_INV || wr->opcode == IBV_WR_BIND_MW ||
	    wr->opcode == IBV_WR_ATOMIC_WRITE)
		return;
	for (int i = 0; i < wr->num_sge; i++)
		pieces[i] = (struct ibv_data_buf){ memory, sge[i].length };
	if (wr->send_flags & IBV_SEND_INLINE && wr->num_sge == 1)
		ibv_wr_set_inline_data(qp, memory, sge->length);
	else if (wr->send_flags & IBV_SEND_INLINE)
		ibv_wr_set_inline_data_list(qp, (size_t)wr->num_sge, pieces);
	else if (wr->num_sge == 1)
		ibv_wr_set_sge(qp, sge->lkey, sge->addr, sge->length);
	else
		ibv_wr_set_sge_list(qp, (size_t)wr->num_sge, sge);
}

static void post_extended(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	uint64_t first = wr->wr_id;

	for (ibv_wr_start(qp); wr; wr = wr->next) {
		qp->wr_id = wr->wr_id;
		qp->wr_flags = wr->send_flags;
		start_request(qp, wr);
		if (qp->qp_base.qp_type == IBV_QPT_UD)
			ibv_wr_set_ud_addr(qp, wr->wr.ud.ah, wr->wr.ud.remote_qpn, 0);
		set_data(qp, wr);
	}
	if (!gives_zero(ibv_wr_complete(qp)))
		withdraw(first);
}

static void post_send(const Fuzz__Arguments *arguments)
{
	static const Fuzz__Send usual = FUZZ__SEND__INIT;
	const Fuzz__Send *send = arguments->send ? arguments->send : &usual;
	struct ibv_qp *qp = pick(QP, arguments->object);
	struct ibv_send_wr chain[CHAIN_MAX], *bad = NULL;
	size_t count = 1 + arguments->number % CHAIN_MAX;
	uint64_t address = (uintptr_t)memory + send->address;
	struct ibv_sge list[SGES_MAX];
	struct ibv_send_wr wr = {
		.sg_list = list,
		.num_sge = fill_list(list, send->sge, send->n_sge, send->more,
				     send->flags & IBV_SEND_INLINE),
		.opcode = send->opcode,
		.send_flags = send->flags,
		.invalidate_rkey = key_of(send->old_key, true),
		.wr.rdma = { address, key_of(send->key, true) },
	};

	if (!qp || posts + count > POSTS_MAX)
		return;
	if (opcode_is_atomic(wr.opcode))
		wr.wr.atomic = (__typeof__(wr.wr.atomic)){ address, send->compare_add, send->swap,
							   key_of(send->key, true) };
	if (qp->qp_type == IBV_QPT_UD)
		wr.wr.ud = (__typeof__(wr.wr.ud)){ pick(AH, arguments->other),
						   ((struct ibv_qp *)pick(QP, send->key))->qp_num,
						   (uint32_t)send->address };
	if (send->bind)
		wr.bind_mw = (__typeof__(wr.bind_mw)){
			pick(MW, 0),
			key_of(8, true),
			{ pick(MR, send->bind->key), address, send->bind->length,
			  (unsigned int)send->bind->address },
		};
	for (size_t i = 0; i < count; i++) {
		chain[i] = wr;
		chain[i].wr_id = next_wr_id();
		chain[i].next = i + 1 < count ? &chain[i + 1] : NULL;
	}
	if (arguments->extended && ibv_qp_to_qp_ex(qp)) {
		post_extended(ibv_qp_to_qp_ex(qp), chain);
	} else if (!gives_zero(ibv_post_send(qp, chain, &bad))) {
		require(bad >= chain && bad < chain + count);
		withdraw(bad->wr_id);
	}
}

static void post_receive(const Fuzz__Arguments *arguments)
{
	const Fuzz__Send *given = arguments->send;
	struct ibv_qp *qp = pick(QP, arguments->object);
	struct ibv_sge list[SGES_MAX];
	struct ibv_recv_wr *bad = NULL, wr = {
		.sg_list = list,
		.num_sge = given ? fill_list(list, given->sge, given->n_sge, given->more, false)
				 : -(int)(arguments->number % 2),
	};

	if (!qp || posts == POSTS_MAX)
		return;
	wr.wr_id = next_wr_id();
	if (gives_zero(qp->srq && !arguments->flags ? ibv_post_srq_recv(qp->srq, &wr, &bad)
						    : ibv_post_recv(qp, &wr, &bad)))
		return;
	require(bad == &wr);
	withdraw(wr.wr_id);
}

static void complete(uint64_t wr_id, enum ibv_wc_status status)
{
	require(wr_id < posts && is_outstanding[wr_id] && status <= IBV_WC_GENERAL_ERR);
	is_outstanding[wr_id] = false;
}

static void poll_extended(struct ibv_cq_ex *cq)
{
	if (ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }))
		return;
	do {
		complete(cq->wr_id, cq->status);
		require(ibv_wc_read_qp_num(cq));
		if (!cq->status && ibv_wc_read_wc_flags(cq) & IBV_WC_GRH)
			require(ibv_wc_read_opcode(cq) & IBV_WC_RECV);
	} while (ibv_next_poll(cq) == 0);
	ibv_end_poll(cq);
}

static void poll_cq(struct ibv_cq *cq, int capacity)
{
	CLEANUP(free_pointer) struct ibv_wc *wc = calloc((size_t)MAX(capacity, 0), sizeof(*wc));
	int count = ibv_poll_cq(cq, capacity, wc);

	require(count <= MAX(capacity, 0));
	for (int i = 0; i < count; i++) {
		if (fuzz_tracing)
			dprintf(STDERR_FILENO, "  %d: %s\n", (int)wc[i].wr_id,
				ibv_wc_status_str(wc[i].status));
		complete(wc[i].wr_id, wc[i].status);
	}
}

static void poll_qp(const Fuzz__Arguments *arguments)
{
	struct ibv_qp *qp = pick(QP, arguments->object);
	const struct made *cq = pick_made(CQ, arguments->other);

	if (cq && cq->is_extended)
		poll_extended(cq->handle);
	if (qp) {
		poll_cq(qp->send_cq, 8 - (int)(arguments->number % 10));
		poll_cq(qp->recv_cq, 8);
	}
}

/* Whatever an event points to is still there. */
static void take_events(const Fuzz__Arguments *arguments)
{
	struct ibv_comp_channel *channel = pick(CHANNEL, arguments->other);
	struct ibv_context *context = pick(CONTEXT, arguments->object);
	struct ibv_async_event event;
	struct ibv_cq *cq;
	void *cq_context;

	while (channel && succeeds(ibv_get_cq_event(channel, &cq, &cq_context))) {
		require(cq->channel == channel && cq_context == memory);
		ibv_ack_cq_events(cq, 1);
	}
	while (poll(&(struct pollfd){ context->async_fd, POLLIN, 0 }, 1, 0) > 0) {
		require(ibv_get_async_event(context, &event) == 0);
		require(event.element.qp->context == context);
		ibv_ack_async_event(&event);
	}
}

static bool close_device(struct ibv_context *context)
{
	for (enum kind kind = 0; kind < CONTEXT; kind++)
		for (size_t i = objects[kind].count; i--;)
			if (objects[kind].all[i].context == context)
				forget(kind, objects[kind].all[i].handle);
	return succeeds(ibv_close_device(context));
}

static bool destroy_made(enum kind kind, const struct made *made)
{
	void *handle = made->handle;
	bool is_gone = made->is_borrowed ? false
		       : kind == ID	 ? cm_destroy(handle)
		       : kind == CONTEXT ? close_device(handle)
		       : kind == MW	 ? gives_zero(ibv_dealloc_mw(handle))
		       : kind == QP	 ? gives_zero(ibv_destroy_qp(handle))
		       : kind == AH	 ? gives_zero(ibv_destroy_ah(handle))
		       : kind == SRQ	 ? gives_zero(ibv_destroy_srq(handle))
		       : kind == MR	 ? gives_zero(ibv_dereg_mr(handle))
		       : kind == CQ	 ? gives_zero(ibv_destroy_cq(handle))
		       : kind == CHANNEL ? gives_zero(ibv_destroy_comp_channel(handle))
					 : gives_zero(ibv_dealloc_pd(handle));

	if (is_gone)
		forget(kind, handle);
	return is_gone;
}

static void destroy(const Fuzz__Arguments *arguments)
{
	enum kind kind = arguments->number % KINDS;

	if (objects[kind].count)
		destroy_made(kind, pick_made(kind, arguments->object));
}

static void wait_ms(const Fuzz__Arguments *arguments)
{
	simulation_pass_time(arguments->number % 100000);
}

static verbs_call *const calls[] = {
	[STEP(OPEN)] = open_device,	[STEP(QUERY)] = query,
	[STEP(PD)] = alloc_pd,		[STEP(MR)] = reg_mr,
	[STEP(MW)] = alloc_mw,		[STEP(CHANNEL)] = create_channel,
	[STEP(CQ)] = create_cq,		[STEP(USE_CQ)] = use_cq,
	[STEP(SRQ)] = create_srq,	[STEP(MODIFY_SRQ)] = modify_srq,
	[STEP(QP)] = create_qp,		[STEP(MODIFY_QP)] = modify_qp,
	[STEP(READY)] = ready_qp,	[STEP(AH)] = create_ah,
	[STEP(ATTACH)] = attach,	[STEP(SEND)] = post_send,
	[STEP(RECEIVE)] = post_receive, [STEP(POLL)] = poll_qp,
	[STEP(EVENTS)] = take_events,	[STEP(DESTROY)] = destroy,
	[STEP(WAIT)] = wait_ms,
};

static void accept_changes(const struct made *mrs, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const struct ibv_mr *mr = mrs[i].handle;

		if (mrs[i].is_writable)
			memcpy(shadow + ((uint8_t *)mr->addr - memory), mr->addr, mr->length);
	}
}

static void run_step(const struct item *item, const void *message)
{
	const Fuzz__VerbsStep *step = message;

	errno = 0;
	/* The calls are all of one type, and share a union. */
	(step->step_case < ARRAY_SIZE(calls) ? calls[step->step_case]
					     : cm_call(step->step_case))(step->open);
	program_settle();
	accept_changes(objects[MR].all, objects[MR].count);
	require(memcmp(memory, shadow, sizeof(memory)) == 0);
}

static void destroy_all(void)
{
	for (size_t i = 0; i < objects[QP].count; i++)
		for (uint64_t number = 0;
		     number < 4 && ((struct ibv_qp *)pick(QP, (uint32_t)i))->qp_type == IBV_QPT_UD;
		     number++)
			ibv_detach_mcast(pick(QP, (uint32_t)i),
					 (union ibv_gid[]){ group_of(number) }, 0);
	for (enum kind kind = 0; kind < KINDS; kind++)
		for (size_t i = objects[kind].count; i--;)
			require(objects[kind].all[i].is_borrowed ||
				destroy_made(kind, &objects[kind].all[i]));
	memset(objects, 0, sizeof(objects));
	simulation_pass_time(100000);
	program_settle();
}

static void run_script(const void *script, size_t size, struct ibv_pd *pd)
{
	keep(CONTEXT, pd->context, NULL)->is_borrowed = true;
	keep(PD, pd, NULL)->is_borrowed = true;
	for (size_t i = 0; i < sizeof(memory); i++)
		memory[i] = shadow[i] = (uint8_t)(i % 251);
	posts = 0;
	script_run(script, size, run_step);
	destroy_all();
}

/*
 * librdmacm never closes its session, so the daemon and that session last for all inputs. The first
 * script makes what they keep: a PD, the relay's thread and the lent memory.
 */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char first[] = "mr { } cq { } qp { }";
	static struct ibv_pd *pd;

	if (!pd) {
		broker_start_plain();
		pd = cm_start();
		run_script(first, strlen(first), pd);
	}

	struct holdings before = holdings_now();
	broker_note_usage();
	run_script(data, size, pd);
	broker_require_usage();
	require_holdings(before);
	return 0;
}
