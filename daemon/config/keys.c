/* Which keys there are, where each may stand, and what it sets. */
#include <ctype.h>
#include <string.h>

#include "daemon/config/sections.h"
#include "daemon/config/syntax.h"

#define IN_BROKER (1U << SECTION_BROKER)
#define IN_PODS (1U << SECTION_PODS)
#define IN_DOMAIN (1U << SECTION_DOMAIN | IN_PODS)
#define IN_POLICY (1U << SECTION_DEFAULT | 1U << SECTION_USER | IN_DOMAIN)
#define ANYWHERE (IN_BROKER | IN_POLICY)

/* The daemon itself admits only the members; with none, the mode is all that guards the socket. */
#define MODE_WITH_MEMBERS 0666
#define MODE_WITHOUT_MEMBERS 0600

#define SIZE_OF(member) sizeof(((struct config_domain *)NULL)->member)
#define END_OF(member) (offsetof(struct config_domain, member) + SIZE_OF(member))
#define FIELDS(first, last) offsetof(struct config_domain, first), END_OF(last)
#define FIELD(member) FIELDS(member, member)

struct key {
	const char *name;
	unsigned int sections;
	bool (*parse)(const struct value *value);
	/* The bytes of struct config_domain that it sets. */
	size_t start;
	size_t end;
};

static struct key key_at(size_t index)
{
	static const struct key keys[KEY_COUNT] = {
		[KEY_ACCESS] = { "allow-access", IN_POLICY, value_access,
				 FIELD(policy.allow_access) },
		[KEY_DEVICES] = { "devices", ANYWHERE, value_devices,
				  FIELDS(policy.device_count, policy.devices) },
		[KEY_PORTS] = { "listen-ports", IN_POLICY, value_ports,
				FIELDS(policy.listen_port_count, policy.listen_ports) },
		[KEY_ACCEPT_FROM] = { "accept-from", IN_POLICY, value_networks,
				      FIELD(policy.peers[DIRECTION_ACCEPT]) },
		[KEY_CONNECT_TO] = { "connect-to", IN_POLICY, value_networks,
				     FIELD(policy.peers[DIRECTION_CONNECT]) },
		[KEY_DATAPATH] = { "datapath", IN_POLICY, value_datapath, FIELD(policy.datapath) },
		[KEY_RESERVE] = { "reserve", IN_BROKER, value_size, FIELD(policy.reserve) },
		[KEY_MAX_PODS] = { "max-pods", IN_PODS, value_count, FIELD(max_pods) },
		[KEY_USERS] = { "users", IN_DOMAIN, value_users, FIELD(users) },
		[KEY_GROUPS] = { "groups", IN_DOMAIN, value_groups, FIELD(groups) },
		[KEY_SOCKET] = { "socket", IN_DOMAIN, value_socket, FIELD(socket) },
		[KEY_SOCKET_MODE] = { "socket-mode", IN_DOMAIN, value_socket_mode,
				      FIELD(socket_mode) },
		[KEY_CGROUP] = { "cgroup", IN_DOMAIN, value_cgroup, FIELD(cgroup) },
	};

	if (index >= RESOURCE_COUNT)
		return keys[index];

	size_t start = offsetof(struct config_domain, policy.limit) + index * sizeof(uint64_t);
	return (struct key){ resource_kinds[index].key, ANYWHERE,
			     resource_kinds[index].in_bytes ? value_size : value_count, start,
			     start + sizeof(uint64_t) };
}

/* "Max_QPs" and "max qps" become "max-qps". */
static char *fold(char *word)
{
	char *to = word;

	for (const char *from = word; *from; from++)
		if (!strchr("_- ", *from))
			*to++ = (char)tolower((unsigned char)*from);
		else if (to == word || to[-1] != '-')
			*to++ = '-';
	*to = '\0';
	return word;
}

/* Hyphens do not count, so "MaxQPs" and "data-path" are keys too. */
static bool same_key(const char *a, const char *b)
{
	for (;; a++, b++) {
		a += *a == '-';
		b += *b == '-';
		if (*a != *b || !*a)
			return *a == *b;
	}
}

/* KEY_COUNT after an error. */
static size_t find_key(const char *name, unsigned int line, struct config_errors *errors)
{
	struct advice advice = { .text = "rdmabroker.conf(5) lists the keys" };

	for (size_t i = 0; i < KEY_COUNT; i++)
		if (same_key(name, key_at(i).name))
			return i;
	for (size_t i = 0; i < KEY_COUNT; i++)
		advice_consider(&advice, name, key_at(i).name);
	config_error(errors, line, "there is no key \"%.80s\"; %s", name, advice.text);
	return KEY_COUNT;
}

static bool set_key(struct section *section, size_t index, char *text, unsigned int line,
		    struct config_errors *errors)
{
	struct key key = key_at(index);
	struct config_domain parsed;
	struct value value = { key.name, text,		 line,
			       errors,	 &parsed.policy, (char *)&parsed + key.start };
	char *field = (char *)&section->settings + key.start;

	if (index == KEY_CGROUP && section->kind == SECTION_DOMAIN && !section->is_from_command)
		return config_error(errors, line,
				    "a domain in a file cannot end with a cgroup; make it with "
				    "`rdmabrokerctl domain create`");
	if (section->has_member_ids && (index == KEY_USERS || index == KEY_GROUPS))
		return true;
	if (!(key.sections & 1U << section->kind))
		return config_error(errors, line,
				    "%s does not belong in this section; move it to %s", key.name,
				    key.sections == IN_BROKER ? "[broker]"
				    : key.sections == IN_PODS ? "[pods]"
				    : key.sections == IN_DOMAIN
					    ? "a [domain NAME]"
					    : "[default], a [user NAME] or a [domain NAME]");
	if (!text[strspn(text, " " QUOTES)])
		return config_error(errors, line, "%s has no value; give it one, or leave it out",
				    key.name);
	memset(&parsed, 0, sizeof(parsed));
	if (!key.parse(&value))
		return false;
	/* It is not set yet, or was set by an earlier file. */
	if (section->key_lines[index] < config_file_of(errors, line).first_line) {
		memcpy(field, value.field, key.end - key.start);
		section->key_lines[index] = line;
	}
	if (memcmp(field, value.field, key.end - key.start) == 0)
		return true;
	if (section->is_from_command)
		return config_error(errors, line, "%s already has another value; give it once",
				    key.name);
	return config_error(errors, line,
			    "%s already has another value for this section, on %s; keep "
			    "one of the two lines",
			    key.name, config_cite(errors, section->key_lines[index], line).text);
}

void section_set(struct section *section, char *key, char *text, unsigned int line,
		 struct config_errors *errors)
{
	size_t index = find_key(fold(key), line, errors);
	bool is_set = index < KEY_COUNT && set_key(section, index, text, line, errors);

	section->has_bad_key |= !is_set && index >= KEY_USERS;
}

struct policy section_policy(const struct section *section, const struct policy *base)
{
	struct config_domain merged = { .policy = *base };

	for (size_t i = 0; i < KEY_COUNT; i++) {
		struct key key = key_at(i);

		if (section->key_lines[i])
			memcpy((char *)&merged + key.start,
			       (const char *)&section->settings + key.start, key.end - key.start);
	}
	return merged.policy;
}

mode_t section_socket_mode(const struct section *section)
{
	if (section->key_lines[KEY_SOCKET_MODE])
		return section->settings.socket_mode;
	return section->kind == SECTION_PODS || config_domain_has_members(&section->settings)
		       ? MODE_WITH_MEMBERS
		       : MODE_WITHOUT_MEMBERS;
}

void section_check_socket_mode(const struct section *section, struct config_errors *errors)
{
	if (section->key_lines[KEY_SOCKET_MODE] && !*section->settings.socket)
		config_error(
			errors, section->key_lines[KEY_SOCKET_MODE],
			"domain %s has a socket-mode but no socket; add one, or leave the mode out",
			section->settings.name);
}
