#include "tests/bench/loads/idle.h"

#include "tests/bench/broker.h"
#include "tests/bench/process.h"

/* A daemon that has served nobody has not yet touched most of its code or its threads' stacks. */
static void *start_used_daemon(const struct row *row)
{
	struct broker *broker = broker_start(row);
	struct rbk_session *session = broker_session(broker);
	struct ibv_qp *a, *b;
	struct ibv_mr *mr;

	must(rbk_region_create(session, MIB, RBK_ACCESS_DEFAULT, NULL, &mr));
	must(rbk_qp_pair(session, NULL, &a, &b));
	must(rbk_region_release(mr));
	rbk_close(session);
	return broker;
}

static double resident_mib(void *state, const struct row *row)
{
	const struct broker *broker = state;

	return process_memory_kib(broker->pid, "Rss:") / 1024;
}

static void stop_daemon(void *broker)
{
	broker_stop(broker);
}

const struct side idle_resident_memory = { "rdmabrokerd", start_used_daemon, resident_mib,
					   stop_daemon };

static void *no_state(const struct row *row)
{
	return NULL;
}

static double limit_of(void *state, const struct row *row)
{
	return *(const double *)row->load;
}

const struct side fixed_limit = { "a fixed limit", no_state, limit_of, NULL };
