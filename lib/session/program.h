/* Telling the daemon which program this is, so that its next run gets the same keys. */
#pragma once

#include <stdint.h>

/* As Hello.program describes it. */
uint64_t program_identity(void);
