/* What all fuzz targets share. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/util.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Set by RBK_FUZZ_TRACE, with which a target prints what an input makes happen. */
extern bool fuzz_tracing;

/* Unless it is tracing, drops what the product prints. */
void fuzz_silence(void);

_Noreturn void fuzz_fail(const char *file, int line, const char *format, ...) PRINTF_LIKE(3, 4);

#define fail(...) fuzz_fail(__FILE__, __LINE__, __VA_ARGS__)
#define require(condition) ((condition) ? (void)0 : fail("%s does not hold", #condition))

/* What the process holds that LeakSanitizer does not see. */
struct holdings {
	unsigned int fds;
	uint64_t mapped_bytes;
};

struct holdings holdings_now(void);
void require_holdings(struct holdings before);

/* Makes the bytes the whole of a file, and returns its path, which is always the same. */
const char *file_with(const void *bytes, size_t size);
