/* The runtime directory and its two listening sockets. */
#pragma once

#include "proto/error.h"

/* Refuses a directory that another daemon is serving, and replaces stale sockets. */
int sockets_open(const char *dir, struct error *error);
/* Stops accepting and removes the sockets. */
void sockets_close(void);
/* Lets another daemon have the directory. */
void sockets_unlock(void);
