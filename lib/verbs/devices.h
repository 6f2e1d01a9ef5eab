/* The devices that the daemon offers, as verbs lists them. Each lasts as long as the process. */
#pragma once

#include <stdbool.h>

#include "rdmabroker.h"

/* Every device's `dev_name`. No such node exists; see interpose.c. */
#define DEVICE_NODE_NAME PACKAGE

/* These give NULL and set errno on failure. The first asks the daemon if the name is new. */
struct ibv_device *devices_find(struct rbk_session *session, const char *name);
const char *devices_broker_name(const struct ibv_device *device);

/* Whether this process has found `local`, and no other device. */
bool devices_are_local(void);
