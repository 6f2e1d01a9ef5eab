/* A daemon that a row has to itself. */
#pragma once

#include <rdmabroker.h>

#include "tests/bench/bench.h"

struct broker {
	pid_t pid;
	char *dir;
	struct broker *next;
};

/* Serves the row's device by its data path, and answers by the time this returns. */
struct broker *broker_start(const struct row *row);
struct rbk_session *broker_session(const struct broker *broker);
double broker_cpu_us(const struct broker *broker);
/* Waits for the daemon's background work to end, which would else slow the next sample. */
void broker_settle(const struct broker *broker);
/* The same, once the reserve holds this many memfds. */
void broker_await_reserve(const struct broker *broker, unsigned memfds);
void broker_stop(struct broker *broker);

/* A side's state: a daemon, and a session that has opened the device. */
struct client {
	struct broker *broker;
	struct rbk_session *session;
};

void *client_open(const struct row *row);
void client_close(void *state);

/* Fails with the library's message if an rbk_ call did. */
void must(int result);
