#include "daemon/tenant/user.h"

#include <ctype.h>
#include <pwd.h>

#include "daemon/base/shortage.h"
#include "daemon/config/accounts.h"

#define PASSWD_BUFFER_SIZE 16384

int user_by_uid(struct user *user, uid_t uid, struct error *error)
{
	int result = account_user_name(uid, user->name);

	user->uid = uid;
	return result < 0 ? error_system(error, -result, "look up uid %u", uid) : 0;
}

int user_by_name(struct user *user, const char *asked, struct error *error)
{
	char buffer[PASSWD_BUFFER_SIZE];
	struct passwd *found = NULL;
	struct passwd entry;
	char *end;
	unsigned long number = strtoul(asked, &end, 10);
	int failure = getpwnam_r(asked, &entry, buffer, sizeof(buffer), &found);

	if (is_shortage(failure))
		return error_system(error, failure, "look up the user \"%s\"", asked);
	if (!found && (*end || !isdigit((unsigned char)*asked) || number >= UINT32_MAX))
		return error_set(error, RBK_E_INVALID_ARGUMENT, "domain",
				 "there is no domain or user \"%s\"; give a domain's name, or a "
				 "user's name or uid",
				 asked);
	return user_by_uid(user, found ? found->pw_uid : (uid_t)number, error);
}
