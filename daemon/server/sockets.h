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
/* A created domain's own. It sets `*made_folder` if the socket's folder was not there. */
int sockets_add(const struct config_domain *created, bool *made_folder, struct error *error);
void sockets_remove(const struct config_domain *created, bool remove_folder);
/* Stops accepting, and removes the sockets that the daemon made. */
void sockets_close(void);
