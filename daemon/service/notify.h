/* Telling systemd how the daemon is. Without it, these do nothing. */
#pragma once

/* Also starts the watchdog's heartbeat, which comes from the loop and so stops if that does. */
void notify_ready(void);
void notify_status(void);
void notify_reloading(void);
void notify_stopping(void);
