/*
 * Lets the libraries run in one process and one thread with the daemon, which works whenever they
 * would wait. They have names that the daemon has too, so Makefile.inc links them apart first.
 */
#pragma once

#include <stdbool.h>

/* Lets the daemon, the relay and the libraries' own threads do all that they can. */
void program_settle(void);
/* While it is set, nobody listens on the daemon's sockets. */
extern bool program_finds_no_daemon;
