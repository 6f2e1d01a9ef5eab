/* The daemon's log: the journal when systemd leads there, else stderr. It never holds an rkey. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <syslog.h>

#include "proto/util.h"

void log_start(void);
void log_message(int priority, const char *format, ...) PRINTF_LIKE(2, 3);

#define log_error(...) log_message(LOG_ERR, __VA_ARGS__)
#define log_warning(...) log_message(LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_message(LOG_INFO, __VA_ARGS__)

/* The client that an entry is about. The texts are printable already, and may be empty. */
struct log_subject {
	uid_t uid;
	pid_t pid;
	const char *unit;
	const char *domain;
	const char *code;
	int errnum;
	unsigned int suppressed; /* entries left out since the last */
};

void log_client(int priority, const struct log_subject *subject, const char *text);

#define RATE_LIMIT_PERIOD_MS 10000

struct rate_limit {
	uint64_t period_start_ms;
	unsigned int count;
	unsigned int suppressed;
};

bool rate_limit_allows(struct rate_limit *limit, unsigned int burst);
