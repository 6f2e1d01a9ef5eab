/* The checks that read /sys and /dev, and so need no daemon. */
#pragma once

#include "client/commands/doctor/findings.h"

/* `served` says that a daemon has a device open. */
void check_modules(struct findings *findings, bool served);
/* `device` is NULL for all. */
void check_device_nodes(struct findings *findings, const char *device);
void check_kernel_devices(struct findings *findings, const char *device);
void check_huge_pages(struct findings *findings);

/* These judge what either the kernel or the daemon says of a device. */
/* A port that is not active is `spare` if another is. */
void judge_port(struct findings *findings, const char *device, const char *state, bool spare);
void judge_gids(struct findings *findings, const char *device, size_t count);
