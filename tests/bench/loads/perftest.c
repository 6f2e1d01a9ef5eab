/* perftest's figure for a row's load, on stock verbs or through `rdmabrokerctl run`. */
#include "tests/bench/broker.h"
#include "tests/bench/loads/traffic.h"
#include "tests/bench/pair.h"
#include "tests/bench/stock.h"

struct perftest {
	struct broker *broker; /* NULL on stock verbs */
	struct command *command;
};

static void add_device(struct command *command, const char *name)
{
	struct ibv_port_attr port;
	struct stock stock = { 0 };

	stock_open(&stock, name);
	done(ibv_query_port(stock.context, stock.port, &port), "query the port");

	struct ibv_ah_attr address = stock_address(&stock, &port);
	command_add(command, "--ib-dev=%s", ibv_get_device_name(stock.context->device));
	command_add(command, "--ib-port=%u", stock.port);
	if (address.is_global)
		command_add(command, "--gid-index=%u", address.grh.sgid_index);
	stock_close(&stock);
}

static void *compose(const struct row *row, struct broker *broker)
{
	const struct traffic *traffic = row->load;
	struct perftest *perftest = allocate(sizeof(*perftest));
	struct command *command = allocate(sizeof(*command));
	bool latency = traffic->figure == MICROSECONDS_EACH;

	if (broker) {
		command_add(command, "rdmabrokerctl");
		command_add(command, "run");
		command_add(command, "--runtime-dir=%s", broker->dir);
		command_add(command, "--");
	}
	command_add(command, "ib_%s_%s", traffic->sends ? "send" : "write", latency ? "lat" : "bw");
	command_add(command, "--output=%s", latency ? "latency" : "bandwidth");
	command_add(command, "--CPU-freq");
	command_add(command, "--size=%u", traffic->size);
	command_add(command, "--iters=%u", traffic->count);
	if (!latency) {
		command_add(command, "--tx-depth=%u", traffic->window);
		command_add(command, "--post_list=%u", traffic->chain);
		command_add(command, "--cq-mod=%u", traffic->chain);
	}
	add_device(command, row->device);
	*perftest = (struct perftest){ broker, command };
	return perftest;
}

static void *open_on_stock(const struct row *row)
{
	return compose(row, NULL);
}

static void *open_through_run(const struct row *row)
{
	return compose(row, broker_start(row));
}

static double run_perftest(void *state, const struct row *row)
{
	const struct perftest *perftest = state;

	return run_pair(perftest->command, perftest->command, 0);
}

static void close_perftest(void *state)
{
	struct perftest *perftest = state;

	if (perftest->broker)
		broker_stop(perftest->broker);
	command_free(perftest->command);
	free(perftest);
}

const struct side perftest_on_stock = { "perftest on stock verbs", open_on_stock, run_perftest,
					close_perftest };
const struct side perftest_through_run = { "rdmabrokerctl run", open_through_run, run_perftest,
					   close_perftest };
