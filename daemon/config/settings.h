/* The KEY=VALUE words of `domain create`, read as the lines of a [domain] section. */
#pragma once

#include "daemon/config/sections.h"

#define SETTINGS_SIZE_MAX 4096

/* Whether a domain may have this name. It can block. */
int settings_check_name(const char *name, struct error *error);
/* Fills `section`, which is zeros but for `has_member_ids`. Without that, it can block. */
int settings_read(struct section *section, const char *name, char *const *words, size_t count,
		  struct error *error);
