/* The installed units, under systemd as PID 1. For tests marked NEEDS_SYSTEMD. */
#pragma once

#include "tests/support/daemon.h"

#define SERVICE "rdmabroker.service"
#define BROKER_SOCKET_UNIT "rdmabroker.socket"
#define CONTROL_SOCKET_UNIT "rdmabroker-control.socket"
#define KEEPER_SERVICE "rdmabroker-keeper.service"
#define KEEPER_SOCKET_UNIT "rdmabroker-keeper.socket"
#define SERVICE_CONFIG "/etc/rdmabroker.conf"

#define systemctl(...) run_ok("systemctl", __VA_ARGS__)

struct service_options {
	const char *config;   /* the text of SERVICE_CONFIG; default: the installed one */
	const char *settings; /* for [Service]: "WatchdogSec=2\n" */
	const char *keeper_settings;
	bool confined; /* keep the unit's sandbox, which makes each start slow */
};

/*
 * Starts the service afresh, and points the rest of the test at it. At the end of the test it must
 * stop cleanly. Then nothing that it held is left for the next.
 */
#define start_service(...) service_start(&(struct service_options){ __VA_ARGS__ }, SERVICE)
/* The same, but the first client starts the daemon. */
#define start_sockets(...) service_start(&(struct service_options){ __VA_ARGS__ }, NULL)
void service_start(const struct service_options *options, const char *unit);

/* Replaces the text of SERVICE_CONFIG, and reloads nothing. */
void service_configure(const char *config);
/* As in `systemctl show`. */
const char *service_property(const char *name);
/* 0 if no daemon runs. */
pid_t service_pid(void);
Rbk__Status *service_status(void);
/* Waits until the daemon has a keeper that has been sent everything. */
pid_t service_keeper_pid(void);
/* Waits until a daemon other than this one is ready, and gives its pid. */
pid_t await_successor(pid_t old);
/*
 * What the daemon has logged in this test, in a journalctl output mode, by "FIELD=value" matches.
 */
#define service_journal(mode, ...) service_read_journal(mode, LIST(__VA_ARGS__))
const char *service_read_journal(const char *mode, const char *const *matches);

/* Turns the calling process, a child of the test, into this user in the group rdmabroker. */
void become_member(uid_t uid);
