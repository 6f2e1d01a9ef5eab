/*
 * A connection that an earlier daemon made. The kernel takes commands on an rdma_cm channel only
 * from the process that opened it, so this one can be watched and closed, and nothing else.
 */
#include "daemon/base/loop.h"
#include "daemon/device/cm/cm.h"

struct inherited_id {
	struct cm_id base;
	struct event *watch;
};

/* Any event on an established connection is the end of it. */
static void on_readable(int fd, short what, void *argument)
{
	struct cm_id *id = argument;

	id->handler(id->owner, &(struct cm_event){ .type = CM_DISCONNECTED });
}

static void stop(struct cm_id *base)
{
	loop_cancel(&container_of(base, struct inherited_id, base)->watch);
}

static void destroy(struct cm_id *base)
{
	close(base->fd);
	free(container_of(base, struct inherited_id, base));
}

static const struct cm_ops inherited_ops = { .stop = stop, .destroy = destroy };

struct cm_id *cm_id_inherit(struct device *device, int fd)
{
	struct inherited_id *id = calloc(1, sizeof(*id));

	if (id)
		id->watch = loop_watch(fd, on_readable, &id->base);
	if (!id || !id->watch) {
		free(id);
		return NULL;
	}
	id->base = (struct cm_id){ .ops = &inherited_ops, .device = device, .fd = fd };
	return &id->base;
}
