#include "daemon/server/object-types.h"

#include "daemon/queue/cq.h"

const struct object_type *const object_types[] = {
	&cq_type,

	NULL,
};
