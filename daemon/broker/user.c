#include "daemon/broker/user.h"

#include <ctype.h>
#include <pwd.h>

#include "daemon/config/accounts.h"

#define PASSWD_BUFFER_SIZE 16384

void user_by_uid(struct user *user, uid_t uid)
{
	user->uid = uid;
	account_user_name(uid, user->name);
}

int user_by_name(struct user *user, const char *asked, struct error *error)
{
	char buffer[PASSWD_BUFFER_SIZE];
	struct passwd *found = NULL;
	struct passwd entry;
	char *end;
	unsigned long number = strtoul(asked, &end, 10);

	getpwnam_r(asked, &entry, buffer, sizeof(buffer), &found);
	if (!found && (*end || !isdigit((unsigned char)*asked) || number >= UINT32_MAX))
		return error_set(error, RBK_E_INVALID_ARGUMENT, "domain",
				 "there is no domain or user \"%s\"; give a domain's name, or a "
				 "user's name or uid",
				 asked);
	user_by_uid(user, found ? found->pw_uid : (uid_t)number);
	return 0;
}
