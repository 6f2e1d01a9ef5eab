/* One client, as the broker sees it: who it is and what it owns. */
#pragma once

#include "daemon/base/log.h"
#include "daemon/device/device.h"
#include "daemon/record/record.h"
#include "daemon/tenant/call.h"
#include "daemon/tenant/domain.h"
#include "daemon/tenant/identity.h"
#include "daemon/tenant/quota.h"

struct restoring;

/* How the broker reaches the client. None of these ends the session before it returns. */
struct session_ops {
	void (*send)(struct session *session, const Rbk__Reply *reply, const struct wire_fds *fds);
	/* Its state or load changed, and so perhaps whether to read more requests. */
	void (*load_changed)(struct session *session);
	/* Whether the client has yet to make room for earlier messages. */
	bool (*is_behind)(struct session *session);
	/* Gives its socket to the keeper. */
	void (*persist)(struct session *session);
	/* Pays for fds that are about to be sent, until the client has read them. */
	int (*afford_fds)(struct session *session, unsigned int count, struct error *error);
	/* Before it joins a domain by its cgroup. It may have the next request checked. */
	int (*confirm_pid)(struct session *session, struct error *error);
	/* Also drops its reference to its domain. */
	void (*free)(struct session *session);
};

/* Objects that a device would not destroy. Those with an id in between are taken for such too. */
struct refused {
	int result; /* 0 if there has been none */
	uint64_t first_id;
	uint64_t last_id;
};

/* The order in which a session's objects end. Each stage waits for the one before. */
enum end_stage {
	END_BINDINGS, /* the device's memory windows, which hold on to the QPs that bound them */
	END_ACCESS,   /* listeners and QPs */
	END_MEMORY,   /* CQs, windows and holds. This stage also waits for the session's calls. */
	END_PDS,      /* and completion channels */
	END_STAGES,
};

/* The socket that a client came by. */
enum role {
	ROLE_CLIENT,
	ROLE_ADMIN,
	ROLE_MONITOR, /* it sees every domain and no keys, and changes nothing */
	ROLE_COUNT,
};

struct session {
	uint64_t id;
	const struct session_ops *ops;
	struct identity identity;
	uint64_t started_ms;
	enum role role;
	bool admin; /* its role is ROLE_ADMIN */
	bool greeting;
	bool is_dead; /* it is ending, or its client is known to have died or hung up */
	bool ending;
	bool is_resumable;
	bool was_dismissed;		   /* it has been sent CLOSING */
	struct domain *domain;		   /* NULL until it has said hello */
	char device[RBK_DEVICE_NAME_SIZE]; /* its default; "" until it has chosen or used one */
	bool device_is_implied;		   /* the daemon chose that, and not the client */
	bool require_direct;
	char pd_name[RBK_NAME_MAX + 1]; /* of its default PDs; "" if they are its own */
	uint64_t program;		/* as in its hello */
	uint64_t drivers; /* a bit for each optional back end of the client, by driver_id */
	unsigned int load;
	uint64_t goodbye_id;
	record_slot slot;
	bool restored;
	bool restore_failed; /* restored only to be ended */
	/* The latest delete, which a replay must not carry out on another region of that name. */
	uint64_t delete_request;
	uint64_t deleted_region;
	uint64_t held_by_qps[RESOURCE_COUNT]; /* the live ones, as if each were connected */
	struct charge charge;
	struct completion_counter teardown;  /* its calls, and its objects that are ending */
	struct completion_counter unbinding; /* END_BINDINGS, which waits for nothing else */
	enum end_stage end_stage;	     /* the latest to have begun */
	struct list waiters;		     /* calls of others, until it is gone */
	struct list calls;
	struct rate_limit log_limit;
	struct list watch_link;
	uint64_t missed; /* events, as a watcher */
	uint32_t hold_count;

	struct refused refused;
	struct list devices;
	struct list objects[END_STAGES];
};

extern struct registry sessions;

static inline bool session_sees_all(const struct session *session)
{
	return session->role != ROLE_CLIENT;
}

/* The caller has filled in `id`, `identity` and `admin`. */
int session_init(struct session *session, const struct session_ops *ops);
int session_charge(struct session *session, struct domain *domain, struct error *error);
void session_save(struct session *session);
/* For one that has its domain. */
void session_restore(struct session *session, const struct restoring *restoring);
int session_check_alive(const struct session *session, struct error *error);
struct work_queue *session_work_queue(struct session *session);
int session_check_access(const struct session *session, uint32_t access, struct error *error);

void session_send(struct session *session, const Rbk__Reply *reply);
void session_send_event(struct session *session, Rbk__Event *event);
/* `error` may be NULL. */
void session_notify(struct session *session, Rbk__Event__Kind kind, uint64_t object,
		    const struct error *error);
