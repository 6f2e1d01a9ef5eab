/* How the tool ends. Its functions return an exit status, and whoever fails first says why. */
#pragma once

#include "proto/error.h"
#include "rdmabroker.h"

#define PROGRAM "rdmabrokerctl"
#define EXIT_USAGE 2

/* One escaped line on stderr. */
void report(const char *format, ...) PRINTF_LIKE(1, 2);

/* For a struct error or rbk_error: its message, then the code that `explain` takes. */
#define ERROR_FORMAT "%s [%s]"
#define ERROR_WORDS(error) (error)->message, (error)->name

/* These report, and give the exit status. */
#define fail(...) (report(__VA_ARGS__), EXIT_FAILURE)
#define fail_usage(...) (report(__VA_ARGS__), EXIT_USAGE)
#define fail_error(error) fail(ERROR_FORMAT, ERROR_WORDS(error))
#define fail_code(code, format, ...) fail(format " [%s]", __VA_ARGS__, error_kind(code)->name)
#define fail_library() fail_error(rbk_last_error())
#define fail_no_memory() fail("out of memory")

/* Fails if anything printed so far was lost. */
int flush_stdout(void);
/* For the errno of a failed write to standard output. */
int fail_stdout(int errnum);
