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

static bool read_number(const char *text, id_t *id)
{
	unsigned long long number = strtoull(text, NULL, 10);

	*id = (id_t)number;
	return *text && !text[strspn(text, "0123456789")] && number < UINT32_MAX;
}

bool account_find(enum account_kind kind, const char *name, id_t *id, struct config_errors *errors,
		  unsigned int line)
{
	if (read_number(name, id))
		return true;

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

	/* Each look-up can be slow, and no more errors will be shown. */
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

int user_by_uid(struct user *user, uid_t uid, struct error *error)
{
	char buffer[RECORD_SIZE];
	struct passwd *found = NULL;
	struct passwd entry;

	int failure = getpwuid_r(uid, &entry, buffer, sizeof(buffer), &found);
	if (is_shortage(failure))
		return error_system(error, failure, "look up uid %u", uid);
	user->uid = uid;
	if (found && *found->pw_name && strlen(found->pw_name) <= RBK_NAME_MAX &&
	    text_is_printable(found->pw_name))
		copy_string(user->name, sizeof(user->name), found->pw_name);
	else
		snprintf(user->name, sizeof(user->name), "%u", uid);
	return 0;
}

int user_by_name(struct user *user, const char *asked, struct error *error)
{
	id_t uid = 0;
	int result = account_look_up(ACCOUNT_USER, asked, &uid);

	if (is_shortage(-result))
		return error_system(error, -result, "look up the user \"%s\"", asked);
	if (result < 0 && !read_number(asked, &uid))
		return error_set(error, RBK_E_INVALID_ARGUMENT, "domain",
				 "there is no domain or user \"%s\"; give a domain's name, or a "
				 "user's name or uid",
				 asked);
	return user_by_uid(user, uid, error);
}
