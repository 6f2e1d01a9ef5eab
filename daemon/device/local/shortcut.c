#include "daemon/device/local/shortcut.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "daemon/device/local/address-space.h"
#include "daemon/device/local/local.h"

/* Of one domain. Ending a key looks at each. */
#define SHORTCUTS_MAX 4096
/* A copy takes microseconds, once its thread has a processor. */
#define COPY_WAIT_MS 2000
#define PAUSE_MIN_US 20U
#define PAUSE_MAX_US 10000U
#define ALL_SLOTS ((1U << RING_GRANTS) - 1)

/* Of a QP that has had a grant. If the QP ends during a copy, this stays until the copy ends. */
struct shortcut {
	struct list link;
	struct list ending_link;
	struct ring_qp *ring;
	size_t ring_size;
	bool owns_ring; /* since its QP is gone */
	uint32_t qpn;
	uint32_t peer_qpn;
	uint32_t keys[RING_GRANTS]; /* the ring's are the client's to overwrite */
	uint32_t ending;	    /* a bit for each slot */
	uint32_t copies;	    /* the ring's count, when those ended */
	uint64_t give_up_ms;
};

static int life_fd = -1;

/*
 * The word is a robust futex of this thread, so the kernel changes it however the daemon ends. A
 * robust mutex would show every client the addresses in its links.
 */
void shortcuts_start(void)
{
	static struct robust_list_head head;
	static struct robust_list entry = { &head.list };

	if (life_fd >= 0)
		return;

	CLEANUP(close_fd) int fd = memfd_create("rdmabroker-life", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0 || ftruncate(fd, sizeof(uint32_t)) < 0)
		return;

	uint32_t *word = mmap(NULL, sizeof(*word), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (word == MAP_FAILED)
		return;
	*word = (uint32_t)gettid();
	head.list.next = &entry;
	head.futex_offset = (long)((uintptr_t)word - (uintptr_t)&entry);
	if (fcntl(fd, F_ADD_SEALS,
		  F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL) == 0 &&
	    syscall(SYS_set_robust_list, &head, sizeof(head)) == 0)
		life_fd = take_fd(&fd);
	else
		munmap(word, sizeof(*word));
}

void shortcuts_init(struct shortcuts *shortcuts)
{
	pthread_mutex_init(&shortcuts->lock, NULL);
	list_init(&shortcuts->all);
	list_init(&shortcuts->ending);
}

static void discard(struct shortcuts *shortcuts, struct shortcut *shortcut)
{
	list_remove(&shortcut->link);
	list_remove(&shortcut->ending_link);
	shortcuts->count--;
	munmap(shortcut->ring, shortcut->ring_size);
	free(shortcut);
}

void shortcuts_free(struct shortcuts *shortcuts)
{
	list_for_each(struct shortcut, shortcut, &shortcuts->all, link)
		discard(shortcuts, shortcut);
	pthread_mutex_destroy(&shortcuts->lock);
}

static struct shortcuts *shortcuts_of(const struct local_qp *qp)
{
	return &container_of(qp->relay.context, struct local_context, relay)->shortcuts;
}

static uint32_t slots_with(const struct shortcut *shortcut, uint32_t key)
{
	uint32_t slots = 0;

	for (int slot = 0; slot < RING_GRANTS; slot++)
		slots |= (uint32_t)(shortcut->keys[slot] == key) << slot;
	return slots;
}

/* A copy that begins after the fence finds its key gone, so only the present one is awaited. */
static void end_slots(struct shortcuts *shortcuts, struct shortcut *shortcut, uint32_t slots)
{
	slots &= ~shortcut->ending & ~slots_with(shortcut, 0);
	if (!slots)
		return;
	for (int slot = 0; slot < RING_GRANTS; slot++)
		if (slots >> slot & 1)
			ring_store(&shortcut->ring->granted[slot], 0);
	__atomic_fetch_add(&shortcut->ring->endings, 1, __ATOMIC_RELEASE);
	ring_fence();
	shortcut->copies = ring_load(&shortcut->ring->copies);
	shortcut->give_up_ms = monotonic_ms() + COPY_WAIT_MS;
	if (!shortcut->ending)
		list_append(&shortcuts->ending, &shortcut->ending_link);
	shortcut->ending |= slots;
}

/* Forgets the keys that have ended, if no copy can be using them. */
static void settle(struct shortcut *shortcut)
{
	if (ring_load(&shortcut->ring->copying.owner) & FUTEX_TID_MASK &&
	    ring_load(&shortcut->ring->copies) == shortcut->copies)
		return;
	for (int slot = 0; slot < RING_GRANTS; slot++)
		if (shortcut->ending >> slot & 1)
			shortcut->keys[slot] = 0;
	shortcut->ending = 0;
	list_remove(&shortcut->ending_link);
}

/* Until when to wait for copies that use the key or the QP. 0 if there are none. */
static uint64_t awaited_until(struct shortcuts *shortcuts, uint32_t key, uint32_t qpn)
{
	uint64_t until_ms = 0;

	pthread_mutex_lock(&shortcuts->lock);
	list_for_each(struct shortcut, shortcut, &shortcuts->ending, ending_link) {
		settle(shortcut);
		if (!shortcut->ending && shortcut->owns_ring)
			discard(shortcuts, shortcut);
		else if (shortcut->ending &&
			 (key ? shortcut->ending & slots_with(shortcut, key)
			      : shortcut->qpn == qpn || shortcut->peer_qpn == qpn))
			until_ms = MAX(until_ms, shortcut->give_up_ms);
	}
	pthread_mutex_unlock(&shortcuts->lock);
	return until_ms;
}

static int await_copies(struct shortcuts *shortcuts, uint32_t key, uint32_t qpn)
{
	for (unsigned int pause_us = PAUSE_MIN_US;; pause_us = MIN(2 * pause_us, PAUSE_MAX_US)) {
		uint64_t now_ms = monotonic_ms();
		uint64_t until_ms = awaited_until(shortcuts, key, qpn);

		if (now_ms >= until_ms)
			return until_ms ? -EBUSY : 0;
		usleep(pause_us);
	}
}

int shortcuts_end_key(struct shortcuts *shortcuts, uint32_t key)
{
	pthread_mutex_lock(&shortcuts->lock);
	list_for_each(struct shortcut, shortcut, &shortcuts->all, link)
		end_slots(shortcuts, shortcut, slots_with(shortcut, key));
	pthread_mutex_unlock(&shortcuts->lock);
	return await_copies(shortcuts, key, 0);
}

int shortcuts_await_qp(struct shortcuts *shortcuts, uint32_t qpn)
{
	return await_copies(shortcuts, 0, qpn);
}

/* The QP's peer, if the QP may have grants. */
static const struct local_qp *peer_to_reach(const struct local_qp *qp)
{
	const struct local_qp *peer = local_peer(qp);

	return qp->relay.type == IBV_QPT_RC && qp->state == IBV_QPS_RTS &&
			       local_answers(peer, qp) && peer->relay.context == qp->relay.context
		       ? peer
		       : NULL;
}

static void renew_offer(struct local_qp *qp)
{
	struct shortcuts *shortcuts = shortcuts_of(qp);

	ring_store(&qp->relay.ring->offered, life_fd >= 0 && peer_to_reach(qp));
	if (!qp->shortcut)
		return;
	pthread_mutex_lock(&shortcuts->lock);
	end_slots(shortcuts, qp->shortcut, ALL_SLOTS);
	pthread_mutex_unlock(&shortcuts->lock);
}

void shortcut_note_change(struct local_qp *qp)
{
	struct local_qp *peer = local_peer(qp);

	renew_offer(qp);
	if (peer)
		renew_offer(peer);
}

static void add_traffic(struct traffic *sum, const struct ring_qp *ring)
{
	for (int is_read = 0; is_read < 2; is_read++) {
		enum transfer kind = is_read ? TRANSFER_READ : TRANSFER_WRITE;
		const struct ring_traffic *counted = &ring->traffic[is_read];

		traffic_count(&sum->requests[kind],
			      __atomic_load_n(&counted->requests, __ATOMIC_RELAXED));
		traffic_count(&sum->bytes[kind],
			      __atomic_load_n(&counted->bytes, __ATOMIC_RELAXED));
	}
}

void local_add_traffic(struct dev_context *dev, struct traffic *sum)
{
	struct shortcuts *shortcuts = local_shortcuts_of(dev);

	pthread_mutex_lock(&shortcuts->lock);
	traffic_add(sum, &dev->traffic);
	list_for_each(struct shortcut, shortcut, &shortcuts->all, link)
		if (!shortcut->owns_ring)
			add_traffic(sum, shortcut->ring);
	pthread_mutex_unlock(&shortcuts->lock);
}

void shortcut_note_end(struct local_qp *qp)
{
	struct shortcuts *shortcuts = shortcuts_of(qp);
	struct shortcut *shortcut = qp->shortcut;

	qp->state = IBV_QPS_ERR;
	shortcut_note_change(qp);
	if (!shortcut)
		return;
	pthread_mutex_lock(&shortcuts->lock);
	add_traffic(qp->relay.context->traffic, shortcut->ring);
	qp->relay.ring = NULL;
	shortcut->owns_ring = true;
	if (!shortcut->ending)
		list_append(&shortcuts->ending, &shortcut->ending_link);
	pthread_mutex_unlock(&shortcuts->lock);
}

/*
 * An owner names its process itself. One of another user could name any, and have a privileged
 * poster write there.
 */
static bool may_reach(const struct relay_mr *mr, const struct dev_grant *grant)
{
	return mr->own ? mr->own->space->uid == grant->uid && range_allow_grant(mr->own, grant->key)
		       : grant->may_map;
}

/* The checks of execute.c that are the same for every request with that key. */
static bool describe(const struct local_qp *qp, const struct local_qp *peer,
		     struct dev_grant *grant)
{
	const struct relay_mr *mr =
		relay_find_mr(grant->is_remote ? &peer->relay : &qp->relay, grant->key);
	bool reads = qp->attr.max_rd_atomic && peer->attr.max_dest_rd_atomic;
	uint32_t remote = peer->attr.qp_access_flags &
			  (IBV_ACCESS_REMOTE_WRITE | (reads ? IBV_ACCESS_REMOTE_READ : 0));

	if (!mr || !may_reach(mr, grant))
		return false;
	if (mr->own) {
		grant->process = *mr->own->space->identity;
		grant->start = (uintptr_t)mr->start;
	}
	grant->address = mr->iova;
	grant->length = mr->length;
	grant->access = mr->access & (grant->is_remote ? remote : IBV_ACCESS_LOCAL_WRITE);
	grant->life_fd = life_fd;
	return grant->access || !grant->is_remote;
}

static int record(struct shortcuts *shortcuts, struct local_qp *qp, size_t ring_size,
		  const struct dev_grant *grant)
{
	struct shortcut *shortcut = qp->shortcut;

	if (!shortcut) {
		shortcut = shortcuts->count < SHORTCUTS_MAX ? malloc(sizeof(*shortcut)) : NULL;
		if (!shortcut)
			return -ENOMEM;
		*shortcut = (struct shortcut){ .ring = qp->relay.ring,
					       .ring_size = ring_size,
					       .qpn = qp->relay.qpn };
		list_init(&shortcut->ending_link);
		list_append(&shortcuts->all, &shortcut->link);
		shortcuts->count++;
		qp->shortcut = shortcut;
		qp->relay.more_send_flags = RING_SEND_DONE;
		qp->relay.send.cq->has_own_completions = true;
	}
	settle(shortcut);
	if (shortcut->ending)
		return -EBUSY;
	shortcut->peer_qpn = qp->attr.dest_qp_num;
	shortcut->keys[grant->slot] = grant->key;
	ring_store(&shortcut->ring->granted[grant->slot], grant->key);
	return 0;
}

int local_grant_key(struct dev_client *client, struct dev_qp *dev, struct dev_grant *grant)
{
	struct local_qp *qp = local_qp_of(dev);
	struct shortcuts *shortcuts = shortcuts_of(qp);
	ENGINE_LOCKED(qp->relay.context->engine);
	const struct local_qp *peer = peer_to_reach(qp);

	if (life_fd < 0 || grant->slot >= RING_GRANTS || !peer)
		return -EACCES;
	pthread_mutex_lock(&shortcuts->lock);

	int result = describe(qp, peer, grant) ? record(shortcuts, qp, dev->send_ring.size, grant)
					       : -EACCES;
	pthread_mutex_unlock(&shortcuts->lock);
	return result;
}
