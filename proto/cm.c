#include "proto/cm.h"

#include <netinet/in.h>
#include <string.h>

#define SMALL_FIELDS(X)                                                                            \
	X(initiator_depth) X(responder_depth) X(retry_count) X(rnr_retry) X(flow_control) X(srq)

const char *cm_state_name(uint32_t state)
{
	static const char *const names[] = {
		[RBK_CM_NEW] = "new",
		[RBK_CM_BOUND] = "bound",
		[RBK_CM_RESOLVING] = "resolving",
		[RBK_CM_RESOLVED] = "resolved",
		[RBK_CM_ROUTING] = "routing",
		[RBK_CM_ROUTED] = "routed",
		[RBK_CM_CONNECTING] = "connecting",
		[RBK_CM_RESPONDED] = "responded",
		[RBK_CM_REQUESTED] = "requested",
		[RBK_CM_ACCEPTING] = "accepting",
		[RBK_CM_ESTABLISHED] = "established",
		[RBK_CM_ENDED] = "ended",
	};

	return state < ARRAY_SIZE(names) ? names[state] : "unknown";
}

bool socket_address_to_wire(const struct sockaddr *address, Rbk__Address *wire)
{
	const struct sockaddr_in *ipv4 = (const void *)address;
	const struct sockaddr_in6 *ipv6 = (const void *)address;

	rbk__address__init(wire);
	if (address->sa_family == AF_INET) {
		wire->ip =
			(ProtobufCBinaryData){ sizeof(ipv4->sin_addr), (uint8_t *)&ipv4->sin_addr };
		wire->port = ntohs(ipv4->sin_port);
	} else if (address->sa_family == AF_INET6) {
		wire->ip = (ProtobufCBinaryData){ sizeof(ipv6->sin6_addr),
						  (uint8_t *)&ipv6->sin6_addr };
		wire->port = ntohs(ipv6->sin6_port);
		wire->scope = ipv6->sin6_scope_id;
	}
	return wire->ip.len;
}

void socket_address_from_wire(struct sockaddr_storage *address, const Rbk__Address *wire)
{
	struct sockaddr_in *ipv4 = (void *)address;
	struct sockaddr_in6 *ipv6 = (void *)address;

	memset(address, 0, sizeof(*address));
	if (wire && wire->ip.len == sizeof(ipv4->sin_addr)) {
		ipv4->sin_family = AF_INET;
		ipv4->sin_port = htons((uint16_t)wire->port);
		memcpy(&ipv4->sin_addr, wire->ip.data, wire->ip.len);
	} else if (wire && wire->ip.len == sizeof(ipv6->sin6_addr)) {
		ipv6->sin6_family = AF_INET6;
		ipv6->sin6_port = htons((uint16_t)wire->port);
		ipv6->sin6_scope_id = wire->scope;
		memcpy(&ipv6->sin6_addr, wire->ip.data, wire->ip.len);
	}
}

Rbk__CmParam *cm_param_to_wire(const struct rbk_cm_param *param, Rbk__CmParam *wire)
{
	rbk__cm_param__init(wire);
	wire->qpn = param->qpn;
	wire->qkey = param->qkey;
#define X(field) wire->field = param->field;
	SMALL_FIELDS(X)
#undef X
	return wire;
}

struct rbk_cm_param cm_param_from_wire(const Rbk__CmParam *wire)
{
	struct rbk_cm_param param = { 0 };

	if (!wire)
		return param;
	param.qpn = wire->qpn;
	param.qkey = wire->qkey;
#define X(field) param.field = (uint8_t)MIN(wire->field, UINT8_MAX);
	SMALL_FIELDS(X)
#undef X
	return param;
}

int private_data_check(const ProtobufCBinaryData *data, size_t limit, const char *message,
		       struct error *error)
{
	if (data->len <= limit)
		return 0;
	return error_limit(error, RBK_E_PRIVATE_DATA, "private_data", data->len, limit,
			   "the private data is %zu bytes, and the limit in %s is %zu", data->len,
			   message, limit);
}
