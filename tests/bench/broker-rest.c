/* Tells from outside when a daemon has come to rest. */
#include <sys/socket.h>
#include <time.h>

#include "proto/wire.h"
#include "tests/bench/broker.h"

#define LOOK_US 20000
#define RESTING_CPU_US 200
#define LIMIT_MS 120000

double broker_cpu_us(const struct broker *broker)
{
	struct timespec used;
	clockid_t clock;

	if (clock_getcpuclockid(broker->pid, &clock) != 0 || clock_gettime(clock, &used) < 0)
		fail("cannot read the daemon's processor time");
	return (double)used.tv_sec * 1e6 + (double)used.tv_nsec / 1e3;
}

void broker_settle(const struct broker *broker)
{
	for (uint64_t deadline = monotonic_ms() + LIMIT_MS; monotonic_ms() < deadline;) {
		double before = broker_cpu_us(broker);

		usleep(LOOK_US);
		if (broker_cpu_us(broker) - before < RESTING_CPU_US)
			return;
	}
	fail("the daemon did not come to rest");
}

static Rbk__Reply *ask(int socket, const Rbk__Request *request)
{
	static uint8_t packet[WIRE_MESSAGE_MAX];
	Rbk__Reply *reply = NULL;
	ssize_t length = wire_send(socket, &request->base, NULL);

	if (length >= 0)
		length = recv(socket, packet, sizeof(packet), 0);
	if (length > 0)
		reply = rbk__reply__unpack(NULL, (size_t)length, packet);
	if (!reply)
		fail("the control socket gave no answer");
	return reply;
}

static unsigned reserve_memfds(const struct broker *broker)
{
	CLEANUP(close_fd) int socket = wire_connect(broker->dir, WIRE_CONTROL_SOCKET, LIMIT_MS);
	Rbk__Request request = RBK__REQUEST__INIT;
	Rbk__Hello hello = RBK__HELLO__INIT;
	Rbk__Empty empty = RBK__EMPTY__INIT;

	hello.version = WIRE_VERSION;
	request.id = 1;
	request.body_case = RBK__REQUEST__BODY_HELLO;
	request.hello = &hello;
	rbk__reply__free_unpacked(ask(socket, &request), NULL);
	request.id++;
	request.body_case = RBK__REQUEST__BODY_GET_STATUS;
	request.get_status = &empty;

	Rbk__Reply *reply = ask(socket, &request);
	if (reply->body_case != RBK__REPLY__BODY_STATUS)
		fail("the control socket gave no status");

	unsigned memfds = reply->status->reserve_memfds;
	rbk__reply__free_unpacked(reply, NULL);
	return memfds;
}

void broker_await_reserve(const struct broker *broker, unsigned memfds)
{
	uint64_t deadline = monotonic_ms() + LIMIT_MS;

	while (reserve_memfds(broker) < memfds) {
		if (monotonic_ms() > deadline)
			fail("the daemon's reserve did not grow to %u memfds", memfds);
		usleep(LOOK_US);
	}
	broker_settle(broker);
}
