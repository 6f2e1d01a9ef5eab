/* The one error convention: a negative errno, with a detail that can cross the wire. */
#pragma once

#include <stdbool.h>

#include "proto/rdmabroker.pb-c.h"
#include "proto/util.h"
#include "rdmabroker-types.h"

struct error_kind {
	const char *name;
	int errnum;
	bool retry;
	const char *meaning;
	const char *remedy;
};

/* NULL for a code that this release does not know. Codes count from 0 without gaps. */
const struct error_kind *error_kind(uint32_t code);

struct error {
	enum rbk_code code;
	int errnum;
	bool retry;
	uint64_t value;
	uint64_t limit;
	char name[40];
	char field[160];
	char message[768];
};

/*
 * Each of these fills `error` and returns its negative errno. The text states the cause. The code's
 * usual remedy is added after "; ", unless the text has a "; " and so a remedy of its own.
 */
int error_set(struct error *error, enum rbk_code code, const char *field, const char *format, ...)
	PRINTF_LIKE(4, 5);
int error_limit(struct error *error, enum rbk_code code, const char *field, uint64_t value,
		uint64_t limit, const char *format, ...) PRINTF_LIKE(6, 7);
/* For a failed system call. The text says what was being done: "create a memfd". */
int error_system(struct error *error, int errnum, const char *format, ...) PRINTF_LIKE(3, 4);
int error_no_memory(struct error *error);
/* `fault` ends the sentence "the daemon's reply ...". */
int reply_malformed(struct error *error, const char *fault);

/* It changes no result, and lets compilers and analysers see that a failure is negative. */
static inline int error_negative(int result)
{
	return result < 0 ? result : -EIO;
}

#define error_set(...) error_negative(error_set(__VA_ARGS__))
#define error_limit(...) error_negative(error_limit(__VA_ARGS__))
#define error_system(...) error_negative(error_system(__VA_ARGS__))
#define error_no_memory(error) error_negative(error_no_memory(error))

/* Passes on a failure that a callee has filled in. */
static inline int error_result(const struct error *error)
{
	return error_negative(-error->errnum);
}

/* `wire` points into `error` and `operation`. */
void error_to_wire(const struct error *error, const char *operation, Rbk__Error *wire);
int error_from_wire(struct error *error, const Rbk__Error *wire);
