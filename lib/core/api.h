/* What every public function does at its edge: check its arguments and report its failure. */
#pragma once

#include "proto/error.h"
#include "proto/wire.h"
#include "rdmabroker.h"

/* Sets errno and the thread's detail from `error`, and returns the negative errno. */
int api_fail(const char *operation, const struct error *error);
/* Returns `result`, after api_fail() if that is negative. */
int api_result(const char *operation, int result, const struct error *error);
/* Passes on the failure of another public call, or of a verb. */
int api_last_failure(struct error *error);
/* `view` points into `error`. */
void api_error_view(const struct error *error, const char *operation, struct rbk_error *view);

int api_null(const char *field, struct error *error);
int api_check_flags(uint32_t flags, uint32_t known, struct error *error);
int api_check_reserved(uint32_t reserved, struct error *error);
int api_check_endpoint(const struct rbk_endpoint *endpoint, const char *field, struct error *error);
int api_check_unused(bool is_set, const char *field, struct error *error);
int api_check_timeout(int timeout_ms, struct error *error);
/* For an option that takes RBK_ZERO. */
int api_check_number(int number, const char *field, struct error *error);
int api_check_private_data(const void *data, size_t length, size_t limit, struct error *error);

/* Copies the caller's options, which may be NULL or of another release, over zeros. */
int api_read_options(void *ours, size_t size, const void *theirs, struct error *error);
/* Fills as much of the caller's structure as it has room for, and zeroes what lies past ours. */
int api_write_info(void *theirs, const void *ours, size_t size, struct error *error);
/* The same for a structure of verbs, whose size the caller has given apart from it. */
void api_copy_out(void *theirs, size_t their_size, const void *ours, size_t size);

static inline int api_require(const void *argument, const char *field, struct error *error)
{
	return argument ? 0 : error_negative(api_null(field, error));
}

/* For a string of a request, which protobuf-c wants writable and never writes. */
static inline char *api_text(const char *text)
{
	return (char *)(text ? text : "");
}

/* For a number of a request, from an option that takes RBK_ZERO. */
static inline int api_number(int number)
{
	return number == RBK_ZERO ? WIRE_ZERO : number;
}
