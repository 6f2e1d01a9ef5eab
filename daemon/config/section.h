/* One section of the file, and the keys that it takes. */
#pragma once

#include "daemon/config/values.h"

enum section_kind {
	SECTION_BROKER,
	SECTION_DEFAULT,
	SECTION_USER,
	SECTION_DOMAIN,
	SECTION_KIND_COUNT,
};

/* The keys below RESOURCE_COUNT are the limits. */
enum {
	KEY_ACCESS = RESOURCE_COUNT,
	KEY_DEVICES,
	KEY_PORTS,
	KEY_ACCEPT_FROM,
	KEY_CONNECT_TO,
	KEY_DATAPATH,
	KEY_RESERVE,
	KEY_USERS,
	KEY_GROUPS,
	KEY_SOCKET,
	KEY_SOCKET_MODE,
	KEY_COUNT,
};

struct section {
	enum section_kind kind;
	char name[RBK_NAME_MAX + 1];
	uid_t uid;
	unsigned int line;
	bool has_bad_key;		   /* one that may have been meant to let somebody in */
	unsigned int key_lines[KEY_COUNT]; /* 0 for a key that is not set */
	struct settings settings;
};

void section_set(struct section *section, const char *key, char *text, unsigned int line,
		 struct mistakes *mistakes);
/* `base`, with what the section sets in its place. */
struct policy section_policy(const struct section *section, const struct policy *base);
