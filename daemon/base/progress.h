/* What the loop and a worker share about one long piece of work. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

struct progress {
	atomic_bool cancelled;
	_Atomic uint64_t bytes_done;
};
