/* For tests of what a peer can reach. */
#pragma once

#include "tests/integration/region/kept-helpers.h"

/* `b` is in that PD, or with NULL in the session's default. `a` is a peer from another session. */
static inline struct pair peer_of(struct rbk_session *session, struct ibv_pd *pd)
{
	struct pair pair = {
		make_end(open_session(.pd_name = ""), NULL),
		{ session, make_qp(session, .pd = pd, .access = REMOTE_ALL) },
	};

	connect_ends(&pair.a, &pair.b);
	return pair;
}

/* These two use a new connection, since a refusal ends one. */
static inline void assert_reaches(struct rbk_session *session, struct ibv_pd *pd,
				  struct rbk_descriptor target, const void *bytes)
{
	struct pair pair = peer_of(session, pd);

	assert_write_lands(&pair, &target, 0, bytes);
	assert_ok(rbk_qp_destroy(pair.b.qp));
	close_session(pair.a.session);
}

#define assert_out_of_reach(session, pd, target) check_out_of_reach(HERE, session, pd, target)

static inline void check_out_of_reach(const char *file, int line, struct rbk_session *session,
				      struct ibv_pd *pd, struct rbk_descriptor target)
{
	struct pair pair = peer_of(session, pd);

	check_access_fails(file, line, IBV_WR_RDMA_READ, &pair.a, &target);
	assert_true(is_zero(pair.a.bytes, 8));
	assert_ok(rbk_qp_destroy(pair.b.qp));
	close_session(pair.a.session);
}
