/* Noticing that a cgroup has been removed. */
#pragma once

#include "daemon/base/loop.h"
#include "daemon/cgroup/cgroup.h"

/* It starts as zeros. */
struct cgroup_watch {
	struct cgroup cgroup;
	void (*removed)(struct cgroup_watch *watch); /* NULL while it is not watching */
	struct list link;
	int parent; /* inotify's watch of the folder above */
	struct retry recheck;
};

/*
 * Watches `watch->cgroup`, and calls back once, from the loop, with the watch stopped. Fails with
 * -ENOENT if that cgroup is gone already.
 */
int cgroup_watch_start(struct cgroup_watch *watch, void (*removed)(struct cgroup_watch *watch),
		       struct error *error);
/* Does nothing if it is not watching. */
void cgroup_watch_stop(struct cgroup_watch *watch);
