/* For tests of misbehaviour: who must not notice it, and what the daemon must come back to. */
#pragma once

#include "tests/support/support.h"

struct footprint {
	const struct daemon *daemon;
	const Rbk__Status *status;
	unsigned fds;
	uint64_t kernel_objects;
};

/* Its quotas, fds and kernel objects, once it is quiet. */
struct footprint take_footprint(const struct daemon *daemon);
/* Waits until the daemon holds no more than it did. */
void await_footprint(const struct footprint *before);

/* A session in the domain of another user. It needs no root, as it enters by the control socket. */
struct rbk_session *open_other_domain(uid_t uid);
struct pair pair_with_session(struct rbk_session *session);

/*
 * A client in the domain of OTHER_UID, at the daemon that the test uses. Call it first: at the end
 * of the test it must still be served, and the daemon must be back where it is now.
 */
const struct pair *add_bystander(const struct daemon *daemon);
/* Its data moves, its requests are answered, and it has had no event. */
void assert_served(const struct pair *bystander);

/* What the host uses of a quota, such as "max-fds". */
uint64_t quota_used(const struct daemon *daemon, const char *key);
