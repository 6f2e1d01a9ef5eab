#include "daemon/queue/gid-rules.h"

#include "daemon/device/qp-rules.h"

int peer_check_gid(const struct session *session, const struct device *device,
		   enum direction direction, const union ibv_gid *gid, struct error *error)
{
	const struct domain *domain = session->domain;
	const char *key = direction_keys[direction];
	union netaddr peer;

	if (device->transport == TRANSPORT_INFINIBAND &&
	    !network_list_is_any(&domain->policy.peers[direction]))
		return error_set(error, RBK_E_POLICY, key,
				 "%s for domain %s lists IP addresses, and an InfiniBand "
				 "endpoint has none; use rbk_connect() and rbk_accept()",
				 key, domain->name);
	netaddr_from_gid(&peer, gid, 0);
	/* Whatever the GID, every peer of `local` is on this host. */
	if (!device->verbs)
		device_best_address(device,
				    IN6_IS_ADDR_UNSPECIFIED((const struct in6_addr *)gid)
					    ? AF_INET
					    : peer.any.sa_family,
				    &peer);
	return policy_check_peer(&domain->policy, domain->name, direction, netaddr_to_ipv6(&peer),
				 false, error);
}

int peer_check_destination(const struct session *session, const struct device *device,
			   const union ibv_gid *gid, struct error *error)
{
	return peer_check_gid(session, device, DIRECTION_CONNECT, gid, error);
}

int peer_check_any_sender(const struct session *session, const struct device *device,
			  struct error *error)
{
	static const union ibv_gid loopback = { .raw = { [15] = 1 } };
	const struct network_list *allowed = &session->domain->policy.peers[DIRECTION_ACCEPT];
	struct error unused;

	if (network_list_is_any(allowed))
		return 0;
	/* A sender on `local` can choose between the two families. */
	if (!device->verbs &&
	    (peer_check_gid(session, device, DIRECTION_ACCEPT, &(union ibv_gid){ 0 }, &unused) ==
		     0 ||
	     peer_check_gid(session, device, DIRECTION_ACCEPT, &loopback, &unused) == 0))
		return 0;
	return error_set(
		error, RBK_E_POLICY, direction_keys[DIRECTION_ACCEPT],
		"accept-from for domain %s is %.256s, and a UD QP takes datagrams from any "
		"peer; use an RC or UC QP",
		session->domain->name, network_list_format(allowed).text);
}

int peer_check_qkey(uint32_t qkey, struct error *error)
{
	if (!(qkey & CONTROLLED_QKEY))
		return 0;
	return error_limit(error, RBK_E_PERMISSION, "qkey", qkey, CONTROLLED_QKEY - 1,
			   "qkey is %#x, and those with the top bit are for the fabric's "
			   "management; choose a lower one",
			   qkey);
}
