/* Reads the value of each kind of key. */
#pragma once

#include <sys/un.h>

#include "daemon/config/errors.h"

#define SOCKET_PATH_SIZE sizeof((struct sockaddr_un){ 0 }.sun_path)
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
	char socket[SOCKET_PATH_SIZE];
	mode_t socket_mode;
};

struct value {
	const char *key;
	char *text;
	unsigned int line;
	struct config_errors *errors;
	/* Where the result goes, all zero at first: the key's own field, or its policy. */
	struct policy *policy;
	void *field;
};

/* Each stores the value, or reports why not and returns false. */
bool value_count(const struct value *value);
bool value_size(const struct value *value);
bool value_access(const struct value *value);
bool value_devices(const struct value *value);
bool value_ports(const struct value *value);
bool value_networks(const struct value *value);
bool value_datapath(const struct value *value);
bool value_users(const struct value *value);
bool value_groups(const struct value *value);
bool value_socket(const struct value *value);
bool value_socket_mode(const struct value *value);

#define value_error(value, format, ...)                                                            \
	config_error((value)->errors, (value)->line, "%s: " format,                                \
		     (value)->key __VA_OPT__(, ) __VA_ARGS__)
