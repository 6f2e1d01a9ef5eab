/* The keeper of a private daemon. The one that a daemon has started is ended with the test. */
#pragma once

#include "proto/keeper.h"
#include "tests/support/daemon.h"

/* One that no daemon has started, and that is ready. */
#define start_keeper(dir, ...) keeper_start(dir, LAUNCH(__VA_ARGS__))
struct process *keeper_start(const char *dir, const struct launch *launch);
/* Waits until the daemon has a keeper that has been sent everything. */
pid_t await_keeper(const struct daemon *daemon);
/* Waits until a process that is not the test's child has ended. Signal 0 only waits. */
void signal_and_await(pid_t pid, int signal);
/* Kills both, so that nothing is left of the sessions. */
#define kill_daemon_and_keeper(daemon) kill_both(daemon, await_keeper(daemon))
/* The same, for a daemon that may be paused, and so cannot be asked. */
void kill_both(const struct daemon *daemon, pid_t keeper);

/* The rest is for a directory in which no daemon runs. */

/* Stops the keeper, if there is one. */
void keeper_stop(const char *dir);
/* How many items of that kind it holds. Kind 0 counts all. */
unsigned keeper_count(const char *dir, enum store_kind kind);
/* The fd of that item, now the caller's too. */
int keeper_get(const char *dir, enum store_kind kind, uint64_t id);
/* The message that put the last item of that kind. */
struct keeper_message keeper_newest(const char *dir, enum store_kind kind);
void keeper_put(const char *dir, enum store_kind kind, uint64_t id, int fd);
void keeper_tell(const char *dir, const struct keeper_message *message, int fd);
