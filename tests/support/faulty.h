/* A daemon whose device does what Soft-RoCE never would. */
#pragma once

#include "tests/support/daemon.h"

/* Starts one, and points the test at it. tests/faults/faults.c lists the faults. */
struct daemon *use_faulty_daemon(const char *faults);
/* A folder for the PATH, in which it goes by the name of the real one. Once in a test. */
const char *faulty_daemon_folder(void);
