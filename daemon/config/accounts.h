/* Users and groups, by name or number. These calls can block. */
#pragma once

#include "daemon/config/errors.h"
#include "proto/error.h"

enum account_kind {
	ACCOUNT_USER,
	ACCOUNT_GROUP,
};

/* By name only. Returns a negative errno, which is -ENOENT for an unknown name. */
int account_look_up(enum account_kind kind, const char *name, id_t *id);
/* A number needs no account. A look-up that lacked memory or fds is reported as an error. */
bool account_find(enum account_kind kind, const char *name, id_t *id, struct config_errors *errors,
		  unsigned int line);
/* The same, and it reports a name that is unknown. */
bool account_require(enum account_kind kind, const char *name, id_t *id,
		     struct config_errors *errors, unsigned int line);

struct user {
	uid_t uid;
	char name[RBK_NAME_MAX + 1]; /* of its own domain: the account's, or else the number */
};

/* It fails only for lack of memory or fds. */
int user_by_uid(struct user *user, uid_t uid, struct error *error);
/* `asked` is a name or a uid. */
int user_by_name(struct user *user, const char *asked, struct error *error);
