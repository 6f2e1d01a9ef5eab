/* Undoes the ways in which editors save text. */
#pragma once

#include "daemon/config/errors.h"

#define CONFIG_SIZE_MAX MIB

/* The source's text in UTF-8, with plain line ends, spaces and quotes. NULL after an error. */
char *config_file_read(struct config_errors *errors);
