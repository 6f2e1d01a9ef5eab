/* Takes the two sides' samples in turn, so that a change in the machine's speed hits both. */
#include <math.h>

#include "tests/bench/bench.h"

#define QUICK_BATCHES 5
#define FULL_BATCHES 9
#define FULL_ROUNDS_FACTOR 5
#define ROUNDS_PER_WARM_UP 5

static int compare(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

/* Sorts the values. */
static double median(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), compare);
	return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static double take_sample(const struct side *side, void *state, const struct row *row)
{
	double value = side->sample(state, row);

	/* Only a cost that is held under a limit can be nothing. */
	if (!isfinite(value) || value < 0 || (value == 0 && row->direction != UNDER))
		fail("%s gave a sample of %g %s", side->name, value, row->unit);
	return value;
}

/* Both sides are made afresh, since where their memory and queues happen to lie matters. */
static void run_batch(const struct row *row, size_t batch, size_t rounds, double *samples[2])
{
	const struct side *sides[2] = { row->ours, row->baseline };
	size_t warm_up = 1 + rounds / ROUNDS_PER_WARM_UP;
	void *states[2];

	for (size_t turn = 0; turn < 2; turn++) {
		size_t side = (batch + turn) % 2;

		states[side] = sides[side]->open(row);
	}
	for (size_t round = 0; round < warm_up + rounds; round++) {
		/* Drawn by lot: a fixed order could fall in step with a timer or a scheduler. */
		size_t first = (size_t)random() % 2;

		for (size_t turn = 0; turn < 2; turn++) {
			size_t side = (first + turn) % 2;
			double value = take_sample(sides[side], states[side], row);

			if (round >= warm_up)
				samples[side][round - warm_up] = value;
		}
	}
	for (size_t side = 0; side < 2; side++)
		if (sides[side]->close)
			sides[side]->close(states[side]);
}

void measure(const struct row *row, bool quick, struct result *result)
{
	size_t batches = quick ? QUICK_BATCHES : FULL_BATCHES;
	size_t rounds = quick ? row->rounds : row->rounds * FULL_ROUNDS_FACTOR;
	size_t count = batches * rounds;
	CLEANUP(free_pointer) double *ours = allocate(count * sizeof(*ours));
	CLEANUP(free_pointer) double *baseline = allocate(count * sizeof(*baseline));

	*result = (struct result){ .lowest = INFINITY, .samples = count };
	for (size_t batch = 0; batch < batches; batch++) {
		double *samples[2] = { ours + batch * rounds, baseline + batch * rounds };

		run_batch(row, batch, rounds, samples);

		double ratio = median(samples[0], rounds) / median(samples[1], rounds);
		result->lowest = MIN(result->lowest, ratio);
		result->highest = MAX(result->highest, ratio);
	}
	result->ours = median(ours, count);
	result->baseline = median(baseline, count);
	result->ratio = result->ours / result->baseline;
}
