#include "tests/bench/local/cores.h"

#include <sched.h>

unsigned core_number(unsigned which)
{
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
		fail("cannot ask which cores may be used: %m");
	for (unsigned core = 0; core < CPU_SETSIZE; core++)
		if (CPU_ISSET(core, &allowed) && which-- == 0)
			return core;
	fail("this row needs two cores");
}

static void keep_to(unsigned first, unsigned second)
{
	cpu_set_t wanted;

	CPU_ZERO(&wanted);
	CPU_SET(first, &wanted);
	CPU_SET(second, &wanted);
	if (sched_setaffinity(0, sizeof(wanted), &wanted) < 0)
		fail("cannot choose the cores: %m");
}

void keep_to_two_cores(void)
{
	keep_to(core_number(0), core_number(1));
}

void keep_to_core(unsigned which)
{
	keep_to(core_number(which), core_number(which));
}

struct child spinner_start(bool is_wanted)
{
	struct child spinner = is_wanted ? child_fork() : (struct child){ .pid = -1 };

	if (spinner.pid == 0)
		for (;;)
			continue;
	return spinner;
}

void spinner_stop(struct child *spinner)
{
	if (spinner->pid > 0)
		child_kill(*spinner);
}
