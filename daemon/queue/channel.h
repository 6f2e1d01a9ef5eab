/* A completion channel, which CQs of one session share. */
#pragma once

#include "daemon/tenant/object.h"

struct channel {
	struct object object;
	struct dev_channel dev;
	unsigned int users; /* CQs */
};

extern const struct object_type channel_type;
extern struct registry channels;

/* The device has yet to make it. `id` is 0 unless it is being restored. NULL if refused. */
struct channel *channel_new(struct session *session, struct session_device *device, uint64_t id,
			    struct error *error);
/* On a worker. */
int channel_create(struct channel *channel, struct error *error);
