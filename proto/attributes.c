#include "proto/attributes.h"

#include <endian.h>

#include "proto/util.h"

/* The numbers that have the same name on both sides. */
/* clang-format off */
#define DEVICE_FIELDS(X) \
	X(max_mr_size) X(page_size_cap) X(vendor_id) X(vendor_part_id) X(hw_ver) X(max_qp) \
	X(max_qp_wr) X(device_cap_flags) X(max_sge) X(max_sge_rd) X(max_cq) X(max_cqe) X(max_mr) \
	X(max_pd) X(max_qp_rd_atom) X(max_res_rd_atom) X(max_qp_init_rd_atom) X(atomic_cap) \
	X(max_mw) X(max_mcast_grp) X(max_mcast_qp_attach) X(max_total_mcast_qp_attach) X(max_ah) \
	X(max_srq) X(max_srq_wr) X(max_srq_sge) X(max_pkeys) X(local_ca_ack_delay) X(phys_port_cnt)
#define PORT_FIELDS(X) \
	X(state) X(max_mtu) X(active_mtu) X(gid_tbl_len) X(port_cap_flags) X(max_msg_sz) \
	X(bad_pkey_cntr) X(qkey_viol_cntr) X(pkey_tbl_len) X(lid) X(sm_lid) X(lmc) X(max_vl_num) \
	X(sm_sl) X(subnet_timeout) X(init_type_reply) X(active_width) X(active_speed) \
	X(phys_state) X(link_layer) X(flags) X(port_cap_flags2)
/* clang-format on */

#define TO_WIRE(field) wire->field = (typeof(wire->field))attr->field;
#define FROM_WIRE(field) attr->field = (typeof(attr->field))wire->field;

void device_attr_to_wire(const struct ibv_device_attr_ex *extended, Rbk__DeviceAttributes *wire)
{
	const struct ibv_device_attr *attr = &extended->orig_attr;

	rbk__device_attributes__init(wire);
	DEVICE_FIELDS(TO_WIRE)
	wire->fw_ver = (char *)attr->fw_ver;
	wire->node_guid = be64toh(attr->node_guid);
	wire->sys_image_guid = be64toh(attr->sys_image_guid);
	wire->device_cap_flags_ex = extended->device_cap_flags_ex;
}

struct ibv_device_attr_ex device_attr_from_wire(const Rbk__DeviceAttributes *wire)
{
	struct ibv_device_attr_ex extended = { .device_cap_flags_ex = wire->device_cap_flags_ex,
					       .phys_port_cnt_ex = wire->phys_port_cnt };
	struct ibv_device_attr *attr = &extended.orig_attr;

	DEVICE_FIELDS(FROM_WIRE)
	copy_string(attr->fw_ver, sizeof(attr->fw_ver), wire->fw_ver);
	attr->node_guid = htobe64(wire->node_guid);
	attr->sys_image_guid = htobe64(wire->sys_image_guid);
	return extended;
}

void port_attr_to_wire(const struct ibv_port_attr *attr, Rbk__PortAttributes *wire)
{
	rbk__port_attributes__init(wire);
	PORT_FIELDS(TO_WIRE)
}

struct ibv_port_attr port_attr_from_wire(const Rbk__PortAttributes *wire)
{
	struct ibv_port_attr port = { 0 };
	struct ibv_port_attr *attr = &port;

	PORT_FIELDS(FROM_WIRE)
	return port;
}
