/* What a command and an option are. Their tables feed parsing, checking and help alike. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "proto/network.h"

#define OPERANDS_MAX 2
#define DEVICES_MAX 32
#define FILTERS_MAX 32
#define SETTINGS_MAX 64

enum option_id {
	OPTION_SIZE,
	OPTION_LISTEN,
	OPTION_ALLOW,
	OPTION_MAX_PEERS,
	OPTION_PUT_TIMEOUT,
	OPTION_QP_ACCESS,
	OPTION_OFFSET,
	OPTION_LENGTH,
	OPTION_ACCESS,
	OPTION_TTL,
	OPTION_PAGE_SIZE,
	OPTION_NUMA_NODE,
	OPTION_LINGER,
	OPTION_OWNER,
	OPTION_WRITABLE,
	OPTION_ALL,
	OPTION_FILTER,
	OPTION_COLUMNS,
	OPTION_NO_HEADINGS,
	OPTION_OWN,
	OPTION_INTERVAL,
	OPTION_SAMPLES,
	OPTION_SORT,
	OPTION_PID,
	OPTION_PRIVATE,
	OPTION_RUNTIME_DIR,
	OPTION_DOMAIN,
	OPTION_DEVICE,
	OPTION_JSON,
	OPTION_HELP,
	OPTION_VERSION,
	OPTION_COUNT,
};

#define OPTION_BIT(id) (1ULL << (id))
/* Any of these makes serve offer a window. */
#define WINDOW_OPTIONS                                                                             \
	(OPTION_BIT(OPTION_OFFSET) | OPTION_BIT(OPTION_LENGTH) | OPTION_BIT(OPTION_ACCESS) |       \
	 OPTION_BIT(OPTION_TTL))

enum value_type {
	VALUE_TEXT,
	VALUE_SIZE,
	VALUE_ACCESS,
	VALUE_INTEGER,
	VALUE_SECONDS, /* may have a fraction, and is kept as milliseconds */
};

struct option_spec {
	const char *name;
	const char *value; /* what help calls its value; NULL if it takes none */
	const char *help;
	enum value_type type;
	const char *if_zero; /* the advice for a value of 0; NULL if 0 is allowed */
	bool global;
};

struct invocation {
	const struct command *command;
	const char *operand[OPERANDS_MAX];
	char **program;			  /* with its arguments, for a command that runs one */
	const char *option[OPTION_COUNT]; /* NULL if absent; "" for one that takes no value */
	uint64_t number[OPTION_COUNT];	  /* the parsed value of an option that is not text, or 0 */
	const char *device[DEVICES_MAX];  /* each --device, once; the first is in `option` too */
	unsigned int device_count;
	const char *filter[FILTERS_MAX];
	unsigned int filter_count;
	const char *setting[SETTINGS_MAX];
	unsigned int setting_count;
	struct network_list allowed; /* each --allow */
};

struct command {
	const char *name;
	const char *operands[OPERANDS_MAX];
	unsigned int optional_operands; /* how many of the last may be left out */
	uint64_t required;		/* OPTION_BIT()s */
	uint64_t optional;
	uint64_t refused; /* global options that would mean nothing */
	bool several_devices;
	bool takes_settings; /* KEY=VALUE words, after its operands */
	bool runs_program;   /* its first word that is no option begins another command line */
	const struct listing *listing; /* the rows that it prints, if any */
	const char *summary;
	const char *details;
	int (*run)(const struct invocation *call);
};

extern const struct option_spec option_specs[OPTION_COUNT];

struct synopsis {
	char text[256];
};

/* "--size SIZE", and "create NAME --size SIZE [--access FLAGS]". Use it in the same statement. */
struct synopsis option_synopsis(const struct option_spec *spec);
struct synopsis command_synopsis(const struct command *command);

unsigned int command_operand_count(const struct command *command);
/* With no command, whether the option is global. */
bool command_takes(const struct command *command, enum option_id id);

/* Returns 0, or reports and returns EXIT_USAGE. With --help or --version it checks no more. */
int arguments_parse(int argc, char **argv, const struct command *commands, struct invocation *call);

static inline uint64_t option_or(const struct invocation *call, enum option_id id, uint64_t absent)
{
	return call->option[id] ? call->number[id] : absent;
}
