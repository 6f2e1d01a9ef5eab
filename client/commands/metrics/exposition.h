/* The text format of Prometheus. Names are given without "rdmabroker_". */
#pragma once

#include <stdint.h>
#include <stdio.h>

/* Pairs of a name and a value. A pair whose value is NULL is left out. */
#define LABELS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* A metric's samples must follow its declaration, with none of another between them. */
void metric_declare(FILE *out, const char *name, const char *type, const char *help);
/* `labels` may be NULL. UINT64_MAX is infinity. */
void metric_sample(FILE *out, const char *name, const char *const *labels, uint64_t number);
/* Both, for a metric with one sample and no labels. */
void metric_single(FILE *out, const char *name, const char *type, const char *help,
		   uint64_t number);
