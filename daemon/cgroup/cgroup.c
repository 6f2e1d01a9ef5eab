#include "daemon/cgroup/cgroup.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/base/shortage.h"

#define UP "/.."

static bool started;
static char mount_point[256]; /* "" if there is none */
/* Where the daemon's cgroup namespace begins: "" at the top. */
static char namespace_root[PATH_MAX];

const char *cgroup_path_below(const char *path, const char *ancestor)
{
	size_t length = strlen(ancestor);

	if (strncmp(path, ancestor, length) != 0 || (path[length] && path[length] != '/'))
		return NULL;
	return path + length;
}

static unsigned int skip_ups(const char **path)
{
	unsigned int count = 0;

	for (; cgroup_path_below(*path, UP); *path += strlen(UP))
		count++;
	return count;
}

/* As the kernel gives it: from the root of the daemon's namespace, with "/.." for what is above. */
static int read_relative_path(const char *process, char path[PATH_MAX])
{
	char text[2 * PATH_MAX] = "\n";
	char file[64];

	snprintf(file, sizeof(file), "/proc/%s/cgroup", process);

	CLEANUP(close_fd) int fd = open(file, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || read(fd, text + 1, sizeof(text) - 2) < 0)
		return -errno;

	/* No cgroup's name has a newline. */
	const char *start = strstr(text, "\n0::/");
	const char *end = start ? strchr(start + 1, '\n') : NULL;
	if (!end)
		return -ENOENT;
	start += strlen("\n0::");
	snprintf(path, PATH_MAX, "%.*s", (int)(end - start), start);
	return 0;
}

/* Takes the mount that shows most. Returns how far its top is above the namespace's root. */
static int find_mount(void)
{
	FILE *mounts = fopen("/proc/self/mountinfo", "re");
	char line[PATH_MAX], root[256], point[sizeof(mount_point)];
	unsigned int height = 0;

	if (!mounts)
		return -errno;
	while (fgets(line, sizeof(line), mounts)) {
		const char *rest = root;

		if (!strstr(line, " - cgroup2 ") ||
		    sscanf(line, "%*s %*s %*s %255s %255s", root, point) != 2)
			continue;

		unsigned int ups = skip_ups(&rest);
		if ((*rest && strcmp(rest, "/") != 0) || (*mount_point && ups <= height))
			continue;
		height = ups;
		copy_string(mount_point, sizeof(mount_point), point);
	}
	fclose(mounts);
	return (int)height;
}

static bool lists_daemon(const char *procs)
{
	FILE *file = fopen(procs, "re");
	bool found = false;
	char line[32];

	if (!file)
		return false;
	while (!found && fgets(line, sizeof(line), file))
		found = strtol(line, NULL, 10) == getpid();
	fclose(file);
	return found;
}

/* The kernel tells how deep that root is, but not its name. So this looks for the daemon there. */
static int find_namespace_root(int depth)
{
	char own[PATH_MAX], pattern[2 * PATH_MAX];
	int result = read_relative_path("self", own);
	size_t skip = strlen(mount_point);
	glob_t found;

	if (result < 0)
		return result;

	char *end = stpcpy(pattern, mount_point);
	while (depth--)
		end = stpcpy(end, "/*");
	stpcpy(end, "/");
	result = glob(pattern, GLOB_NOSORT, NULL, &found) == GLOB_NOSPACE ? -ENOMEM : -ENOENT;
	for (size_t i = 0; result == -ENOENT && i < found.gl_pathc; i++) {
		const char *folder = found.gl_pathv[i];

		snprintf(pattern, sizeof(pattern), "%s%s/cgroup.procs", folder, own + 1);
		if (!lists_daemon(pattern))
			continue;
		snprintf(namespace_root, sizeof(namespace_root), "%.*s",
			 (int)(strlen(folder) - skip - 1), folder + skip);
		result = 0;
	}
	globfree(&found);
	return result;
}

int cgroups_start(struct error *error)
{
	if (started)
		return 0;

	int result = find_mount();
	if (result > 0)
		result = find_namespace_root(result);
	if (result < 0)
		*mount_point = '\0';
	if (result < 0 && is_shortage(-result))
		return error_system(error, -result, "find the cgroup hierarchy");
	started = true;
	return 0;
}

int cgroup_of_process(pid_t pid, char **path, struct error *error)
{
	char relative[PATH_MAX], process[16];
	const char *rest = relative;

	*path = NULL;
	if (cgroups_start(error) < 0)
		return error_result(error);
	if (!*mount_point || pid <= 0)
		return 0;
	snprintf(process, sizeof(process), "%d", pid);

	int result = read_relative_path(process, relative);
	/* Else a process could leave its job's domain by going deep enough below it. */
	if (result == -ENAMETOOLONG)
		return error_set(error, RBK_E_PERMISSION, "cgroup",
				 "the path of process %d's cgroup is too long for the kernel to "
				 "give; run it in a cgroup higher up",
				 pid);
	if (result < 0)
		return is_shortage(-result)
			       ? error_system(error, -result, "read the cgroup of process %d", pid)
			       : 0;

	const char *end = namespace_root + strlen(namespace_root);
	for (unsigned int ups = skip_ups(&rest); ups; ups--)
		if (!(end = memrchr(namespace_root, '/', (size_t)(end - namespace_root))))
			return 0;
	if (end == namespace_root ? !*rest : strcmp(rest, "/") == 0)
		rest = *rest ? "" : "/";
	if (asprintf(path, "%.*s%s", (int)(end - namespace_root), namespace_root, rest) >= 0)
		return 0;
	*path = NULL;
	return error_no_memory(error);
}

void cgroup_folder(const struct cgroup *cgroup, char *folder, size_t size)
{
	snprintf(folder, size, "%s%s", mount_point, cgroup->path);
}

/* A folder's inode number is its cgroup's id. It gives 0 if there is no such cgroup. */
static int read_id(const struct cgroup *cgroup, uint64_t *id)
{
	char folder[PATH_MAX];
	struct stat status;

	*id = 0;
	cgroup_folder(cgroup, folder, sizeof(folder));
	if (stat(folder, &status) < 0)
		return errno == ENOENT || errno == ENOTDIR ? 0 : -errno;
	if (S_ISDIR(status.st_mode))
		*id = status.st_ino;
	return 0;
}

/* Paths are compared as text, so each cgroup must have one spelling. */
static int set_path(struct cgroup *cgroup, const char *given, struct error *error)
{
	const char *below = cgroup_path_below(given, mount_point);
	const char *name = below ? below : given;
	size_t used = 0;

	for (size_t length; *(name += strspn(name, "/")); name += length) {
		length = strcspn(name, "/");
		if (strncmp(name, "..", length) == 0)
			return error_set(error, RBK_E_INVALID_ARGUMENT, "cgroup",
					 "a cgroup's path may not have . or .. in it; give it as "
					 "/proc/PID/cgroup does");
		if (used + 1 + length >= sizeof(cgroup->path))
			return error_limit(error, RBK_E_INVALID_ARGUMENT, "cgroup", strlen(given),
					   CGROUP_PATH_SIZE - 1,
					   "a cgroup's path may have %d bytes; use a shorter one",
					   CGROUP_PATH_SIZE - 1);
		used += (size_t)snprintf(cgroup->path + used, sizeof(cgroup->path) - used, "/%.*s",
					 (int)length, name);
	}
	if (!used)
		return error_set(error, RBK_E_INVALID_ARGUMENT, "cgroup",
				 "the root cgroup holds every process and never ends; give one "
				 "below it");
	return 0;
}

int cgroup_find(struct cgroup *cgroup, const char *path, struct error *error)
{
	*cgroup = (struct cgroup){ 0 };
	if (cgroups_start(error) < 0)
		return error_result(error);
	if (!*mount_point)
		return error_set(error, RBK_E_UNSUPPORTED, "cgroup",
				 "the daemon sees no cgroup v2 hierarchy; mount one where it runs");
	if (set_path(cgroup, path, error) < 0)
		return error_result(error);

	int result = read_id(cgroup, &cgroup->id);
	if (result < 0)
		return error_system(error, -result, "examine the cgroup %s", cgroup->path);
	if (!cgroup->id)
		return error_set(error, RBK_E_INVALID_ARGUMENT, "cgroup",
				 "there is no cgroup %s in %s; give its path as /proc/PID/cgroup "
				 "does",
				 cgroup->path, mount_point);
	return 0;
}

int cgroup_exists(const struct cgroup *cgroup)
{
	struct error error;
	uint64_t id;

	if (cgroups_start(&error) < 0)
		return error_result(&error);
	if (!*mount_point)
		return -ENODEV;

	int result = read_id(cgroup, &id);
	return result < 0 ? result : id && id == cgroup->id;
}

bool cgroup_contains(const struct cgroup *cgroup, const char *path)
{
	return cgroup->id && path && cgroup_path_below(path, cgroup->path) &&
	       cgroup_exists(cgroup) > 0;
}
