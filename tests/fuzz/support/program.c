#include "tests/fuzz/support/program.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <sys/socket.h>

#include "proto/wire.h"
#include "tests/fuzz/support/broker.h"
#include "tests/fuzz/support/fuzz.h"
#include "tests/fuzz/support/simulation.h"

#define THREADS_MAX 16
#define ROUNDS 2
#define PAUSE_MS 500
/* After this long, a wait with no end is taken to be interrupted by a signal. */
#define PATIENCE_MS 60000

static struct thread {
	void *(*body)(void *);
	void *argument;
} threads[THREADS_MAX];

bool program_finds_no_daemon;
static jmp_buf *asleep;

static void run_daemon(void)
{
	broker_settle();
	simulation_run_relay();
	broker_settle();
}

/* A pump keeps its state outside its stack, so it can begin again from its start. */
static void run_until_asleep(struct thread *thread)
{
	jmp_buf here;

	asleep = &here;
	if (!_setjmp(here)) {
		thread->body(thread->argument);
		thread->body = NULL;
	}
	asleep = NULL;
}

void program_settle(void)
{
	for (int i = 0; i < ROUNDS; i++) {
		run_daemon();
		for (struct thread *thread = threads; thread < threads + THREADS_MAX; thread++)
			if (thread->body)
				run_until_asleep(thread);
	}
}

__typeof__(wire_connect) __wrap_wire_connect;
__typeof__(wire_receive_partial) __real_wire_receive_partial, __wrap_wire_receive_partial;
__typeof__(poll) __real_poll, __wrap_poll;
__typeof__(recv) __real_recv, __wrap_recv;
__typeof__(getaddrinfo) __real_getaddrinfo, __wrap_getaddrinfo;
__typeof__(getifaddrs) __wrap_getifaddrs;
__typeof__(freeifaddrs) __wrap_freeifaddrs;
__typeof__(pthread_create) __wrap_pthread_create;
__typeof__(pthread_join) __wrap_pthread_join;
__typeof__(pthread_detach) __wrap_pthread_detach;
__typeof__(pthread_cond_wait) __wrap_pthread_cond_wait;

int __wrap_wire_connect(const char *dir, const char *name, int timeout_ms)
{
	return program_finds_no_daemon ? -ECONNREFUSED : broker_connect(name);
}

ssize_t __wrap_wire_receive_partial(int socket, uint8_t *buffer, struct wire_fds *fds, bool block,
				    bool *fds_lost)
{
	if (block)
		__wrap_poll(&(struct pollfd){ socket, POLLIN, 0 }, 1, PAUSE_MS);
	return __real_wire_receive_partial(socket, buffer, fds, false, fds_lost);
}

int __wrap_poll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
	int ready = __real_poll(fds, count, 0);

	if (ready || !timeout_ms)
		return ready;
	if (timeout_ms < 0) {
		require(asleep);
		_longjmp(*asleep, 1);
	}
	broker_settle();
	if (!__real_poll(fds, count, 0))
		run_daemon();
	ready = __real_poll(fds, count, 0);
	if (!ready)
		simulation_pass_time((uint64_t)timeout_ms);
	return ready;
}

ssize_t __wrap_recv(int socket, void *bytes, size_t length, int flags)
{
	if (flags & MSG_DONTWAIT || fcntl(socket, F_GETFL) & O_NONBLOCK)
		return __real_recv(socket, bytes, length, flags);
	for (int i = 0; i < ROUNDS; i++) {
		simulation_pass_time(i ? PATIENCE_MS : 0);
		program_settle();

		ssize_t result = __real_recv(socket, bytes, length, flags | MSG_DONTWAIT);
		if (result >= 0 || errno != EAGAIN)
			return result;
	}
	return errno = EINTR, -1;
}

/* An input's names never reach the machine's name services. */
int __wrap_getaddrinfo(const char *node, const char *service, const struct addrinfo *hints,
		       struct addrinfo **found)
{
	struct addrinfo numeric = *hints;

	numeric.ai_flags |= AI_NUMERICHOST | AI_NUMERICSERV;
	return __real_getaddrinfo(node, service, &numeric, found);
}

/* The host has one address, 192.0.2.1. */
int __wrap_getifaddrs(struct ifaddrs **list)
{
	static struct sockaddr_in address = { .sin_family = AF_INET };
	static struct ifaddrs only = { .ifa_addr = (struct sockaddr *)&address };

	address.sin_addr.s_addr = htonl(0xc0000201);
	*list = &only;
	return 0;
}

void __wrap_freeifaddrs(struct ifaddrs *list)
{
}

int __wrap_pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*body)(void *),
			  void *argument)
{
	for (*id = 0; threads[*id].body;)
		if (++*id == THREADS_MAX)
			return EAGAIN;
	threads[*id] = (struct thread){ body, argument };
	return 0;
}

/* It has been told to stop. */
int __wrap_pthread_join(pthread_t id, void **result)
{
	if (threads[id].body)
		run_until_asleep(&threads[id]);
	require(!threads[id].body);
	return 0;
}

int __wrap_pthread_detach(pthread_t id)
{
	return 0;
}

int __wrap_pthread_cond_wait(pthread_cond_t *condition, pthread_mutex_t *lock)
{
	fail("a call waits for something that no thread will do");
}
