#include "lib/extended/context.h"

#include "lib/device/device.h"
#include "lib/extended/cq-ex.h"

static int query_device_ex(struct ibv_context *context,
			   const struct ibv_query_device_ex_input *input,
			   struct ibv_device_attr_ex *attr, size_t size)
{
	return -rbk_device_attributes(context, attr, size);
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
		      size_t size)
{
	const struct rbk_device_info *info = &device_of(context)->info;
	struct ibv_port_attr ours;
	struct error error;

	if (port < 1 || port > info->port) {
		error_limit(&error, RBK_E_INVALID_ARGUMENT, "port_num", port, info->port,
			    "%s is port %u, and not port %u; each port is a device of its own",
			    info->name, info->port, port);
		return -api_fail("ibv_query_port", &error);
	}

	int result = rbk_port_attributes(context, attr ? &ours : NULL);
	if (result < 0)
		return -result;
	/* Programs try each port up to `phys_port_cnt`. The earlier ones are other devices. */
	if (port < info->port)
		ours.state = IBV_PORT_DOWN;
	api_copy_out(attr, size, &ours, sizeof(ours));
	return 0;
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_qp *qp;

	return rbk_qp_create_ex(context, attr, &qp) == 0 ? qp : NULL;
}

const struct verbs_context extended_slots = {
	.query_port = query_port,
	.create_cq_ex = cq_ex_create,
	.query_device_ex = query_device_ex,
	.create_qp_ex = create_qp_ex,
	.sz = sizeof(struct verbs_context),
	.context.abi_compat = __VERBS_ABI_IS_EXTENDED,
};
