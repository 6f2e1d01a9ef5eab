/* Memory as a program gets it without a daemon. */
#include <math.h>
#include <sys/mman.h>

#include "tests/bench/loads/regions.h"
#include "tests/bench/loads/traffic.h"
#include "tests/bench/process.h"
#include "tests/bench/stock.h"

#define TUNING_TRIALS 6

struct registrar {
	struct stock stock;
	int map_flags;
};

static void *open_registrar(const struct row *row)
{
	struct registrar *registrar = allocate(sizeof(*registrar));

	stock_open(&registrar->stock, row->device);
	return registrar;
}

static void close_registrar(void *state)
{
	struct registrar *registrar = state;

	stock_close(&registrar->stock);
	free(registrar);
}

static double time_cycles(void *state, const struct row *row)
{
	const struct regions *load = row->load;
	const struct stock *stock = &((struct registrar *)state)->stock;
	struct ibv_mr *buffer = stock_buffer(stock, load->size, MAP_POPULATE);
	uint64_t start = monotonic_ns();

	for (unsigned i = 0; i < load->count; i++) {
		struct ibv_mr *mr = ibv_reg_mr(stock->pd, buffer->addr, load->size, TRAFFIC_ACCESS);

		done(ibv_dereg_mr(made(mr, "a memory region")), "deregister a buffer");
	}
	double each = microseconds_since(start) / load->count;

	stock_free_buffer(buffer);
	return each;
}

const struct side stock_cycles = { "ibv_reg_mr and ibv_dereg_mr", open_registrar, time_cycles,
				   close_registrar };

static double time_burst(void *state, const struct row *row)
{
	const struct regions *load = row->load;
	const struct registrar *registrar = state;
	struct ibv_mr *mrs[BURST_MAX];
	unsigned count = load->count;
	uint64_t start = monotonic_ns();

	for (unsigned i = 0; i < count; i++)
		mrs[i] = stock_buffer(&registrar->stock, load->size, registrar->map_flags);
	for (unsigned i = 0; load->touch && i < count; i++)
		touch_pages(mrs[i]->addr, load->size);
	double each = microseconds_since(start) / 1e3 / count;

	for (unsigned i = 0; i < count; i++)
		stock_free_buffer(mrs[i]);
	return each;
}

/* Either mmap or the registration can fault the pages in. The baseline takes the faster way. */
static void *open_tuned(const struct row *row)
{
	struct registrar *registrar = open_registrar(row);
	double best = INFINITY;
	int best_flags = 0;

	for (int trial = 0; trial < TUNING_TRIALS; trial++) {
		registrar->map_flags = trial % 2 ? MAP_POPULATE : 0;

		double each = time_burst(registrar, row);
		if (each < best) {
			best = each;
			best_flags = registrar->map_flags;
		}
	}
	registrar->map_flags = best_flags;
	return registrar;
}

const struct side stock_burst = { "mmap and ibv_reg_mr", open_tuned, time_burst, close_registrar };

static double time_memfd(void *state, const struct row *row)
{
	const struct regions *load = row->load;
	const struct stock *stock = &((struct registrar *)state)->stock;
	uint64_t start = monotonic_ns();
	CLEANUP(close_fd) int fd = memfd_create("baseline", MFD_CLOEXEC);

	if (fd < 0 || ftruncate(fd, (off_t)load->size) < 0)
		fail("cannot make a memfd: %m");

	void *memory =
		mmap(NULL, load->size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);
	made(memory == MAP_FAILED ? NULL : memory, "a mapping");

	struct ibv_mr *mr = ibv_reg_mr(stock->pd, memory, load->size, TRAFFIC_ACCESS);
	double milliseconds = microseconds_since(start) / 1e3;

	stock_free_buffer(made(mr, "a memory region"));
	return milliseconds;
}

const struct side stock_large = { "one thread populating and registering a memfd", open_registrar,
				  time_memfd, close_registrar };

/* UCX hooks mmap and malloc in any process that loads it, so it gets a program to itself. */
static void *start_ucx(const struct row *row)
{
	const struct regions *load = row->load;
	struct child *child = allocate(sizeof(*child));
	char size[32];

	snprintf(size, sizeof(size), "%zu", load->size);
	*child = child_run((const char *[]){ "bench-ucx", row->device, size, NULL });
	child_receive(*child, "bench-ucx, which is built only if configure finds UCX,");
	return child;
}

static double time_ucx(void *state, const struct row *row)
{
	const struct regions *load = row->load;
	const struct child *child = state;

	child_send(*child, load->count);
	return child_receive(*child, "bench-ucx");
}

static void stop_ucx(void *child)
{
	child_kill(*(struct child *)child);
	free(child);
}

const struct side ucx_cycles = { "UCX's cached ucp_mem_map and unmap", start_ucx, time_ucx,
				 stop_ucx };
