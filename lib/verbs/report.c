#include "lib/verbs/report.h"

#include <stdarg.h>
#include <string.h>

#include "rdmabroker.h"

#define LOG_VARIABLE "RDMABROKER_LOG"

bool log_is_wanted(void)
{
	const char *wanted = secure_getenv(LOG_VARIABLE);

	return wanted && *wanted && strcmp(wanted, "0") != 0;
}

void log_line(const char *format, ...)
{
	char text[1024];
	va_list arguments;

	if (!log_is_wanted())
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	dprintf(STDERR_FILENO, PACKAGE "[%d]: %s\n", getpid(), text);
}

int refuse(const char *call, int errnum, const char *why)
{
	log_line("%s: %s", call, why);
	return errno = errnum;
}

int rbkv_unsupported(const char *call, const char *why)
{
	log_line("%s is not supported: %s", call, why);
	return errno = EOPNOTSUPP;
}

static int nearest_errno(const struct rbk_error *error)
{
	switch (error->code) {
	/* On ENOMEM a registration cache evicts something and tries again. */
	case RBK_E_QUOTA:
	case RBK_E_MEMLOCK:
	case RBK_E_DEVICE_FULL:
		return ENOMEM;
	/* The kernel gives EIO for a context whose device has gone. */
	case RBK_E_SESSION_LOST:
	case RBK_E_DEVICE_REMOVED:
	case RBK_E_RESTARTED:
	case RBK_E_REVOKED:
		return EIO;
	case RBK_E_NO_DAEMON:
		return ENODEV;
	default:
		return error->errnum;
	}
}

int rbkv_failed(const char *call)
{
	const struct rbk_error *error = rbk_last_error();

	log_line("%s: %s [%s]", call, error->message, error->name);
	return errno = nearest_errno(error);
}
