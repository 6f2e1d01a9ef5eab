#include "client/transfer/file-server.h"

#include <endian.h>
#include <pthread.h>

#include "client/transfer/file-message.h"
#include "proto/containers.h"

#define STOP_CHECK_MS 100

struct file_peer {
	struct ibv_qp *qp;
	struct ibv_mr *mailbox; /* with no remote rights */
	struct file file;
	uint32_t access;
	pthread_t thread;
	_Atomic bool stop;
	_Atomic uint64_t silent_since_ms; /* 0 unless it holds a reservation and it is its turn */
	struct file_peer *prev, *next;
};

static int carry_out(struct file_peer *peer, uint32_t kind, uint64_t number, uint64_t *result,
		     struct error *error)
{
	bool writes = kind == FILE_RESERVE || kind == FILE_FINISH || kind == FILE_ALIVE;

	if (!(peer->access & (writes ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ)))
		return error_set(error, RBK_E_WC_QP_RIGHTS, NULL, "the peer lacks the right");
	switch (kind) {
	case FILE_FIND:
		return file_find(&peer->file, number, result, error);
	case FILE_CHECK:
		return file_check(&peer->file, error);
	case FILE_RESERVE:
		return file_reserve(&peer->file, number, result, error);
	case FILE_FINISH:
		return file_finish(&peer->file, number, error);
	case FILE_ALIVE:
		return 0;
	default:
		return error_set(error, RBK_E_UNSUPPORTED, NULL, "the request is unknown");
	}
}

static struct file_message answer(struct file_peer *peer, struct file_message request)
{
	uint64_t result = 0;
	struct error error;

	if (carry_out(peer, be32toh(request.kind), be64toh(request.number), &result, &error) < 0)
		return (struct file_message){ .kind = htobe32(error.code) };
	return (struct file_message){ .number = htobe64(result) };
}

static int post_receive(const struct file_peer *peer)
{
	struct file_mailbox *mailbox = peer->mailbox->addr;

	return rbk_post_recv(peer->qp, 0, peer->mailbox, &mailbox->in, sizeof(mailbox->in));
}

static bool complete_one(const struct file_peer *peer, struct ibv_wc *wc)
{
	int result = -ETIMEDOUT;

	while (result == -ETIMEDOUT && !peer->stop)
		result = rbk_cq_wait(peer->qp->send_cq, STOP_CHECK_MS, wc);
	return result == 0 && wc->status == IBV_WC_SUCCESS;
}

/* The peer's next request can complete before the answer to its last one does. */
static void *answer_requests(void *argument)
{
	struct file_peer *peer = argument;
	struct file_mailbox *mailbox = peer->mailbox->addr;
	bool has_request = false;
	bool is_sending = false;
	struct ibv_wc wc;

	while (complete_one(peer, &wc)) {
		if (wc.opcode == IBV_WC_SEND) {
			is_sending = false;
		} else {
			has_request = true;
			if (wc.byte_len != sizeof(mailbox->in))
				mailbox->in.kind = 0;
		}
		if (!has_request || is_sending)
			continue;
		peer->silent_since_ms = 0;
		mailbox->out = answer(peer, mailbox->in);
		if (peer->file.ticket)
			peer->silent_since_ms = monotonic_ms();
		has_request = false;
		is_sending = true;
		if (post_receive(peer) < 0 ||
		    rbk_post_send(peer->qp, 0, peer->mailbox, &mailbox->out, sizeof(mailbox->out)) <
			    0)
			break;
	}
	return NULL;
}

static int start_thread(struct file_peer *peer, struct error *error)
{
	if (post_receive(peer) < 0)
		return api_last_failure(error);

	int errnum = pthread_create(&peer->thread, NULL, answer_requests, peer);
	return errnum ? error_system(error, errnum, "start a thread") : 0;
}

int file_peer_start(struct file_peer **peers, struct rbk_session *session, struct ibv_qp *qp,
		    struct file file, uint32_t access, struct error *error)
{
	struct file_peer *peer = calloc(1, sizeof(*peer));

	if (!peer)
		return error_no_memory(error);
	*peer = (struct file_peer){ .qp = qp, .file = file, .access = access };
	peer->file.cancel = &peer->stop;
	if (rbk_region_create(session, sizeof(struct file_mailbox), IBV_ACCESS_LOCAL_WRITE,
			      RBK_OPTS(rbk_region_opts, .pd = qp->pd), &peer->mailbox) < 0) {
		free(peer);
		return api_last_failure(error);
	}
	if (start_thread(peer, error) < 0) {
		rbk_region_release(peer->mailbox);
		free(peer);
		return error_result(error);
	}
	DL_APPEND(*peers, peer);
	return 0;
}

struct ibv_qp *file_peers_find_silent(const struct file_peer *peers, uint64_t limit_ms)
{
	uint64_t now_ms = monotonic_ms();

	for (const struct file_peer *peer = peers; peer; peer = peer->next) {
		uint64_t since_ms = peer->silent_since_ms;

		if (since_ms && since_ms + limit_ms < now_ms)
			return peer->qp;
	}
	return NULL;
}

int file_peer_destroy_qp(struct file_peer **peers, struct ibv_qp *qp)
{
	struct file_peer *peer;

	DL_SEARCH_SCALAR(*peers, peer, qp, qp);
	if (!peer)
		return rbk_qp_destroy(qp);
	peer->stop = true;
	pthread_join(peer->thread, NULL);
	DL_DELETE(*peers, peer);

	int result = rbk_qp_destroy(qp);
	/* Otherwise the peer may still be writing. */
	if (result == 0) {
		file_abandon(&peer->file);
		result = rbk_region_release(peer->mailbox);
	}
	free(peer);
	return result;
}

void file_peers_stop(struct file_peer **peers)
{
	for (struct file_peer *peer = *peers; peer; peer = peer->next)
		peer->stop = true;
	while (*peers) {
		struct file_peer *peer = *peers;

		*peers = peer->next;
		pthread_join(peer->thread, NULL);
		free(peer);
	}
}
