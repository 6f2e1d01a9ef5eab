/* What this run tests, as the RBK_TEST_ variables say. */
#pragma once

#include <stdbool.h>

#include "rdmabroker.h"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED true
#elif defined(__has_feature)
#define SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define SANITIZED false
#endif

/* Users with no account, for tests marked NEEDS_GUEST. Their domains are "61001" and "61002". */
#define OTHER_UID 61001
#define THIRD_UID 61002

const char *test_device(void);
/* The argument of --datapath. */
const char *test_datapath_option(void);
/* The path that clients must then get. */
enum rbk_datapath test_datapath(void);
/* A file of the source tree. */
const char *source_path(const char *name);
