/* The instructions that a post and the poll for its completion take on mlx5, by callgrind. */
#pragma once

#include "tests/bench/bench.h"

/* What the program bench-mlx5 is asked to count. It answers for the post, and then for the poll. */
enum interface {
	BROKERED,
	STOCK_CLASSIC,	/* ibv_post_send() and ibv_poll_cq() */
	STOCK_EXTENDED, /* ibv_wr_*() and ibv_start_poll() */
	INTERFACES,
};

/* A row's load: writes of 8 bytes, of which the last is signalled. */
struct counted_writes {
	unsigned chain;
	bool is_inline;
};

extern const struct side brokered_instructions;
extern const struct side libmlx5_instructions;
