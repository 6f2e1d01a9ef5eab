/* Takes the two sides' samples in turn, so that a change in the machine's speed hits both. */
#include <math.h>

#include "tests/bench/bench.h"

#define ROUNDS_PER_WARM_UP 5

struct plan {
	size_t batches;
	size_t rounds;
};

static struct plan plan_for(const struct row *row, bool quick)
{
	size_t rounds = row->rounds;

	if (row->pace == BRISK)
		return quick ? (struct plan){ 5, rounds } : (struct plan){ 9, 5 * rounds };
	return quick ? (struct plan){ 3, rounds } : (struct plan){ 5, 3 * rounds };
}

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

static void take_pair(const struct row *row, void *states[2], double *ours, double *baseline)
{
	/* Drawn by lot: a fixed order could fall in step with a timer or a scheduler. */
	bool baseline_first = row->baseline->open && random() % 2;

	if (baseline_first)
		*baseline = take_sample(row->baseline, states[1], row);
	*ours = take_sample(row->ours, states[0], row);
	if (!baseline_first)
		*baseline = take_sample(row->baseline, states[1], row);
}

static void open_sides(const struct row *row, bool baseline_first, void *states[2])
{
	double unused;

	if (row->baseline->open && baseline_first)
		states[1] = row->baseline->open(row);
	states[0] = row->ours->open(row);
	if (!row->baseline->open)
		states[1] = states[0];
	else if (!baseline_first)
		states[1] = row->baseline->open(row);
	take_pair(row, states, &unused, &unused);
}

static void close_sides(const struct row *row, void *states[2])
{
	if (row->ours->close)
		row->ours->close(states[0]);
	if (row->baseline->close)
		row->baseline->close(states[1]);
}

static double run_batch(const struct row *row, void *states[2], size_t rounds, double *ours,
			double *baseline)
{
	for (size_t i = 0; i < rounds / ROUNDS_PER_WARM_UP; i++)
		take_pair(row, states, ours, baseline);
	for (size_t i = 0; i < rounds; i++)
		take_pair(row, states, &ours[i], &baseline[i]);
	return median(ours, rounds) / median(baseline, rounds);
}

void measure(const struct row *row, bool quick, struct result *result)
{
	struct plan plan = plan_for(row, quick);
	size_t count = plan.batches * plan.rounds;
	CLEANUP(free_pointer) double *ours = allocate(count * sizeof(*ours));
	CLEANUP(free_pointer) double *baseline = allocate(count * sizeof(*baseline));
	/* Where the sides' memory and queues happen to lie matters. */
	bool afresh = row->pace != SLOW_ONCE;
	void *states[2] = { 0 };

	*result = (struct result){ .lowest = INFINITY, .samples = count };
	for (size_t batch = 0; batch < plan.batches; batch++) {
		size_t first = batch * plan.rounds;

		if (afresh || batch == 0)
			open_sides(row, batch % 2, states);

		double ratio = run_batch(row, states, plan.rounds, ours + first, baseline + first);
		result->lowest = MIN(result->lowest, ratio);
		result->highest = MAX(result->highest, ratio);
		if (afresh || batch + 1 == plan.batches)
			close_sides(row, states);
	}
	result->ours = median(ours, count);
	result->baseline = median(baseline, count);
	result->ratio = result->ours / result->baseline;
}
