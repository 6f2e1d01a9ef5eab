/* The local device's address handles and multicast groups. */
#pragma once

#include "daemon/device/local/local.h"

/* Whether it leads to this device: by a loopback GID, or by a LID with no route header. */
bool local_reaches(const struct ibv_ah_attr *address);
bool local_is_multicast(const struct ibv_ah_attr *address);
/* Whether its GID is an IPv4 address. */
bool local_is_ipv4(const struct ibv_ah_attr *address);

/* The group's lowest QP number above `after`, or 0. It needs the engine's lock. */
uint32_t local_next_member(struct local_device *device, const union ibv_gid *gid, uint32_t after);

/* As struct backend describes them. */
int local_create_ah(struct dev_client *client, struct dev_ah *dev);
int local_attach_mcast(struct dev_client *client, struct dev_qp *dev, const union ibv_gid *gid,
		       uint16_t lid);
int local_detach_mcast(struct dev_client *client, struct dev_qp *dev, const union ibv_gid *gid,
		       uint16_t lid);
