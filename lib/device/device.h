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
	union {
		struct verbs_context extended;
		struct {
			uint8_t slots[offsetof(struct verbs_context, context)];
			struct ibv_context context; /* the tail of `extended` */
		};
	};
	struct ibv_device verbs_device;
	/* A provider reads its private state here, and declines the device if that is zeros. */
	uint8_t padding[128];
	struct object object; /* of the context */
	struct pd pd;	      /* the default */
	struct rbk_session *session;
	struct rbk_device_info info;
	char backend[32];
	const struct datapath *datapath; /* NULL if this library lacks the back end */
	int fd;				 /* the back end's, or -1 */
	struct doorbell_page doorbells;
	enum device_state state;
	struct call opening;
	bool awaits_grant;	    /* one at a time, so that few fds lie unread in the socket */
	struct shortcut *shortcuts; /* of its QPs that have had a grant */
	void (*on_release)(struct device *device); /* of a region; or NULL */
	pthread_mutex_t qps_lock;		  /* polling takes it, without the session's lock */
	struct qp *qps;				  /* by number */
	struct event *events[DEVICE_EVENT_TYPES]; /* those that are still queued */
	struct device *next;
};

extern const struct object_type context_type;

static inline struct device *device_of(struct ibv_context *context)
{
	return container_of(context, struct device, context);
}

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
/* One that the session has used, or NULL. */
struct device *device_named(struct rbk_session *session, const char *name);
/* Queues an event about the device or its port, in the list `subject`. */
void device_report(struct device *device, enum rbk_event_type type, enum ibv_event_type as_verbs,
		   struct event **subject);
void device_take_event(struct rbk_session *session, const Rbk__Event *wire);
void devices_take_restart(struct rbk_session *session);
void devices_free(struct rbk_session *session);
