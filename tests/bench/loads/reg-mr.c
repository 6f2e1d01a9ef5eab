/* One program's ibv_reg_mr(), through `rdmabrokerctl run` and on stock verbs. */
#include "tests/bench/broker.h"
#include "tests/bench/loads/regions.h"
#include "tests/bench/process.h"

#define PROGRAM "bench-reg-mr"

struct registrar {
	struct broker *broker; /* NULL on stock verbs */
	struct child program;
};

static void *start(struct broker *broker, const char *const *argv)
{
	struct registrar *registrar = allocate(sizeof(*registrar));

	*registrar = (struct registrar){ broker, child_run(argv) };
	child_receive(registrar->program, PROGRAM);
	return registrar;
}

static void *start_through_run(const struct row *row)
{
	struct broker *broker = broker_start(row);

	return start(broker, (const char *[]){ "rdmabrokerctl", "run", "--runtime-dir", broker->dir,
					       "--", PROGRAM, row->device, NULL });
}

static void *start_on_stock(const struct row *row)
{
	return start(NULL, (const char *[]){ PROGRAM, row->device, NULL });
}

static double time_registrations(void *state, const struct row *row)
{
	const struct regions *load = row->load;
	const struct registrar *registrar = state;

	child_send(registrar->program, (double)load->size);
	child_send(registrar->program, load->count);
	return child_receive(registrar->program, PROGRAM);
}

static void stop(void *state)
{
	struct registrar *registrar = state;

	child_kill(registrar->program);
	if (registrar->broker)
		broker_stop(registrar->broker);
	free(registrar);
}

const struct side reg_mr_through_run = { "rdmabrokerctl run", start_through_run, time_registrations,
					 stop };
const struct side reg_mr_on_stock = { "the same program on stock verbs", start_on_stock,
				      time_registrations, stop };
