/*
 * The connects that the daemon has under way, so that a listener can tell which of its requests
 * come from a client of this daemon, and from which.
 */
#pragma once

#include "daemon/base/hash.h"
#include "daemon/device/cm.h"
#include "daemon/tenant/session.h"

/*
 * What both ends know of a request. A peer that sends the same gains nothing: the QP that accepts
 * is then connected to the client's QP, and has the client's private data.
 */
struct dialer_key {
	const struct cm_ops *ops;
	struct in6_addr from;
	struct in6_addr to;
	uint16_t from_port;
	uint16_t to_port;
	uint32_t qpn;
	union ibv_gid gid;
	uint64_t lid;
	uint8_t data[RBK_CONNECT_DATA_MAX];
};

enum dialer_state {
	/* iWARP names no QP, and until the request has left, another process could have its port.
	 */
	DIALER_SENDING,
	DIALER_SENT,
	DIALER_SPENT, /* its request has arrived, or it has given up */
};

/* Part of a connection, and listed until that is established or its link has been destroyed. */
struct dialer {
	struct dialer_key key;
	UT_hash_handle hh;
	enum dialer_state state;
	const struct domain *domain; /* which the connection's charge keeps */
	uint64_t session;
	uint64_t netns;
	bool by_loopback;
	bool is_pairing; /* it was let past connect-to, to reach its own session */
};

/* Before the link sends `offer`. It fails with -ENOMEM. */
int dialer_list(struct dialer *dialer, const struct session *session, const struct cm_link *link,
		const struct cm_offer *offer);
/* One that is not listed is allowed. */
void dialer_unlist(struct dialer *dialer);
/* NULL if the request is not from this daemon. */
struct dialer *dialer_find(const struct cm_link *request, const struct cm_offer *offer);
