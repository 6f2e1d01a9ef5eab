/* Passing a device's changes on to its clients, and letting go of one that has been removed. */
#pragma once

#include "daemon/tenant/session.h"

/* `on_fatal` is called when the device says that it has failed, or is going. */
int device_watch(struct device *device, void (*on_fatal)(void));
/* Tells of changes to links and IP addresses, of which not every driver sends an event. */
void devices_review(void);
/* Sessions that use it go on knowing it by its old name. */
void device_rename(struct device *device, const char *name);
/* Ends the sessions that use it. Kept regions stay, and are registered again when next opened. */
void device_withdraw(struct device *device);
