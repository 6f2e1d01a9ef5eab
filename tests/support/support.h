/*
 * All that an integration test needs. What these helpers return lasts until the test ends, and is
 * then closed, stopped or freed for it. A helper that cannot do its job fails the test.
 */
#pragma once

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "rdmabroker.h"
#include "tests/runner/test.h"
#include "tests/support/check.h"
#include "tests/support/daemon.h"
#include "tests/support/defer.h"
#include "tests/support/device.h"
#include "tests/support/json.h"
#include "tests/support/keeper.h"
#include "tests/support/objects.h"
#include "tests/support/pair.h"
#include "tests/support/process.h"
#include "tests/support/procfs.h"
#include "tests/support/raw.h"
#include "tests/support/scratch.h"
#include "tests/support/settings.h"
