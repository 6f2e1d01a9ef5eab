#include "daemon/server/dispatch.h"

#include "daemon/queue/conn-request.h"
#include "daemon/requests/handlers.h"
#include "daemon/tenant/object.h"
#include "daemon/tenant/session-end.h"

/* A packet of tiny unknown fields decodes to many times its size. */
#define DECODED_BYTES_MAX (128 * KIB)
#define BYTES_PER_WEIGHT (2 * KIB)
#define ALLOCATION_OVERHEAD 32

#define OPERATION(BODY, name) [RBK__REQUEST__BODY_##BODY] = { #name, &name##_handler },

static const struct operation {
	const char *name;
	const struct handler *handler;
} operations[] = { REQUESTS(OPERATION) };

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

static void *allocate_in_emergency(void *data, size_t size)
{
	static _Alignas(max_align_t) char space[DECODED_BYTES_MAX];
	struct budget *budget = data;
	size_t start = round_up(budget->used, _Alignof(max_align_t));

	budget->used += size + ALLOCATION_OVERHEAD;
	return budget->used > sizeof(space) ? NULL : space + start;
}

static void leave(void *data, void *memory)
{
}

/* With `budget->out_of_memory` the request is not on the heap, and serves only to be refused. */
static Rbk__Request *decode(const struct arrival *arrival, struct budget *budget)
{
	ProtobufCAllocator usual = { allocate_within_budget, release, budget };
	ProtobufCAllocator emergency = { allocate_in_emergency, leave, budget };
	Rbk__Request *request = rbk__request__unpack(&usual, arrival->length, arrival->bytes);

	if (request || !budget->out_of_memory)
		return request;
	budget->used = 0;
	return rbk__request__unpack(&emergency, arrival->length, arrival->bytes);
}

static int check_fds(const Rbk__Request *request, const struct arrival *arrival, const char *name,
		     struct error *error)
{
	bool wanted =
		request->body_case == RBK__REQUEST__BODY_LEND_PROCESS ||
		(request->body_case == RBK__REQUEST__BODY_CREATE_REGION &&
		 request->create_region->import_fd) ||
		(request->body_case == RBK__REQUEST__BODY_CREATE_CQ && request->create_cq->channel);
	bool taken = arrival->passed && arrival->passed->fd >= 0;
	unsigned int count = (unsigned int)taken + arrival->fds_dropped;

	if (wanted && !taken && arrival->fds_dropped)
		return error_set(error, RBK_E_FD_LIMIT, "fds",
				 "the daemon has no room for the fd; "
				 "release something, or raise LimitNOFILE= for the daemon");
	if (count != wanted)
		return error_limit(error, RBK_E_BAD_MESSAGE, "fds", count, wanted,
				   "this %s takes %s, and came with %s; send the right number",
				   name, wanted ? "one fd" : "no fds", count ? "more" : "none");
	return 0;
}

/* A new kind of request is closed to monitors until it is listed here. */
static bool only_looks(const Rbk__Request *request)
{
	switch (request->body_case) {
	case RBK__REQUEST__BODY_HELLO:
	case RBK__REQUEST__BODY_GOODBYE:
	case RBK__REQUEST__BODY_PING:
	case RBK__REQUEST__BODY_CANCEL:
	case RBK__REQUEST__BODY_GET_STATUS:
	case RBK__REQUEST__BODY_LIST:
	case RBK__REQUEST__BODY_WATCH:
		return true;
	default:
		return false;
	}
}

static int check(const struct session *session, const Rbk__Request *request,
		 const struct arrival *arrival, const struct operation **operation,
		 struct error *error)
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
	if (session->role == ROLE_MONITOR && !only_looks(request))
		return error_set(error, RBK_E_PERMISSION, "body",
				 WIRE_MONITOR_SOCKET " is read-only; send %s to another socket",
				 (*operation)->name);
	if ((*operation)->handler->admin_only && !session->admin)
		return error_set(error, RBK_E_PERMISSION, "body",
				 "%s is for administrators; send it to control.sock, as root",
				 (*operation)->name);
	return check_fds(request, arrival, (*operation)->name, error);
}

/* The daemon before this one may have carried it out, or a part of it. */
static void review_replay(struct call *call, const struct handler *handler)
{
	if (handler->answer_replay && handler->answer_replay(call))
		call->step = NULL;
	else
		objects_destroy_made_by(call);
}

static void refuse_for_lack_of_memory(struct session *session, const Rbk__Request *request,
				      const char *name)
{
	struct error error;

	error_no_memory(&error);
	session_refuse(session, request->id, name, &error);
	if (request->body_case == RBK__REQUEST__BODY_ACCEPT)
		conn_request_turn_away(session, request->accept->request);
	if (request->body_case == RBK__REQUEST__BODY_REJECT)
		conn_request_turn_away(session, request->reject->request);
	if (request->body_case == RBK__REQUEST__BODY_CREATE_CM_ID)
		conn_request_turn_away(session, request->create_cm_id->request);
}

/* Returns whether a call has taken over the request and its fd. */
static bool start(struct session *session, Rbk__Request *request, const struct arrival *arrival,
		  const struct budget *budget)
{
	const struct operation *operation = NULL;
	struct error error;

	/* The client sends it again when it reads of the restart. */
	if (request->epoch && request->epoch != record_epoch() && session->restored)
		return false;
	if (check(session, request, arrival, &operation, &error) < 0) {
		session_refuse(session, request->id, operation ? operation->name : "", &error);
		return false;
	}
	request->replay &= session->restored;

	unsigned int weight = (unsigned int)(1 + budget->used / BYTES_PER_WEIGHT);
	struct call *call = budget->out_of_memory
				    ? NULL
				    : call_new(session, operation->handler, operation->name,
					       request, arrival->passed, weight);
	if (!call) {
		refuse_for_lack_of_memory(session, request, operation->name);
		return false;
	}
	if (call->is_replay)
		review_replay(call, operation->handler);
	call_start(call);
	return true;
}

void dispatch(struct session *session, const struct arrival *arrival)
{
	struct budget budget = { 0 };
	Rbk__Request *request = decode(arrival, &budget);
	struct error error;

	if (request && start(session, request, arrival, &budget))
		return;
	passed_fd_release(arrival->passed);
	if (!request) {
		/* With no id to answer, the client could wait for ever; so end the session. */
		error_set(&error, RBK_E_BAD_MESSAGE, NULL,
			  "a packet of %zu bytes is cut short, or is not a Request",
			  arrival->length);
		session_end(session, &error);
	} else if (!budget.out_of_memory) {
		rbk__request__free_unpacked(request, NULL);
	}
}
