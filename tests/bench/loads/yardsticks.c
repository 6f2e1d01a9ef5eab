#include "tests/bench/loads/yardsticks.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "tests/bench/loads/traffic.h"

struct echo {
	int socket;
	pid_t pid;
	size_t size;
	char message[];
};

static bool pass(struct echo *echo)
{
	return send(echo->socket, echo->message, echo->size, MSG_NOSIGNAL) == (ssize_t)echo->size;
}

static bool take(struct echo *echo)
{
	return recv(echo->socket, echo->message, echo->size, MSG_WAITALL) == (ssize_t)echo->size;
}

static void *start_echo(const struct row *row, int type)
{
	const struct traffic *traffic = row->load;
	struct echo *echo = allocate(sizeof(*echo) + traffic->size);
	int ends[2];

	if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) < 0)
		fail("cannot make a socket pair: %m");
	echo->size = traffic->size;
	echo->pid = fork();
	if (echo->pid < 0)
		fail("cannot start the echoing process: %m");
	echo->socket = ends[echo->pid == 0];
	close(ends[echo->pid != 0]);
	while (echo->pid == 0)
		if (!take(echo) || !pass(echo))
			_exit(EXIT_SUCCESS);
	return echo;
}

static double time_round_trips(void *echo, const struct row *row)
{
	const struct traffic *traffic = row->load;
	uint64_t start = monotonic_ns();

	for (uint32_t i = 0; i < traffic->count; i++)
		if (!pass(echo) || !take(echo))
			fail("the echoing process did not answer");
	return (double)(monotonic_ns() - start) / 1e3 / traffic->count;
}

static void stop_echo(void *state)
{
	struct echo *echo = state;

	close(echo->socket);
	waitpid(echo->pid, NULL, 0);
	free(echo);
}

static void *start_stream_echo(const struct row *row)
{
	return start_echo(row, SOCK_STREAM);
}

static void *start_packet_echo(const struct row *row)
{
	return start_echo(row, SOCK_SEQPACKET);
}

const struct side packet_round_trips = { "a SOCK_SEQPACKET round trip", start_packet_echo,
					 time_round_trips, stop_echo };
const struct side socket_round_trips = { "a Unix-socket round trip", start_stream_echo,
					 time_round_trips, stop_echo };

struct buffers {
	size_t size;
	uint8_t *source;
	uint8_t *target;
};

/* Shared, so that its pages are of the same kind and size as a region's. */
static uint8_t *map_buffer(size_t size)
{
	void *start = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	if (start == MAP_FAILED)
		fail("cannot map a buffer: %m");
	return start;
}

static void *map_buffers(const struct row *row)
{
	const struct traffic *traffic = row->load;
	struct buffers *buffers = allocate(sizeof(*buffers));

	*buffers = (struct buffers){ traffic->size, map_buffer(traffic->size),
				     map_buffer(traffic->size) };
	return buffers;
}

static double time_copies(void *state, const struct row *row)
{
	const struct traffic *traffic = row->load;
	const struct buffers *buffers = state;

	memset(buffers->source, buffers->source[0] + 1, buffers->size);

	uint64_t start = monotonic_ns();
	for (uint32_t i = 0; i < traffic->count; i++) {
		memcpy(buffers->target, buffers->source, buffers->size);
		/* Else the compiler may keep only the last copy. */
		__asm__ volatile("" : : : "memory");
	}
	double seconds_each = (double)(monotonic_ns() - start) / 1e9 / traffic->count;

	return (double)buffers->size / MIB / seconds_each;
}

static void unmap_buffers(void *state)
{
	struct buffers *buffers = state;

	munmap(buffers->source, buffers->size);
	munmap(buffers->target, buffers->size);
	free(buffers);
}

const struct side memory_copies = { "memcpy", map_buffers, time_copies, unmap_buffers };
