#include "daemon/server/object-types.h"

#include "daemon/queue/ah.h"
#include "daemon/queue/channel.h"
#include "daemon/queue/listener.h"
#include "daemon/queue/membership.h"
#include "daemon/queue/qp.h"
#include "daemon/queue/session-cm.h"
#include "daemon/region/lent-process.h"
#include "daemon/region/mw.h"
#include "daemon/region/own-mr.h"
#include "daemon/region/window.h"

/* clang-format off */
const struct object_type *const object_types[] = {
	&ah_type,
	&channel_type,
	&cq_type,
	&hold_type,
	&lent_process_type,
	&listener_type,
	&membership_type,
	&mw_type,
	&own_mr_type,
	&qp_type,
	&session_cm_type,
	&session_pd_type,
	&srq_type,
	&window_type,
	NULL,
};
/* clang-format on */
