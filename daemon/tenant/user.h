/*
 * Users and their domains' names. These are for workers: the name service may be across a network.
 */
#pragma once

#include <sys/types.h>

#include "proto/error.h"

struct user {
	uid_t uid;
	char name[RBK_NAME_MAX + 1];
};

int user_by_uid(struct user *user, uid_t uid, struct error *error);
/* `asked` is a name or a uid. */
int user_by_name(struct user *user, const char *asked, struct error *error);
