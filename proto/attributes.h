/* A device's and a port's attributes, between the structures of verbs and the wire. */
#pragma once

#include <infiniband/verbs.h>

#include "proto/rdmabroker.pb-c.h"

/* `wire` points into `extended`. */
void device_attr_to_wire(const struct ibv_device_attr_ex *extended, Rbk__DeviceAttributes *wire);
struct ibv_device_attr_ex device_attr_from_wire(const Rbk__DeviceAttributes *wire);
void port_attr_to_wire(const struct ibv_port_attr *attr, Rbk__PortAttributes *wire);
struct ibv_port_attr port_attr_from_wire(const Rbk__PortAttributes *wire);
