#include "tests/fuzz/support/cgroups.h"

#include <string.h>

#include "daemon/cgroup/watch.h"
#include "proto/text.h"
#include "tests/fuzz/support/fuzz.h"

static const char *const paths[] = { CGROUP_JOB, CGROUP_POD, CGROUP_SLICE };
static uint64_t ids[ARRAY_SIZE(paths)];
static char entered[2 * CGROUP_PATH_SIZE];
static struct list watches = LIST_INIT_STATIC(watches);

__typeof__(cgroup_find) __wrap_cgroup_find;
__typeof__(cgroup_exists) __wrap_cgroup_exists;
__typeof__(cgroup_contains) __wrap_cgroup_contains;
__typeof__(cgroup_of_process) __wrap_cgroup_of_process;
__typeof__(cgroup_watch_start) __wrap_cgroup_watch_start;
__typeof__(cgroup_watch_stop) __wrap_cgroup_watch_stop;

static uint64_t id_at(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		if (strcmp(path, paths[i]) == 0)
			return ids[i];
	return 0;
}

static int refuse(struct error *error)
{
	return error_set(error, RBK_E_INVALID_ARGUMENT, "cgroup", "there is no such cgroup");
}

int __wrap_cgroup_find(struct cgroup *cgroup, const char *path, struct error *error)
{
	cgroup->id = id_at(path);
	copy_string(cgroup->path, sizeof(cgroup->path), path);
	return cgroup->id ? 0 : refuse(error);
}

int __wrap_cgroup_exists(const struct cgroup *cgroup)
{
	return cgroup->id && cgroup->id == id_at(cgroup->path);
}

bool __wrap_cgroup_contains(const struct cgroup *cgroup, const char *path)
{
	return path && cgroup_path_below(path, cgroup->path) && __wrap_cgroup_exists(cgroup);
}

int __wrap_cgroup_of_process(pid_t pid, char **path, struct error *error)
{
	*path = *entered == '/' ? strdup(entered) : NULL;
	return 0;
}

int __wrap_cgroup_watch_start(struct cgroup_watch *watch, void (*removed)(struct cgroup_watch *),
			      struct error *error)
{
	if (!__wrap_cgroup_exists(&watch->cgroup))
		return refuse(error);
	watch->removed = removed;
	list_append(&watches, &watch->link);
	return 0;
}

void __wrap_cgroup_watch_stop(struct cgroup_watch *watch)
{
	if (watch->removed)
		list_remove(&watch->link);
	watch->removed = NULL;
}

void cgroups_reset(void)
{
	require(list_empty(&watches));
	cgroups_enter("/");
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
		ids[i] = i + 1;
}

void cgroups_enter(const char *path)
{
	copy_string(entered, sizeof(entered), path);
}

void cgroups_replace(unsigned int number)
{
	ids[number % ARRAY_SIZE(ids)] += ARRAY_SIZE(ids);
	list_for_each(struct cgroup_watch, watch, &watches, link) {
		void (*removed)(struct cgroup_watch *) = watch->removed;

		if (__wrap_cgroup_exists(&watch->cgroup))
			continue;
		__wrap_cgroup_watch_stop(watch);
		removed(watch);
	}
}
