/* Reads the value of each kind of key. */
#pragma once

#include "daemon/config/errors.h"

#define UNLIMITED UINT64_MAX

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
bool value_cgroup(const struct value *value);

#define value_error(value, format, ...)                                                            \
	config_error((value)->errors, (value)->line, "%s: " format,                                \
		     (value)->key __VA_OPT__(, ) __VA_ARGS__)
