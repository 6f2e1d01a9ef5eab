/* Reading the list is slow on a host with many containers, so it is read only after a change. */
#include "daemon/device/interfaces.h"

#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netpacket/packet.h>
#include <pthread.h>
#include <string.h>

#include "daemon/base/loop.h"

#define NOTICES_PER_TURN 256

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct host_address *addresses;
static size_t address_count;
static bool is_current;
static int notices_fd = -1;

static struct event *watch;
static void (*change_handler)(void);
static struct retry telling;

/* An address may have a label such as "eth0:1" in place of its interface's name. */
static const struct ifaddrs *find_link(const struct ifaddrs *list, const char *label)
{
	size_t length = strcspn(label, ":");

	for (; list; list = list->ifa_next)
		if (list->ifa_addr && list->ifa_addr->sa_family == AF_PACKET &&
		    strncmp(list->ifa_name, label, length) == 0 && !list->ifa_name[length])
			return list;
	return NULL;
}

static bool is_ip_and_up(const struct ifaddrs *entry)
{
	return entry->ifa_addr && entry->ifa_flags & IFF_UP &&
	       (entry->ifa_addr->sa_family == AF_INET || entry->ifa_addr->sa_family == AF_INET6);
}

static void describe(struct host_address *address, const struct ifaddrs *entry,
		     const struct sockaddr_ll *link)
{
	netaddr_from_socket(&address->address, entry->ifa_addr);
	address->interface = (uint32_t)link->sll_ifindex;
	address->has_carrier = entry->ifa_flags & IFF_RUNNING;
	address->link_address_length = MIN(link->sll_halen, LINK_ADDRESS_MAX);
	/* getifaddrs() leaves room for an address that is longer than sll_addr. */
	memcpy(address->link_address, (const char *)link + offsetof(struct sockaddr_ll, sll_addr),
	       address->link_address_length);
}

static int read_addresses(void)
{
	struct ifaddrs *list;
	size_t count = 0;

	if (getifaddrs(&list) < 0)
		return -errno;
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next)
		count += is_ip_and_up(entry);
	free(addresses);
	address_count = 0;
	addresses = calloc(count + 1, sizeof(*addresses));
	for (const struct ifaddrs *entry = list; entry && addresses; entry = entry->ifa_next) {
		const struct ifaddrs *link =
			is_ip_and_up(entry) ? find_link(list, entry->ifa_name) : NULL;

		if (link)
			describe(&addresses[address_count++], entry, (const void *)link->ifa_addr);
	}
	freeifaddrs(list);
	return addresses ? 0 : -ENOMEM;
}

static bool has_notices(void)
{
	return recv(notices_fd, NULL, 0, MSG_PEEK) >= 0 || errno != EAGAIN;
}

int interfaces_visit(void (*visit)(const struct host_address *address, void *argument),
		     void *argument)
{
	pthread_mutex_lock(&lock);

	/* A client may ask for an address before the loop has read of it. */
	int result = is_current && !has_notices() ? 0 : read_addresses();
	is_current = result == 0 && notices_fd >= 0;
	for (size_t i = 0; result == 0 && i < address_count; i++)
		visit(&addresses[i], argument);
	pthread_mutex_unlock(&lock);
	return result;
}

static void tell(struct retry *unused)
{
	change_handler();
}

/* What a notice says does not matter, and a burst of them is told once. */
static void on_notice(int fd, short what, void *unused)
{
	pthread_mutex_lock(&lock);
	for (int i = 0; i < NOTICES_PER_TURN && (recv(fd, NULL, 0, 0) >= 0 || errno == ENOBUFS);
	     i++)
		;
	is_current = false;
	pthread_mutex_unlock(&lock);
	loop_retry(&telling, tell);
}

int interfaces_watch(void (*on_change)(void))
{
	struct sockaddr_nl groups = {
		.nl_family = AF_NETLINK,
		.nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR,
	};

	if (watch)
		return 0;

	CLEANUP(close_fd)
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);
	if (fd < 0 || bind(fd, (struct sockaddr *)&groups, sizeof(groups)) < 0)
		return -errno;
	watch = loop_watch(fd, on_notice, NULL);
	if (!watch)
		return -ENOMEM;
	change_handler = on_change;
	pthread_mutex_lock(&lock);
	notices_fd = take_fd(&fd);
	pthread_mutex_unlock(&lock);
	return 0;
}

void interfaces_stop(void)
{
	loop_cancel(&watch);
	loop_retry_cancel(&telling);
	pthread_mutex_lock(&lock);
	close_fd(&notices_fd);
	free(addresses);
	addresses = NULL;
	address_count = 0;
	is_current = false;
	pthread_mutex_unlock(&lock);
}
