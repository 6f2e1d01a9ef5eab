/* The slots of struct verbs_context, through which the newer inline functions of verbs.h go. */
#pragma once

#include <infiniband/verbs.h>

/* For a slot that is NULL, verbs.h itself gives EOPNOTSUPP. */
extern const struct verbs_context extended_slots;
