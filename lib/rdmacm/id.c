/* The life of an id, its options and its device. */
#include "lib/rdmacm/id.h"

#include <string.h>

#define ACK_TIMEOUT_MAX 31
#define PATH_EXACTLY 2 /* the selector of a value in a path record */

/* What all ids on one context share, for as long as the process lives. */
struct device {
	struct ibv_context *context;
	struct ibv_pd *pd;
	uint8_t port;
	uint8_t max_depth;
	enum ibv_mtu mtu;
	struct device *next;
};

static struct device *devices;

static struct device *find_device(const struct ibv_context *context)
{
	struct device *device;

	LL_SEARCH_SCALAR(devices, device, context, context);
	return device;
}

static int describe(struct device *device, struct rbk_session *session, const char *name)
{
	struct rbk_device_info info = RBK_INIT(rbk_device_info);
	struct ibv_port_attr port;

	if (rbk_device_query(session, name, &info) < 0 ||
	    rbk_port_attributes(device->context, &port) < 0)
		return FAILED();
	device->port = (uint8_t)info.port;
	device->max_depth = (uint8_t)MIN(info.max_read_depth, RDMA_MAX_RESP_RES - 1);
	device->mtu = port.active_mtu;
	device->pd = ibv_alloc_pd(device->context);
	return device->pd ? 0 : -1;
}

static const struct device *get_device(const char *name)
{
	struct rbk_session *session = open_session();
	struct ibv_context *context = session ? rbkv_context(name) : NULL;

	if (!context)
		return NULL;
	lock();

	struct device *known = find_device(context);
	unlock();
	if (known)
		return known;

	struct device *made = calloc(1, sizeof(*made));
	if (made)
		made->context = context;
	if (!made || describe(made, session, name) < 0) {
		free(made);
		return NULL;
	}
	lock();
	known = find_device(context);
	if (!known)
		LL_PREPEND(devices, made);
	unlock();
	if (!known)
		return made;
	ibv_dealloc_pd(made->pd);
	free(made);
	return known;
}

static void show_path(struct id *id)
{
	const struct rdma_ib_addr *ends = &id->public.route.addr.addr.ibaddr;

	id->path = (struct ibv_sa_path_rec){ .dgid = ends->dgid,
					     .sgid = ends->sgid,
					     .pkey = ends->pkey,
					     .reversible = 1,
					     .numb_path = 1,
					     .mtu_selector = PATH_EXACTLY,
					     .mtu = (uint8_t)id->mtu };
	id->public.route.path_rec = &id->path;
	id->public.route.num_paths = 1;
}

int id_update(struct id *id, const struct rbk_cm_info *info)
{
	struct rdma_addr *ends = &id->public.route.addr;

	ends->src_storage = address_for_program(info->local, &id->shown_local);
	ends->dst_storage = address_for_program(info->peer, &id->shown_peer);
	ends->addr.ibaddr =
		(struct rdma_ib_addr){ info->gid, info->peer_gid, htons((uint16_t)info->pkey) };
	if (!*info->device)
		return 0;

	const struct device *device = get_device(info->device);
	if (!device)
		return -1;
	if (!id->public.pd || (id->public.verbs && id->public.verbs != device->context))
		id->public.pd = device->pd;
	id->public.verbs = device->context;
	id->public.port_num = device->port;
	id->max_depth = device->max_depth;
	id->mtu = device->mtu;
	if (info->state >= RBK_CM_ROUTED)
		show_path(id);
	return 0;
}

struct id *id_new(struct rdma_event_channel *channel, void *context, enum rdma_port_space space)
{
	struct id *id = calloc(1, sizeof(*id));

	if (!id)
		return NULL;
	id->is_synchronous = !channel;
	id->flags = space == RDMA_PS_UDP ? RBK_CM_DATAGRAM : 0;
	id->public = (struct rdma_cm_id){
		.channel = channel ? channel : rdma_create_event_channel(),
		.context = context,
		.ps = space,
		.qp_type = space == RDMA_PS_UDP ? IBV_QPT_UD : IBV_QPT_RC,
	};
	if (id->public.channel && channel_add(id) == 0)
		return id;

	int saved = errno;
	if (!channel)
		rdma_destroy_event_channel(id->public.channel);
	free(id);
	errno = saved;
	return NULL;
}

int id_open(struct id *id, struct rbk_request *request)
{
	struct rbk_session *session = open_session();

	if (!session) {
		if (request)
			rbk_reject(request, NULL, 0);
		return -1;
	}
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	void *serial = (void *)id->serial;
	if (rbk_cm_create(session,
			  RBK_OPTS(rbk_cm_opts, .user_data = serial, .request = request,
				   .flags = id->flags),
			  &id->cm) < 0)
		return FAILED();
	lock();
	id->session = session;
	unlock();
	return 0;
}

void id_close(struct id *id)
{
	int saved = errno;

	if (id->cm)
		rbk_cm_destroy(id->cm);
	id->cm = NULL;
	errno = saved;
}

void id_drop_event(struct id *id)
{
	if (id->public.event)
		rdma_ack_cm_event(id->public.event);
	id->public.event = NULL;
}

EXPORT int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **result,
			  void *context, enum rdma_port_space space)
{
	if (space == RDMA_PS_IB || space == RDMA_PS_IPOIB)
		return UNSUPPORTED("the port spaces are RDMA_PS_TCP and RDMA_PS_UDP");
	if (!result || (space != RDMA_PS_TCP && space != RDMA_PS_UDP))
		return REFUSED(EINVAL);

	struct id *id = id_new(channel, context, space);
	if (!id)
		return -1;
	*result = &id->public;
	return 0;
}

EXPORT int rdma_destroy_id(struct rdma_cm_id *public)
{
	struct id *id = id_of(public);
	struct group *group, *next;

	id_drop_event(id);
	channel_remove(id);
	if (id->listener)
		rbk_listener_destroy(id->listener);
	id_close(id);
	if (id->is_synchronous)
		rdma_destroy_event_channel(public->channel);
	LL_FOREACH_SAFE(id->groups, group, next)
		free(group);
	free(id->qp_attr);
	free(id);
	return 0;
}

EXPORT int rdma_migrate_id(struct rdma_cm_id *public, struct rdma_event_channel *channel)
{
	struct id *id = id_of(public);
	struct rdma_event_channel *own = id->is_synchronous ? public->channel : NULL;

	if (own && (!channel || channel == own))
		return REFUSED(EINVAL);

	struct rdma_event_channel *to = channel ? channel : rdma_create_event_channel();
	if (!to)
		return -1;
	id_drop_event(id);
	id->is_synchronous = !channel;
	channel_move(id, to);
	rdma_destroy_event_channel(own);
	return 0;
}

static int set_flag(struct id *id, uint32_t flag, const void *value, size_t size)
{
	int wanted;

	if (size != sizeof(wanted))
		return REFUSED(EINVAL);
	memcpy(&wanted, value, size);
	id->flags = wanted ? id->flags | flag : id->flags & ~flag;
	return 0;
}

static int set_number(int *option, unsigned int limit, const uint8_t *value, size_t size)
{
	if (size != sizeof(*value) || *value > limit)
		return REFUSED(EINVAL);
	*option = RBK_EXACTLY(*value);
	return 0;
}

EXPORT int rdma_set_option(struct rdma_cm_id *public, int level, int name, void *value, size_t size)
{
	struct id *id = id_of(public);

	if (!value)
		return REFUSED(EINVAL);
	switch (level == RDMA_OPTION_ID ? name : -1) {
	case RDMA_OPTION_ID_TOS:
		return set_number(&id->traffic_class, UINT8_MAX, value, size);
	case RDMA_OPTION_ID_ACK_TIMEOUT:
		return id_is_datagram(id)
			       ? REFUSED(EINVAL)
			       : set_number(&id->ack_timeout, ACK_TIMEOUT_MAX, value, size);
	case RDMA_OPTION_ID_REUSEADDR:
		return set_flag(id, RBK_CM_REUSE_ADDRESS, value, size);
	case RDMA_OPTION_ID_AFONLY:
		return set_flag(id, RBK_CM_IPV6_ONLY, value, size);
	default:
		return UNSUPPORTED("the options are TOS, REUSEADDR, AFONLY and ACK_TIMEOUT");
	}
}

EXPORT __be16 rdma_get_src_port(struct rdma_cm_id *id)
{
	return *address_port(&id->route.addr.src_storage);
}

EXPORT __be16 rdma_get_dst_port(struct rdma_cm_id *id)
{
	return *address_port(&id->route.addr.dst_storage);
}

EXPORT struct ibv_context **rdma_get_devices(int *count)
{
	int found = 0;
	struct ibv_device **list = open_session() ? ibv_get_device_list(&found) : NULL;
	struct ibv_context **contexts = list ? calloc((size_t)found + 1, sizeof(void *)) : NULL;
	int opened = 0;

	for (int i = 0; contexts && i < found; i++) {
		contexts[opened] = rbkv_context(ibv_get_device_name(list[i]));
		opened += contexts[opened] != NULL;
	}
	if (list)
		ibv_free_device_list(list);
	if (count)
		*count = opened;
	if (!contexts || opened)
		return contexts;
	free(contexts);
	errno = ENODEV;
	return NULL;
}

EXPORT void rdma_free_devices(struct ibv_context **list)
{
	free(list);
}
