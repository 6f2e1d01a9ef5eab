#include "proto/error.h"

#include <stdarg.h>
#include <string.h>

#include "proto/text.h"

#define ERRNO_MAX 4095

PRINTF_LIKE(4, 0)
static int fill(struct error *error, enum rbk_code code, const char *field, const char *format,
		va_list arguments)
{
	const struct error_kind *kind = error_kind(code);
	char text[sizeof(error->message)];
	size_t length;

	vsnprintf(text, sizeof(text), format, arguments);
	length = strlen(text);
	if (!strstr(text, "; "))
		snprintf(text + length, sizeof(text) - length, "; %s", kind->remedy);

	*error = (struct error){ .code = code, .errnum = kind->errnum, .retry = kind->retry };
	copy_string(error->name, sizeof(error->name), kind->name);
	text_escape(error->field, sizeof(error->field), field ? field : "");
	/* Messages quote what users typed, and end up in logs and on terminals. */
	text_escape(error->message, sizeof(error->message), text);
	return -error->errnum;
}

int(error_set)(struct error *error, enum rbk_code code, const char *field, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	int result = fill(error, code, field, format, arguments);
	va_end(arguments);
	return result;
}

int(error_limit)(struct error *error, enum rbk_code code, const char *field, uint64_t value,
		 uint64_t limit, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	int result = fill(error, code, field, format, arguments);
	va_end(arguments);
	error->value = value;
	error->limit = limit;
	return result;
}

static enum rbk_code code_for_errno(int errnum)
{
	switch (errnum) {
	case ENOMEM:
	case ENOBUFS:
		return RBK_E_NO_MEMORY;
	case EMFILE:
	case ENFILE:
	case ETOOMANYREFS:
		return RBK_E_FD_LIMIT;
	case EACCES:
	case EPERM:
		return RBK_E_PERMISSION;
	default:
		return RBK_E_INTERNAL;
	}
}

int(error_system)(struct error *error, int errnum, const char *format, ...)
{
	char action[256];
	char reason[128];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(action, sizeof(action), format, arguments);
	va_end(arguments);
	return error_set(error, code_for_errno(errnum), NULL, "%s cannot %s: %s",
			 program_invocation_short_name, action,
			 strerror_r(errnum, reason, sizeof(reason)));
}

int(error_no_memory)(struct error *error)
{
	return error_system(error, ENOMEM, "allocate memory");
}

int reply_malformed(struct error *error, const char *fault)
{
	return error_set(error, RBK_E_BAD_MESSAGE, NULL,
			 "the daemon's reply %s; check that the socket is rdmabrokerd's", fault);
}

void error_to_wire(const struct error *error, const char *operation, Rbk__Error *wire)
{
	rbk__error__init(wire);
	wire->code = error->code;
	wire->name = (char *)error->name;
	wire->errnum = (uint32_t)error->errnum;
	wire->operation = (char *)operation;
	wire->field = (char *)error->field;
	wire->value = error->value;
	wire->limit = error->limit;
	wire->message = (char *)error->message;
	wire->retry = error->retry;
}

int error_from_wire(struct error *error, const Rbk__Error *wire)
{
	*error = (struct error){
		.code = wire->code ? (enum rbk_code)wire->code : RBK_E_INTERNAL,
		.errnum = wire->errnum && wire->errnum <= ERRNO_MAX ? (int)wire->errnum : EIO,
		.retry = wire->retry,
		.value = wire->value,
		.limit = wire->limit,
	};
	text_escape(error->name, sizeof(error->name), wire->name);
	text_escape(error->field, sizeof(error->field), wire->field);
	text_escape(error->message, sizeof(error->message), wire->message);
	return -error->errnum;
}
