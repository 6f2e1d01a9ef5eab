/* What docs/errors.md says that each call can return. */
#pragma once

#include <stdbool.h>

/* Comes before the tests, which may lack the rights or the fds to read the page. */
void error_page_load(void);
/* Takes the names of a call and of a code. */
bool error_page_lists(const char *call, const char *code);
