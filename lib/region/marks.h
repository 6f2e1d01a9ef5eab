/* The process's ranges that bear the marks of proto/marks.h. */
#pragma once

#include "lib/core/session.h"

struct marks;

/* Marks the pages of a range. On failure it gives NULL. */
struct marks *marks_put(const struct rbk_session *session, const void *address, uint64_t length,
			struct error *error);
/* Takes them off the pages that no other range has. NULL is allowed. */
void marks_remove(struct marks *marks);
