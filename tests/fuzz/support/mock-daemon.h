/* A daemon that answers as a script says. It does its work whenever the library would wait. */
#pragma once

#include "tests/fuzz/steps.pb-c.h"
#include "tests/fuzz/support/script.h"

#define MOCK_TIMEOUT_MS 200

/* Adds a step to what it is to do. The item must last until the input ends. */
void mock_plan(const struct item *item);
void mock_reset(void);
