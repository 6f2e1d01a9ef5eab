/* Which data path a session gets. Under `auto` a direct path must first pass its self-test. */
#pragma once

#include "daemon/device/backend.h"
#include "daemon/tenant/session.h"

/* Starts the device's self-test if `datapath` needs one, and one is due. */
void datapath_prepare(struct device *device, enum rbk_datapath datapath);
/* STEP_REPEAT while a test runs whose result the call's domain needs, else 0. */
int datapath_await(struct call *call, struct device *device);
/* The port or the configuration has changed, so a test that did not pass is due again. */
void datapath_reconsider(struct device *device);
/* Has `auto` give the relay from now on. */
void datapath_distrust(struct device *device, const char *what, const struct error *cause);

/* What the domain gets now. */
int datapath_of_domain(struct domain *domain, const struct device *device,
		       const struct backend **backend, struct error *error);
/* What the call's session gets. It may return STEP_REPEAT. */
int datapath_choose(struct call *call, struct device *device, const struct backend **backend);
/* For `struct session`, from the back ends that a hello names. */
uint64_t datapath_drivers(const Rbk__Hello *hello);
