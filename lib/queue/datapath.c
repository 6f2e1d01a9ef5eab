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

const struct datapath *datapath_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(datapaths); i++)
		if (strcmp(datapaths[i]->name, name) == 0)
			return datapaths[i];
	return NULL;
}

static int unsupported(const char *verb)
{
	struct error error;
	int result = error_set(
		&error, RBK_E_UNSUPPORTED, NULL,
		"%s() does not work on this brokered object; use the rbk_ call for the job", verb);

	return -api_result(verb, result, &error);
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"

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

static int no_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	if (bad_wr)
		*bad_wr = wr;
	return unsupported("ibv_post_send");
}

static int no_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	if (bad_wr)
		*bad_wr = wr;
	return unsupported("ibv_post_recv");
}

static int no_poll_cq(struct ibv_cq *cq, int capacity, struct ibv_wc *wc)
{
	return -unsupported("ibv_poll_cq");
}

static int no_req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	return unsupported("ibv_req_notify_cq");
}

#pragma GCC diagnostic pop

void datapath_fill_ops(struct ibv_context_ops *ops, const struct datapath *datapath)
{
	*ops = (struct ibv_context_ops){
		._compat_query_device = no_query_device,
		._compat_query_port = no_query_port,
		.alloc_mw = mw_alloc,
		.bind_mw = mw_bind,
		.dealloc_mw = mw_dealloc,
		.post_srq_recv = no_post_srq_recv,
		.post_send = datapath ? datapath->post_send : no_post_send,
		.post_recv = datapath ? datapath->post_recv : no_post_recv,
		.poll_cq = datapath ? datapath->poll_cq : no_poll_cq,
		.req_notify_cq = datapath ? datapath->req_notify_cq : no_req_notify_cq,
	};
}
