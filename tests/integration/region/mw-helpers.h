/* Where the device's own memory windows differ between back ends. */
#pragma once

#include "tests/support/support.h"

/* True on the relay over rxe, once it has asserted the refusal there. */
static inline bool type_2_is_refused(struct rbk_session *session, struct ibv_pd *pd)
{
	if (test_datapath() != RBK_DATAPATH_RELAY ||
	    strncmp(device_info(session).name, "rxe", 3) != 0)
		return false;
	assert_null(ibv_alloc_mw(pd, IBV_MW_TYPE_2));
	assert_int_equal(errno, EOPNOTSUPP);
	assert_int_equal(rbk_last_error()->code, RBK_E_UNSUPPORTED);
	assert_contains(rbk_last_error()->message, "crashes", "type 1", "rbk_window_create");
	return true;
}
