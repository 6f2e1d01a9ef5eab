/* The fds that systemd passed, by name. */
#pragma once

int inherited_collect(void);
/* The next fd of that name, now the caller's, or -1. */
int inherited_take(const char *name);
/* The name of one that begins so and is not yet taken, or NULL. */
const char *inherited_find(const char *prefix);
/* Closes those that nobody took. */
void inherited_close_rest(void);
