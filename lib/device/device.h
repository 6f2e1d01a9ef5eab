/* A session's view of a device: the context and PD that its verbs objects point to. */
#pragma once

#include "lib/device/pd.h"
#include "proto/driver/driver.h"

#define DEVICE_EVENT_TYPES (RBK_EVENT_DEVICE_REMOVED - RBK_EVENT_PORT_DOWN + 1)

enum device_state {
	DEVICE_CLOSED,	/* only its name is known */
	DEVICE_OPENING, /* in the background */
	DEVICE_OPEN,
	DEVICE_STALE, /* its fd is the doorbell of an earlier daemon's relay */
};

struct device {
	struct ibv_context context;
	struct ibv_device verbs_device;
	struct pd pd; /* the default */
	struct rbk_session *session;
	struct rbk_device_info info;
	char backend[32];
	const struct datapath *datapath; /* NULL if this library lacks the back end */
	int fd;				 /* the back end's, or -1 */
	struct doorbell_page doorbells;
	enum device_state state;
	struct call opening;
	pthread_mutex_t qps_lock;		  /* polling takes it, without the session's lock */
	struct qp *qps;				  /* by number */
	struct event *events[DEVICE_EVENT_TYPES]; /* those that are still queued */
	struct device *next;
};

static inline bool device_is_relayed(const struct device *device)
{
	return device->info.datapath == RBK_DATAPATH_RELAY;
}

/* NULL and "" stand for the default, here and in device_open(). */
int device_check_name(const char *name, struct error *error);

/* These need the session's lock. On failure they give NULL. */
struct device *device_open(struct rbk_session *session, const char *name, struct error *error);
/* For callbacks: gives the device that the daemon named, and opens it in the background. */
struct device *device_get(struct rbk_session *session, const char *name, struct error *error);

/* Waits until it is no longer being opened. Returns false if the time ran out. */
bool device_await(struct rbk_session *session, const struct device *device);
void device_take_event(struct rbk_session *session, const Rbk__Event *wire);
void devices_take_restart(struct rbk_session *session);
void devices_free(struct rbk_session *session);
