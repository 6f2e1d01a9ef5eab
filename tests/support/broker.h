/* A runtime directory in which one daemon follows another, and takes over from the keeper. */
#pragma once

#include "tests/support/daemon.h"

struct broker_options {
	const char *config;
	const char *device; /* default: the run's, with its data path; "" gives no --device */
};

struct broker {
	struct broker_options options;
	struct daemon *daemon; /* the latest */
	const char *dir;
	const char *config_path;
};

/* With no daemon yet. The rest of the test talks to the daemons that it starts. */
#define make_broker(...) broker_new(&(struct broker_options){ __VA_ARGS__ })
/* The same, with a daemon that is ready. */
#define start_broker(...) broker_start(make_broker(__VA_ARGS__))
struct broker *broker_new(const struct broker_options *options);

/* Starts a daemon. */
void broker_spawn(struct broker *broker);
/* The same, and waits until it is ready. */
struct broker *broker_start(struct broker *broker);
/* SIGUSR2 is a restart, SIGKILL a crash and SIGTERM a stop. The keeper is left alone. */
void broker_end(struct broker *broker, int signal);
void broker_restart(struct broker *broker, int signal);
/* Replaces the text of the configuration file, and reloads nothing. */
void broker_configure(struct broker *broker, const char *config);

/* The running daemon's state record, opened anew. */
int broker_record(const struct broker *broker);
