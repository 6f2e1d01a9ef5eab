#include "tests/support/broker.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "tests/support/support.h"

void broker_configure(struct broker *broker, const char *config)
{
	broker->config_path = scratch_file("broker.conf", config, strlen(config));
}

struct broker *broker_new(const struct broker_options *options)
{
	struct broker *broker = allocate(sizeof(*broker));

	broker->options = *options;
	broker->dir = scratch_path("service");
	broker_configure(broker, options->config ? options->config : "");
	return broker;
}

void broker_spawn(struct broker *broker)
{
	const char *device = broker->options.device;

	broker->daemon = spawn_daemon(.dir = broker->dir, .device = device,
				      .datapath = device ? "auto" : NULL,
				      .args = LIST("--config", broker->config_path));
	broker->daemon->config_path = broker->config_path;
	daemon_use(broker->daemon);
}

struct broker *broker_start(struct broker *broker)
{
	broker_spawn(broker);
	process_await_output(broker->daemon->process, "ready in");
	daemon_admit_all(broker->daemon);
	return broker;
}

void broker_end(struct broker *broker, int signal)
{
	assert_status(process_stop(broker->daemon->process, signal),
		      signal == SIGKILL ? 128 + SIGKILL : 0);
}

void broker_restart(struct broker *broker, int signal)
{
	broker_end(broker, signal);
	broker_start(broker);
}

int broker_record(const struct broker *broker)
{
	const char *path = NULL;

	assert_int_equal(find_fds(broker->daemon->process->pid, "/memfd:rdmabroker-state", &path),
			 1);
	return assert_sys(open(path, O_RDWR | O_CLOEXEC));
}
