#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>

#include "daemon/base/inherited.h"
#include "daemon/base/loop.h"
#include "daemon/device/adapter.h"
#include "daemon/memory/deferred-unmap.h"
#include "daemon/memory/reserve.h"
#include "daemon/record/inheritance.h"
#include "daemon/record/keeper-link.h"
#include "daemon/region/region-end.h"
#include "daemon/requests/inspect/status.h"
#include "daemon/restart/restore.h"
#include "daemon/server/fds-in-flight.h"
#include "daemon/server/object-types.h"
#include "daemon/server/sockets.h"
#include "daemon/service/hotplug.h"
#include "daemon/service/notify.h"
#include "daemon/service/reload.h"
#include "daemon/tenant/admission.h"
#include "daemon/tenant/audit.h"
#include "daemon/tenant/session-end.h"
#include "proto/preload.h"
#include "proto/standard-fds.h"
#include "proto/text.h"

#define USUAL_FDS 4096

static const int handled_signals[] = { SIGTERM, SIGINT, SIGHUP, SIGUSR2 };
static struct event *signal_watches[ARRAY_SIZE(handled_signals)];
static bool term_restarts;

static void raise_to_hard_limit(int resource)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(resource, &limit);
	}
}

static void on_signal(int number, short what, void *unused)
{
	if (number == SIGHUP) {
		reload_start();
		return;
	}
	/* SIGUSR2 is the unit's RestartKillSignal=. The record is always current. */
	if ((number == SIGUSR2 || (number == SIGTERM && term_restarts)) && record_is_kept()) {
		store_hand_over();
		log_info("handing over to the next daemon");
		_exit(EXIT_SUCCESS);
	}
	log_info("stopping: %s", strsignal(number));
	event_base_loopbreak(loop);
}

static int watch_signals(void)
{
	signal(SIGPIPE, SIG_IGN);
	for (size_t i = 0; i < ARRAY_SIZE(handled_signals); i++) {
		signal_watches[i] = evsignal_new(loop, handled_signals[i], on_signal, NULL);
		if (!signal_watches[i] || event_add(signal_watches[i], NULL) < 0)
			return -ENOMEM;
	}
	return 0;
}

static void print_error(void *unused, const char *message)
{
	char line[1024];

	fprintf(stderr, "%s\n", text_escape(line, sizeof(line), message));
}

static void print_file(const char *path)
{
	char escaped[1024];

	printf("%s: %s\n", text_escape(escaped, sizeof(escaped), path),
	       access(path, F_OK) == 0 ? "no mistakes"
				       : "no such file, which counts as an empty one");
}

static int check_config(struct config_source source)
{
	source.report = print_error;
	source.accept = print_file;

	struct config *config = config_load(&source);
	if (!config)
		return EXIT_FAILURE;
	config_free(config);
	return EXIT_SUCCESS;
}

/* Exiting would leave the sessions that the keeper holds waiting, and a guess at the policy could
 * grant too much. */
static struct config *closed_config(void)
{
	struct config *config = calloc(1, sizeof(*config));

	if (!config)
		return NULL;
	policy_built_in(&config->host, &config->defaults);
	config->is_deny_all = true;
	config->defaults = (struct policy){ .datapath = RBK_DATAPATH_RELAY };
	log_error("keeping what exists, and granting nothing new until the configuration is mended "
		  "and reloaded");
	return config;
}

/* This comes before the configuration, whose limits follow from the keeper's. */
static int meet_keeper(const char *dir, struct error *error)
{
	int result = inherited_collect();

	if (result < 0)
		return error_system(error, -result, "read the fds that systemd passed");
	result = loop_start();
	if (result < 0)
		return error_system(error, -result, "start");
	return sockets_lock(dir, error) < 0 ? error_result(error) : inheritance_collect(dir, error);
}

static int start(const struct options *options, struct error *error)
{
	status_start();
	objects_start(object_types);

	int result = adapters_prepare();
	if (result == 0)
		result = watch_signals();
	if (result == 0)
		result = workers_start();
	if (result < 0)
		return error_system(error, -result, "start");
	if (hotplug_start(options, error) < 0 ||
	    sockets_open(options->runtime_dir, admission_config(), error) < 0)
		return error_result(error);
	restore_all(&(struct restore_hooks){ hotplug_find_recorded, notify_needs_time });
	inherited_close_rest();
	log_info("ready in %s", options->runtime_dir);
	notify_ready();
	return 0;
}

/* No new clients, then no QPs, then no memory, then no devices. */
static void stop(void)
{
	struct error reason;

	notify_stopping();
	hotplug_stop();
	sockets_close();
	fds_in_flight_stop();
	registry_for_each(struct region, region, &regions)
		region->keep_pages = true;
	error_set(&reason, RBK_E_SESSION_LOST, NULL, "the daemon is shutting down");
	registry_for_each(struct session, session, &sessions)
		session_end(session, &reason);
	workers_finish();
	record_leave();
	regions_end_all();
	reserve_stop();
	deferred_unmaps_flush();
	workers_stop();
	record_close();
	store_stop();
	admission_stop();
	audit_stop();
	devices_close();
	addresses_reset();
	for (size_t i = 0; i < ARRAY_SIZE(signal_watches); i++)
		loop_cancel(&signal_watches[i]);
	loop_stop();
	sockets_unlock();
}

/* Once there are threads, each doubling of the kernel's table stops the loop for milliseconds. */
static void grow_fd_table(void)
{
	int high = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC,
			 (int)MIN(sysconf(_SC_OPEN_MAX), USUAL_FDS) - 1);

	close_fd(&high);
}

/* Under `rdmabrokerctl run` its own verbs calls would lead to a broker, so it starts afresh. */
static int leave_replacements(char **argv)
{
	char *preloaded = getenv(PRELOAD_VARIABLE);
	char self[PATH_MAX] = "";

	if (!preloaded || !preload_remove(preloaded))
		return 0;
	if (readlink("/proc/self/exe", self, sizeof(self) - 1) > 0)
		execv(self, argv);
	fprintf(stderr, "cannot start again without " PRELOAD_VARIABLE ": %s\n", strerror(errno));
	return -1;
}

int main(int argc, char **argv)
{
	struct options options;
	struct error error;

	if (leave_replacements(argv) < 0)
		return EXIT_FAILURE;
	if (standard_fds_hold(&error) < 0) {
		fprintf(stderr, "%s\n", error.message);
		return EXIT_FAILURE;
	}
	options_parse(&options, argc, argv);
	log_start();
	raise_to_hard_limit(RLIMIT_NOFILE);
	raise_to_hard_limit(RLIMIT_MEMLOCK);
	grow_fd_table();

	struct config_source source = {
		.path = options.config ? options.config : DEFAULT_CONFIG,
		.optional = !options.config,
		.runtime_dir = options.runtime_dir,
		.datapath = options.datapath,
	};
	if (options.check_config)
		return check_config(source);

	term_restarts = options.term_restarts;
	if (options.wait_for_keeper)
		keeper_link_expect(options.runtime_dir);
	if (meet_keeper(options.runtime_dir, &error) < 0) {
		log_error("%s", error.message);
		return EXIT_FAILURE;
	}

	struct config *config = reload_first(&source);
	if (!config && inheritance_has(STORE_STATE, 0))
		config = closed_config();
	if (!config)
		return EXIT_FAILURE;
	admission_configure(config);

	int result = start(&options, &error);
	if (result < 0)
		log_error("%s", error.message);
	else
		result = event_base_dispatch(loop);
	stop();
	return result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
