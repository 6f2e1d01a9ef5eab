/* The replacement librdmacm. The cases are a program of their own, so that `run` can load it. */
#include <signal.h>

#include "tests/integration/client/tool-helpers.h"
#include "tests/support/broker.h"

TEST(passes_the_cases_of_a_program_that_knows_no_broker)
{
	assert_contains(tool_ok("run", "rdmacm-cases")->out, "0 failed");
}

TEST(a_listener_hears_that_the_daemon_has_stopped, NEEDS_LOCAL | NEEDS_ONCE)
{
	struct broker *broker = start_broker();
	struct process *server = start(TOOL, "run", "rping", "-s", "-p", "7471");

	wait_until(strstr(tool_ok("listeners")->out, ":7471"));
	broker_end(broker, SIGTERM);
	assert_contains(process_wait(server)->err, "device removal");
}
