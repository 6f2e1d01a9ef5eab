/* The fds that systemd passed, by name. */
#pragma once

int inherited_collect(void);
/* The next fd of that name, now the caller's, or -1. */
int inherited_take(const char *name);
/* Closes those that nobody took. */
void inherited_close_rest(void);
