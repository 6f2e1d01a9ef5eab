/* Holding a port and listening, by librdmacm. */
#include <string.h>

#include "daemon/device/cm/rdma-cm.h"
#include "daemon/device/route.h"

/* The kernel's choice of a free port may be taken in the other family, or on iWARP by TCP. */
#define FREE_PORT_TRIES 8

/* The kernel also says EADDRNOTAVAIL if it or the port's present listener is on all addresses. */
static int bind_port(struct rdma_cm_id *id, union netaddr address)
{
	union netaddr any_port = address;

	if (rdma_bind_addr(id, &address.any) == 0)
		return 0;
	netaddr_set_port(&any_port, 0);
	if (errno == EADDRNOTAVAIL && netaddr_port(&address) &&
	    rdma_bind_addr(id, &any_port.any) == 0)
		return -EADDRINUSE;
	return -errno;
}

static int listen_on_family(struct rdma_cm_id *id, int family, uint16_t port, uint32_t backlog)
{
	union netaddr address = { .any.sa_family = (sa_family_t)family };
	int yes = 1;

	netaddr_set_port(&address, port);
	if (family == AF_INET6 &&
	    rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &yes, sizeof(yes)) < 0)
		return -errno;

	int result = bind_port(id, address);
	return result == 0 && backlog && rdma_listen(id, (int)backlog) < 0 ? -errno : result;
}

/* One id could take both families, but on iWARP it would refuse every IPv4 peer. */
static int listen_on_both_families(struct kernel_id *cm, uint16_t port, uint32_t backlog)
{
	int result = listen_on_family(cm->id, AF_INET, port, backlog);

	if (result < 0)
		return result;
	if (kernel_id_create(cm, &cm->ipv6_id) < 0)
		return -errno;
	result = listen_on_family(cm->ipv6_id, AF_INET6, ntohs(rdma_get_src_port(cm->id)), backlog);
	return result == -EAFNOSUPPORT ? 0 : result;
}

static int listen_on_address(struct kernel_id *cm, const union netaddr *address, uint32_t backlog)
{
	int result = bind_port(cm->id, *address);

	if (result == 0 && kernel_id_device(cm->id) != cm->base.device)
		return -ENODEV;
	return result == 0 && backlog && rdma_listen(cm->id, (int)backlog) < 0 ? -errno : result;
}

static int listen_error(struct error *error, const struct device *device,
			const union netaddr *address, int errnum)
{
	if (errnum == EADDRINUSE)
		return error_set(error, RBK_E_PORT_IN_USE, "address", "%s already has a listener",
				 netaddr_format(address).text);
	if (errnum == EADDRNOTAVAIL || errnum == ENODEV)
		return error_set(error, RBK_E_BAD_ADDRESS, "address",
				 "%s is not an address of %s; "
				 "use one that is, or leave the host out to listen on all",
				 netaddr_format_host(address).text, device->name);
	if (errnum == EACCES)
		return error_set(error, RBK_E_PERMISSION, "port",
				 "the daemon may not listen on port %u; choose one from 1024 up",
				 netaddr_port(address));
	return device_error(error, device, -errnum, "listen");
}

static int try_listening(struct device *device, const union netaddr *address, uint32_t flags,
			 uint32_t backlog, struct cm_id **made, struct error *error)
{
	CLEANUP(kernel_id_discard) struct kernel_id *cm = kernel_id_new(device, flags, NULL);
	union netaddr own = *address;
	uint16_t port = netaddr_port(address);
	int result;

	if (!cm)
		return kernel_id_error(error, device, errno, "listen");
	/* The address that a loopback host stands for can change, so this listens on all. */
	cm->this_host_only = netaddr_is_loopback(address);
	if (cm->this_host_only &&
	    route_own_address(&own, device, address->any.sa_family, error) < 0)
		return error_result(error);

	if (!netaddr_means_this_host(address))
		result = listen_on_address(cm, address, backlog);
	else if (cm->this_host_only || address->any.sa_family == AF_INET ||
		 flags & RBK_CM_IPV6_ONLY)
		result = listen_on_family(cm->id, own.any.sa_family, port, backlog);
	else
		result = listen_on_both_families(cm, port, backlog);
	if (result < 0)
		return listen_error(error, device, address, -result);

	kernel_id_note_addresses(cm, false);
	cm->base.peer = (union netaddr){ 0 };
	cm->base.local = *address;
	netaddr_set_port(&cm->base.local, ntohs(rdma_get_src_port(cm->id)));
	*made = &cm->base;
	cm = NULL;
	return 0;
}

int kernel_id_bind(struct device *device, const union netaddr *address, uint32_t flags,
		   uint32_t backlog, struct cm_id **result, struct error *error)
{
	int tries = netaddr_port(address) ? 1 : FREE_PORT_TRIES;
	int outcome;

	do
		outcome = try_listening(device, address, flags, backlog, result, error);
	while (outcome == -EADDRINUSE && --tries);
	return outcome;
}

/*
 * A request only states its IP address. On RoCE the QP will exchange packets with its GID. A
 * datagram id learns no GID, and its accept connects no QP.
 */
static bool states_another_address(const struct cm_id *request)
{
	struct in6_addr stated = netaddr_to_ipv6(&request->peer);

	return request->device->transport == TRANSPORT_ROCE && !cm_is_datagram(request) &&
	       memcmp(&stated, &request->source_gid, sizeof(stated)) != 0;
}

bool kernel_id_take_request(struct kernel_id *listener, struct rdma_cm_id *id,
			    struct cm_event *event)
{
	struct kernel_id *cm =
		kernel_id_new(kernel_id_device(id), listener->base.flags & RBK_CM_DATAGRAM, id);

	if (!cm) {
		rdma_reject(id, NULL, 0);
		rdma_destroy_id(id);
		return false;
	}
	kernel_id_note_addresses(cm, false);
	if (listener->this_host_only && !netaddr_same_host(&cm->base.local, &cm->base.peer))
		error_set(&event->error, RBK_E_REJECTED, "address",
			  "it is on another host; to serve such peers, listen on an address that "
			  "is not a loopback one");
	else if (!cm->base.device)
		error_set(&event->error, RBK_E_NO_DEVICE, "device",
			  "it came in on %s, which the daemon does not serve; add that to the "
			  "daemon's devices",
			  id->verbs ? id->verbs->device->name : "no device");
	else if (states_another_address(&cm->base))
		error_set(&event->error, RBK_E_REJECTED, "address",
			  "its GID is not that address; have it connect from its own");
	event->type = CM_REQUEST;
	event->request = &cm->base;
	return true;
}
