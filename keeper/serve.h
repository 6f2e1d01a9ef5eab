/* The keeper's connection to the daemon. It has one at a time, and reads each to its end. */
#pragma once

#include <poll.h>
#include <stdbool.h>

bool serve_has_daemon(void);
/* Whether that daemon has yet to be sent what the keeper holds. */
bool serve_is_fetching(void);
/* What to wait for before serve(). */
struct pollfd serve_watch(int listener);
/* Does all that can be done without waiting. */
void serve(int listener);
/* Takes in what the daemon has sent so far, and lets it send no more. */
void serve_finish(int listener);
/* Queues every item on the listening socket in `dir`, for the keeper that is given it next. */
int serve_hand_over(const char *dir);
