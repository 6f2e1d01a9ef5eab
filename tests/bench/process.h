/* The other processes of a row. They all end with it. */
#pragma once

#include "tests/bench/bench.h"

struct child {
	pid_t pid;
	int socket; /* to the other process, whichever this is */
};

/* `pid` is 0 in the child. */
struct child child_fork(void);
/* Runs a program with the socket as its standard input and output. */
struct child child_run(const char *const *argv);
/* Waits for it to exit, and says whether it succeeded. */
bool child_wait(struct child child);
void child_kill(struct child child);

void child_send(struct child child, double number);
/* Fails, naming `who`, if the other process has ended. */
double child_receive(struct child child, const char *who);

/* `field` is a line of /proc/PID/smaps_rollup, such as "Rss:". */
double process_memory_kib(pid_t pid, const char *field);
