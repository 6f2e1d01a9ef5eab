/* What both sides know of connections by address. */
#pragma once

#include <sys/socket.h>

#include "proto/error.h"

/* "established", or "unknown". */
const char *cm_state_name(uint32_t state);

/* `wire` points into `address`. False unless that is of AF_INET or AF_INET6. */
bool socket_address_to_wire(const struct sockaddr *address, Rbk__Address *wire);
/* One that is missing or malformed gives AF_UNSPEC. */
void socket_address_from_wire(struct sockaddr_storage *address, const Rbk__Address *wire);

/* Gives `wire`. */
Rbk__CmParam *cm_param_to_wire(const struct rbk_cm_param *param, Rbk__CmParam *wire);
/* `wire` may be NULL. A value that does not fit becomes the largest that does. */
struct rbk_cm_param cm_param_from_wire(const Rbk__CmParam *wire);

/* `message` is like "an accept". */
int private_data_check(const ProtobufCBinaryData *data, size_t limit, const char *message,
		       struct error *error);
