#include "tests/support/faulty.h"

#include <libgen.h>
#include <limits.h>

#include "tests/support/defer.h"
#include "tests/support/scratch.h"

struct daemon *use_faulty_daemon(const char *faults)
{
	char self[PATH_MAX] = "";

	/* It is installed beside this program, and takes the daemon's place on the PATH. */
	assert_sys(readlink("/proc/self/exe", self, sizeof(self) - 1));
	assert_sys(symlink(format("%s/rdmabrokerd-faulty", dirname(self)),
			   scratch_path("rdmabrokerd")));

	struct daemon *daemon = start_daemon(.launch.env = LIST(format("PATH=%s", scratch_path("")),
								format("RBK_FAULTS=%s", faults)));
	daemon_use(daemon);
	return daemon;
}
