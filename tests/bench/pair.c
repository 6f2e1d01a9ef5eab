#include "tests/bench/pair.h"

#include <netinet/in.h>
#include <stdarg.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "tests/bench/process.h"

#define START_LIMIT_MS 30000
#define RETRY_US 20000
#define WORDS_ADDED 4 /* by start(), with the NULL at the end */

void command_add(struct command *command, const char *format, ...)
{
	va_list arguments;

	if (command->count + WORDS_ADDED == COMMAND_WORDS_MAX)
		fail("a command of %s has too many words", command->words[0]);
	va_start(arguments, format);
	if (vasprintf(&command->words[command->count++], format, arguments) < 0)
		fail("no memory for a command");
	va_end(arguments);
}

void command_free(void *state)
{
	struct command *command = state;

	for (size_t i = 0; i < command->count; i++)
		free(command->words[i]);
	free(command);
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

static struct child start(const struct command *command, unsigned port, const char *host)
{
	const char *words[COMMAND_WORDS_MAX];
	char number[16];

	snprintf(number, sizeof(number), "%u", port);
	memcpy(words, command->words, sizeof(words));
	memcpy(words + command->count, (const char *[WORDS_ADDED]){ "-p", number, host },
	       WORDS_ADDED * sizeof(*words));
	return child_run(words);
}

static double read_figure(struct child client, unsigned field)
{
	FILE *output = fdopen(dup(client.socket), "r");
	char line[256];
	double figure = 0;

	if (!output)
		fail("cannot read a program's output: %m");
	while (fgets(line, sizeof(line), output)) {
		char *rest = line;

		for (unsigned i = 0; i < field; i++)
			strsep(&rest, ",");
		figure = rest ? strtod(rest, NULL) : 0;
	}
	fclose(output);
	return figure;
}

double run_pair(const struct command *server, const struct command *client, unsigned field)
{
	uint64_t deadline = monotonic_ms() + START_LIMIT_MS;
	unsigned port = free_port();
	struct child serving = start(server, port, NULL);

	while (!is_listening(port)) {
		if (waitpid(serving.pid, NULL, WNOHANG) != 0 || monotonic_ms() > deadline)
			fail("%s did not start", server->words[0]);
		usleep(RETRY_US);
	}

	struct child asking = start(client, port, "127.0.0.1");
	double figure = read_figure(asking, field);
	if (!child_wait(asking) || !child_wait(serving))
		fail("%s failed", client->words[0]);
	return figure;
}
