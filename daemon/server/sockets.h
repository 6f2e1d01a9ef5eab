/* The runtime directory, its two sockets, and those of named domains. */
#pragma once

#include "daemon/config/config.h"

/* Refuses a directory that another daemon is serving. */
int sockets_lock(const char *dir, struct error *error);
void sockets_unlock(void);

/* Takes the sockets that systemd passed, makes the others, and replaces stale ones. */
int sockets_open(const char *dir, const struct config *config, struct error *error);
/* Brings the domains' sockets into line with a new configuration: all of them, or none. */
int sockets_configure(const struct config *config, struct error *error);
/* Stops accepting, and removes the sockets that the daemon made. */
void sockets_close(void);
