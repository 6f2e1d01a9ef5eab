/* The sections of a file, with those that it gives twice joined, and the keys that they take. */
#pragma once

#include "daemon/config/values.h"

#define CONFIG_SIZE_MAX MIB /* of one file */
#define CONFIG_TOTAL_MAX (16 * MIB)
#define DROP_INS_MAX 4096
#define NAMED_SECTIONS_MAX 4096

enum section_kind {
	SECTION_BROKER,
	SECTION_DEFAULT,
	SECTION_PODS,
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
	KEY_MAX_PODS,
	KEY_USERS,
	KEY_GROUPS,
	KEY_SOCKET,
	KEY_SOCKET_MODE,
	KEY_CGROUP,
	KEY_COUNT,
};

struct section {
	enum section_kind kind;
	uid_t uid;
	unsigned int line;
	bool is_from_command;		   /* `domain create`, and not a file */
	bool has_member_ids;		   /* so that users and groups are not looked up again */
	bool has_bad_key;		   /* one that may have been meant to let somebody in */
	unsigned int key_lines[KEY_COUNT]; /* 0 for a key that is not set */
	struct config_domain settings;	   /* a domain takes every key */
};

struct sections {
	struct section broker;
	struct section defaults;
	struct section pods; /* its line is 0 if the file has none */
	struct section *current;
	struct section discarded; /* under a bad heading, keys are still checked */
	struct config_errors *errors;
	size_t named_count;
	struct section named[]; /* users and domains, in the file's order */
};

/* One file's text in UTF-8, with plain line ends, spaces and quotes. NULL after an error. */
char *config_file_read(const char *path, bool optional, unsigned int first_line,
		       struct config_errors *errors);
/* The same of the source's file and then of its drop-in files, which it lists in `errors`. */
char *config_files_read(struct config_errors *errors);
/* NULL if memory ran out; else free() it. It changes the text. */
struct sections *sections_read(char *text, struct config_errors *errors);

void section_set(struct section *section, char *key, char *text, unsigned int line,
		 struct config_errors *errors);
/* `base`, with what the section sets in its place. */
struct policy section_policy(const struct section *section, const struct policy *base);
mode_t section_socket_mode(const struct section *section);
void section_check_socket_mode(const struct section *section, struct config_errors *errors);
bool section_check_domain_name(const char *name, unsigned int line, struct config_errors *errors);
