/*
 * A connection that an earlier daemon made. The kernel takes commands on an rdma_cm channel only
 * from the process that opened it, so this one can be watched and closed, and nothing else.
 */
#include "daemon/base/loop.h"
#include "daemon/device/cm.h"

struct link {
	struct cm_link base;
	struct event *watch;
};

/* Any event on an established connection is the end of it. */
static void on_readable(int fd, short what, void *argument)
{
	struct cm_link *link = argument;

	link->handler(link->owner, &(struct cm_event){ .type = CM_DISCONNECTED });
}

static void stop(struct cm_link *base)
{
	loop_cancel(&container_of(base, struct link, base)->watch);
}

static void destroy(struct cm_link *base)
{
	close(base->fd);
	free(container_of(base, struct link, base));
}

static const struct cm_ops inherited_ops = { .stop = stop, .destroy = destroy };

struct cm_link *cm_link_inherit(struct device *device, int fd)
{
	struct link *link = calloc(1, sizeof(*link));

	if (link)
		link->watch = loop_watch(fd, on_readable, &link->base);
	if (!link || !link->watch) {
		free(link);
		return NULL;
	}
	link->base = (struct cm_link){ .ops = &inherited_ops, .device = device, .fd = fd };
	return &link->base;
}
