/* More devices and networks in the guest. All of them are removed when the test ends. */
#pragma once

#include <arpa/inet.h>

#include "tests/integration/client/tool-helpers.h"
#include "tests/integration/queue/qp-helpers.h"

#define NEEDS_NETWORK (NEEDS_VERBS | NEEDS_GUEST)
/* The interfaces that tests add are in this group. */
#define TEST_GROUP "group 7"
#define DATA_BYTES 4096

/* The address of the run's own device, and of the one that add_second() adds. */
#define FIRST "192.0.2.1"
#define SECOND "198.18.0.1"

#define shell(...) run_ok("sh", "-ec", format(__VA_ARGS__))

static inline void remove_network(void *unused)
{
	(void)unused;
	shell("exec 2>/dev/null\n"
	      "for device in /sys/class/infiniband/*; do\n"
	      "[ ${device##*/} = %s ] || rdma link delete ${device##*/}; done\n"
	      "ip link delete " TEST_GROUP " || true\n"
	      "while ip rule delete priority 7; do :; done\n"
	      "[ ! -e /run/hosts ] || mv /run/hosts /etc/hosts",
	      test_device());
}

/* Call it before starting daemons. A test that failed may have left its network behind. */
static inline void use_network(void)
{
	remove_network(NULL);
	defer(remove_network, NULL);
}

static inline void use_software_devices(void)
{
	if (!driver_is("rxe") && !driver_is("siw"))
		test_not_applicable("it adds devices, which only a software driver can");
	use_network();
}

static inline void add_device_on(const char *name, const char *interface)
{
	shell("rdma link add %s type %s netdev %s", name, device_traits()->driver, interface);
}

/* The device NAME on the interface NAME0, which leads nowhere. */
static inline void add_port(const char *name, const char *prefix)
{
	shell("ip link add %s0 " TEST_GROUP " up type dummy; ip address add %s dev %s0", name,
	      prefix, name);
	add_device_on(name, format("%s0", name));
}

static inline void add_second(void)
{
	add_port("second", SECOND "/24");
}

/* The kernel follows an address with a GID, and a link with the port's state, in its own time. */
static inline bool has_gid(const char *device, const char *address)
{
	struct in_addr ip;

	assert_int_equal(inet_pton(AF_INET, address, &ip), 1);
	return device_is_iwarp() ||
	       run("sh", "-c",
		   format("grep -qs ffff:%04x:%04x /sys/class/infiniband/%s/ports/1/gids/? "
			  "/sys/class/infiniband/%s/ports/1/gids/??",
			  ntohl(ip.s_addr) >> 16, ntohl(ip.s_addr) & 0xffff, device, device))
			       ->status == 0;
}

static inline bool shows_device(const struct daemon *daemon, const char *name, const char *state)
{
	const Rbk__Status *status = daemon_status(daemon);

	for (size_t i = 0; i < status->n_devices; i++)
		if (!strcmp(status->devices[i]->name, name))
			return !strcmp(status->devices[i]->state, state);
	return false;
}

/* Gives the name "peer" these addresses, in this order. */
static inline void name_peer(const char *addresses)
{
	shell("[ -e /run/hosts ] || cp /etc/hosts /run/hosts\n"
	      "echo multi on >/etc/host.conf\n"
	      "for address in %s; do echo $address peer; done >/etc/hosts",
	      addresses);
}

/* Serves the region "data", and gives the port. More arguments may follow. */
#define serve_on(where, ...)                                                                       \
	port_of(await_server(start(TOOL, "serve", "data", "--listen",                              \
				   where __VA_OPT__(, ) __VA_ARGS__))                              \
			.address)

#define assert_gets(host, port, ...)                                                               \
	assert_file_pattern(                                                                       \
		tool_ok("get", format("%s:%u", host, port), "-" __VA_OPT__(, ) __VA_ARGS__)        \
			->out_path,                                                                \
		DATA_BYTES, 1)
