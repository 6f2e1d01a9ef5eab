/* A stand-in for systemd's fd store, so that a daemon can be restarted on any machine. */
#pragma once

#include <pthread.h>

#include "tests/support/daemon.h"

#define FDSTORE_MAX 128

struct fdstore_options {
	const char *config;
	const char *device; /* default: the run's, with its data path; "" gives no --device */
	unsigned capacity;  /* default: FDSTORE_MAX */
};

struct fdstore {
	struct fdstore_options options;
	struct daemon *daemon; /* the latest */
	const char *config_path;
	const char *socket_path;
	int socket;
	pthread_t thread;
	pthread_mutex_t lock; /* for the rest */
	bool ready;
	unsigned count;
	struct {
		char name[64];
		int fd;
	} items[FDSTORE_MAX];
};

/* An empty store, with no daemon yet. The rest of the test talks to the daemons that it starts. */
#define make_fdstore(...) fdstore_new(&(struct fdstore_options){ __VA_ARGS__ })
/* The same, with a daemon that is ready. */
#define start_with_fdstore(...) fdstore_start(make_fdstore(__VA_ARGS__))
struct fdstore *fdstore_new(const struct fdstore_options *options);

/* Starts a daemon with what the store holds, and waits until it is ready. */
struct fdstore *fdstore_start(struct fdstore *store);
/* SIGUSR2 is a restart, SIGKILL a crash and SIGTERM a stop. */
void fdstore_end(struct fdstore *store, int signal);
void fdstore_restart(struct fdstore *store, int signal);
/* Replaces the text of the configuration file, and reloads nothing. */
void fdstore_configure(struct fdstore *store, const char *config);

/* How many names begin with `prefix`. */
unsigned fdstore_count(struct fdstore *store, const char *prefix);
/* The fd of that name, which stays the store's. */
int fdstore_get(struct fdstore *store, const char *name);
/* Takes the fd over. */
void fdstore_put(struct fdstore *store, const char *name, int fd);
