#include "tests/support/faulty.h"

#include <libgen.h>
#include <limits.h>

#include "proto/keeper.h"
#include "tests/support/defer.h"
#include "tests/support/scratch.h"

const char *faulty_daemon_folder(void)
{
	char self[PATH_MAX] = "";

	/* It is installed beside this program, and takes the daemon's place on the PATH. */
	assert_sys(readlink("/proc/self/exe", self, sizeof(self) - 1));

	const char *own = dirname(self);
	assert_sys(symlink(format("%s/rdmabrokerd-faulty", own), scratch_path("rdmabrokerd")));
	assert_sys(
		symlink(format("%s/../sbin/" KEEPER_PROGRAM, own), scratch_path(KEEPER_PROGRAM)));
	return scratch_path("");
}

struct daemon *use_faulty_daemon(const char *faults)
{
	const char *folder = faulty_daemon_folder();
	struct daemon *daemon = start_daemon(.launch.env = LIST(format("PATH=%s", folder),
								format("RBK_FAULTS=%s", faults)));
	daemon_use(daemon);
	return daemon;
}
