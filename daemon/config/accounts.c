#include "daemon/config/accounts.h"

#include <grp.h>
#include <pwd.h>
#include <string.h>

#include "daemon/base/shortage.h"
#include "proto/text.h"

#define RECORD_SIZE 16384
/* A group's record holds all of its members. */
#define RECORD_SIZE_MAX (16 * MIB)

/* 0 or an errno. */
static int look_up(enum account_kind kind, const char *name, id_t *id, size_t size)
{
	CLEANUP(free_pointer) char *buffer = malloc(size);
	struct passwd *user = NULL;
	struct group *group = NULL;
	struct passwd user_entry;
	struct group group_entry;

	if (!buffer)
		return ENOMEM;

	int result = kind == ACCOUNT_USER ? getpwnam_r(name, &user_entry, buffer, size, &user)
					  : getgrnam_r(name, &group_entry, buffer, size, &group);
	if (!user && !group)
		return result ? result : ENOENT;
	*id = user ? user->pw_uid : group->gr_gid;
	return 0;
}

int account_look_up(enum account_kind kind, const char *name, id_t *id)
{
	int result = ERANGE;

	for (size_t size = RECORD_SIZE; result == ERANGE && size <= RECORD_SIZE_MAX; size *= 4)
		result = look_up(kind, name, id, size);
	return -result;
}

bool account_find(enum account_kind kind, const char *name, id_t *id, struct config_errors *errors,
		  unsigned int line)
{
	if (*name && !name[strspn(name, "0123456789")]) {
		unsigned long long number = strtoull(name, NULL, 10);

		*id = (id_t)number;
		return number < UINT32_MAX;
	}

	int result = -account_look_up(kind, name, id);
	if (is_shortage(result))
		config_error(errors, line, "cannot look up \"%.80s\": %s; try again", name,
			     strerror(result));
	return result == 0;
}

bool account_require(enum account_kind kind, const char *name, id_t *id,
		     struct config_errors *errors, unsigned int line)
{
	size_t earlier = errors->count;
	id_t group;

	if (errors->count > CONFIG_ERRORS_MAX)
		return false;
	if (account_find(kind, name, id, errors, line))
		return true;
	if (errors->count > earlier)
		return false;
	if (kind == ACCOUNT_USER &&
	    account_find(ACCOUNT_GROUP, name + (*name == '@'), &group, errors, line))
		return config_error(
			errors, line,
			"\"%.80s\" is a group, not a user; list it under groups in a domain", name);
	return config_error(errors, line,
			    "there is no %s \"%.80s\"; check its spelling and letter case, create "
			    "it, or give its number",
			    kind == ACCOUNT_USER ? "user" : "group", name);
}

int account_user_name(uid_t uid, char name[RBK_NAME_MAX + 1])
{
	char buffer[RECORD_SIZE];
	struct passwd *found = NULL;
	struct passwd entry;

	int failure = getpwuid_r(uid, &entry, buffer, sizeof(buffer), &found);
	if (is_shortage(failure))
		return -failure;
	if (found && *found->pw_name && strlen(found->pw_name) <= RBK_NAME_MAX &&
	    text_is_printable(found->pw_name))
		copy_string(name, RBK_NAME_MAX + 1, found->pw_name);
	else
		snprintf(name, RBK_NAME_MAX + 1, "%u", uid);
	return 0;
}
