/* What systemd, Slurm and the kubelet mean by the paths that they give to cgroups. */
#pragma once

#include "daemon/cgroup/cgroup.h"

#define ORIGIN_SIZE 128
#define ORIGIN_POD "pod:"

struct pod {
	char uid[36 + 1];
	char cgroup[CGROUP_PATH_SIZE]; /* the pod's own, which its containers are below */
};

/*
 * The pod of a process that is at `path`, which may be NULL. `kubepods` is the cgroup in which the
 * kubelet keeps all pods, or "" for its usual one.
 */
bool cgroup_pod(const char *path, const char *kubepods, struct pod *pod);
/* "pod:UID", "job:ID", "unit:NAME" or "", escaped. */
void cgroup_origin(const char *path, const char *kubepods, char origin[ORIGIN_SIZE]);
