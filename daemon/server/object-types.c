#include "daemon/server/object-types.h"

#include "daemon/queue/listener.h"
#include "daemon/queue/qp.h"

const struct object_type *const object_types[] = {
	&cq_type,
	&qp_type,
	&listener_type,

	NULL,
};
