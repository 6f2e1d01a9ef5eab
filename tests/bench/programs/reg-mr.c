/* A plain verbs program. For each size and count that it is sent, it times that many ibv_reg_mr().
 */
#include <sys/mman.h>

#include "tests/bench/loads/traffic.h"
#include "tests/bench/process.h"
#include "tests/bench/stock.h"

static double microseconds_each(const struct stock *stock, size_t size, size_t count)
{
	CLEANUP(free_pointer) struct ibv_mr **mrs = allocate(count * sizeof(struct ibv_mr *));
	char *memory = mmap(NULL, count * size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	made(memory == MAP_FAILED ? NULL : memory, "a buffer");

	uint64_t start = monotonic_ns();
	for (size_t i = 0; i < count; i++)
		mrs[i] = made(ibv_reg_mr(stock->pd, memory + i * size, size, TRAFFIC_ACCESS),
			      "a memory region");
	double each = microseconds_since(start) / (double)count;

	for (size_t i = 0; i < count; i++)
		done(ibv_dereg_mr(mrs[i]), "deregister a buffer");
	munmap(memory, count * size);
	return each;
}

int main(int argc, char **argv)
{
	const struct child bench = { .socket = STDIN_FILENO };
	struct stock stock = { 0 };

	if (argc != 2)
		fail("give the name of a device");
	stock_open(&stock, argv[1]);
	child_send(bench, 0);
	for (;;) {
		size_t size = (size_t)child_receive(bench, "the benchmark");
		size_t count = (size_t)child_receive(bench, "the benchmark");

		child_send(bench, microseconds_each(&stock, size, count));
	}
}
