/* How the files of commands send one. */
#pragma once

#include <rdma/ib_user_verbs.h>

#include "daemon/device/direct/generations.h"
#include "proto/uverbs.h"

#define command(context, name, ...)                                                                \
	uverbs_invoke((context)->fd, (context)->backend->driver_id,                                \
		      &(struct uverbs_call){ .command = IB_USER_VERBS_CMD_##name, __VA_ARGS__ })

#define is_stale(context, object)                                                                  \
	generation_is_past(context, (object)->handle, (object)->generation)

#define WITH_DRIVER(part)                                                                          \
	.driver_in = (part)->driver_in, .driver_in_size = (part)->driver_in_size,                  \
	.driver_out = (part)->driver_out, .driver_out_size = (part)->driver_out_size

/* Waits a little for an object that is busy. One that is gone counts as destroyed. */
int direct_destroy(struct dev_context *context, const struct uverbs_call *call);

#define destroy(context, object, name, ...)                                                        \
	(is_stale(context, object)                                                                 \
		 ? 0                                                                               \
		 : direct_destroy(context,                                                         \
				  &(struct uverbs_call){ .command = IB_USER_VERBS_CMD_##name,      \
							 __VA_ARGS__ }))
