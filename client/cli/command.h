/* The commands and options of the tool. Their tables feed parsing, checking and help alike. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "proto/network.h"

#define OPERANDS_MAX 2
#define DEVICES_MAX 32
#define FILTERS_MAX 32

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
	OPTION_PID,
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

struct option_spec {
	const char *name;
	const char *value; /* what help calls its value; NULL if it takes none */
	const char *help;
	bool global;
};

struct invocation {
	const struct command *command;
	const char *operand[OPERANDS_MAX];
	const char *option[OPTION_COUNT]; /* NULL if absent; "" for one that takes no value */
	const char *device[DEVICES_MAX];  /* each --device, once; the first is in `option` too */
	unsigned int device_count;
	const char *filter[FILTERS_MAX];
	unsigned int filter_count;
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
	const struct listing *listing; /* for run_listing() */
	const struct column *columns;  /* for --filter, if there is no listing */
	const char *summary;
	const char *details;
	int (*run)(const struct invocation *call);
};

extern const struct option_spec option_specs[OPTION_COUNT];
/* Ends with a zero entry. */
extern const struct command commands[];

unsigned int command_operand_count(const struct command *command);
/* With no command, whether the option is global. */
bool command_takes(const struct command *command, enum option_id id);

int run_create(const struct invocation *call);
int run_delete(const struct invocation *call);
int run_share(const struct invocation *call);
int run_unshare(const struct invocation *call);
int run_load(const struct invocation *call);
int run_dump(const struct invocation *call);
int run_serve(const struct invocation *call);
int run_get(const struct invocation *call);
int run_put(const struct invocation *call);
int run_listing(const struct invocation *call);
int run_show(const struct invocation *call);
int run_watch(const struct invocation *call);
int run_metrics(const struct invocation *call);
int run_doctor(const struct invocation *call);
int run_revoke(const struct invocation *call);
int run_kick(const struct invocation *call);
int run_status(const struct invocation *call);
int run_explain(const struct invocation *call);
int run_reload(const struct invocation *call);
