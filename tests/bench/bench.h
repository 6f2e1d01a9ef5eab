/* A benchmark is a table of rows, each of which sets our figure against a baseline's. */
#pragma once

#include <stdbool.h>

#include "proto/util.h"

enum place {
	GUEST, /* needs a verbs device */
	HOST,
	MODEL, /* needs the guest that has the mlx5 model */
};

enum direction {
	AT_MOST,
	AT_LEAST,
	UNDER,
	NO_TARGET,
};

enum pace {
	BRISK,
	SLOW,	   /* fewer batches and samples */
	SLOW_ONCE, /* and the sides are made and warmed up once for all batches */
};

struct row;

/*
 * One of the two things that a row compares. Only sample() is measured; close may be NULL. A
 * baseline with no open shares our side's state, and takes each sample straight after ours.
 */
struct side {
	const char *name;
	void *(*open)(const struct row *row);
	double (*sample)(void *state, const struct row *row);
	void (*close)(void *state);
};

struct row {
	const char *name;
	enum place where;
	enum direction direction;
	double target; /* for ours divided by the baseline */
	const char *unit;
	const struct side *ours;
	const struct side *baseline;
	unsigned rounds;      /* pairs of samples in a batch of the quick form */
	const char *datapath; /* default: auto */
	const void *load;     /* what the two sides are to do */
	const char *device;   /* default: the one given by --device */
	enum pace pace;
	bool long_set_up; /* the quick form runs it only if it is named */
};

struct result {
	double ours; /* medians */
	double baseline;
	double ratio;
	double lowest; /* of the batches' ratios */
	double highest;
	size_t samples; /* of each side */
};

extern const struct row rows[];
extern const size_t row_count;

void measure(const struct row *row, bool quick, struct result *result);

/* Ends the process. Each row has one of its own, so the other rows still run. */
_Noreturn void fail(const char *format, ...) PRINTF_LIKE(1, 2);
/* Zeroed, and never NULL. */
void *allocate(size_t size);

static inline double microseconds_since(uint64_t start_ns)
{
	return (double)(monotonic_ns() - start_ns) / 1e3;
}
