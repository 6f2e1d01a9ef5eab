#include "daemon/server/object-types.h"

#include "daemon/queue/listener.h"
#include "daemon/queue/qp.h"
#include "daemon/region/mw.h"
#include "daemon/region/window.h"

const struct object_type *const object_types[] = {
	&cq_type,   &qp_type,	  &listener_type, &session_pd_type,
	&hold_type, &window_type, &mw_type,	  NULL,
};
