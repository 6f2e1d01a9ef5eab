/* What serve offers: a region, or a window of it, on each device through which peers come. */
#pragma once

#include "client/cli/command.h"
#include "proto/error.h"
#include "rdmabroker.h"

/* Each device has keys of its own. */
struct export_device {
	char name[RBK_DEVICE_NAME_SIZE];
	struct ibv_pd *pd;	  /* has the peers' QPs, and nothing but what is served */
	struct ibv_pd *region_pd; /* the same, unless a window is served */
	struct ibv_mr *mr;
	struct rbk_window *window; /* NULL if all of the region is served */
	struct ibv_cq *cq;	   /* of the peers that only read and write, so always empty */
};

struct export
{
	const struct invocation *call;
	struct rbk_session *session;
	struct rbk_region_info region;
	bool is_window;
	uint64_t began_ms; /* before the first window was made */
	struct export_device
		devices[DEVICES_MAX]; /* the first from the start, others as peers come */
	size_t device_count;
};

/* Fails as the library does. All that it makes ends with the session. */
int export_open(struct export *export, const struct invocation *call, struct rbk_session *session);
/* Makes it ready for a peer on the device with this name. NULL after a failure. */
struct export_device *export_on_device(struct export *export, const char *name,
				       struct error *error);
/* Fails as the library does. */
int export_describe(const struct export_device *device, struct rbk_descriptor *descriptor);
/* The next peer on that CQ's device gets a new one. */
void export_drop_cq(struct export *export, struct ibv_cq *cq);
bool export_has_expired(const struct export *export);
