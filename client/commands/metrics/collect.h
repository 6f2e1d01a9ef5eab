/* Asks the daemon for its counts, and writes them as metrics. */
#pragma once

#include <stdio.h>

#include "client/query/session.h"

/* Returns an exit status, and has written nothing if it fails. */
int metrics_collect(FILE *out, struct control *control);
/* All that there is to say when that is not possible. */
void metrics_write_down(FILE *out);
