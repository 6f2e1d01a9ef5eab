/* The fds that systemd passed, by name. */
#pragma once

#include <stddef.h>

struct inherited_fd {
	char *name;
	int fd; /* -1 once it is taken */
};

extern struct inherited_fd *inherited_fds;
extern size_t inherited_fd_count;

int inherited_collect(void);
/* The fd of that name, now the caller's, or -1. */
int inherited_take(const char *name);
/* Closes those that nobody took. */
void inherited_close_rest(void);
