/* One test for each way a test can end. tests/runner/check compares the runner's verdicts. */
#include "tests/runner/test.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

unsigned test_offers(void)
{
	return NEEDS_VERBS;
}

TEST(passes, NEEDS_VERBS)
{
	puts("output of a passing test");
}

TEST(not_offered, NEEDS_VERBS | NEEDS_DIRECT)
{
}

TEST(once, NEEDS_ONCE)
{
}

TEST(once_on_a_device, NEEDS_ONCE | NEEDS_VERBS)
{
}

TEST(asserts)
{
	assert_int_equal(0x41, 0x42);
}

TEST(crashes)
{
	raise(SIGKILL);
}

TEST(exits)
{
	exit(0);
}

TEST(hangs)
{
	test_set_timeout(0);
	pause();
}

TEST(skips)
{
	test_skip("no such tool");
}

TEST(does_not_apply)
{
	test_not_applicable("no atomics");
}

TEST(leaves_a_process)
{
	pid_t child = fork();

	if (child == 0)
		pause();
	fail_msg("left %d", child);
}
