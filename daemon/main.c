#include <signal.h>
#include <string.h>
#include <sys/resource.h>

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/broker/region.h"
#include "daemon/inspect/status.h"
#include "daemon/options.h"
#include "daemon/server/sockets.h"

static const int stop_signals[] = { SIGTERM, SIGINT };
static struct event *signal_watches[ARRAY_SIZE(stop_signals)];

static void raise_to_hard_limit(int resource)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(resource, &limit);
	}
}

static void on_stop_signal(int number, short what, void *unused)
{
	log_info("stopping: %s", strsignal(number));
	event_base_loopbreak(loop);
}

static int watch_signals(void)
{
	signal(SIGPIPE, SIG_IGN);
	for (size_t i = 0; i < ARRAY_SIZE(stop_signals); i++) {
		signal_watches[i] = evsignal_new(loop, stop_signals[i], on_stop_signal, NULL);
		if (!signal_watches[i] || event_add(signal_watches[i], NULL) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int announce_devices(struct error *error)
{
	list_for_each(struct device, device, &devices, link) {
		const struct backend *backend;

		if (device_choose_backend(device, default_policy.datapath, &backend, error) < 0)
			return error_result(error);
		log_info("serving %s (%s, port %s) on the %s data path", device->name,
			 device->driver, device_port_state(device),
			 backend->datapath == RBK_DATAPATH_DIRECT ? "direct" : "relay");
	}
	return 0;
}

static int start(const struct options *options, struct error *error)
{
	raise_to_hard_limit(RLIMIT_NOFILE);
	raise_to_hard_limit(RLIMIT_MEMLOCK);
	policy_set_defaults(options->datapath);
	status_start();

	int result = loop_start();
	if (result == 0)
		result = watch_signals();
	if (result == 0)
		result = workers_start();
	if (result < 0)
		return error_system(error, -result, "start");
	if (devices_open(options->devices, options->device_count, error) < 0 ||
	    announce_devices(error) < 0 || sockets_open(options->runtime_dir, error) < 0)
		return error_result(error);
	log_info("ready in %s", options->runtime_dir);
	return 0;
}

/* No new clients, then no QPs, then no memory, then no devices. */
static void stop(void)
{
	struct error reason;

	sockets_close();
	regions_end_all();
	error_set(&reason, RBK_E_SESSION_LOST, NULL, "the daemon is shutting down");
	registry_for_each(struct session, session, &sessions)
		session_end(session, &reason);
	workers_stop();
	devices_close();
	addresses_reset();
	for (size_t i = 0; i < ARRAY_SIZE(signal_watches); i++)
		loop_cancel(&signal_watches[i]);
	loop_stop();
	sockets_unlock();
}

int main(int argc, char **argv)
{
	struct options options;
	struct error error;

	options_parse(&options, argc, argv);

	int result = start(&options, &error);
	if (result < 0)
		log_error("%s", error.message);
	else
		result = event_base_dispatch(loop);
	stop();
	return result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
