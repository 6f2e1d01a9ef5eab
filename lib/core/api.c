#include "lib/core/api.h"

#include <string.h>

#include "proto/access.h"

#define STRUCT_SIZE_MAX 4096

static _Thread_local struct error last_error;
static _Thread_local struct rbk_error last_view;

void api_error_view(const struct error *error, const char *operation, struct rbk_error *view)
{
	*view = (struct rbk_error){
		.code = error->code,
		.errnum = error->errnum,
		.retry = error->retry,
		.name = error->name,
		.operation = operation,
		.field = error->field,
		.value = error->value,
		.limit = error->limit,
		.message = error->message,
	};
}

int api_fail(const char *operation, const struct error *error)
{
	last_error = *error;
	api_error_view(&last_error, operation, &last_view);
	errno = error->errnum;
	return -error->errnum;
}

int api_result(const char *operation, int result, const struct error *error)
{
	return result >= 0 ? result : api_fail(operation, error);
}

int api_last_failure(struct error *error)
{
	*error = last_error;
	return error_result(error);
}

const struct rbk_error *rbk_last_error(void)
{
	if (!last_view.name)
		last_view = (struct rbk_error){
			.name = error_kind(RBK_OK)->name,
			.operation = "",
			.field = "",
			.message = "no call has failed in this thread",
		};
	return &last_view;
}

int api_null(const char *field, struct error *error)
{
	return error_set(error, RBK_E_INVALID_ARGUMENT, field, "`%s` is NULL", field);
}

int api_check_flags(uint32_t flags, uint32_t known, struct error *error)
{
	if (flags & ~known)
		return error_limit(error, RBK_E_INVALID_ARGUMENT, "flags", flags, known,
				   "the flags %#x do not apply to this call", flags & ~known);
	return 0;
}

int api_check_reserved(uint32_t reserved, struct error *error)
{
	if (reserved)
		return error_limit(error, RBK_E_INVALID_ARGUMENT, "reserved", reserved, 0,
				   "a reserved field is set; leave it 0");
	return 0;
}

int api_check_endpoint(const struct rbk_endpoint *endpoint, const char *field, struct error *error)
{
	uint32_t reserved = 0;

	if (!endpoint)
		return api_null(field, error);
	for (size_t i = 0; i < ARRAY_SIZE(endpoint->reserved); i++)
		reserved |= endpoint->reserved[i];
	return api_check_reserved(reserved, error);
}

int api_check_unused(bool is_set, const char *field, struct error *error)
{
	if (is_set)
		return error_set(error, RBK_E_INVALID_ARGUMENT, field,
				 "the option `%s` does not apply to this call; leave it out",
				 field);
	return 0;
}

int api_check_timeout(int timeout_ms, struct error *error)
{
	if (timeout_ms < -1)
		return error_set(error, RBK_E_INVALID_ARGUMENT, "timeout_ms",
				 "the option `timeout_ms` cannot be RBK_ZERO or below -1; "
				 "give at least 1, 0 for the default, or -1 for no limit");
	return 0;
}

int api_check_number(int number, const char *field, struct error *error)
{
	if (number < 0 && number != RBK_ZERO)
		return error_limit(error, RBK_E_INVALID_ARGUMENT, field, (uint64_t)(int64_t)number,
				   0,
				   "`%s` is %d, and cannot be negative; "
				   "give 0 for the default, or RBK_ZERO for zero",
				   field, number);
	return 0;
}

int api_check_private_data(const void *data, size_t length, size_t limit, struct error *error)
{
	if (length > limit)
		return error_limit(error, RBK_E_PRIVATE_DATA, "private_data", length, limit,
				   "the private data is %zu bytes long, and the limit is %zu",
				   length, limit);
	return length && !data ? api_null("private_data", error) : 0;
}

static int read_size(const void *theirs, size_t our_size, size_t *size, struct error *error)
{
	*size = *(const size_t *)theirs;
	if (*size < sizeof(*size) || *size > STRUCT_SIZE_MAX)
		return error_limit(error, RBK_E_INVALID_ARGUMENT, "size", *size, our_size,
				   "the structure gives its size as %zu; "
				   "fill it with RBK_OPTS() or RBK_INIT()",
				   *size);
	return 0;
}

int api_read_options(void *ours, size_t size, const void *theirs, struct error *error)
{
	size_t their_size;

	memset(ours, 0, size);
	if (!theirs)
		return 0;
	if (read_size(theirs, size, &their_size, error) < 0)
		return -error->errnum;
	for (size_t at = size; at < their_size; at++)
		if (((const uint8_t *)theirs)[at])
			return error_limit(error, RBK_E_UNSUPPORTED, "size", their_size, size,
					   "the structure sets a field that this library does not "
					   "know; leave it 0, or upgrade librdmabroker");
	memcpy(ours, theirs, MIN(size, their_size));
	return 0;
}

void api_copy_out(void *theirs, size_t their_size, const void *ours, size_t size)
{
	size_t common = MIN(size, their_size);

	memcpy(theirs, ours, common);
	memset((char *)theirs + common, 0, their_size - common);
}

int api_write_info(void *theirs, const void *ours, size_t size, struct error *error)
{
	size_t their_size;

	if (!theirs)
		return api_null("info", error);
	if (read_size(theirs, size, &their_size, error) < 0)
		return -error->errnum;
	api_copy_out((char *)theirs + sizeof(size_t), their_size - sizeof(size_t),
		     (const char *)ours + sizeof(size_t), size - sizeof(size_t));
	return 0;
}

int rbk_access_parse(const char *text, uint32_t *access)
{
	struct error error;

	if (api_require(text, "text", &error) < 0 || api_require(access, "access", &error) < 0)
		return api_fail(__func__, &error);
	return api_result(__func__, access_parse(text, access, &error), &error);
}

const char *rbk_access_format(uint32_t access, char text[RBK_ACCESS_STRING_SIZE])
{
	struct error error;

	if (text)
		copy_string(text, RBK_ACCESS_STRING_SIZE, access_format(access).text);
	else
		api_result(__func__, api_null("text", &error), &error);
	return text;
}

int rbk_code_query(enum rbk_code code, struct rbk_code_info *info)
{
	const struct error_kind *kind = error_kind(code);
	struct error error;

	if (!kind) {
		error_limit(&error, RBK_E_INVALID_ARGUMENT, "code", code, 0,
			    "this library has no error code %d", (int)code);
		return api_fail(__func__, &error);
	}

	struct rbk_code_info known = {
		.name = kind->name,
		.meaning = kind->meaning,
		.remedy = kind->remedy,
		.errnum = kind->errnum,
		.retry = kind->retry,
	};
	return api_result(__func__, api_write_info(info, &known, sizeof(known), &error), &error);
}
