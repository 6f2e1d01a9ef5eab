/* Assertions that say why they failed, and waiting for a condition. */
#pragma once

#include <stdbool.h>

#include "proto/util.h"
#include "rdmabroker.h"
#include "tests/runner/test.h"

/* How long to wait for what must happen. Only a failing test waits this long. */
#define WAIT_LIMIT_MS 20000

/* A list of strings that ends with NULL. */
#define LIST(...) ((const char *const[]){ __VA_ARGS__ __VA_OPT__(, ) NULL })

#define HERE __FILE__, __LINE__
#define fail_test(...) fail_at(HERE, __VA_ARGS__)

/* An rbk_ call succeeds. */
#define assert_ok(call) check_ok(HERE, #call, (call))

/*
 * An rbk_ call fails with this errno and code, which docs/errors.md lists for it, and its message
 * has each of the words that follow:
 * assert_refused(rbk_region_delete(session, "x"), ENOENT, RBK_E_NO_SUCH_REGION, "\"x\"").
 */
#define assert_refused(call, errnum, code, ...)                                                    \
	check_refused(HERE, #call, (errno = 0, (call)), errnum, code, LIST(__VA_ARGS__))

/* A system call does not return a negative value. Gives the value. */
#define assert_sys(call) ({ (__typeof__(call))check_sys(HERE, #call, (call)); })

#define assert_contains(text, ...) check_contains(HERE, text, LIST(__VA_ARGS__))
#define assert_lacks(text, word) check_lacks(HERE, text, word)

/* Evaluates the condition until it holds. */
#define wait_until(condition)                                                                      \
	do {                                                                                       \
		for (uint64_t since_ = monotonic_ms(); !(condition);)                              \
			if (!keep_waiting(since_))                                                 \
				fail_test("gave up waiting until %s", #condition);                 \
	} while (0)

/* Pauses briefly. False once WAIT_LIMIT_MS have passed. */
bool keep_waiting(uint64_t since_ms);
bool is_readable(int fd, int timeout_ms);

_Noreturn void fail_at(const char *file, int line, const char *format, ...) PRINTF_LIKE(3, 4);
void check_ok(const char *file, int line, const char *call, int result);
void check_refused(const char *file, int line, const char *call, int result, int errnum,
		   enum rbk_code code, const char *const *words);
long check_sys(const char *file, int line, const char *call, long result);
void check_contains(const char *file, int line, const char *text, const char *const *words);
void check_lacks(const char *file, int line, const char *text, const char *word);
