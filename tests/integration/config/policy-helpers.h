/* Private daemons with a policy. */
#pragma once

#include "tests/support/support.h"

#define PAGE ((size_t)base_page_size())

/* The rest of the test talks to it. */
static inline struct daemon *use_policy(const char *config)
{
	struct daemon *daemon = start_daemon(.config = config);

	daemon_use(daemon);
	return daemon;
}

static inline int try_region(struct rbk_session *session, uint64_t length)
{
	struct ibv_mr *mr;

	return rbk_region_create(session, length, IBV_ACCESS_LOCAL_WRITE, NULL, &mr);
}

/* `dir` and `domain` may be NULL. */
static inline int try_session(const char *dir, const char *domain)
{
	struct rbk_session *session;
	int result = rbk_open(RBK_OPTS(rbk_open_opts, .dir = dir, .domain = domain), &session);

	if (result == 0)
		rbk_close(session);
	return result;
}

static inline const char *domain_of(const char *dir, const char *asked)
{
	Rbk__Hello *hello = MESSAGE(Hello, hello, .version = WIRE_VERSION, .domain = (char *)asked);
	struct raw *raw = raw_connect(dir ? dir : getenv(WIRE_DIR_VARIABLE), WIRE_BROKER_SOCKET);

	return assert_reply(raw_call(raw, REQUEST(HELLO, hello, hello)), WELCOME)->welcome->domain;
}
