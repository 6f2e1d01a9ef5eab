#include "proto/standard-fds.h"

#include <fcntl.h>

int standard_fds_hold_with(const char *placeholder, struct error *error)
{
	for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
		if (fcntl(stream, F_GETFD) >= 0 || errno != EBADF)
			continue;

		int fd = open(placeholder, O_PATH | O_CLOEXEC);
		if (fd < 0)
			return error_system(error, errno, "open %s in place of the closed fd %d",
					    placeholder, stream);
		/* Another thread has filled the gap. */
		if (fd > STDERR_FILENO)
			close(fd);
	}
	return 0;
}
