#include "daemon/base/interrupt.h"

#include <errno.h>
#include <unistd.h>

#include "tests/runner/test.h"

TEST(a_brief_read_takes_what_is_there_and_does_not_wait_for_more)
{
	char bytes[8];
	int ends[2];

	assert_int_equal(pipe(ends), 0);
	assert_int_equal(write(ends[1], "abc", 3), 3);
	assert_int_equal(read_briefly(ends[0], bytes, sizeof(bytes)), 3);
	assert_memory_equal(bytes, "abc", 3);
	assert_int_equal(read_briefly(ends[0], bytes, sizeof(bytes)), -1);
	assert_int_equal(errno, EINTR);
}
