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
void broker_stop(struct broker *broker);

/* Fails with the library's message if an rbk_ call did. */
void must(int result);
