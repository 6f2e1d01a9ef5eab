/* The direct data paths: a driver of proto/driver/, with the checks and the locks around it. */
#include "lib/queue/direct.h"

#include "lib/queue/datapath.h"
#include "lib/queue/posting.h"
#include "proto/driver/mlx5.h"
#include "proto/driver/rxe.h"

static const struct driver *driver_of(const struct device *device)
{
	return device->datapath->driver;
}

static int attach_cq(struct cq *cq, const Rbk__Cq *wire, int ring_fd, struct error *error)
{
	struct queue_source source = { cq->device->fd, ring_fd, cq->device->doorbells.start };

	return driver_of(cq->device)->attach_cq(cq_state(cq), wire, &source, error);
}

static void detach_cq(struct cq *cq)
{
	driver_of(cq->device)->detach_cq(cq_state(cq));
}

static void pause_cq(struct cq *cq, bool paused)
{
	driver_of(cq->device)->pause_cq(cq_state(cq), paused);
}

static int move_cq(struct cq *cq, const Rbk__Cq *wire, int ring_fd, struct error *error)
{
	return driver_of(cq->device)->move_cq(cq_state(cq), wire, error);
}

/* Asks the general checks what they allow of a plain request, so that the two cannot differ. */
static void find_plain_limits(struct direct_qp *qp)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_RDMA_WRITE, IBV_WR_SEND,
						      IBV_WR_RDMA_READ };
	const struct qp *base = &qp->base;

	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		for (int is_inline = 0; is_inline < 2; is_inline++) {
			struct ibv_sge sge = {
				.length = is_inline
						  ? MIN(base->cap.max_inline_data, PLAIN_INLINE_MAX)
						  : (uint32_t)base->max_message_length
			};
			struct ibv_send_wr wr = { .sg_list = &sge,
						  .num_sge = 1,
						  .opcode = opcodes[i],
						  .send_flags = is_inline ? IBV_SEND_INLINE : 0 };
			uint32_t length;

			if (!check_send(base, &wr, &length))
				qp->plain_limits[is_inline][opcodes[i]] = length;
		}
	}
}

static int attach_qp(struct qp *base, const Rbk__Qp *wire, int ring_fd, struct error *error)
{
	struct queue_source source = { base->device->fd, ring_fd, base->device->doorbells.start };
	struct direct_qp *qp = direct_qp_of(base);
	struct qp_parts parts = { base->verbs.qp_type, cq_state(cq_of(base->verbs.send_cq)),
				  cq_state(cq_of(base->verbs.recv_cq)),
				  base->srq ? direct_srq_of(base->srq)->state : NULL };

	find_plain_limits(qp);
	pthread_spin_init(&qp->send_lock, PTHREAD_PROCESS_PRIVATE);
	pthread_spin_init(&qp->recv_lock, PTHREAD_PROCESS_PRIVATE);
	return driver_of(base->device)->attach_qp(qp->state, &parts, wire, &source, error);
}

static void detach_qp(struct qp *qp)
{
	driver_of(qp->device)->detach_qp(direct_qp_of(qp)->state, !*qp->unforked);
}

static int attach_srq(struct srq *base, const Rbk__Srq *wire, int ring_fd, struct error *error)
{
	struct queue_source source = { base->device->fd, ring_fd, base->device->doorbells.start };
	struct direct_srq *srq = direct_srq_of(base);

	pthread_spin_init(&srq->lock, PTHREAD_PROCESS_PRIVATE);
	return driver_of(base->device)->attach_srq(srq->state, wire, &source, error);
}

static void detach_srq(struct srq *srq)
{
	driver_of(srq->device)->detach_srq(direct_srq_of(srq)->state);
}

static void reset_qp(struct qp *base)
{
	const struct driver *driver = driver_of(base->device);
	struct direct_qp *qp = direct_qp_of(base);

	if (!driver->reset_qp)
		return;
	pthread_spin_lock(&qp->send_lock);
	pthread_spin_lock(&qp->recv_lock);
	driver->reset_qp(qp->state);
	pthread_spin_unlock(&qp->recv_lock);
	pthread_spin_unlock(&qp->send_lock);
}

static uint32_t send_room(struct qp *base)
{
	struct direct_qp *qp = direct_qp_of(base);

	pthread_spin_lock(&qp->send_lock);
	uint32_t room = driver_of(base->device)->send_room(qp->state);
	pthread_spin_unlock(&qp->send_lock);
	return room;
}

static bool find_failed_send(struct qp *base, const struct ibv_wc *wc, struct sent_request *request)
{
	struct direct_qp *qp = direct_qp_of(base);

	pthread_spin_lock(&qp->send_lock);
	bool found = driver_of(base->device)->find_failed_send(qp->state, wc, request);
	pthread_spin_unlock(&qp->send_lock);
	return found;
}

static COLD bool flush_receives(struct qp *qp)
{
	return driver_of(qp->device)->flush_recvs(direct_qp_of(qp)->state);
}

static inline int flush_if_failed(void *state)
{
	struct qp *qp = &container_of(state, struct direct_qp, state)->base;
	bool seems_failed =
		__atomic_load_n(&qp->seems_failed, __ATOMIC_RELAXED) || qp_state(qp) == IBV_QPS_ERR;

	/* The sign may have been a completion from before a reset. */
	if (seems_failed && !flush_receives(qp))
		__atomic_store_n(&qp->seems_failed, false, __ATOMIC_RELAXED);
	return 0;
}

typedef void send_writer(void *state, const struct ibv_send_wr *wr, uint32_t length);

static inline const void *address_for(void *state, const struct ibv_send_wr *wr)
{
	const struct qp *qp = &container_of(state, struct direct_qp, state)->base;

	return qp->verbs.qp_type == IBV_QPT_UD ? ah_of(wr->wr.ud.ah)->driver : NULL;
}

typedef int send_finisher(struct qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad_wr,
			  struct ibv_send_wr *wr);

static ALWAYS_INLINE struct posting sending(const struct driver *driver, send_writer *write_send)
{
	return (struct posting){ driver->send_has_room, .write_send = write_send,
				 driver->commit_sends, driver->ring_sends };
}

static ALWAYS_INLINE int post_any(struct posting how, struct ibv_qp *verbs, struct ibv_send_wr *wr,
				  struct ibv_send_wr **bad_wr)
{
	struct direct_qp *qp = direct_qp_of(qp_of(verbs));

	return post_sends(&how, &qp->base, qp->state, &qp->send_lock, wr, bad_wr);
}

static ALWAYS_INLINE int finish_any(struct posting how, struct qp *base, struct ibv_send_wr *first,
				    struct ibv_send_wr **bad_wr, struct ibv_send_wr *wr)
{
	struct direct_qp *qp = direct_qp_of(base);

	return finish_sends(&how, base, qp->state, &qp->send_lock, first, wr, bad_wr);
}

static ALWAYS_INLINE bool write_if_within(const struct driver *driver, struct direct_qp *qp,
					  const struct ibv_send_wr *wr, bool is_inline)
{
	uint32_t length = wr->sg_list->length;

	/* A length of 0 wraps round. */
	if (length - 1 >= qp->plain_limits[is_inline][wr->opcode] ||
	    !driver->send_has_room(qp->state))
		return false;
	driver->write_plain(qp->state, wr, length, is_inline);
	return true;
}

static ALWAYS_INLINE bool write_if_plain(const struct driver *driver, struct direct_qp *qp,
					 const struct ibv_send_wr *wr)
{
	if (wr->num_sge != 1 || !wr->sg_list ||
	    (uint32_t)wr->opcode >= ARRAY_SIZE(*qp->plain_limits))
		return false;
	return wr->send_flags & IBV_SEND_INLINE ? write_if_within(driver, qp, wr, true)
						: write_if_within(driver, qp, wr, false);
}

/* The short path. At the first request that it cannot take, `finish` gets the rest of the chain. */
static ALWAYS_INLINE int post_plain(const struct driver *driver, send_finisher *finish,
				    struct qp *base, struct ibv_send_wr *first,
				    struct ibv_send_wr **bad_wr)
{
	const struct posting how = sending(driver, NULL);
	struct direct_qp *qp = direct_qp_of(base);
	struct ibv_send_wr *wr = first;

	pthread_spin_lock(&qp->send_lock);
	do {
		if (!write_if_plain(driver, qp, wr))
			return finish(base, first, bad_wr, wr);
	} while ((wr = wr->next));
	return submit_sends(&how, qp->state, &qp->send_lock, first, bad_wr);
}

static ALWAYS_INLINE int post_recv(const struct driver *driver, struct ibv_qp *verbs,
				   struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	const struct posting how = { driver->recv_has_room, .write_recv = driver->write_recv,
				     driver->commit_recvs,
				     driver->flush_recvs ? flush_if_failed : NULL };
	struct direct_qp *qp = direct_qp_of(qp_of(verbs));

	return post_recvs(&how, &qp->base, qp->state, &qp->recv_lock, wr, bad_wr);
}

static ALWAYS_INLINE int post_srq_recv(const struct driver *driver, struct ibv_srq *verbs,
				       struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	const struct posting how = { driver->srq_has_room, .write_recv = driver->write_srq_recv,
				     driver->commit_srq_recvs, NULL };
	struct direct_srq *srq = direct_srq_of(srq_of(verbs));

	return post_srq_recvs(&how, &srq->base, srq->state, &srq->lock, wr, bad_wr);
}

static int poll_cq(struct ibv_cq *verbs, int capacity, struct ibv_wc *wc)
{
	struct cq *cq = cq_of(verbs);

	if (!can_poll(cq, capacity, wc))
		return refuse_poll(cq, capacity);
	return finish_poll(cq, wc, driver_of(cq->device)->poll(cq_state(cq), capacity, wc));
}

static int req_notify_cq(struct ibv_cq *verbs, int solicited_only)
{
	struct cq *cq = cq_of(verbs);

	if (!*cq->unforked)
		return refuse_forked("ibv_req_notify_cq");

	int result = driver_of(cq->device)->arm(cq_state(cq), solicited_only);
	return result < 0 ? refuse_command("ibv_req_notify_cq", -result) : 0;
}

static void count_event(struct cq *cq)
{
	if (driver_of(cq->device)->count_event)
		driver_of(cq->device)->count_event(cq_state(cq));
}

/* The general paths are functions of their own, so that the short ones need few registers. */
#define DIRECT_DATAPATH(NAME, ...)                                                                 \
	static ALWAYS_INLINE void write_any_##NAME(void *state, const struct ibv_send_wr *wr,      \
						   uint32_t length)                                \
	{                                                                                          \
		NAME##_driver.write_send(state, wr, length, address_for(state, wr));               \
	}                                                                                          \
	static __attribute__((noinline)) int post_any_##NAME(                                      \
		struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)            \
	{                                                                                          \
		return post_any(sending(&NAME##_driver, write_any_##NAME), qp, wr, bad_wr);        \
	}                                                                                          \
	static __attribute__((noinline)) int finish_any_##NAME(                                    \
		struct qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad_wr,             \
		struct ibv_send_wr *wr)                                                            \
	{                                                                                          \
		return finish_any(sending(&NAME##_driver, write_any_##NAME), qp, first, bad_wr,    \
				  wr);                                                             \
	}                                                                                          \
	static int post_send_##NAME(struct ibv_qp *qp, struct ibv_send_wr *wr,                     \
				    struct ibv_send_wr **bad_wr)                                   \
	{                                                                                          \
		if (check_post(qp_of(qp), IBV_QPS_RTS, wr, bad_wr))                                \
			return post_any_##NAME(qp, wr, bad_wr);                                    \
		return post_plain(&NAME##_driver, finish_any_##NAME, qp_of(qp), wr, bad_wr);       \
	}                                                                                          \
	static int post_recv_##NAME(struct ibv_qp *qp, struct ibv_recv_wr *wr,                     \
				    struct ibv_recv_wr **bad_wr)                                   \
	{                                                                                          \
		return post_recv(&NAME##_driver, qp, wr, bad_wr);                                  \
	}                                                                                          \
	static int post_srq_recv_##NAME(struct ibv_srq *srq, struct ibv_recv_wr *wr,               \
					struct ibv_recv_wr **bad_wr)                               \
	{                                                                                          \
		return post_srq_recv(&NAME##_driver, srq, wr, bad_wr);                             \
	}                                                                                          \
	const struct datapath NAME##_datapath = {                                                  \
		.name = #NAME,                                                                     \
		.driver = &NAME##_driver,                                                          \
		.cq_size = sizeof(struct direct_cq) + sizeof(struct NAME##_cq),                    \
		.qp_size = sizeof(struct direct_qp) + sizeof(struct NAME##_qp),                    \
		.srq_size = sizeof(struct direct_srq) + sizeof(struct NAME##_srq),                 \
		.attach_cq = attach_cq,                                                            \
		.detach_cq = detach_cq,                                                            \
		.attach_qp = attach_qp,                                                            \
		.detach_qp = detach_qp,                                                            \
		.attach_srq = attach_srq,                                                          \
		.detach_srq = detach_srq,                                                          \
		.post_send = post_send_##NAME,                                                     \
		.post_recv = post_recv_##NAME,                                                     \
		.post_srq_recv = post_srq_recv_##NAME,                                             \
		.poll_cq = poll_cq,                                                                \
		.req_notify_cq = req_notify_cq,                                                    \
		.find_failed_send = find_failed_send,                                              \
		.send_room = send_room,                                                            \
		.reset_qp = reset_qp,                                                              \
		.count_event = count_event,                                                        \
		__VA_ARGS__                                                                        \
	}

DIRECT_DATAPATH(rxe, .pause_cq = pause_cq, .move_cq = move_cq, .flush_receives = flush_receives,
		.max_window_length = UINT64_MAX);
#ifdef HAVE_MLX5
DIRECT_DATAPATH(mlx5, .has_ring_fds = true, .max_window_length = 2 * GIB);
#endif
