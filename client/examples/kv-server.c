/* A key-value server whose data outlives it. One epoll loop serves all peers, each in its own PD.
 */
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include "kv.h"

#define SLOTS 256

struct slot {
	atomic_ullong version; /* 0 in a free slot; the value is values[version % 2] */
	char key[KV_KEY_SIZE];
	char values[2][KV_VALUE_SIZE];
};

struct peer {
	struct ibv_pd *pd;
	struct ibv_mr *mr; /* holds its kv_mailbox */
	struct ibv_qp *qp;
	int cq_fd;
};

static struct rbk_session *session;
static struct slot *slots;
static int epoll_fd;

static void open_store(void)
{
	struct rbk_region_info info = RBK_INIT(rbk_region_info);
	struct ibv_mr *mr;

	check(rbk_region_open_or_create(
		session, "kv", SLOTS * sizeof(struct slot), IBV_ACCESS_LOCAL_WRITE,
		RBK_OPTS(rbk_region_opts, .flags = RBK_REGION_EXCLUSIVE), &mr));
	check(rbk_region_query(mr, &info));
	slots = mr->addr;

	if (info.flags & RBK_REGION_CREATED)
		puts("created an empty store");
	else if (info.flags & RBK_REGION_UNCLEAN)
		puts("recovered the store after a crash");
	else
		puts("reopened the store");
}

/* Returns the key's slot, or else the first free one, or else NULL. */
static struct slot *find_slot(const char *key)
{
	for (int i = 0; i < SLOTS; i++)
		if (slots[i].version == 0 || strcmp(slots[i].key, key) == 0)
			return &slots[i];
	return NULL;
}

static uint8_t get(const char *key, char *value)
{
	struct slot *slot = find_slot(key);

	if (!slot || slot->version == 0)
		return KV_NOT_FOUND;
	memcpy(value, slot->values[slot->version % 2], KV_VALUE_SIZE);
	return KV_OK;
}

static uint8_t put(const char *key, const char *value)
{
	struct slot *slot = find_slot(key);

	if (!slot)
		return KV_FULL;
	if (slot->version == 0)
		memcpy(slot->key, key, KV_KEY_SIZE);
	memcpy(slot->values[(slot->version + 1) % 2], value, KV_VALUE_SIZE);
	slot->version++; /* A crash before this line leaves the old value in place. */
	return KV_OK;
}

static void watch(int fd, struct peer *peer)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = peer };

	if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0)
		err(1, "epoll_ctl");
}

/* Also takes a peer that was only partly set up. */
static void drop_peer(struct peer *peer)
{
	if (peer->cq_fd >= 0)
		epoll_ctl(epoll_fd, EPOLL_CTL_DEL, peer->cq_fd, NULL);
	if (peer->qp)
		check(rbk_qp_destroy(peer->qp));
	if (peer->mr)
		check(rbk_region_release(peer->mr));
	if (peer->pd)
		check(rbk_pd_destroy(peer->pd));
	free(peer);
}

static int expect_request(struct peer *peer)
{
	struct kv_mailbox *box = peer->mr->addr;

	return rbk_post_recv(peer->qp, 0, peer->mr, &box->request, sizeof(box->request));
}

static int set_up_peer(struct peer *peer, const char *device)
{
	const uint32_t access =
		IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
	struct rbk_qp_opts qp_opts = RBK_INIT(rbk_qp_opts, .access = access, .qp_context = peer);

	if (rbk_pd_create(session, RBK_OPTS(rbk_pd_opts, .device = device), &peer->pd) < 0)
		return -1;
	if (rbk_region_create(session, sizeof(struct kv_mailbox), access,
			      RBK_OPTS(rbk_region_opts, .pd = peer->pd), &peer->mr) < 0)
		return -1;
	qp_opts.pd = peer->pd;
	if (rbk_qp_create(session, &qp_opts, &peer->qp) < 0)
		return -1;
	if (rbk_cq_fd(peer->qp->recv_cq, &peer->cq_fd) < 0)
		return -1;
	watch(peer->cq_fd, peer);
	ibv_req_notify_cq(peer->qp->recv_cq, 0);
	return expect_request(peer);
}

static void accept_peer(struct rbk_request *request)
{
	struct peer *peer = malloc(sizeof(*peer));
	struct rbk_descriptor mailbox;
	uint8_t packed[RBK_DESCRIPTOR_SIZE];

	if (!peer)
		err(1, "malloc");
	*peer = (struct peer){ .cq_fd = -1 };
	if (set_up_peer(peer, rbk_request_device(request)) < 0) {
		warnx("rejecting %s: %s", rbk_request_peer(request), rbk_last_error()->message);
		rbk_reject(request, NULL, 0);
		drop_peer(peer);
		return;
	}

	check(rbk_region_describe(peer->mr, &mailbox));
	check(rbk_descriptor_pack(&mailbox, packed));
	if (rbk_accept_async(request, peer->qp,
			     RBK_OPTS(rbk_connect_opts, .private_data = packed,
				      .private_data_length = sizeof(packed)),
			     NULL) < 0)
		drop_peer(peer);
}

static int answer(struct peer *peer)
{
	struct kv_mailbox *box = peer->mr->addr;
	struct kv_request request = box->request; /* The peer can write to `box` at any time. */

	request.key[KV_KEY_SIZE - 1] = '\0';
	if (request.operation == KV_GET)
		box->status = get(request.key, box->value);
	else if (request.operation == KV_PUT)
		box->status = put(request.key, box->value);
	else
		box->status = KV_BAD_REQUEST;

	if (expect_request(peer) < 0)
		return -1;
	return rbk_post_send(peer->qp, 0, peer->mr, &box->status, sizeof(box->status));
}

static void handle_completions(struct peer *peer)
{
	struct ibv_cq *cq = peer->qp->recv_cq;
	struct ibv_wc wc;

	rbk_cq_ack(cq);
	ibv_req_notify_cq(cq, 0);
	while (ibv_poll_cq(cq, 1, &wc) > 0) {
		if (wc.status != IBV_WC_SUCCESS || (wc.opcode == IBV_WC_RECV && answer(peer) < 0)) {
			drop_peer(peer);
			return;
		}
	}
}

static void handle_events(void)
{
	struct rbk_event *event;

	while (rbk_event_next(session, 0, &event) == 0) {
		switch (event->type) {
		case RBK_EVENT_CONNECT_REQUEST:
			accept_peer(event->request);
			break;
		case RBK_EVENT_CONNECT_FAILED:
		case RBK_EVENT_DISCONNECTED:
		case RBK_EVENT_QP_ERROR:
			drop_peer(event->qp->qp_context);
			break;
		case RBK_EVENT_LISTENER_ERROR:
		case RBK_EVENT_SESSION_LOST:
			errx(1, "%s", event->error->message);
		default:
			break;
		}
		rbk_event_free(event);
	}
}

int main(int argc, char **argv)
{
	struct rbk_listener *listener;
	struct epoll_event ready;
	int event_fd;

	if (argc != 2)
		errx(2, "usage: kv-server [HOST]:PORT");
	setlinebuf(stdout);
	epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (epoll_fd < 0)
		err(1, "epoll_create1");

	check(rbk_open(NULL, &session));
	open_store();
	check(rbk_listen(session, argv[1],
			 RBK_OPTS(rbk_listen_opts, .flags = RBK_LISTEN_LEAVE_ROOM), &listener));
	printf("listening on %s\n", rbk_listener_address(listener));
	check(rbk_event_fd(session, &event_fd));
	watch(event_fd, NULL);

	for (;;) {
		/* One fd at a time, since a handler may free the peer of the next. */
		if (epoll_wait(epoll_fd, &ready, 1, -1) < 0) {
			if (errno != EINTR)
				err(1, "epoll_wait");
		} else if (ready.data.ptr) {
			handle_completions(ready.data.ptr);
		} else {
			handle_events();
		}
	}
}
