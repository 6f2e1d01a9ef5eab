#include "lib/queue/shortcut.h"

#include <linux/futex.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/core/wait.h"
#include "lib/queue/process-copy.h"

/* The daemon waits for one piece at most, when it ends a grant. */
#define PIECE_MAX (256 * KIB)
/* Of all QPs of the process, well below vm.max_map_count. */
#define GRANTS_MAX 4096
#define MISSES_IGNORED_MAX 4096U
/* A full pipeline never empties by itself, so after this many requests a poster lets it. */
#define QUEUED_BEFORE_DRAINING 64
#define DRAIN_MS 2

struct grant {
	uint32_t key; /* 0 in a vacant slot */
	uint32_t access;
	bool is_remote;
	uint64_t address;
	uint64_t length;
	char *start;		 /* of that range, in the mapping or in the process */
	struct process *process; /* whose own memory it is; NULL for a region */
	void *mapping;
	size_t mapping_size;
};

/* A QP's, from its first grant on. The send queue's lock guards it. */
struct shortcut {
	struct relay_qp *qp;
	struct shortcut *prev, *next; /* of its device, under the session's lock */
	const uint32_t *life;
	uint32_t endings; /* the ring's count, as last read */
	uint32_t queued;  /* requests in a row that took the relay only to keep their order */
	struct grant grants[RING_GRANTS];
};

/* Bytes under a grant, or with none the program's own inline data. */
struct place {
	const struct grant *grant;
	char *bytes;
};

struct asking {
	struct call call;
	struct device *device;
	uint64_t qp;
	uint32_t key;
	bool is_remote;
	int slot;
};

static _Atomic unsigned int grant_count;

static void drop_grant(struct grant *grant)
{
	if (!grant->key)
		return;
	if (grant->process)
		process_put(grant->process);
	else
		munmap(grant->mapping, grant->mapping_size);
	grant->key = 0;
	grant_count--;
}

static bool is_in_force(const struct relay_qp *qp, const struct grant *grant)
{
	return !grant || ring_load(&qp->ring->granted[grant - qp->shortcut->grants]) == grant->key;
}

static void drop_ended(struct relay_qp *qp)
{
	struct shortcut *shortcut = qp->shortcut;

	shortcut->endings = ring_load(&qp->ring->endings);
	for (struct grant *grant = shortcut->grants; grant < shortcut->grants + RING_GRANTS;
	     grant++)
		if (!is_in_force(qp, grant))
			drop_grant(grant);
}

/* An idle QP would keep the pages of an import. One whose lock is taken drops them itself. */
static void drop_all_ended(struct device *device)
{
	for (struct shortcut *shortcut = device->shortcuts; shortcut; shortcut = shortcut->next) {
		if (pthread_spin_trylock(&shortcut->qp->send.lock) != 0)
			continue;
		if (shortcut->endings != ring_load(&shortcut->qp->ring->endings))
			drop_ended(shortcut->qp);
		pthread_spin_unlock(&shortcut->qp->send.lock);
	}
}

void shortcut_detach(struct relay_qp *qp)
{
	if (!qp->shortcut)
		return;
	if (*qp->base.unforked)
		DL_DELETE(qp->base.device->shortcuts, qp->shortcut);
	/* A child of fork() has none of the mappings. */
	for (int slot = 0; slot < RING_GRANTS && *qp->base.unforked; slot++)
		drop_grant(&qp->shortcut->grants[slot]);
	munmap((void *)qp->shortcut->life, sizeof(uint32_t));
	free(qp->shortcut);
}

static inline const struct grant *find_grant(const struct relay_qp *qp, uint32_t key,
					     bool is_remote)
{
	for (int slot = 0; qp->shortcut && key && slot < RING_GRANTS; slot++) {
		const struct grant *grant = &qp->shortcut->grants[slot];

		if (grant->key == key && grant->is_remote == is_remote)
			return grant;
	}
	return NULL;
}

static void note_miss(struct shortcut_post *post, uint32_t key, bool is_remote)
{
	if (post->qp->misses_to_ignore) {
		post->qp->misses_to_ignore--;
	} else if (!post->missed) {
		post->missed = true;
		post->key = key;
		post->is_remote = is_remote;
	}
}

/* A peer that polls has the cache line. It then travels while the checks go on. */
static inline void prefetch_to_write(const char *bytes)
{
#ifdef __x86_64__
	/* For the baseline processor the builtin only fetches it to read. */
	__asm__("prefetchw %0" : : "m"(*bytes));
#else
	__builtin_prefetch(bytes, 1);
#endif
}

/* False unless a grant of the key gives `right` to all of the range. */
static inline bool locate(struct shortcut_post *post, const struct ibv_sge *range, bool is_remote,
			  uint32_t right, struct place *place)
{
	const struct grant *grant = find_grant(post->qp, range->lkey, is_remote);

	if (!grant) {
		note_miss(post, range->lkey, is_remote);
		return false;
	}

	uint64_t offset = range->addr - grant->address;
	if (right & ~grant->access || offset > grant->length ||
	    range->length > grant->length - offset)
		return false;
	*place = (struct place){ grant, grant->start + offset };
	return true;
}

/* Two mappings of the same bytes hide an overlap from memmove(). */
static bool overlaps(const struct ibv_sge *a, const struct ibv_sge *b)
{
	return a->lkey == b->lkey && a->addr < b->addr + b->length && b->addr < a->addr + a->length;
}

static inline bool locate_all(struct shortcut_post *post, const struct ibv_send_wr *wr,
			      uint32_t length, struct place *remote, struct place *locals)
{
	struct ibv_sge target = { wr->wr.rdma.remote_addr, length, wr->wr.rdma.rkey };
	bool is_read = wr->opcode == IBV_WR_RDMA_READ;

	if (!locate(post, &target, true, is_read ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE,
		    remote))
		return false;
	if (!is_read && !remote->grant->process)
		prefetch_to_write(remote->bytes);
	for (int i = 0; i < wr->num_sge; i++) {
		const struct ibv_sge *sge = &wr->sg_list[i];

		if (wr->send_flags & IBV_SEND_INLINE || !sge->length)
			locals[i] = (struct place){ NULL, (char *)(uintptr_t)sge->addr };
		else if (overlaps(sge, &target) ||
			 !locate(post, sge, false, is_read ? IBV_ACCESS_LOCAL_WRITE : 0,
				 &locals[i]))
			return false;
	}
	return true;
}

static inline bool move_bytes(const struct place *to, const struct place *from, size_t length)
{
	const struct process *target = to->grant ? to->grant->process : NULL;
	const struct process *source = from->grant ? from->grant->process : NULL;

	if (target || source)
		return process_copy((struct process_bytes){ target, to->bytes },
				    (struct process_bytes){ source, from->bytes }, length);
	memmove(to->bytes, from->bytes, length);
	return true;
}

/* The daemon ends a grant and then looks at the mutex. This takes the mutex and then looks. */
static inline bool copy_piece(struct relay_qp *qp, const struct place *local,
			      const struct place *remote, size_t length, bool is_read)
{
	struct ring_qp *ring = qp->ring;

	if (pthread_mutex_trylock(&ring->copying.mutex) != 0)
		return false;
	ring_fence();

	bool is_copied = ring_load(qp->shortcut->life) & FUTEX_TID_MASK &&
			 is_in_force(qp, local->grant) && is_in_force(qp, remote->grant) &&
			 move_bytes(is_read ? local : remote, is_read ? remote : local, length);
	ring_store(&ring->copies, ring->copies + 1);
	pthread_mutex_unlock(&ring->copying.mutex);
	return is_copied;
}

/* If it stops part of the way, the relay begins the request again. */
static inline bool copy_all(struct relay_qp *qp, const struct ibv_send_wr *wr, struct place *remote,
			    struct place *locals)
{
	for (int i = 0; i < wr->num_sge; i++) {
		for (size_t left = wr->sg_list[i].length, step; left; left -= step) {
			step = MIN(left, PIECE_MAX);
			if (!copy_piece(qp, &locals[i], remote, step,
					wr->opcode == IBV_WR_RDMA_READ))
				return false;
			locals[i].bytes += step;
			remote->bytes += step;
		}
	}
	return true;
}

static inline uint32_t unretired(const struct relay_qp *qp)
{
	return qp->send.posted - ring_load(qp->send.shared_retired);
}

/* Waits while the relay gets on, as a pipeline of large requests outlasts DRAIN_MS. */
static void drain(struct relay_qp *qp)
{
	relay_wake_daemon(&qp->send);
	for (uint32_t before = UINT32_MAX, left; (left = unretired(qp)) && left < before;
	     before = left)
		for (uint64_t deadline = deadline_after(DRAIN_MS);
		     unretired(qp) == left && monotonic_ns() < deadline;)
			sched_yield();
}

/* Whether the relay has carried out all that was posted before. */
static inline bool is_next(struct shortcut_post *post)
{
	struct relay_qp *qp = post->qp;

	if (unretired(qp) > qp->done_in_a_row) {
		if (++qp->shortcut->queued < QUEUED_BEFORE_DRAINING)
			return false;
		drain(qp);
	}
	qp->shortcut->queued = 0;
	return unretired(qp) <= qp->done_in_a_row;
}

static inline bool complete(struct relay_qp *qp, const struct ibv_send_wr *wr, uint32_t length)
{
	bool is_read = wr->opcode == IBV_WR_RDMA_READ;
	struct ring_traffic *traffic = &qp->ring->traffic[is_read];

	if ((qp->base.signal_all || wr->send_flags & IBV_SEND_SIGNALED) &&
	    (unretired(qp) ||
	     !relay_cq_complete(relay_cq_of(qp->send.cq),
				&(struct ibv_wc){
					.wr_id = wr->wr_id,
					.opcode = is_read ? IBV_WC_RDMA_READ : IBV_WC_RDMA_WRITE,
					.byte_len = length,
					.qp_num = qp->base.verbs.qp_num,
				})))
		return false;
	__atomic_store_n(&traffic->requests, traffic->requests + 1, __ATOMIC_RELAXED);
	__atomic_store_n(&traffic->bytes, traffic->bytes + length, __ATOMIC_RELAXED);
	return true;
}

enum shortcut_result shortcut_try(struct shortcut_post *post, const struct ibv_send_wr *wr,
				  uint32_t length)
{
	struct relay_qp *qp = post->qp;
	struct place locals[RING_SGE_MAX];
	struct place remote;
	bool is_wanted = (wr->opcode == IBV_WR_RDMA_WRITE || wr->opcode == IBV_WR_RDMA_READ) &&
			 length && ring_load(&qp->ring->offered);

	if (!qp->shortcut) {
		if (is_wanted)
			note_miss(post, wr->wr.rdma.rkey, true);
		return SHORTCUT_NOT_TAKEN;
	}
	if (qp->shortcut->endings != ring_load(&qp->ring->endings))
		drop_ended(qp);
	if (!is_wanted)
		qp->shortcut->queued = 0;
	if (!is_wanted || !locate_all(post, wr, length, &remote, locals) || !is_next(post) ||
	    !copy_all(qp, wr, &remote, locals))
		return SHORTCUT_NOT_TAKEN;
	return complete(qp, wr, length) ? SHORTCUT_COMPLETED : SHORTCUT_COPIED;
}

static bool start_shortcut(struct relay_qp *qp, int life_fd, struct error *error)
{
	CLEANUP(free_pointer) struct shortcut *shortcut = calloc(1, sizeof(*shortcut));
	pthread_mutexattr_t kind;

	if (!shortcut || !relay_cq_prepare(relay_cq_of(qp->send.cq)))
		return false;
	pthread_mutexattr_init(&kind);
	pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
	pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
	if (pthread_mutex_init(&qp->ring->copying.mutex, &kind) != 0)
		return false;
	shortcut->life = driver_map(life_fd, 0, sizeof(uint32_t), PROT_READ, error);
	if (!shortcut->life)
		return false;
	shortcut->qp = qp;
	qp->base.device->on_release = drop_all_ended;
	DL_APPEND(qp->base.device->shortcuts, shortcut);
	pthread_spin_lock(&qp->send.lock);
	qp->shortcut = shortcut;
	pthread_spin_unlock(&qp->send.lock);
	shortcut = NULL;
	return true;
}

static bool map_grant(struct grant *grant, uint64_t offset, int fd)
{
	bool writes = grant->access & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	uint64_t lead = offset % base_page_size();
	struct stat file;

	if (fstat(fd, &file) < 0 || offset > (uint64_t)file.st_size ||
	    grant->length > (uint64_t)file.st_size - offset)
		return false;
	grant->mapping_size = lead + grant->length;
	grant->mapping =
		mmap(NULL, grant->mapping_size, writes ? PROT_READ | PROT_WRITE : PROT_READ,
		     MAP_SHARED, fd, (off_t)(offset - lead));
	if (grant->mapping == MAP_FAILED)
		return false;
	madvise(grant->mapping, grant->mapping_size, MADV_DONTFORK);
	grant->start = (char *)grant->mapping + lead;
	return true;
}

static bool reach_process(struct grant *grant, const Rbk__Grant *wire)
{
	grant->start = (char *)(uintptr_t)wire->start;
	grant->process = process_get(wire->process);
	return grant->process;
}

/* NULL if it has been destroyed since. */
static struct relay_qp *asker(const struct asking *asking)
{
	struct qp *qp = object_find(asking->call.session, &qp_type, asking->qp);

	return qp ? container_of(qp, struct relay_qp, base) : NULL;
}

static int take_grant(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	struct asking *asking = container_of(call, struct asking, call);
	struct relay_qp *qp = asker(asking);
	struct grant grant = { .key = asking->key,
			       .is_remote = asking->is_remote,
			       .access = reply->grant->access,
			       .address = reply->grant->address,
			       .length = reply->grant->length };

	if (!qp || (!qp->shortcut && !start_shortcut(qp, fds->fd[0], &call->error)) ||
	    !(reply->grant->process ? reach_process(&grant, reply->grant)
				    : map_grant(&grant, reply->grant->offset, fds->fd[1])))
		return -ENOMEM;
	grant_count++;
	pthread_spin_lock(&qp->send.lock);
	qp->shortcut->grants[asking->slot] = grant;
	drop_ended(qp);
	pthread_spin_unlock(&qp->send.lock);
	return 0;
}

/* Each refusal in a row doubles the misses that pass before the QP asks again. */
static void back_off(struct relay_qp *qp, bool was_refused)
{
	pthread_spin_lock(&qp->send.lock);
	qp->patience = was_refused ? MIN(2 * qp->patience + 1, MISSES_IGNORED_MAX) : 0;
	qp->misses_to_ignore = qp->patience;
	pthread_spin_unlock(&qp->send.lock);
}

static void end_asking(struct call *call, const Rbk__Reply *reply)
{
	struct asking *asking = container_of(call, struct asking, call);
	/* Without a reply the session is ending, perhaps in a child that has the lock copied held.
	 */
	struct relay_qp *qp = reply ? asker(asking) : NULL;

	if (qp)
		back_off(qp, call->result < 0);
	asking->device->awaits_grant = false;
	free(asking);
}

/* -1 if there is none, or if the key has its grant by now. */
static int slot_for(const struct shortcut_post *post)
{
	struct relay_qp *qp = post->qp;
	int slot = 0;

	pthread_spin_lock(&qp->send.lock);
	while (qp->shortcut && slot < RING_GRANTS && qp->shortcut->grants[slot].key)
		slot++;
	if (slot == RING_GRANTS || qp->misses_to_ignore ||
	    find_grant(qp, post->key, post->is_remote))
		slot = -1;
	pthread_spin_unlock(&qp->send.lock);
	return slot;
}

static void ask(const struct shortcut_post *post)
{
	struct qp *qp = &post->qp->base;
	int slot = post->key && !qp->object.dead && grant_count < GRANTS_MAX ? slot_for(post) : -1;
	struct asking *asking = slot < 0 ? NULL : malloc(sizeof(*asking));

	if (!asking)
		return;
	*asking = (struct asking){ *CALL(qp->object.session, GRANT, .expect_fds = 2,
					 .on_reply = take_grant, .on_done = end_asking),
				   qp->device,
				   qp->object.id,
				   post->key,
				   post->is_remote,
				   slot };

	Rbk__GrantKey *wire = MESSAGE(GrantKey, grant_key, .qp = qp->object.id, .key = post->key,
				      .remote = post->is_remote, .slot = (uint32_t)slot);
	if (call_submit(&asking->call, REQUEST(GRANT_KEY, grant_key, wire)) == 0) {
		qp->device->awaits_grant = true;
	} else {
		free(asking);
		back_off(post->qp, true);
	}
}

static bool is_answered(const void *device)
{
	return !((const struct device *)device)->awaits_grant;
}

void shortcut_follow_miss(const struct shortcut_post *post)
{
	struct device *device = post->qp->base.device;
	struct rbk_session *session = device->session;

	if (pthread_mutex_trylock(&session->lock) != 0)
		return;
	cancel_hold();
	if (wait_for(session, is_answered, device, deadline_after(0)) == 0)
		ask(post);
	pthread_mutex_unlock(&session->lock);
	cancel_release();
}
