#include "tests/bench/idle.h"
#include "tests/bench/traffic.h"
#include "tests/bench/yardsticks.h"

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
static const double idle_limit_mib = 10;
static const double idle_limit_us_a_second = 100;

/* clang-format off */
const struct row rows[] = {
	{ "direct/write-latency", GUEST, AT_MOST, 1.05, "us", &brokered_writes, &stock_writes,
	  .rounds = 1000, .datapath = "direct", .load = &one_at_a_time },
	{ "direct/message-rate", GUEST, AT_LEAST, 0.97, "k/s", &brokered_writes, &stock_writes,
	  .rounds = 40, .datapath = "direct", .load = &small_stream },
	{ "direct/bandwidth-64k", GUEST, AT_LEAST, 0.97, "MiB/s", &brokered_writes, &stock_writes,
	  .rounds = 20, .datapath = "direct", .load = &bulk_stream },
	{ "relay/bandwidth-64k", GUEST, AT_LEAST, 0.9, "MiB/s", &brokered_writes, &stock_writes,
	  .rounds = 20, .datapath = "relay", .load = &bulk_stream },
	{ "relay/idle-cpu", GUEST, UNDER, 1, "us/s", &idle_link_cpu, &fixed_limit,
	  .rounds = 1, .datapath = "relay", .load = &idle_limit_us_a_second },
	{ "local/write-latency", HOST, AT_MOST, 0.05, "us", &brokered_writes, &socket_round_trips,
	  .rounds = 20, .device = "local", .load = &back_to_back },
	{ "local/bandwidth-1m", HOST, AT_LEAST, 0.8, "MiB/s", &brokered_writes, &memory_copies,
	  .rounds = 20, .device = "local", .load = &huge_stream },
	{ "local/idle-cpu", HOST, UNDER, 1, "us/s", &idle_link_cpu, &fixed_limit,
	  .rounds = 1, .device = "local", .load = &idle_limit_us_a_second },
	{ "idle/resident-memory", GUEST, UNDER, 1, "MiB", &idle_resident_memory, &fixed_limit,
	  .rounds = 1, .load = &idle_limit_mib },
};
/* clang-format on */

const size_t row_count = ARRAY_SIZE(rows);
