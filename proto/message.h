/* Messages as expressions: REQUEST(DESTROY_QP, destroy_qp, TARGET(id)). They last for the block. */
#pragma once

#include "proto/rdmabroker.pb-c.h"

#define REQUEST(NAME, member, value)                                                               \
	(&(Rbk__Request){ .base = PROTOBUF_C_MESSAGE_INIT(&rbk__request__descriptor),              \
			  .body_case = RBK__REQUEST__BODY_##NAME,                                  \
			  .member = (value) })
/* MESSAGE(CreateCq, create_cq, .entries = 4). Strings that are not given count as empty. */
#define MESSAGE(Type, type, ...)                                                                   \
	(&(Rbk__##Type){ .base = PROTOBUF_C_MESSAGE_INIT(&rbk__##type##__descriptor), __VA_ARGS__ })
#define EMPTY MESSAGE(Empty, empty)
#define TARGET(object) MESSAGE(Target, target, .id = (object))
