#include "tests/integration/device/mlx5-twin.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include "proto/qp.h"

#define BUFFER_BYTES 4096

static void close_stock(void *context)
{
	ibv_close_device(context);
}

static struct ibv_context *open_stock(void)
{
	struct ibv_device **device = ibv_get_device_list(NULL);

	setenv("MLX5_SCATTER_TO_CQE", "0", 1);
	setenv("MLX5_SHUT_UP_BF", "1", 1);
	while (device && *device && strcmp((*device)->name, test_device()) != 0)
		device++;
	assert_true(device && *device);

	struct ibv_context *context = ibv_open_device(*device);
	assert_non_null(context);
	defer(close_stock, context);
	return context;
}

static void move(struct ibv_qp *qp, struct ibv_qp_attr *attr, enum ibv_qp_state state, int mask)
{
	attr->qp_state = state;
	assert_int_equal(ibv_modify_qp(qp, attr, IBV_QP_STATE | mask), 0);
}

/* libmlx5 takes requests only from a QP that is connected. */
static void connect_to_itself(struct ibv_qp *qp)
{
	bool is_rc = qp->qp_type == IBV_QPT_RC, is_ud = qp->qp_type == IBV_QPT_UD;
	struct ibv_port_attr port;
	struct ibv_qp_attr attr = {
		.port_num = 1,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = qp->qp_num,
		.ah_attr = { .is_global = 1, .port_num = 1, .grh.hop_limit = 1 },
	};

	assert_int_equal(ibv_query_port(qp->context, 1, &port), 0);
	assert_int_equal(ibv_query_gid(qp->context, 1, 0, &attr.ah_attr.grh.dgid), 0);
	attr.ah_attr.dlid = port.lid;
	move(qp, &attr, IBV_QPS_INIT,
	     IBV_QP_PKEY_INDEX | IBV_QP_PORT | (is_ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));
	move(qp, &attr, IBV_QPS_RTR,
	     (is_ud ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN) |
		     (is_rc ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0));
	move(qp, &attr, IBV_QPS_RTS,
	     IBV_QP_SQ_PSN | (is_rc ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					      IBV_QP_MAX_QP_RD_ATOMIC
				    : 0));
}

/* Ordinary memory takes the place of the adapter's page, so a doorbell can be read back. */
static void cut_off(void *doorbell)
{
	void *page = (void *)round_down((uintptr_t)doorbell, base_page_size());

	assert_ptr_equal(mmap(page, base_page_size(), PROT_READ | PROT_WRITE,
			      MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
			 page);
}

static struct ibv_qp_cap make_theirs(struct twins *twins, struct twin_options options)
{
	struct ibv_context *context = open_stock();
	struct ibv_pd *pd = ibv_alloc_pd(context);
	__typeof__(mlx5dv_init_obj) *describe_objects =
		dlsym(dlopen("libmlx5.so.1", RTLD_NOW), "mlx5dv_init_obj");
	int events[2];

	twins->channel = ibv_create_comp_channel(context);
	twins->cq = ibv_create_cq(context, 127, NULL, twins->channel, 0);
	twins->mr = ibv_reg_mr(pd, make_pattern(BUFFER_BYTES, 1), BUFFER_BYTES,
			       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
	twins->windows[0] = ibv_alloc_mw(pd, IBV_MW_TYPE_1);
	twins->windows[1] = ibv_alloc_mw(pd, IBV_MW_TYPE_2);
	if (options.has_srq) {
		twins->srq =
			ibv_create_srq(pd, &(struct ibv_srq_init_attr){
						   .attr = { TWIN_SRQ_DEPTH, TWIN_SRQ_SGES, 0 } });
		assert_non_null(twins->srq);
	}

	struct ibv_qp_init_attr init = { .send_cq = twins->cq,
					 .recv_cq = twins->cq,
					 .cap = { 16, 16, TWIN_SGES, 4, TWIN_INLINE },
					 .srq = twins->srq,
					 .qp_type = options.type,
					 .sq_sig_all = options.signal_all };
	twins->qp = ibv_create_qp(pd, &init);
	assert_true(describe_objects && twins->qp && twins->mr && twins->windows[1]);
	connect_to_itself(twins->qp);
	assert_int_equal(
		describe_objects(&(struct mlx5dv_obj){ .qp = { twins->qp, &twins->their_qp },
						       .cq = { twins->cq, &twins->their_cq },
						       .srq = { twins->srq, &twins->their_srq } },
				 MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ | (twins->srq ? MLX5DV_OBJ_SRQ : 0)),
		0);
	assert_int_equal(twins->their_cq.cqe_size, sizeof(struct mlx5_cqe64));
	cut_off(twins->their_qp.bf.reg);
	cut_off(twins->their_cq.cq_uar);
	assert_sys(pipe(events));
	assert_sys(dup2(events[0], twins->channel->fd));
	twins->event_writer = events[1];
	return init.cap;
}

static int make_memfd(uint32_t record_offset)
{
	int fd = assert_sys(memfd_create("twin", MFD_CLOEXEC));

	assert_sys(ftruncate(fd, (off_t)(record_offset + base_page_size())));
	return fd;
}

#define BYTES_OF(value) ((ProtobufCBinaryData){ sizeof(value), (uint8_t *)&(value) })

static void make_our_srq(struct twins *twins)
{
	uint32_t stride = twins->their_srq.stride;
	struct mlx5_srq_info info = { (uint32_t)__builtin_ctz(stride),
				      (TWIN_SRQ_DEPTH + 1) * stride };
	struct queue_source source = { -1, make_memfd(info.record_offset), NULL };
	struct error error;

	assert_int_equal(
		mlx5_driver.attach_srq(&twins->our_srq,
				       MESSAGE(Srq, srq, .depth = TWIN_SRQ_DEPTH,
					       .sge = TWIN_SRQ_SGES, .driver = BYTES_OF(info)),
				       &source, &error),
		0);
	mlx5_link_slots(twins->our_srq.ring, info.shift, TWIN_SRQ_DEPTH);
}

static void make_ours(struct twins *twins, const struct ibv_qp_cap *cap,
		      struct twin_options options)
{
	const struct mlx5dv_qp *theirs = &twins->their_qp;
	struct mlx5_cq_info cq_info = { twins->their_cq.cqn, twins->their_cq.cqe_cnt * MLX5_BLOCK };
	/* libmlx5 gives a context's first QP the user index 0. */
	struct mlx5_qp_info qp_info = {
		.recv_slots = theirs->rq.wqe_cnt,
		.recv_shift = (uint32_t)__builtin_ctz(theirs->rq.stride),
		.send_blocks = theirs->sq.wqe_cnt,
		.record_offset =
			theirs->rq.wqe_cnt * theirs->rq.stride + theirs->sq.wqe_cnt * MLX5_BLOCK,
		.signal_all = options.signal_all,
	};
	struct queue_source source = { -1, make_memfd(cq_info.record_offset),
				       allocate(base_page_size()) };
	struct qp_parts parts = { options.type, &twins->our_cq, &twins->our_cq,
				  options.has_srq ? &twins->our_srq : NULL };
	struct error error;
	Rbk__QpCaps caps;

	assert_int_equal(
		mlx5_driver.attach_cq(&twins->our_cq,
				      MESSAGE(Cq, cq, .entries = twins->their_cq.cqe_cnt - 1,
					      .driver = BYTES_OF(cq_info)),
				      &source, &error),
		0);
	memcpy(twins->our_cq.entries, twins->their_cq.buf, cq_info.record_offset);
	qp_caps_to_wire(cap, &caps);
	source.ring_fd = make_memfd(qp_info.record_offset);
	assert_int_equal(mlx5_driver.attach_qp(&twins->our_qp, &parts,
					       MESSAGE(Qp, qp, .qpn = twins->qp->qp_num,
						       .caps = &caps, .driver = BYTES_OF(qp_info)),
					       &source, &error),
			 0);
}

struct twins *make_twins_with(struct twin_options options)
{
	struct twins *twins = allocate(sizeof(*twins));

	require_driver("mlx5");
	if (!options.type)
		options.type = IBV_QPT_RC;

	struct ibv_qp_cap cap = make_theirs(twins, options);
	if (options.has_srq)
		make_our_srq(twins);
	make_ours(twins, &cap, options);
	srandom(1);
	return twins;
}

void twins_reset(struct twins *twins)
{
	move(twins->qp, &(struct ibv_qp_attr){ 0 }, IBV_QPS_RESET, 0);
	mlx5_driver.reset_qp(&twins->our_qp);
	connect_to_itself(twins->qp);
}

void twins_complete_apart(struct twins *twins, struct mlx5_cqe64 cqe, uint16_t our_slot)
{
	uint32_t count = twins->their_cq.cqe_cnt;

	cqe.op_own = (cqe.op_own & 0xf0) | !!(twins->produced & count);
	cqe.srqn_uidx = 0;
	cqe.sop_drop_qpn = (cqe.sop_drop_qpn & htobe32(0xff000000)) | htobe32(twins->qp->qp_num);
	((struct mlx5_cqe64 *)twins->their_cq.buf)[twins->produced % count] = cqe;
	cqe.wqe_counter = htobe16(our_slot);
	twins->our_cq.entries[twins->produced++ % count] = cqe;
}

void twins_complete(struct twins *twins, struct mlx5_cqe64 cqe)
{
	twins_complete_apart(twins, cqe, be16toh(cqe.wqe_counter));
}

void assert_same_completion(const struct ibv_wc *ours, const struct ibv_wc *theirs)
{
#define SAME(field) assert_int_equal(ours->field, theirs->field)
	SAME(wr_id);
	SAME(status);
	SAME(qp_num);
	if (theirs->status != IBV_WC_SUCCESS) {
		SAME(vendor_err);
		return;
	}
	SAME(opcode);
	SAME(wc_flags);
	if (theirs->opcode & IBV_WC_RECV ||
	    (theirs->opcode >= IBV_WC_RDMA_READ && theirs->opcode <= IBV_WC_FETCH_ADD))
		SAME(byte_len);
	if (!(theirs->opcode & IBV_WC_RECV))
		return;
	SAME(src_qp);
	SAME(slid);
	SAME(sl);
	SAME(dlid_path_bits);
	if (theirs->wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV))
		SAME(imm_data);
}

void twins_raise_event(struct twins *twins)
{
	uint64_t event = (uintptr_t)twins->cq;
	struct ibv_cq *cq;
	void *unused;

	assert_sys(write(twins->event_writer, &event, sizeof(event)));
	assert_int_equal(ibv_get_cq_event(twins->channel, &cq, &unused), 0);
	ibv_ack_cq_events(cq, 1);
	mlx5_driver.count_event(&twins->our_cq);
}

static uint64_t take(void *doorbell)
{
	return __atomic_exchange_n((uint64_t *)doorbell, 0, __ATOMIC_RELAXED);
}

uint64_t twins_take_send_doorbell(struct twins *twins)
{
	uint8_t *halves = twins->their_qp.bf.reg;
	/* On a page that combines writes, libmlx5 takes turns between two places. */
	uint64_t theirs = take(halves) | take(halves + twins->their_qp.bf.size);

	assert_int_equal((uintptr_t)halves % 4096 & ~(uintptr_t)0x7ff, MLX5_SEND_DOORBELL);
	assert_int_equal(take(twins->our_qp.doorbells + MLX5_SEND_DOORBELL), theirs);
	return theirs;
}

uint64_t twins_take_cq_doorbell(struct twins *twins)
{
	uint64_t theirs = take((uint8_t *)twins->their_cq.cq_uar + MLX5_CQ_DOORBELL);

	assert_int_equal(take(twins->our_cq.doorbells + MLX5_CQ_DOORBELL), theirs);
	return theirs;
}
