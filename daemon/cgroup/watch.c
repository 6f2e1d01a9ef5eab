/* The kernel does not tell a cgroup's own watchers of its removal, but those of its parent. */
#include "daemon/cgroup/watch.h"

#include <limits.h>
#include <string.h>
#include <sys/inotify.h>

static struct list watches = LIST_INIT_STATIC(watches);
static int inotify_fd = -1;
static struct event *readable;

static void close_if_unused(void)
{
	if (!list_empty(&watches))
		return;
	loop_cancel(&readable);
	close_fd(&inotify_fd);
}

void cgroup_watch_stop(struct cgroup_watch *watch)
{
	bool has_sibling = false;

	if (!watch->removed)
		return;
	watch->removed = NULL;
	loop_retry_cancel(&watch->recheck);
	list_remove(&watch->link);
	list_for_each(struct cgroup_watch, other, &watches, link)
		has_sibling |= other->parent == watch->parent;
	if (!has_sibling)
		inotify_rm_watch(inotify_fd, watch->parent);
	close_if_unused();
}

/* An event may be of an earlier cgroup with that name. */
static void check(struct retry *recheck)
{
	struct cgroup_watch *watch = container_of(recheck, struct cgroup_watch, recheck);
	void (*removed)(struct cgroup_watch *) = watch->removed;
	int exists = cgroup_exists(&watch->cgroup);

	if (exists < 0)
		loop_retry(recheck, check);
	if (exists != 0)
		return;
	cgroup_watch_stop(watch);
	removed(watch);
}

static bool may_concern(const struct inotify_event *event, const struct cgroup_watch *watch)
{
	return event->mask & IN_Q_OVERFLOW ||
	       (event->wd == watch->parent && event->len &&
		strcmp(event->name, strrchr(watch->cgroup.path, '/') + 1) == 0);
}

static void on_events(int fd, short what, void *unused)
{
	_Alignas(struct inotify_event) char events[4096];
	ssize_t length = read(fd, events, sizeof(events));

	for (const char *at = events; at < events + MAX(length, 0);) {
		const struct inotify_event *event = (const void *)at;

		/* Not from here, since a callback may stop any of the watches. */
		list_for_each(struct cgroup_watch, watch, &watches, link)
			if (may_concern(event, watch))
				loop_retry(&watch->recheck, check);
		at += sizeof(*event) + event->len;
	}
}

static int watch_parent(const struct cgroup *cgroup)
{
	char folder[PATH_MAX];

	if (inotify_fd < 0 && (inotify_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) < 0)
		return -errno;
	if (!readable && !(readable = loop_watch(inotify_fd, on_events, NULL)))
		return -ENOMEM;
	cgroup_folder(cgroup, folder, sizeof(folder));
	*strrchr(folder, '/') = '\0';

	int parent = inotify_add_watch(inotify_fd, folder, IN_DELETE | IN_ONLYDIR);
	return parent < 0 ? -errno : parent;
}

static int refuse(const struct cgroup *cgroup, int errnum, struct error *error)
{
	if (errnum == ENOENT) {
		error_set(error, RBK_E_INVALID_ARGUMENT, "cgroup",
			  "the cgroup %s has been removed; give one that exists", cgroup->path);
		error->errnum = ENOENT;
		return -ENOENT;
	}
	if (errnum == ENOSPC)
		return error_set(error, RBK_E_QUOTA, "cgroup",
				 "the daemon's user has no inotify watch left for the cgroup %s; "
				 "raise fs.inotify.max_user_watches",
				 cgroup->path);
	return error_system(error, errnum, "watch the cgroup %s", cgroup->path);
}

int cgroup_watch_start(struct cgroup_watch *watch, void (*removed)(struct cgroup_watch *watch),
		       struct error *error)
{
	int exists = *watch->cgroup.path == '/' ? cgroup_exists(&watch->cgroup) : 0;

	if (exists <= 0)
		return refuse(&watch->cgroup, exists ? -exists : ENOENT, error);
	watch->parent = watch_parent(&watch->cgroup);
	if (watch->parent < 0) {
		close_if_unused();
		return refuse(&watch->cgroup, -watch->parent, error);
	}
	watch->removed = removed;
	list_append(&watches, &watch->link);
	/* It may have gone before inotify was ready. */
	if (cgroup_exists(&watch->cgroup) <= 0)
		loop_retry(&watch->recheck, check);
	return 0;
}
