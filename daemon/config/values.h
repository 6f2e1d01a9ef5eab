/* Reads the value of each kind of key. */
#pragma once

#include <sys/un.h>

#include "daemon/config/mistakes.h"

#define MEMBERS_MAX 256
#define UNLIMITED UINT64_MAX

/* In rising order, each once. */
struct members {
	size_t count;
	id_t ids[MEMBERS_MAX];
};

/* Whatever a section can say. */
struct settings {
	struct policy policy;
	struct members users;
	struct members groups;
	char socket[sizeof((struct sockaddr_un){ 0 }.sun_path)];
	mode_t socket_mode;
};

struct value {
	const char *key;
	enum resource resource; /* if the key is a limit */
	char *text;
	unsigned int line;
	struct mistakes *mistakes;
};

/* Each fills its part of settings that are all zero, or reports why not and returns false. */
bool value_limit(const struct value *value, struct settings *settings);
bool value_reserve(const struct value *value, struct settings *settings);
bool value_access(const struct value *value, struct settings *settings);
bool value_devices(const struct value *value, struct settings *settings);
bool value_ports(const struct value *value, struct settings *settings);
bool value_accept_from(const struct value *value, struct settings *settings);
bool value_connect_to(const struct value *value, struct settings *settings);
bool value_datapath(const struct value *value, struct settings *settings);
bool value_users(const struct value *value, struct settings *settings);
bool value_groups(const struct value *value, struct settings *settings);
bool value_socket(const struct value *value, struct settings *settings);
bool value_socket_mode(const struct value *value, struct settings *settings);

#define value_mistake(value, format, ...)                                                          \
	mistake((value)->mistakes, (value)->line, "%s: " format,                                   \
		(value)->key __VA_OPT__(, ) __VA_ARGS__)
