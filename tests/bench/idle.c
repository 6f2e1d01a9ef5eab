#include "tests/bench/idle.h"

#include <string.h>

#include "tests/bench/broker.h"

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

/* smaps_rollup walks the page tables, whereas the counters behind VmRSS may lag. */
static double resident_mib(void *state, const struct row *row)
{
	const struct broker *broker = state;
	char path[64], line[256];
	double kib = 0;

	snprintf(path, sizeof(path), "/proc/%d/smaps_rollup", (int)broker->pid);

	FILE *file = fopen(path, "re");
	if (!file)
		fail("cannot read %s: %m", path);
	while (fgets(line, sizeof(line), file))
		if (strncmp(line, "Rss:", strlen("Rss:")) == 0)
			kib = strtod(line + strlen("Rss:"), NULL);
	fclose(file);
	if (kib == 0)
		fail("%s gives no resident size", path);
	return kib / 1024;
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
