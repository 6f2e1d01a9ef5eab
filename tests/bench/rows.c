#include "tests/bench/loads/connections.h"
#include "tests/bench/loads/first-byte.h"
#include "tests/bench/loads/idle.h"
#include "tests/bench/loads/instructions.h"
#include "tests/bench/loads/neighbour.h"
#include "tests/bench/loads/regions.h"
#include "tests/bench/loads/traffic.h"
#include "tests/bench/loads/yardsticks.h"
#include "tests/bench/local/two-cores.h"
#include "tests/bench/scale/crowd.h"
#include "tests/bench/scale/queue-crowd.h"

static const struct traffic one_at_a_time = {
	.figure = MICROSECONDS_EACH, .size = 8, .count = 1, .chain = 1, .window = 1
};
static const struct traffic small_stream = {
	.figure = THOUSANDS_A_SECOND, .size = 8, .count = 256, .chain = 16, .window = 64
};
static const struct traffic bulk_stream = {
	.figure = MIB_A_SECOND, .size = 64 * KIB, .count = 16, .chain = 2, .window = 8
};
static const struct traffic back_to_back = {
	.figure = MICROSECONDS_EACH, .size = 8, .count = 1024, .chain = 1, .window = 1
};
static const struct traffic huge_stream = {
	.figure = MIB_A_SECOND, .size = MIB, .count = 64, .chain = 1, .window = 8
};
static const struct traffic few_in_turn = {
	.figure = MICROSECONDS_EACH, .size = 8, .count = 32, .chain = 1, .window = 1
};
static const struct traffic long_ping_pong = {
	.figure = MICROSECONDS_EACH, .size = 8, .count = 1000, .chain = 1, .window = 1
};
static const struct traffic long_bulk_stream = {
	.figure = MIB_A_SECOND, .size = 64 * KIB, .count = 128, .chain = 2, .window = 8
};
static const struct traffic long_send_stream = { .figure = MIB_A_SECOND,
						 .size = 64 * KIB,
						 .count = 128,
						 .chain = 1,
						 .window = 128,
						 .sends = true };
static const struct traffic read_batch = { .figure = MIB_A_SECOND,
					   .size = 64 * KIB,
					   .count = 32,
					   .chain = 2,
					   .window = 8,
					   .reads = true };
static const struct traffic long_read_batch = { .figure = MIB_A_SECOND,
						.size = 64 * KIB,
						.count = 1024,
						.chain = 16,
						.window = 64,
						.reads = true };
static const struct counted_writes one_write = { .chain = 1 };
static const struct counted_writes chain_of_writes = { .chain = 16 };
static const struct counted_writes one_inline = { .chain = 1, .is_inline = true };
static const struct counted_writes chain_inline = { .chain = 16, .is_inline = true };
static const struct exchange ping_pong = { .size = 8, .count = 500000 };
static const struct exchange crowded_ping_pong = { .size = 8,
						   .count = 500000,
						   .has_spinner = true };
static const struct exchange bulk_exchange = { .size = 64 * KIB, .count = 100000 };
static const struct regions many_buffers = { .size = 64 * KIB, .count = 2000 };
static const struct regions few_buffers = { .size = 64 * KIB, .count = 200 };
static const struct regions own_buffers = { .size = 64 * KIB, .count = 16 };
static const struct regions burst = { .size = MIB, .count = 16, .batch = true };
static const struct regions burst_singly = { .size = MIB, .count = 16 };
static const struct regions burst_touched = {
	.size = MIB, .count = 16, .batch = true, .touch = true
};
static const struct regions half_a_gib = { .size = 512 * MIB, .count = 1 };
static const struct regions a_gib = { .size = GIB, .count = 1 };
static const struct crowd full_house = { .sessions = 1000, .regions_each = 100 };
static const struct crowd fifth_house = { .sessions = 200, .regions_each = 100 };
static const struct queue_crowd many_queues = { .qps = 20000, .sessions = 1000, .domains = 4000 };
static const struct queue_crowd fewer_queues = { .qps = 2000, .sessions = 100, .domains = 400 };
/* The full form's 15 turns make 1,000. */
static const unsigned connections_a_turn = 67;
static const struct neighbour bulk_neighbour = { .qps = 2000, .size = 64 * KIB, .chain = 16 };
static const struct neighbour page_neighbour = { .qps = 2000, .size = 4 * KIB, .chain = 4 };
static const double region_limit_kib = 1;
static const double session_limit_kib = 16;
static const double idle_limit_mib = 10;
static const double idle_limit_us_a_second = 100;

/* clang-format off */
const struct row rows[] = {
	{ "direct/write-latency", GUEST, AT_MOST, 1.05, "us", &brokered_writes, &stock_writes,
	  .rounds = 1000, .datapath = "direct", .load = &one_at_a_time },
	{ "doorbell/ioctl-to-write", GUEST, NO_TARGET, 0, "us", &stock_writes_by_ioctl, &stock_writes,
	  .rounds = 1000, .load = &one_at_a_time },
	{ "doorbell/ours-to-ioctl", GUEST, NO_TARGET, 0, "us", &brokered_writes, &stock_writes_by_ioctl,
	  .rounds = 1000, .datapath = "direct", .load = &one_at_a_time },
	{ "direct/message-rate", GUEST, AT_LEAST, 0.97, "k/s", &brokered_writes, &stock_writes,
	  .rounds = 40, .datapath = "direct", .load = &small_stream },
	{ "direct/bandwidth-64k", GUEST, AT_LEAST, 0.97, "MiB/s", &brokered_writes, &stock_writes,
	  .rounds = 20, .datapath = "direct", .load = &bulk_stream },
	{ "mlx5/write", MODEL, AT_MOST, 0.8, "instr", &brokered_instructions, &libmlx5_instructions,
	  .rounds = 1, .device = "mlx5_0", .datapath = "direct", .load = &one_write, .pace = SLOW_ONCE },
	{ "mlx5/write-inline", MODEL, AT_MOST, 0.8, "instr", &brokered_instructions, &libmlx5_instructions,
	  .rounds = 1, .device = "mlx5_0", .datapath = "direct", .load = &one_inline, .pace = SLOW_ONCE },
	{ "mlx5/chain-16", MODEL, AT_MOST, 0.8, "instr", &brokered_instructions, &libmlx5_instructions,
	  .rounds = 1, .device = "mlx5_0", .datapath = "direct", .load = &chain_of_writes, .pace = SLOW_ONCE },
	{ "mlx5/chain-16-inline", MODEL, AT_MOST, 0.8, "instr", &brokered_instructions, &libmlx5_instructions,
	  .rounds = 1, .device = "mlx5_0", .datapath = "direct", .load = &chain_inline, .pace = SLOW_ONCE },
	{ "run/write-latency", GUEST, AT_MOST, 1.03, "us", &perftest_through_run, &perftest_on_stock,
	  .rounds = 1, .datapath = "direct", .load = &long_ping_pong, .pace = SLOW_ONCE },
	{ "run/send-bandwidth", GUEST, AT_LEAST, 0.97, "MiB/s", &perftest_through_run, &perftest_on_stock,
	  .rounds = 1, .datapath = "direct", .load = &long_send_stream, .pace = SLOW_ONCE },
	{ "run/reg-mr", GUEST, AT_MOST, 2, "us", &reg_mr_through_run, &reg_mr_on_stock,
	  .rounds = 5, .datapath = "direct", .load = &own_buffers, .pace = SLOW_ONCE },
	{ "relay/write-latency", GUEST, AT_MOST, 1.3, "us", &brokered_writes, &stock_writes,
	  .rounds = 10, .datapath = "relay", .load = &few_in_turn },
	{ "relay/message-rate", GUEST, AT_LEAST, 0.9, "k/s", &brokered_writes, &stock_writes,
	  .rounds = 40, .datapath = "relay", .load = &small_stream },
	{ "relay/bandwidth-64k", GUEST, AT_LEAST, 0.9, "MiB/s", &brokered_writes, &stock_writes,
	  .rounds = 20, .datapath = "relay", .load = &bulk_stream },
	{ "relay/idle-cpu", GUEST, UNDER, 1, "us/s", &idle_link_cpu, &fixed_limit,
	  .rounds = 1, .datapath = "relay", .load = &idle_limit_us_a_second },
	{ "relay/busy-neighbour", GUEST, AT_MOST, 3, "us", &write_beside_many, &write_beside_one,
	  .rounds = 3, .datapath = "relay", .load = &page_neighbour, .pace = SLOW_ONCE,
	  .long_set_up = true },
	{ "local/write-latency", HOST, AT_MOST, 0.05, "us", &brokered_writes, &socket_round_trips,
	  .rounds = 20, .device = "local", .load = &back_to_back },
	{ "local/bandwidth-1m", HOST, AT_LEAST, 0.8, "MiB/s", &brokered_writes, &memory_copies,
	  .rounds = 20, .device = "local", .load = &huge_stream },
	{ "local/ping-pong", HOST, AT_MOST, 2, "us", &region_ping_pong, &ucx_ping_pong,
	  .rounds = 1, .device = "local", .load = &ping_pong, .pace = SLOW },
	{ "local/ping-pong-crowded", HOST, AT_MOST, 5, "us", &region_ping_pong, &ucx_ping_pong,
	  .rounds = 1, .device = "local", .load = &crowded_ping_pong, .pace = SLOW },
	{ "local/run-bandwidth-64k", HOST, AT_LEAST, 0.8, "MiB/s", &heap_stream, &ucx_stream,
	  .rounds = 1, .device = "local", .load = &bulk_exchange, .pace = SLOW_ONCE },
	{ "local/run-latency", HOST, NO_TARGET, 0, "us", &heap_ping_pong, &ucx_ping_pong,
	  .rounds = 1, .device = "local", .load = &ping_pong, .pace = SLOW_ONCE },
	{ "local/idle-cpu", HOST, UNDER, 1, "us/s", &idle_link_cpu, &fixed_limit,
	  .rounds = 1, .device = "local", .load = &idle_limit_us_a_second },
	{ "local/busy-neighbour", HOST, AT_MOST, 3, "us", &write_beside_many, &write_beside_one,
	  .rounds = 5, .device = "local", .load = &bulk_neighbour, .pace = SLOW_ONCE },
	{ "local/busy-relay", HOST, AT_MOST, 3, "us", &write_beside_many, &write_beside_one,
	  .rounds = 5, .device = "local", .datapath = "relay", .load = &bulk_neighbour,
	  .pace = SLOW_ONCE },
	{ "local/control-request", HOST, AT_MOST, 1.5, "us", &pings, &packet_round_trips,
	  .rounds = 10, .device = "local", .load = &back_to_back },
	{ "local/many-queues", HOST, AT_MOST, 1.2, "us", &mix_in_crowd, &mix_in_tenth,
	  .rounds = 30, .device = "local", .load = &many_queues, .pace = SLOW_ONCE },
	{ "local/reopen-1g", HOST, AT_MOST, 0.01, "ms", &kept_reopening, &kept_creation,
	  .rounds = 1, .device = "local", .load = &a_gib, .pace = SLOW_ONCE },
	{ "local/worst-wait-1g", HOST, UNDER, 0.02, "ms", &bystander_wait, &bystander_cause,
	  .rounds = 1, .device = "local", .load = &a_gib, .pace = SLOW_ONCE },
	{ "local/heap-per-region", HOST, AT_MOST, 1, "KiB", &heap_per_region, &fixed_limit,
	  .rounds = 1, .device = "local", .load = &region_limit_kib, .pace = SLOW },
	{ "local/heap-per-session", HOST, AT_MOST, 1, "KiB", &heap_per_session, &fixed_limit,
	  .rounds = 1, .device = "local", .load = &session_limit_kib, .pace = SLOW },
	{ "python/bandwidth-64k", GUEST, AT_LEAST, 0.9, "MiB/s", &python_reads, &c_reads,
	  .rounds = 10, .datapath = "direct", .load = &read_batch },
	{ "python/local-bandwidth-64k", HOST, AT_LEAST, 0.9, "MiB/s", &python_reads, &c_reads,
	  .rounds = 20, .device = "local", .load = &long_read_batch },
	{ "pool/get-put-64k", GUEST, AT_MOST, 0.1, "us", &pool_cycles, &ucx_cycles,
	  .rounds = 20, .load = &many_buffers, .pace = SLOW_ONCE },
	{ "pool/against-reg-mr", GUEST, NO_TARGET, 0, "us", &pool_cycles, &stock_cycles,
	  .rounds = 5, .load = &few_buffers, .pace = SLOW_ONCE },
	{ "start/first-byte", GUEST, AT_MOST, 1, "ms", &brokered_start, &stock_start,
	  .rounds = 3, .pace = SLOW_ONCE },
	{ "start/connections", GUEST, AT_LEAST, 1, "/s", &brokered_connects, &stock_connects,
	  .rounds = 1, .load = &connections_a_turn, .pace = SLOW_ONCE },
	{ "region/burst-1m", GUEST, AT_MOST, 1.0 / 3, "ms", &brokered_burst, &stock_burst,
	  .rounds = 4, .load = &burst, .pace = SLOW_ONCE },
	{ "region/burst-1m-singly", GUEST, NO_TARGET, 0, "ms", &brokered_burst, &stock_burst,
	  .rounds = 2, .load = &burst_singly, .pace = SLOW_ONCE },
	{ "region/burst-1m-written", GUEST, NO_TARGET, 0, "ms", &brokered_burst, &stock_burst,
	  .rounds = 2, .load = &burst_touched, .pace = SLOW_ONCE },
	{ "region/new-512m", GUEST, AT_MOST, 1 / 1.3, "ms", &brokered_large, &stock_large,
	  .rounds = 1, .load = &half_a_gib, .pace = SLOW_ONCE },
	{ "region/reopen-1g", GUEST, AT_MOST, 0.01, "ms", &kept_reopening, &kept_creation,
	  .rounds = 1, .load = &a_gib, .pace = SLOW_ONCE },
	{ "region/worst-wait-1g", GUEST, UNDER, 0.02, "ms", &bystander_wait, &bystander_cause,
	  .rounds = 1, .load = &a_gib, .pace = SLOW_ONCE },
	{ "scale/request-cost", GUEST, AT_MOST, 1.5, "us", &requests_in_crowd, &requests_in_tenth,
	  .rounds = 10, .load = &full_house, .pace = SLOW_ONCE, .long_set_up = true },
	{ "scale/at-a-fifth", GUEST, NO_TARGET, 0, "us", &requests_in_crowd, &requests_in_tenth,
	  .rounds = 10, .load = &fifth_house, .pace = SLOW_ONCE },
	{ "scale/queues-at-a-tenth", GUEST, NO_TARGET, 0, "us", &mix_in_crowd, &mix_in_tenth,
	  .rounds = 3, .load = &fewer_queues, .pace = SLOW_ONCE, .long_set_up = true },
	{ "scale/kept-creation", GUEST, AT_MOST, 1.5, "us", &kept_in_crowd, &kept_in_hundredth,
	  .rounds = 10, .load = &full_house, .pace = SLOW_ONCE, .long_set_up = true },
	{ "heap/per-region", GUEST, AT_MOST, 1, "KiB", &heap_per_region, &fixed_limit,
	  .rounds = 1, .load = &region_limit_kib, .pace = SLOW_ONCE },
	{ "heap/per-session", GUEST, AT_MOST, 1, "KiB", &heap_per_session, &fixed_limit,
	  .rounds = 1, .load = &session_limit_kib, .pace = SLOW_ONCE },
	{ "idle/resident-memory", GUEST, UNDER, 1, "MiB", &idle_resident_memory, &fixed_limit,
	  .rounds = 1, .load = &idle_limit_mib, .pace = SLOW },
	{ "perftest/write-latency", GUEST, NO_TARGET, 0, "us", &stock_writes, &perftest_on_stock,
	  .rounds = 1, .load = &long_ping_pong, .pace = SLOW_ONCE },
	{ "perftest/bandwidth-64k", GUEST, NO_TARGET, 0, "MiB/s", &stock_writes, &perftest_on_stock,
	  .rounds = 1, .load = &long_bulk_stream, .pace = SLOW_ONCE },
};
/* clang-format on */

const size_t row_count = ARRAY_SIZE(rows);
