/* The options that connections with and without rdma_cm have in common. */
#pragma once

#include "lib/core/api.h"

int connect_read_options(struct rbk_connect_opts *opts, const struct rbk_connect_opts *given,
			 struct error *error);
Rbk__Tuning connect_tuning(const struct rbk_connect_opts *opts);
