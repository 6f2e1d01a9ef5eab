/* A transfer between two QPs of one device, made as any client would. */
#pragma once

#include "client/cli/command.h"
#include "client/commands/doctor/findings.h"

void check_loopback(struct findings *findings, const struct invocation *call, const char *device);
