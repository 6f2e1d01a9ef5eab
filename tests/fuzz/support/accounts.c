/* A few fixed users and groups. An input's names never reach the machine's name services. */
#include <grp.h>
#include <pwd.h>
#include <string.h>

#include "tests/fuzz/support/fuzz.h"

/* Each is a user and a group, but for the last, which is a group only. */
static const struct {
	char *name;
	id_t id;
} accounts[] = { { "root", 0 }, { "alice", 70001 }, { "bob", 70002 }, { "staff", 70003 } };

#define USERS (ARRAY_SIZE(accounts) - 1)

__typeof__(getpwnam_r) __wrap_getpwnam_r;
__typeof__(getpwuid_r) __wrap_getpwuid_r;
__typeof__(getgrnam_r) __wrap_getgrnam_r;

static int find_user(const char *name, uid_t uid, struct passwd *entry, struct passwd **found)
{
	*found = NULL;
	for (size_t i = 0; i < USERS; i++)
		if (name ? strcmp(name, accounts[i].name) == 0 : uid == accounts[i].id) {
			*entry = (struct passwd){ .pw_name = accounts[i].name,
						  .pw_uid = accounts[i].id };
			*found = entry;
		}
	return 0;
}

int __wrap_getpwnam_r(const char *name, struct passwd *entry, char *buffer, size_t size,
		      struct passwd **found)
{
	return find_user(name, 0, entry, found);
}

int __wrap_getpwuid_r(uid_t uid, struct passwd *entry, char *buffer, size_t size,
		      struct passwd **found)
{
	return find_user(NULL, uid, entry, found);
}

int __wrap_getgrnam_r(const char *name, struct group *entry, char *buffer, size_t size,
		      struct group **found)
{
	*found = NULL;
	for (size_t i = 0; i < ARRAY_SIZE(accounts); i++)
		if (strcmp(name, accounts[i].name) == 0) {
			*entry = (struct group){ .gr_name = accounts[i].name,
						 .gr_gid = accounts[i].id };
			*found = entry;
		}
	return 0;
}
