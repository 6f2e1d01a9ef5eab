/* What kv-server and kv-client agree on. The tutorial explains both programs. */
#pragma once

#include <err.h>
#include <rdmabroker.h>

#define KV_KEY_SIZE 64
#define KV_VALUE_SIZE 1024

enum kv_operation {
	KV_GET = 1,
	KV_PUT,
};

enum kv_status {
	KV_OK = 1,
	KV_NOT_FOUND,
	KV_FULL,
	KV_BAD_REQUEST,
};

struct kv_request {
	uint8_t operation;
	char key[KV_KEY_SIZE];
};

/* Each end of a connection has one in registered memory. */
struct kv_mailbox {
	char value[KV_VALUE_SIZE]; /* the client writes and reads the server's by RDMA */
	struct kv_request request; /* the client sends this */
	uint8_t status;		   /* and the server answers with this */
};

static inline void check(int result)
{
	if (result < 0)
		errx(1, "%s: %s", rbk_last_error()->operation, rbk_last_error()->message);
}
