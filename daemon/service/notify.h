/* Telling systemd how the daemon is. Without it, these do nothing. */
#pragma once

#include <stdint.h>

/* Also starts the watchdog's heartbeat, which comes from the loop and so stops if that does. */
void notify_ready(void);
/* While starting: asks for time enough to pin that many bytes. */
void notify_needs_time(uint64_t bytes);
void notify_status(void);
void notify_reloading(void);
void notify_stopping(void);
