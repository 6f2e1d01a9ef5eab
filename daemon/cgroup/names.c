#include "daemon/cgroup/names.h"

#include <limits.h>
#include <string.h>

#include "proto/text.h"

#define DIGITS "0123456789"
/* A static pod's is a hash with no hyphens. */
#define UID_LENGTH_MIN 32
#define SLUID_LENGTH 14

static bool skip(const char **text, const char *prefix)
{
	bool has_it = strncmp(*text, prefix, strlen(prefix)) == 0;

	if (has_it)
		*text += strlen(prefix);
	return has_it;
}

static bool ends_with(const char *text, const char *suffix)
{
	return strlen(text) >= strlen(suffix) &&
	       strcmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

/* `rest` follows `kubepods` in the path. A Guaranteed pod has no class. */
static bool skip_to_uid(const char **rest, const char *kubepods, const char *class)
{
	const char *name = strrchr(kubepods, '/') + 1;
	int stem = (int)(strlen(name) - strlen(".slice"));
	char prefix[3 * CGROUP_PATH_SIZE];

	if (!ends_with(name, ".slice"))
		snprintf(prefix, sizeof(prefix), "%s%s/pod", *class ? "/" : "", class);
	else if (*class)
		snprintf(prefix, sizeof(prefix), "/%.*s-%s.slice/%.*s-%s-pod", stem, name, class,
			 stem, name, class);
	else
		snprintf(prefix, sizeof(prefix), "/%.*s-pod", stem, name);
	return skip(rest, prefix);
}

/* Every name from the top down must fit, since a process may name the cgroups below its own. */
static bool find_pod(const char *path, const char *kubepods, struct pod *pod)
{
	const char *rest = cgroup_path_below(path, kubepods);
	bool is_slice = ends_with(kubepods, ".slice");

	if (!rest ||
	    !(skip_to_uid(&rest, kubepods, "") || skip_to_uid(&rest, kubepods, "burstable") ||
	      skip_to_uid(&rest, kubepods, "besteffort")))
		return false;

	/* In a slice's name a hyphen would mean another level. */
	size_t length = strspn(rest, is_slice ? DIGITS "abcdef_" : DIGITS "abcdef-");
	const char *end = cgroup_path_below(rest + length, is_slice ? ".slice" : "");
	if (!end || length < UID_LENGTH_MIN || length >= sizeof(pod->uid) ||
	    end - path >= CGROUP_PATH_SIZE)
		return false;
	snprintf(pod->uid, sizeof(pod->uid), "%.*s", (int)length, rest);
	for (char *at = pod->uid; (at = strchr(at, '_'));)
		*at = '-';
	snprintf(pod->cgroup, sizeof(pod->cgroup), "%.*s", (int)(end - path), path);
	return true;
}

bool cgroup_pod(const char *path, const char *kubepods, struct pod *pod)
{
	if (!path)
		return false;
	if (*kubepods)
		return find_pod(path, kubepods, pod);
	return find_pod(path, "/kubepods.slice", pod) || find_pod(path, "/kubepods", pod);
}

/* Passes over slices. NULL if what follows them is no unit. */
static const char *next_unit(char **rest)
{
	const char *name;

	while ((name = strsep(rest, "/")) && ends_with(name, ".slice"))
		continue;
	return name && (ends_with(name, ".service") || ends_with(name, ".scope")) ? name : NULL;
}

/* Newer releases of Slurm name a job's cgroup by its SLUID. */
static const char *job_of(const char *name)
{
	if (!name)
		return NULL;
	if (skip(&name, "job_"))
		return *name && !name[strspn(name, DIGITS)] ? name : NULL;
	return *name == 's' && strlen(name) == SLUID_LENGTH &&
			       !name[1 + strspn(name + 1, DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ")]
		       ? name
		       : NULL;
}

void cgroup_origin(const char *path, const char *kubepods, char origin[ORIGIN_SIZE])
{
	char names[PATH_MAX], text[2 * ORIGIN_SIZE] = "";
	char *rest = names;
	const char *inner;
	struct pod pod;

	copy_string(names, sizeof(names), path ? path + 1 : "");

	const char *unit = next_unit(&rest);
	if (cgroup_pod(path, kubepods, &pod))
		snprintf(text, sizeof(text), ORIGIN_POD "%s", pod.uid);
	else if (unit && ends_with(unit, "slurmstepd.scope") &&
		 (inner = job_of(strsep(&rest, "/"))))
		snprintf(text, sizeof(text), "job:%.64s", inner);
	/* The user chose the inner name, so it never stands alone. */
	else if (unit && strncmp(unit, "user@", strlen("user@")) == 0 && (inner = next_unit(&rest)))
		snprintf(text, sizeof(text), "unit:%.64s/%.128s", unit, inner);
	else if (unit)
		snprintf(text, sizeof(text), "unit:%.128s", unit);
	text_escape(origin, ORIGIN_SIZE, text);
}
