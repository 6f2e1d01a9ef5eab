#include "client/commands/run/installation.h"

#include <string.h>

#include "client/cli/report.h"
#include "proto/text.h"

/* Leads from this program's folder to `folder`, as one would get there from BINDIR. */
static bool relocate(const char *folder, char path[PATH_MAX])
{
	const char *from = BINDIR;

	if (!realpath("/proc/self/exe", path))
		return false;
	*strrchr(path, '/') = '\0';
	for (bool parted = false;;) {
		from += strspn(from, "/");
		folder += strspn(folder, "/");

		size_t length = strcspn(from, "/");
		if (!length)
			break;
		parted |= length != strcspn(folder, "/") || strncmp(from, folder, length) != 0;
		if (parted)
			text_append(path, PATH_MAX, "/", "..");
		else
			folder += length;
		from += length;
	}
	text_append(path, PATH_MAX, "/", folder);
	return true;
}

static bool is_in(const char *folder, const char *name, char path[PATH_MAX])
{
	/* The file itself may be a link, whose name is the one that counts. */
	if (!realpath(folder, path))
		return false;
	text_append(path, PATH_MAX, "/", name);
	return access(path, F_OK) == 0;
}

int installation_find(const char *folder, const char *name, char path[PATH_MAX])
{
	char beside[PATH_MAX];

	if (!relocate(folder, beside))
		copy_string(beside, sizeof(beside), folder);
	if (is_in(beside, name, path) || is_in(folder, name, path))
		return 0;
	return fail("cannot find %s in %s; install " PACKAGE " whole, as make install does", name,
		    beside);
}
