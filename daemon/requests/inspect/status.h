/* The daemon's devices and totals. */
#pragma once

/* Starts the count of uptime. */
void status_start(void);
