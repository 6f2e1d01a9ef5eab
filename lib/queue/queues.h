/* Queues and address handles. A back end puts its own state after each queue. */
#pragma once

#include "lib/device/device.h"
#include "lib/queue/failure.h"

#define DEFAULT_DEPTH 64

struct cq {
	union {
		struct ibv_cq verbs;
		struct ibv_cq_ex extended;
	};
	const bool *unforked; /* the session's flag, one step nearer for the data path */
	struct device *device;
	int fd;		     /* its own, or that of `verbs.channel` */
	_Atomic int loop_fd; /* on the relay, what rbk_cq_fd() has given; else -1 */
	unsigned int users;  /* queues of QPs */
	bool implicit;	     /* made for a QP that was given none; it ends with its last user */
	bool has_sleeper;    /* in rbk_cq_wait(); guarded by verbs.mutex */
	bool hung_up;	     /* the daemon's end of the fd is closed: it completes nothing more */
	bool resizing;
	bool has_left_channel;	       /* it gets no more events */
	_Atomic uint32_t events_taken; /* from its channel */
	struct object object;
	/* Of an extended CQ: the completion that is being read, and who may. */
	struct ibv_wc current;
	pthread_mutex_t current_lock;
};

struct srq {
	struct ibv_srq verbs;
	const bool *unforked;
	struct device *device;
	uint32_t depth;
	uint32_t max_sge;
	uint64_t max_message_length;
	unsigned int users; /* QPs */
	struct object object;
};

#define AH_DRIVER_SIZE 64

struct ah {
	struct ibv_ah verbs;
	struct ibv_ah_attr attr;
	/* These two are as the daemon's back end gave them. The rest of `driver` is zeros. */
	uint32_t number;
	_Alignas(uint64_t) uint8_t driver[AH_DRIVER_SIZE];
	struct device *device;
	struct object object;
};

enum batch_fault {
	BATCH_GOOD,
	BATCH_TOO_LONG,
	BATCH_NO_MEMORY,
	BATCH_NO_REQUEST,
	BATCH_NOT_UD,
	BATCH_UNSUPPORTED,
};

/* The requests since ibv_wr_start(). See lib/extended/batch.c. */
struct batch {
	pthread_mutex_t lock;
	void *slots;
	uint32_t room;
	uint32_t count;
	enum batch_fault fault;
};

struct qp {
	union {
		struct ibv_qp verbs;
		struct {
			struct ibv_qp_ex verbs;
			/* ibv_qp_to_qp_ex() reads this; that of a later libibverbs, the zeros. */
			uint32_t features;
			uint8_t zeros[60];
		} extended;
	};
	const bool *unforked;
	struct device *device;
	struct srq *srq;  /* or NULL. With one, it has no receive queue */
	uint32_t opcodes; /* a bit for each that it may send */
	bool signal_all;
	struct ibv_qp_cap cap;
	uint64_t max_message_length;
	bool seems_failed;	/* atomic; see failure_flush_receives() */
	bool peer_disconnected; /* as of the last query */
	unsigned int attempts;	/* to connect or accept, that the daemon has not answered */
	bool accepts;		/* the latest attempt is an accept */
	struct object object;
	struct batch batch;
	/* These two are guarded by the device's qps_lock. */
	struct failure first_failure;
	UT_hash_handle by_number;
};

extern const struct object_type cq_type;
extern const struct object_type qp_type;
extern const struct object_type srq_type;
extern const struct object_type ah_type;

static inline struct cq *cq_of(struct ibv_cq *cq)
{
	return container_of(cq, struct cq, verbs);
}

static inline struct qp *qp_of(struct ibv_qp *qp)
{
	return container_of(qp, struct qp, verbs);
}

static inline struct srq *srq_of(struct ibv_srq *srq)
{
	return container_of(srq, struct srq, verbs);
}

static inline struct ah *ah_of(struct ibv_ah *ah)
{
	return container_of(ah, struct ah, verbs);
}

static inline bool cq_is_hung_up(const struct cq *cq)
{
	return __atomic_load_n(&cq->hung_up, __ATOMIC_RELAXED);
}

static inline void cq_set_hung_up(struct cq *cq)
{
	__atomic_store_n(&cq->hung_up, true, __ATOMIC_RELAXED);
}

/* Posting reads the state without the session's lock. */
static inline enum ibv_qp_state qp_state(const struct qp *qp)
{
	return __atomic_load_n(&qp->verbs.state, __ATOMIC_RELAXED);
}

static inline void qp_set_state(struct qp *qp, enum ibv_qp_state state)
{
	__atomic_store_n(&qp->verbs.state, state, __ATOMIC_RELAXED);
}

/* A bit for each opcode that such a QP may send. */
uint32_t device_opcodes(const struct device *device, enum ibv_qp_type type);
/* For a send on a QP that seems unconnected: whether it has been connected meanwhile. */
bool qp_is_connected_by_now(struct qp *qp);
/* Wakes an event loop after a post that only polling will flush, as the CQ has hung up. */
void cq_wake(struct cq *cq);
/* For a CQ or a channel whose fd has hung up. It waits until `deadline` to learn the cause. */
int relay_hang_up_error(const struct object *object, uint64_t deadline, struct error *error);

/* The rest need the session's lock. */

/* On failure these two give NULL. */
struct cq *cq_create(struct device *device, uint32_t entries, struct error *error);
struct qp *qp_create(struct rbk_session *session, struct rbk_qp_opts opts, struct error *error);
/* Checks the program's options, and fills in the defaults. */
int qp_read_options(struct rbk_session *session, struct rbk_qp_opts *opts,
		    const struct rbk_qp_opts *given, struct error *error);
/* The last step of making a QP: fails if a restart has ended it already. */
int qp_check_alive(const struct qp *qp, struct error *error);
int qp_destroy(struct qp *qp, struct error *error);

/* Follows a request to connect the QP, which has ended with `result`. */
void qp_end_connecting(struct qp *qp, int result);
int qp_query(struct qp *qp, struct rbk_qp_info *info, struct error *error);
/* Takes a UD QP from INIT to RTS. */
int qp_start_datagrams(struct qp *qp, struct error *error);
