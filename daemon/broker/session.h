/* One client, as the broker sees it: who it is and what it owns. */
#pragma once

#include <stdatomic.h>
#include <sys/socket.h>

#include "daemon/broker/call.h"
#include "daemon/broker/domain.h"
#include "daemon/broker/quota.h"
#include "daemon/device/device.h"

/* How the broker reaches the client. None of these ends the session before it returns. */
struct session_ops {
	void (*send)(struct session *session, const Rbk__Reply *reply, const struct wire_fds *fds);
	/* Its state or load changed, and so perhaps whether to read more requests. */
	void (*load_changed)(struct session *session);
	void (*free)(struct session *session);
};

struct session {
	uint64_t id;
	const struct session_ops *ops;
	struct ucred credentials;
	bool admin;
	bool greeting;
	atomic_bool ending;    /* workers read it, to give up early */
	struct domain *domain; /* NULL until it has said hello */
	struct device *device; /* its default */
	bool require_direct;
	unsigned int load;
	uint64_t goodbye_id;
	struct charge charge;
	struct barrier teardown;
	struct barrier unbinding;

	struct list attachments;
	struct list holds;
	struct list mws;
	struct list cqs;
	struct list qps;
	struct list listeners;
};

extern struct registry sessions;

int session_init(struct session *session, const struct session_ops *ops,
		 const struct ucred *credentials, bool admin);
/* Destroys what it owns, and then frees it, perhaps at once. A `reason` is told to the client. */
void session_end(struct session *session, const struct error *reason);
int session_check_alive(const struct session *session, struct error *error);
struct lane *session_lane(struct session *session);
/* An empty name finds the session's default. */
int session_find_device(const struct session *session, const char *name, struct device **device,
			struct error *error);

void session_refuse(struct session *session, uint64_t id, Rbk__Error *error);
void session_refuse_with(struct session *session, uint64_t id, const char *operation,
			 const struct error *error);
void session_send_event(struct session *session, Rbk__Event *event);
/* `error` may be NULL. */
void session_notify(struct session *session, Rbk__Event__Kind kind, uint64_t object,
		    const struct error *error);

call_handler handle_goodbye, handle_ping;
