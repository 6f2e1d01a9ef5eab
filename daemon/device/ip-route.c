#include "daemon/device/ip-route.h"

#include <linux/rtnetlink.h>
#include <string.h>

/* An entry with many next hops is long. The attributes that matter here come first. */
#define MESSAGE_SIZE 4096

union message {
	struct {
		struct nlmsghdr header;
		union {
			struct rtmsg route;
			struct nlmsgerr error;
		};
	};
	char bytes[MESSAGE_SIZE];
};

static void add_attribute(union message *message, uint16_t type, const void *data, size_t length)
{
	struct rtattr attribute = { (uint16_t)RTA_LENGTH(length), type };
	char *end = message->bytes + message->header.nlmsg_len;

	memcpy(mempcpy(end, &attribute, sizeof(attribute)), data, length);
	message->header.nlmsg_len += (uint32_t)RTA_SPACE(length);
}

/* Returns its length in bits. */
static uint8_t add_address(union message *message, uint16_t type, const union netaddr *address)
{
	if (address->any.sa_family == AF_INET) {
		add_attribute(message, type, &address->v4.sin_addr, sizeof(struct in_addr));
		return 32;
	}
	add_attribute(message, type, &address->v6.sin6_addr, sizeof(struct in6_addr));
	return 128;
}

static int ask(int fd, union message *question, union message *answer)
{
	struct iovec out = { question, question->header.nlmsg_len };
	struct iovec in = { answer, sizeof(*answer) };

	if (sendmsg(fd, &(struct msghdr){ .msg_iov = &out, .msg_iovlen = 1 }, 0) < 0)
		return error_negative(-errno);

	ssize_t length = recvmsg(fd, &(struct msghdr){ .msg_iov = &in, .msg_iovlen = 1 }, 0);
	if (length < 0)
		return error_negative(-errno);
	if ((size_t)length < NLMSG_LENGTH(sizeof(struct rtmsg)))
		return -EPROTO;
	if (answer->header.nlmsg_type == NLMSG_ERROR)
		return error_negative(answer->error.error);
	answer->header.nlmsg_len = (uint32_t)length;
	return 0;
}

/* NULL unless it is there, with at least `size` bytes. */
static const void *find_attribute(const union message *message, uint16_t type, size_t size)
{
	size_t at = NLMSG_SPACE(sizeof(struct rtmsg));

	while (at + RTA_LENGTH(size) <= message->header.nlmsg_len) {
		const struct rtattr *attribute = (const void *)(message->bytes + at);

		if (attribute->rta_type == type && attribute->rta_len >= RTA_LENGTH(size))
			return attribute + 1;
		at += RTA_ALIGN(MAX(attribute->rta_len, sizeof(*attribute)));
	}
	return NULL;
}

static uint32_t find_number(const union message *message, uint16_t type)
{
	const uint32_t *number = find_attribute(message, type, sizeof(*number));

	return number ? *number : 0;
}

static void read_way(const union message *answer, struct ip_route *route)
{
	size_t size = answer->route.rtm_family == AF_INET ? sizeof(struct in_addr)
							  : sizeof(struct in6_addr);
	const void *source = find_attribute(answer, RTA_PREFSRC, size);

	route->interface = find_number(answer, RTA_OIF);
	route->is_local = answer->route.rtm_type == RTN_LOCAL;
	route->has_gateway =
		find_attribute(answer, RTA_GATEWAY, 0) || find_attribute(answer, RTA_VIA, 0);
	if (source)
		netaddr_from_bytes(&route->source, source, size, route->interface);
}

int ip_route_get(const union netaddr *peer, const union netaddr *source, uint32_t interface,
		 bool with_entry, struct ip_route *route)
{
	CLEANUP(close_fd)
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);
	union message question = { .header = { NLMSG_SPACE(sizeof(struct rtmsg)), RTM_GETROUTE,
					       NLM_F_REQUEST },
				   .route.rtm_family = (uint8_t)peer->any.sa_family };
	union message answer = { 0 };

	if (fd < 0)
		return -errno;
	question.route.rtm_dst_len = add_address(&question, RTA_DST, peer);
	if (source)
		question.route.rtm_src_len = add_address(&question, RTA_SRC, source);
	if (interface)
		add_attribute(&question, RTA_OIF, &interface, sizeof(interface));

	int result = ask(fd, &question, &answer);
	if (result < 0)
		return result;
	*route = (struct ip_route){ 0 };
	read_way(&answer, route);
	if (!with_entry)
		return 0;

	/* Given an interface, IPv4 takes any peer to be on its link, unless asked for an entry. */
	question.route.rtm_flags = RTM_F_FIB_MATCH | RTM_F_LOOKUP_TABLE;
	result = ask(fd, &question, &answer);
	if (result < 0)
		return result;
	route->prefix_length = answer.route.rtm_dst_len;
	route->table = find_number(&answer, RTA_TABLE);
	return 0;
}
