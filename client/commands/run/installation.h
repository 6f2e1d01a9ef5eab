/* Finds the other parts of the installation that this program belongs to, wherever it now lies. */
#pragma once

#include <limits.h>

/* `folder` is where configure would put the file. Returns an exit status. */
int installation_find(const char *folder, const char *name, char path[PATH_MAX]);
