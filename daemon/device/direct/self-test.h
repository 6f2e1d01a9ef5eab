/* Trying a device's direct path, with the back end and the driver that clients would get. */
#pragma once

#include "daemon/device/device.h"

/*
 * Makes a write, a read and a send on a QP that is connected to itself, waits for each by a CQ
 * event, and checks the bytes. It is for a worker, and leaves nothing behind. `error->retry` tells
 * a test that could not be made from one that failed.
 */
int self_test_run(struct device *device, struct error *error);
