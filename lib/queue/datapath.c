#include "lib/queue/datapath.h"

#include <string.h>

#include "lib/region/mw.h"
#include "proto/driver/mlx5-layout.h"

static const struct datapath *const datapaths[] = {
	&rxe_datapath,
#ifdef HAVE_MLX5
	&mlx5_datapath,
#endif
	&relay_datapath,
};

void datapath_offer(Rbk__Hello *hello, char *names[DATAPATHS_MAX])
{
	_Static_assert(ARRAY_SIZE(datapaths) <= DATAPATHS_MAX, "the names must fit");
	for (size_t i = 0; i < ARRAY_SIZE(datapaths); i++)
		names[i] = (char *)datapaths[i]->name;
	hello->backends = names;
	hello->n_backends = ARRAY_SIZE(datapaths);
}

static const struct datapath *find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(datapaths); i++)
		if (strcmp(datapaths[i]->name, name) == 0)
			return datapaths[i];
	return NULL;
}

int datapath_open(struct device *device, const Rbk__Device *wire, int *fd, struct error *error)
{
	const struct datapath *datapath = find(wire->backend);

	/* A context's fd gives power over the whole domain, so only a driver that needs it keeps
	 * it. */
	if (!datapath || !datapath->driver || !datapath->driver->map_doorbells)
		device->fd = take_fd(fd);
	else if (datapath->driver->map_doorbells(&device->doorbells, wire, *fd, error) < 0)
		return error_result(error);
	if (!datapath)
		return 0;
	device->datapath = datapath;
	device->context.ops.post_send = datapath->post_send;
	device->context.ops.post_recv = datapath->post_recv;
	if (datapath->post_srq_recv)
		device->context.ops.post_srq_recv = datapath->post_srq_recv;
	device->context.ops.poll_cq = datapath->poll_cq;
	device->context.ops.req_notify_cq = datapath->req_notify_cq;
	return 0;
}

static int unsupported(const char *verb)
{
	struct error error;
	int result = error_set(
		&error, RBK_E_UNSUPPORTED, NULL,
		"%s() does not work on this brokered object; use the rbk_ call for the job", verb);

	return -api_result(verb, result, &error);
}

static int no_query_device(struct ibv_context *context, struct ibv_device_attr *attributes)
{
	return unsupported("ibv_query_device");
}

static int no_query_port(struct ibv_context *context, uint8_t port,
			 struct _compat_ibv_port_attr *attributes)
{
	return unsupported("ibv_query_port");
}

static int no_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr,
			    struct ibv_recv_wr **bad_wr)
{
	if (bad_wr)
		*bad_wr = wr;
	return unsupported("ibv_post_srq_recv");
}

const struct ibv_context_ops datapath_common_ops = {
	._compat_query_device = no_query_device,
	._compat_query_port = no_query_port,
	.alloc_mw = mw_alloc,
	.bind_mw = mw_bind,
	.dealloc_mw = mw_dealloc,
	.post_srq_recv = no_post_srq_recv,
};
