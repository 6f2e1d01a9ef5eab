/* How a call of the replacement libraries fails: with the errno that a verbs program expects. */
#pragma once

#include <stdbool.h>

#include "proto/util.h"

#define EXPORT __attribute__((visibility("default")))

/* Each sets errno and gives it, and logs why if the user has asked for that. */
EXPORT int rbkv_unsupported(const char *call, const char *why);
/* For the thread's latest failure in librdmabroker. */
EXPORT int rbkv_failed(const char *call);
int refuse(const char *call, int errnum, const char *why);

/* Writes a line to standard error if RDMABROKER_LOG is set. */
void log_line(const char *format, ...) PRINTF_LIKE(1, 2);
bool log_is_wanted(void);

/* The result of an rbk_ call, in each of the three conventions of verbs. */
#define AS_ERRNO(result) ((result) < 0 ? rbkv_failed(__func__) : 0)
#define AS_MINUS_ONE(result) ((result) < 0 ? (rbkv_failed(__func__), -1) : 0)
#define AS_POINTER(result, pointer) ((result) < 0 ? (rbkv_failed(__func__), NULL) : (pointer))
