/* perftest's figure for a row's load, as a check of the stock baseline. */
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "tests/bench/loads/traffic.h"
#include "tests/bench/process.h"
#include "tests/bench/stock.h"

#define START_LIMIT_MS 30000
#define RETRY_US 20000
#define WORDS_MAX 24

struct command {
	char *words[WORDS_MAX];
	size_t count;
};

#define ADD(command, ...)                                                                          \
	do {                                                                                       \
		if (asprintf(&(command)->words[(command)->count++], __VA_ARGS__) < 0)              \
			fail("no memory for a command");                                           \
	} while (0)

static void add_device(struct command *command, const char *name)
{
	struct ibv_port_attr port;
	struct stock stock = { 0 };

	stock_open(&stock, name);
	done(ibv_query_port(stock.context, stock.port, &port), "query the port");

	struct ibv_ah_attr address = stock_address(&stock, &port);
	ADD(command, "--ib-dev=%s", ibv_get_device_name(stock.context->device));
	ADD(command, "--ib-port=%u", stock.port);
	if (address.is_global)
		ADD(command, "--gid-index=%u", address.grh.sgid_index);
	stock_close(&stock);
}

static void *compose(const struct row *row)
{
	const struct traffic *traffic = row->load;
	struct command *command = allocate(sizeof(*command));
	bool latency = traffic->figure == MICROSECONDS_EACH;

	ADD(command, "ib_write_%s", latency ? "lat" : "bw");
	ADD(command, "--output=%s", latency ? "latency" : "bandwidth");
	ADD(command, "--CPU-freq");
	ADD(command, "--size=%u", traffic->size);
	ADD(command, "--iters=%u", traffic->count);
	if (!latency) {
		ADD(command, "--tx-depth=%u", traffic->window);
		ADD(command, "--post_list=%u", traffic->chain);
		ADD(command, "--cq-mod=%u", traffic->chain);
	}
	add_device(command, row->device);
	return command;
}

static unsigned free_port(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	CLEANUP(close_fd) int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	socklen_t size = sizeof(address);

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) < 0 ||
	    getsockname(fd, (struct sockaddr *)&address, &size) < 0)
		fail("cannot find a free port: %m");
	return ntohs(address.sin_port);
}

/* The server takes one connection only, so it cannot be asked. */
static bool is_listening(unsigned port)
{
	FILE *file = fopen("/proc/net/tcp", "re");
	char wanted[32], line[256];
	bool found = false;

	if (!file)
		fail("cannot read /proc/net/tcp: %m");
	snprintf(wanted, sizeof(wanted), ":%04X 00000000:0000 0A", port);
	while (!found && fgets(line, sizeof(line), file))
		found = strstr(line, wanted);
	fclose(file);
	return found;
}

/* The figure is the last line. */
static double read_figure(struct child client)
{
	FILE *output = fdopen(dup(client.socket), "r");
	char line[256];
	double figure = 0;

	if (!output)
		fail("cannot read from perftest: %m");
	while (fgets(line, sizeof(line), output))
		figure = strtod(line, NULL);
	fclose(output);
	return figure;
}

static double run_perftest(void *state, const struct row *row)
{
	struct command command = *(struct command *)state;
	uint64_t deadline = monotonic_ms() + START_LIMIT_MS;
	unsigned port = free_port();
	char option[32], host[] = "127.0.0.1";

	snprintf(option, sizeof(option), "--port=%u", port);
	command.words[command.count++] = option;

	struct child server = child_run((const char **)command.words);
	while (!is_listening(port)) {
		if (waitpid(server.pid, NULL, WNOHANG) != 0 || monotonic_ms() > deadline)
			fail("%s did not start", command.words[0]);
		usleep(RETRY_US);
	}
	command.words[command.count++] = host;

	struct child client = child_run((const char **)command.words);
	double figure = read_figure(client);
	if (!child_wait(client) || !child_wait(server))
		fail("%s failed", command.words[0]);
	return figure;
}

static void free_command(void *state)
{
	struct command *command = state;

	for (size_t i = 0; i < command->count; i++)
		free(command->words[i]);
	free(command);
}

const struct side perftest_writes = { "perftest", compose, run_perftest, free_command };
