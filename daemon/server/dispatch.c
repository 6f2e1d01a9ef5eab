#include "daemon/server/dispatch.h"

#include "daemon/broker/connection.h"
#include "daemon/broker/hello.h"
#include "daemon/broker/hold.h"
#include "daemon/broker/listener.h"
#include "daemon/broker/pairing.h"
#include "daemon/broker/region-calls.h"
#include "daemon/inspect/listing.h"
#include "daemon/inspect/status.h"

/* A packet of tiny unknown fields decodes to many times its size. */
#define DECODED_BYTES_MAX (128 * KIB)
#define BYTES_PER_WEIGHT (2 * KIB)
#define ALLOCATION_OVERHEAD 32

struct operation {
	const char *name;
	call_handler *handler;
};

#define OPERATION(BODY, name) [RBK__REQUEST__BODY_##BODY] = { #name, handle_##name }

static const struct operation operations[] = {
	OPERATION(HELLO, hello),
	OPERATION(GOODBYE, goodbye),
	OPERATION(PING, ping),
	OPERATION(OPEN_DEVICE, open_device),
	OPERATION(CREATE_REGION, create_region),
	OPERATION(OPEN_REGION, open_region),
	OPERATION(RELEASE_REGION, release_region),
	OPERATION(DELETE_REGION, delete_region),
	OPERATION(ALIAS_REGION, alias_region),
	OPERATION(GET_REGION_FD, get_region_fd),
	OPERATION(CREATE_CQ, create_cq),
	OPERATION(DESTROY_CQ, destroy_cq),
	OPERATION(CREATE_QP, create_qp),
	OPERATION(DESTROY_QP, destroy_qp),
	OPERATION(QUERY_QP, query_qp),
	OPERATION(PAIR_QPS, pair_qps),
	OPERATION(LISTEN, listen),
	OPERATION(DESTROY_LISTENER, destroy_listener),
	OPERATION(CONNECT, connect),
	OPERATION(ACCEPT, accept),
	OPERATION(REJECT, reject),
	OPERATION(DISCONNECT, disconnect),
	OPERATION(GET_STATUS, get_status),
	OPERATION(LIST, list),
};

struct budget {
	size_t used;
	bool out_of_memory;
};

static void *allocate_within_budget(void *data, size_t size)
{
	struct budget *budget = data;

	budget->used += size + ALLOCATION_OVERHEAD;
	if (budget->used > DECODED_BYTES_MAX)
		return NULL;

	void *memory = malloc(size);
	budget->out_of_memory |= !memory;
	return memory;
}

static void release(void *data, void *memory)
{
	free(memory);
}

static int check(const struct session *session, const Rbk__Request *request, unsigned int fd_count,
		 const struct operation **operation, struct error *error)
{
	if ((size_t)request->body_case >= ARRAY_SIZE(operations) ||
	    !operations[request->body_case].handler)
		return error_set(
			error, RBK_E_UNSUPPORTED, "body",
			"the request is empty, or of a kind that daemon version " PACKAGE_VERSION
			" does not know");
	*operation = &operations[request->body_case];
	if (!request->id)
		return error_set(error, RBK_E_BAD_MESSAGE, "id",
				 "the request's id is 0; number requests from 1");
	if (!session->domain && request->body_case != RBK__REQUEST__BODY_HELLO)
		return error_set(error, RBK_E_BAD_MESSAGE, "body",
				 "%s came before the handshake; send hello first",
				 (*operation)->name);
	if (fd_count)
		return error_limit(error, RBK_E_BAD_MESSAGE, "fds", fd_count, 0,
				   "%s takes no fds, and came with %u; send it without",
				   (*operation)->name, fd_count);
	return 0;
}

void dispatch(struct session *session, const uint8_t *packet, size_t length, struct wire_fds *fds)
{
	struct budget budget = { 0 };
	ProtobufCAllocator allocator = { allocate_within_budget, release, &budget };
	Rbk__Request *request = rbk__request__unpack(&allocator, length, packet);
	const struct operation *operation = NULL;
	unsigned int fd_count = fds->count;
	struct error error;

	wire_fds_close(fds);
	if (!request) {
		/* With no id to answer, the client could wait for ever; so end the session. */
		if (budget.out_of_memory)
			error_no_memory(&error);
		else
			error_set(&error, RBK_E_BAD_MESSAGE, NULL,
				  "a packet of %zu bytes is cut short, or is not a Request",
				  length);
		session_end(session, &error);
	} else if (check(session, request, fd_count, &operation, &error) < 0) {
		session_refuse(session, request->id, operation ? operation->name : "", &error,
			       NULL);
		rbk__request__free_unpacked(request, NULL);
	} else {
		call_start(session, request, (unsigned int)(1 + budget.used / BYTES_PER_WEIGHT),
			   operation->name, operation->handler);
	}
}
