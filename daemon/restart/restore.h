/* Taking over from the daemon that ran before. It all happens before any request is read. */
#pragma once

#include "daemon/device/device.h"

/* What restoring needs of the service. */
struct restore_hooks {
	int (*find_device)(const char *name, struct device **device, struct error *error);
	void (*allow_time)(uint64_t bytes); /* to pin that many */
};

/* Starts the record, after restoring all that was inherited. What cannot be restored is ended. */
void restore_all(const struct restore_hooks *given);
