/* A few fixed cgroups, in place of the machine's. */
#pragma once

#define CGROUP_JOB "/job.scope"
#define CGROUP_POD "/kubepods/pod0123456789abcdef0123456789abcdef"
#define CGROUP_SLICE                                                                               \
	("/kubepods.slice/kubepods-burstable.slice/"                                               \
	 "kubepods-burstable-pod01234567_89ab_cdef_0123_456789abcdef.slice")

void cgroups_reset(void);
/* Clients that connect from now on are in this one, which need not exist. */
void cgroups_enter(const char *path);
/* Removes one, and makes another at the same path. */
void cgroups_replace(unsigned int number);
