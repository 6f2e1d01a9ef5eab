/* Stores one value in a kv-server, or prints one. */
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "kv.h"

static struct rbk_session *session;
static struct ibv_qp *qp;
static struct ibv_mr *mr;
static struct kv_mailbox *box;
static struct rbk_descriptor remote; /* our mailbox in the server */

static void connect_to(const char *address)
{
	struct rbk_private_data reply;

	check(rbk_open(NULL, &session));
	check(rbk_route(session, address, NULL));
	check(rbk_region_create(session, sizeof(*box), IBV_ACCESS_LOCAL_WRITE, NULL, &mr));
	check(rbk_qp_create(session, NULL, &qp));
	check(rbk_connect(qp, address, NULL, &reply));
	check(rbk_descriptor_unpack(reply.bytes, reply.length, &remote));
	box = mr->addr;
}

static void wait_for_completion(void)
{
	struct rbk_explanation why = RBK_INIT(rbk_explanation);
	struct ibv_wc wc;

	check(rbk_cq_wait(qp->send_cq, 10000, &wc));
	if (wc.status != IBV_WC_SUCCESS) {
		check(rbk_wc_explain(qp, &wc, &remote, &why));
		errx(1, "%s", why.message);
	}
}

static void ask(uint8_t operation, const char *key)
{
	box->request.operation = operation;
	snprintf(box->request.key, KV_KEY_SIZE, "%s", key);
	check(rbk_post_recv(qp, 0, mr, &box->status, sizeof(box->status)));
	check(rbk_post_send(qp, 0, mr, &box->request, sizeof(box->request)));
	wait_for_completion(); /* The send and the receive complete in either order. */
	wait_for_completion();

	if (box->status == KV_NOT_FOUND)
		errx(1, "%s: not found", key);
	if (box->status != KV_OK)
		errx(1, box->status == KV_FULL ? "the store is full" : "the request was refused");
}

static void put(const char *key, const char *value)
{
	snprintf(box->value, KV_VALUE_SIZE, "%s", value);
	check(rbk_post_write(qp, 0, mr, box->value, KV_VALUE_SIZE, &remote, 0));
	wait_for_completion();
	ask(KV_PUT, key);
}

static void get(const char *key)
{
	ask(KV_GET, key);
	check(rbk_post_read(qp, 0, mr, box->value, KV_VALUE_SIZE, &remote, 0));
	wait_for_completion();
	printf("%.*s\n", KV_VALUE_SIZE, box->value);
}

int main(int argc, char **argv)
{
	bool is_get = argc == 4 && strcmp(argv[2], "get") == 0;
	bool is_put = argc == 5 && strcmp(argv[2], "put") == 0;

	if (!is_get && !is_put)
		errx(2, "usage: kv-client HOST:PORT get KEY, or kv-client HOST:PORT put KEY VALUE");
	if (strlen(argv[3]) >= KV_KEY_SIZE)
		errx(2, "a key has at most %d bytes", KV_KEY_SIZE - 1);
	if (is_put && strlen(argv[4]) >= KV_VALUE_SIZE)
		errx(2, "a value has at most %d bytes", KV_VALUE_SIZE - 1);

	connect_to(argv[1]);
	if (is_put)
		put(argv[3], argv[4]);
	else
		get(argv[3]);
	rbk_close(session);
	return 0;
}
