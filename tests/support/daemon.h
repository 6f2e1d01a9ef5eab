/*
 * Daemons under test. Tests share one, which RDMABROKER_DIR names, and must leave it as they found
 * it. A test that needs other settings, or ends a daemon, starts a private one.
 */
#pragma once

#include "proto/rdmabroker.pb-c.h"
#include "tests/support/process.h"

struct daemon_options {
	const char *dir;	 /* default: a new one */
	const char *device;	 /* default: the run's; "" gives no --device */
	const char *datapath;	 /* default: the run's */
	const char *config;	 /* the text of a configuration file */
	const char *const *args; /* LIST(...), added at the end */
	struct launch launch;	 /* for its uid, limits and environment */
};

struct daemon {
	const char *dir;
	const char *config_path;
	struct process *process;
};

/* Ready for clients. If it still runs at the end of the test, it must then stop cleanly. */
#define start_daemon(...) daemon_await(spawn_daemon(__VA_ARGS__))
/* Does not wait, for one that should refuse to start: assert_status(daemon->process, 1). */
#define spawn_daemon(...) daemon_spawn(&(struct daemon_options){ __VA_ARGS__ })

struct daemon *daemon_spawn(const struct daemon_options *options);
struct daemon *daemon_await(struct daemon *daemon);
/* Opens broker.sock to the users that tests become. daemon_await() does this. */
void daemon_admit_all(const struct daemon *daemon);
/* Sends SIGTERM, and asserts that it exits with status 0. */
void daemon_stop(struct daemon *daemon);
/* Points the rest of the test, and the programs that it runs, at this daemon. */
void daemon_use(const struct daemon *daemon);
/* SIGSTOP and SIGCONT. */
void daemon_pause(const struct daemon *daemon);
void daemon_resume(const struct daemon *daemon);

/* From the control socket, so for every domain. */
Rbk__Status *daemon_status(const struct daemon *daemon);
/* All that it has logged. */
const char *daemon_log(const struct daemon *daemon);

const struct daemon *shared_daemon(void);
/*
 * Keeps sends that find no receive from completing, until release_sends() or the end of the test.
 * They wait by themselves, but on iWARP, where this pauses the shared daemon.
 */
void stall_sends(void);
void release_sends(void);
