/* Devices as verbs sees them: their list, their contexts and their attributes. */
#include <netinet/in.h>

#include "tests/integration/extended/extended-helpers.h"

#define GIDS_MAX 256

static struct ibv_device_attr attributes_of(struct ibv_context *context)
{
	struct ibv_device_attr_ex attr;

	assert_int_equal(ibv_query_device_ex(context, NULL, &attr), 0);
	return attr.orig_attr;
}

static struct ibv_port_attr port_attributes_of(struct ibv_context *context)
{
	struct ibv_port_attr port;

	assert_int_equal(ibv_query_port(context, 1, &port), 0);
	return port;
}

TEST(are_those_of_the_device, NEEDS_VERBS)
{
	struct ibv_context *ours = context_of(open_session()), *stock = open_stock_device();
	struct ibv_device_attr attr = attributes_of(ours), stock_attr = attributes_of(stock);
	struct ibv_port_attr port = port_attributes_of(ours),
			     stock_port = port_attributes_of(stock);
	struct ibv_gid_entry gids[GIDS_MAX], stock_gids[GIDS_MAX];
	size_t count;

	assert_string_equal(attr.fw_ver, stock_attr.fw_ver);
	assert_int_equal(attr.node_guid, stock_attr.node_guid);
	assert_int_equal(attr.vendor_id, stock_attr.vendor_id);
	assert_int_equal(attr.atomic_cap, stock_attr.atomic_cap);
	assert_in_range(attr.max_qp_wr, 1, stock_attr.max_qp_wr);
	assert_int_equal(attr.device_cap_flags & IBV_DEVICE_XRC, 0);
	assert_int_equal(ours->device->transport_type, stock->device->transport_type);
	assert_int_equal(ours->num_comp_vectors,
			 test_datapath() == RBK_DATAPATH_DIRECT ? stock->num_comp_vectors : 1);

	assert_int_equal(port.state, stock_port.state);
	assert_int_equal(port.active_mtu, stock_port.active_mtu);
	assert_int_equal(port.lid, stock_port.lid);
	assert_int_equal(port.link_layer, stock_port.link_layer);
	assert_int_equal(port.active_speed, stock_port.active_speed);

	assert_ok(rbk_port_gids(ours, gids, GIDS_MAX, &count));
	assert_int_equal(count, ibv_query_gid_table(stock, stock_gids, GIDS_MAX, 0));
	assert_memory_equal(gids, stock_gids, count * sizeof(*gids));
	ibv_close_device(stock);
}

TEST(of_local_need_no_option_of_a_program, NEEDS_LOCAL)
{
	struct ibv_context *context = context_of(open_session());
	struct ibv_port_attr port = port_attributes_of(context);
	struct ibv_gid_entry gid;
	size_t count;

	assert_int_not_equal(attributes_of(context).node_guid, 0);
	assert_int_equal(port.state, IBV_PORT_ACTIVE);
	assert_int_equal(port.link_layer, IBV_LINK_LAYER_ETHERNET);
	assert_int_not_equal(port.lid, 0);
	assert_ok(rbk_port_gids(context, &gid, 1, &count));
	assert_int_equal(count, 2);
	assert_memory_equal(&gid.gid, &in6addr_loopback, sizeof(gid.gid));
	assert_int_equal(ibv_query_port(context, 2, &port), EINVAL);
}

TEST(promise_only_what_the_quotas_give)
{
	daemon_use(start_daemon(.config = "[default]\nmax-queue-memory = 2M\nmax-qps = 5\n"));

	struct rbk_session *session = open_session();
	struct ibv_device_attr attr = attributes_of(context_of(session));
	uint32_t depth = (uint32_t)attr.max_qp_wr, sge = (uint32_t)attr.max_sge;
	struct ibv_cq *cq = make_cq(session, (uint32_t)attr.max_cqe);
	struct ibv_srq *srq;

	assert_int_equal(attr.max_qp, 5);
	assert_true(depth >= 127 && attr.max_cqe >= 4095);
	make_qp(session, .send_cq = cq, .send_depth = depth, .recv_depth = depth, .send_sge = sge,
		.recv_sge = sge);
	assert_int_equal(attr.max_srq > 0, !!(device_info(session).features & RBK_FEATURE_SRQ));
	if (attr.max_srq)
		assert_ok(rbk_srq_create(session,
					 RBK_OPTS(rbk_srq_opts, .depth = (uint32_t)attr.max_srq_wr,
						  .sge = (uint32_t)attr.max_srq_sge),
					 &srq));
}

static const char *listed_names(struct rbk_session *session)
{
	struct rbk_device_entry entries[4];
	const char *names = "";
	size_t count;

	assert_ok(rbk_device_list(session, entries, ARRAY_SIZE(entries), &count));
	for (size_t i = 0; i < count; i++) {
		struct ibv_context *context;

		assert_ok(rbk_device_context(session, entries[i].name, &context));
		assert_int_equal(entries[i].node_guid, attributes_of(context).node_guid);
		names = format("%s %s", names, rbk_context_device(context));
	}
	return names;
}

TEST(list_the_devices_of_the_domain_with_the_default_first, NEEDS_VERBS | NEEDS_ONCE)
{
	const char *const *both = LIST("--device", "local");

	daemon_use(start_daemon(.datapath = "auto", .args = both));
	assert_string_equal(listed_names(open_session()), format(" %s local", test_device()));
	assert_string_equal(listed_names(open_session(.device = "local")),
			    format(" local %s", test_device()));
	daemon_use(start_daemon(.datapath = "auto", .args = both,
				.config = "[default]\ndevices = local\n"));
	assert_string_equal(listed_names(open_session()), " local");
}

TEST(a_context_leads_to_its_session_while_that_lasts, NEEDS_LOCAL)
{
	struct rbk_session *session = open_session();
	struct ibv_context *context = context_of(session);
	struct ibv_port_attr port;

	assert_ptr_equal(make_cq(session, 1)->context, context);
	assert_ptr_equal(rbk_context_session(context), session);
	assert_string_equal(listed_names(session), " local");
	/* mlx5dv_is_supported() and the like look for their provider here. */
	assert_true(is_zero(context->device + 1, 64));
	close_session(session);
	assert_null(rbk_context_session(context));
	assert_refused(rbk_port_attributes(context, &port), EINVAL, RBK_E_BAD_HANDLE);
}

#define assert_unsupported(call)                                                                   \
	do {                                                                                       \
		errno = 0;                                                                         \
		assert_null(call);                                                                 \
		assert_int_equal(errno, EOPNOTSUPP);                                               \
	} while (0)

TEST(what_a_context_lacks_is_refused_as_unsupported, NEEDS_LOCAL)
{
	struct rbk_session *session = open_session();
	struct ibv_context *context = context_of(session);
	struct ibv_qp_init_attr_ex qp = extended_qp_attr(session, 1);

	assert_unsupported(ibv_alloc_dm(context, &(struct ibv_alloc_dm_attr){ .length = 8 }));
	assert_unsupported(ibv_open_xrcd(context, &(struct ibv_xrcd_init_attr){ 0 }));
	assert_unsupported(ibv_create_srq_ex(
		context, &(struct ibv_srq_init_attr_ex){ .comp_mask = IBV_SRQ_INIT_ATTR_TYPE,
							 .srq_type = IBV_SRQT_TM }));
	assert_unsupported(ibv_create_cq_ex(
		context, &(struct ibv_cq_init_attr_ex){
				 .cqe = 1, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP }));
	assert_int_equal(ibv_modify_cq(qp.send_cq, &(struct ibv_modify_cq_attr){ 0 }), EOPNOTSUPP);

	qp.send_ops_flags = IBV_QP_EX_WITH_TSO;
	assert_unsupported(ibv_create_qp_ex(context, &qp));
	qp.send_ops_flags = IBV_QP_EX_WITH_RDMA_READ;
	qp.qp_type = IBV_QPT_UD;
	assert_unsupported(ibv_create_qp_ex(context, &qp));
	qp.qp_type = IBV_QPT_RAW_PACKET;
	assert_unsupported(ibv_create_qp_ex(context, &qp));
	assert_unsupported(rbk_qp_extended(make_qp(session)));
}
