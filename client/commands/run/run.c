/* run: starts a verbs program with the replacement libraries in place of rdma-core's. */
#include <string.h>

#include "client/cli/report.h"
#include "client/commands/commands.h"
#include "client/commands/run/installation.h"
#include "client/commands/run/private.h"
#include "client/commands/run/program.h"
#include "proto/preload.h"
#include "proto/wire.h"

#define DEVICE_VARIABLE "RDMABROKER_DEVICE"
#define ASAN_VARIABLE "ASAN_OPTIONS"

static int set(const char *name, const char *value)
{
	return value && setenv(name, value, 1) < 0 ? fail_no_memory() : 0;
}

/* Both variables are lists with colons. */
static int append(const char *name, const char *item)
{
	const char *before = getenv(name);
	CLEANUP(free_pointer) char *list = NULL;

	if (!before || !*before)
		return set(name, item);
	if (strstr(before, item))
		return 0;
	if (asprintf(&list, "%s:%s", before, item) < 0) {
		list = NULL;
		return fail_no_memory();
	}
	return set(name, list);
}

static int find_library(const char *name, char path[PATH_MAX])
{
	if (installation_find(PKGLIBDIR, name, path))
		return EXIT_FAILURE;
	if (strpbrk(path, PRELOAD_SEPARATORS))
		return fail("%s cannot be preloaded, as its path has a space or a colon; "
			    "install " PACKAGE " elsewhere",
			    path);
	return 0;
}

/*
 * LD_LIBRARY_PATH stays as it is. A preloaded library answers to its soname anyway, and the linker
 * of a `make check` would search that path too.
 */
static int preload(void)
{
	char verbs[PATH_MAX], cm[PATH_MAX];

	return find_library(PRELOAD_VERBS, verbs) || find_library(PRELOAD_CM, cm) ||
	       append(PRELOAD_VARIABLE, verbs) || append(PRELOAD_VARIABLE, cm) ||
	       append(ASAN_VARIABLE, PRELOAD_ASAN_OPTION);
}

/* A program that finds no daemon would only say that there is no RDMA device. */
static int check_daemon(void)
{
	struct rbk_session *session;

	if (rbk_open(RBK_OPTS(rbk_open_opts, .pd_name = ""), &session) == 0) {
		rbk_close(session);
		return 0;
	}
	if (rbk_last_error()->code != RBK_E_NO_DAEMON)
		return fail_library();
	return fail_code(RBK_E_NO_DAEMON,
			 "no daemon answers in %s; start rdmabrokerd, or use \"run --private\" to "
			 "give the program one of its own",
			 wire_runtime_dir(NULL));
}

static int run_shared(const struct invocation *call)
{
	const char *dir = wire_runtime_dir(call->option[OPTION_RUNTIME_DIR]);
	char absolute[PATH_MAX];

	/* The program may change its directory. */
	if (*dir != '/' && realpath(dir, absolute))
		dir = absolute;
	if (set(WIRE_DIR_VARIABLE, dir) || set(WIRE_DOMAIN_VARIABLE, call->option[OPTION_DOMAIN]) ||
	    set(DEVICE_VARIABLE, call->option[OPTION_DEVICE]) || check_daemon() || preload())
		return EXIT_FAILURE;
	return program_exec(call->program);
}

static int run_private(const struct invocation *call)
{
	static const enum option_id of_other_daemons[] = { OPTION_RUNTIME_DIR, OPTION_DOMAIN,
							   OPTION_DEVICE };
	struct private_daemon daemon;

	for (size_t i = 0; i < ARRAY_SIZE(of_other_daemons); i++) {
		const char *value = call->option[of_other_daemons[i]];

		/* A domain may have come from the environment. */
		if (value && value != getenv(WIRE_DOMAIN_VARIABLE))
			return fail_usage("--private starts a daemon of its own; leave out --%s",
					  option_specs[of_other_daemons[i]].name);
	}
	unsetenv(WIRE_DOMAIN_VARIABLE);
	unsetenv(DEVICE_VARIABLE);
	if (private_daemon_start(&daemon))
		return EXIT_FAILURE;
	if (set(WIRE_DIR_VARIABLE, daemon.dir) || preload()) {
		private_daemon_stop(&daemon);
		return EXIT_FAILURE;
	}

	int wait_status = program_supervise(call->program, daemon.lifeline);
	private_daemon_stop(&daemon);
	return program_end_alike(wait_status);
}

int run_program(const struct invocation *call)
{
	char *preloaded = getenv(PRELOAD_VARIABLE);

	/* Those of an outer `run`, which may be of another installation. */
	if (preloaded)
		preload_remove(preloaded);
	return call->option[OPTION_PRIVATE] ? run_private(call) : run_shared(call);
}
