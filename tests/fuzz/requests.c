/* Requests of several clients, against the whole daemon on the local device. */
#include <string.h>

#include "tests/fuzz/support/broker.h"
#include "tests/fuzz/support/cgroups.h"
#include "tests/fuzz/support/clients.h"
#include "tests/fuzz/support/files.h"

#define REMEMBERED_MAX 8

enum kind {
	PD,
	HOLD,
	WINDOW,
	MW,
	CHANNEL,
	CQ,
	QP,
	SRQ,
	AH,
	LISTENER,
	CM_ID,
	QPN,
	CONNECT_REQUEST,
	ADDRESS,
	RKEY,
	KINDS,
};

/* Whose they are, and whether they still exist, is for the daemon to know. */
static struct {
	size_t count;
	uint64_t values[REMEMBERED_MAX];
} made[KINDS];
static bool started;

/* A NULL parent stands for any. */
static const struct {
	const char *parent;
	const char *name;
	enum kind kind;
} references[] = {
	{ NULL, "pd", PD },
	{ "destroy_pd", "id", PD },
	{ NULL, "hold", HOLD },
	{ "confirm_memory", "id", HOLD },
	{ "release_region", "id", HOLD },
	{ "get_region_fd", "id", HOLD },
	{ "revoke_window", "id", WINDOW },
	{ "dealloc_mw", "id", MW },
	{ NULL, "send_cq", CQ },
	{ NULL, "recv_cq", CQ },
	{ "destroy_cq", "id", CQ },
	{ "resize_cq", "cq", CQ },
	{ "create_cq", "channel", CHANNEL },
	{ "destroy_channel", "id", CHANNEL },
	{ NULL, "qp", QP },
	{ NULL, "a", QP },
	{ NULL, "b", QP },
	{ "destroy_qp", "id", QP },
	{ "query_qp", "id", QP },
	{ NULL, "srq", SRQ },
	{ "query_srq", "id", SRQ },
	{ "destroy_srq", "id", SRQ },
	{ "destroy_ah", "id", AH },
	{ "disconnect", "id", QP },
	{ "destroy_listener", "id", LISTENER },
	{ "cm_command", "id", CM_ID },
	{ "destroy_cm_id", "id", CM_ID },
	{ NULL, "cm_id", CM_ID },
	{ "param", "qpn", QPN },
	{ NULL, "request", CONNECT_REQUEST },
	{ NULL, "address", ADDRESS },
	{ NULL, "rkey", RKEY },
	{ "grant_key", "key", RKEY },
};

static uint64_t translate(const char *parent, const char *name, uint64_t number)
{
	for (size_t i = 0; number < REMEMBERED_MAX && i < ARRAY_SIZE(references); i++) {
		enum kind kind = references[i].kind;

		if (made[kind].count && strcmp(name, references[i].name) == 0 &&
		    (!references[i].parent || strcmp(parent, references[i].parent) == 0))
			return made[kind].values[number % made[kind].count];
	}
	return number;
}

const struct script_language script_language = {
	&fuzz__request_step__descriptor,
	(const char *const[]){ "",
			       "a",
			       "b",
			       "d",
			       "r",
			       "s",
			       "local",
			       "root",
			       "alice",
			       "70002",
			       "\x7f\x01\x01\x01",
			       "c",
			       "users=root",
			       "max-qps=1",
			       "socket=/nonexistent/c",
			       "cgroup=/job.scope",
			       CGROUP_JOB,
			       CGROUP_POD,
			       CGROUP_SLICE,
			       NULL },
	translate,
};

static void remember(enum kind kind, uint64_t value)
{
	if (made[kind].count < REMEMBERED_MAX)
		made[kind].values[made[kind].count++] = value;
}

void note_reply(const Rbk__Reply *reply)
{
	switch (reply->body_case) {
	case RBK__REPLY__BODY_PD:
		remember(PD, reply->pd->id);
		break;
	case RBK__REPLY__BODY_REGION:
		if (!reply->region->hold)
			break;
		remember(HOLD, reply->region->hold);
		remember(ADDRESS, reply->region->address);
		if (reply->region->keys)
			remember(RKEY, reply->region->keys->rkey);
		break;
	case RBK__REPLY__BODY_WINDOW:
		remember(WINDOW, reply->window->id);
		remember(ADDRESS, reply->window->address);
		remember(RKEY, reply->window->rkey);
		break;
	case RBK__REPLY__BODY_MW:
		remember(MW, reply->mw->id);
		break;
	case RBK__REPLY__BODY_CHANNEL:
		remember(CHANNEL, reply->channel->id);
		break;
	case RBK__REPLY__BODY_CQ:
		remember(CQ, reply->cq->id);
		break;
	case RBK__REPLY__BODY_QP:
		remember(QP, reply->qp->id);
		remember(QPN, reply->qp->qpn);
		break;
	case RBK__REPLY__BODY_SRQ:
		remember(SRQ, reply->srq->id);
		break;
	case RBK__REPLY__BODY_AH:
		remember(AH, reply->ah->id);
		break;
	case RBK__REPLY__BODY_CM_ID:
		/* Each command's reply names the id again. */
		if (!made[CM_ID].count ||
		    made[CM_ID].values[made[CM_ID].count - 1] < reply->cm_id->id)
			remember(CM_ID, reply->cm_id->id);
		break;
	case RBK__REPLY__BODY_LISTENER:
		remember(LISTENER, reply->listener->id);
		break;
	case RBK__REPLY__BODY_EVENT:
		if (reply->event->kind == RBK__EVENT__KIND__CONNECT_REQUEST)
			remember(CONNECT_REQUEST, reply->event->request);
		break;
	default:
		break;
	}
}

static void start(bool plain)
{
	if (!started)
		(plain ? broker_start_plain : broker_start)();
	started = true;
}

static void run_step(const struct item *item, const void *step)
{
	start(item->field->id == FUZZ__REQUEST_STEP__STEP_PLAIN);
	clients_run(item, step);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct holdings before = holdings_now();

	memset(made, 0, sizeof(made));
	files_allow_own_memory = true;
	started = false;
	script_run(data, size, run_step);
	start(false);
	clients_finish();
	broker_stop();
	require_holdings(before);
	return 0;
}
