/* The units of the read-only socket and of the exporter. */
#include <arpa/inet.h>

#include "tests/integration/service/systemd-helpers.h"
#include "tests/support/support.h"

#define EXPORTER "rdmabroker-metrics.service"
#define MONITOR_SOCKET_UNIT "rdmabroker-monitor.socket"
#define EXPORTER_PORT 9877

static bool scrape_has(const char *text)
{
	static const char request[] = "GET /metrics HTTP/1.0\r\n\r\n";
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(EXPORTER_PORT),
				       .sin_addr = { htonl(INADDR_LOOPBACK) } };
	CLEANUP(close_fd) int fd = assert_sys(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
	char reply[65536] = "";

	return connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0 &&
	       send(fd, request, strlen(request), MSG_NOSIGNAL) > 0 &&
	       recv(fd, reply, sizeof(reply) - 1, MSG_WAITALL) > 0 && strstr(reply, text);
}

static void be_a_client(void *unused)
{
	(void)unused;
	become_member(OTHER_UID);
	assert_int_equal(wire_connect(WIRE_DEFAULT_DIR, WIRE_MONITOR_SOCKET, WAIT_LIMIT_MS),
			 -EACCES);
}

TEST(the_exporter_sees_the_host_and_leaves_a_stopped_daemon_alone, NEEDS_SYSTEMD)
{
	start_service();

	/* As in an upgrade: the unit is new to a daemon that runs, and a restart brings it in. */
	struct rbk_session *session = open_session();
	systemctl("stop", MONITOR_SOCKET_UNIT);
	assert_sys(unlink(WIRE_DEFAULT_DIR "/" WIRE_MONITOR_SOCKET));
	systemctl("restart", SERVICE);
	systemctl("is-active", MONITOR_SOCKET_UNIT);
	assert_ok(rbk_ping(session));
	close_session(session);

	run_as(0, be_a_client, NULL);
	systemctl("start", EXPORTER);
	wait_until(scrape_has("\nrdmabroker_host_regions 0\n"));
	assert_true(scrape_has("\nrdmabroker_device_statistic_total{"));
	systemctl("stop", BROKER_SOCKET_UNIT, CONTROL_SOCKET_UNIT);
	wait_until(scrape_has("\nrdmabroker_up 0\n"));
	assert_int_equal(service_pid(), 0);
	systemctl("stop", EXPORTER);
}
